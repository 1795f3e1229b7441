"""OpenCode as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

import psutil

from sessionferry import processes
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.opencode import records, schema, settings, store
from sessionferry.agents.opencode.projects import folders_up_to_repository
from sessionferry.agents.opencode.schema import V1, V2, Layout
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.storage import files, sqlite
from sessionferry.storage.decoding import list_at, text_at
from sessionferry.storage.sqlite import Database

_START_TIME_SLACK_MS = 2000
"""Systems report when a process started only roughly."""
_BORROWED_SKILL_FOLDERS = (".claude", ".agents")


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    at_risk = [each for each in touched if not each.is_new]
    for path in sorted({each.root for each in at_risk if os.path.isfile(each.root)}):
        if not (servers := processes.holding([path])):
            continue
        workspaces = {each.workspace for each in at_risk if each.root == path}
        if instances := _running_in(workspaces, servers):
            return failure(
                Code.AGENT_RUNNING,
                "opencode_running",
                "OpenCode is running in that workspace.",
                "Quit it there, or use `--wait`.",
                holders=[processes.as_holder(each) for each in instances],
            )
        if _has_turn_in_flight(path, workspaces, _first_start_ms(servers)):
            return failure(
                Code.AGENT_RUNNING,
                "opencode_answering",
                "OpenCode is in the middle of a turn there.",
                "Let it finish or stop it, or use `--wait`.",
                holders=[processes.as_holder(each) for each in servers],
            )
    return None


def _running_in(workspaces: Collection[str], servers: list[psutil.Process]) -> list[psutil.Process]:
    """A terminal of 2.x, or one attached to a 1.x server, leaves the database to that server."""
    folders = {*workspaces, *map(os.path.realpath, workspaces)}

    def is_instance_there(process: psutil.Process) -> bool:
        is_instance = process in servers or process.name().lower().startswith("opencode")
        return is_instance and any(is_within(process.cwd(), folder) for folder in folders)

    return processes.matching(is_instance_there)


def _first_start_ms(servers: list[psutil.Process]) -> int:
    with suppress(psutil.Error):
        return int(min(server.create_time() for server in servers) * 1000) - _START_TIME_SLACK_MS
    return 0


def _has_turn_in_flight(path: str, workspaces: Collection[str], since_ms: int) -> bool:
    """An unfinished reply from before the server started is what a crash left."""
    with sqlite.reading(path) as database:
        return any(
            _is_answering(database, layout, row["id"], since_ms)
            for layout, row in schema.sessions(database)
            if schema.last_message_ms(database, layout, row["id"]) >= since_ms
            and any(is_within(text_at(row, "directory"), workspace) for workspace in workspaces)
        )


def _is_answering(database: Database, layout: Layout, session_id: str, since_ms: int) -> bool:
    # Prompts may be queued behind the reply that is being written.
    newest_first = "session_id = ? AND time_created >= ? ORDER BY time_created DESC, id DESC"
    query = (
        f"SELECT {'NULL' if layout is V1 else 'type'}, CAST(data AS BLOB) FROM {layout.messages} WHERE {newest_first}"
    )
    for kind, data in database.execute(query, (session_id, since_ms)):
        record = (records.MESSAGE_V1 if layout is V1 else records.MESSAGE_V2).decode_or(data)
        if record and getattr(record, "role", kind) == "assistant":
            return not (record.time and record.time.completed)
    return False


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if not store.is_in_database(source):
        return None
    arguments = ["opencode", "-s", source.id]
    # The terminal of 2.x has no `-m`; it takes the model that is stored with the conversation.
    if model and layout_in_use(env, source.path) is V1:
        arguments += ["-m", model]
    return Resume(arguments, {} if source.path == store.agents_own_database(env) else {"OPENCODE_DB": source.path})


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    try:
        config = settings.load(env, workspace)
        model = model or settings.default_model(env, config, root, layout_in_use(env, root))[0]
    except SessionsError:  # Doubt means cloud.
        return Endpoint()
    return settings.endpoint(config, model) if model else Endpoint()


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    """1.x falls back on the other two, and 2.x does not."""
    names = ["AGENTS.md"]
    with suppress(SessionsError):
        names += filter(None, map(text_at, list_at(settings.load(env, workspace), "instructions")))
        if os.path.isfile(root) and layout_in_use(env, root) is V1:
            switches = (env.variables.get(f"OPENCODE_DISABLE_CLAUDE_CODE{end}", "") for end in ("", "_PROMPT"))
            names += ["CONTEXT.md"] + ["CLAUDE.md"] * all(each.lower() not in ("1", "true") for each in switches)
    return names


def layout_in_use(env: Environment, path: str) -> Layout:
    """The layout that the agent reads. Only an upgraded database leaves that open, and only then is the agent asked."""
    with sqlite.reading(path) as database:
        layouts = schema.layouts(database)
    if not layouts:
        raise sqlite.unfamiliar(path, "no table of sessions")
    if len(layouts) == 1:
        return layouts[0]
    return V1 if (installed_version(env) or "").startswith("1.") else V2


def installed_version(env: Environment) -> str | None:
    search_path = env.variables.get("PATH", "")
    program = shutil.which("opencode", path=search_path)
    return program and _ask_version(program, files.stamp(program), search_path, env.variables.get("SYSTEMROOT", ""))


@cache
def _ask_version(program: str, _stamp: str, search_path: str, system_root: str) -> str | None:
    # In a home of its own, because even `--version` creates the agent's folders.
    with suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryDirectory() as home:
        variables = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), home)
        variables |= {"PATH": search_path, "SYSTEMROOT": system_root}
        done = subprocess.run(
            [program, "--version"], env=variables, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
        found = re.search(rb"\d+\.\d+\.\d+", done.stdout)
        return found[0].decode() if found else None
    return None


def version(env: Environment) -> str | None:
    return installed_version(env) or _last_writer(env)


def _last_writer(env: Environment) -> str | None:
    newest = "NOT instr(version, ?) ORDER BY time_created DESC LIMIT 1"
    for path in store.databases(env):
        with suppress(SessionsError), sqlite.reading(path) as database:
            for layout in reversed(schema.layouts(database)):
                for row in sqlite.select(database, layout.sessions, newest, provenance.KEY, only=("version",)):
                    return text_at(row, "version") or None
    return None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    own = [os.path.join(folder, name) for folder in _own_folders(env, workspace) for name in ("skills", "skill")]
    places = folders_up_to_repository(workspace) if workspace else [env.home]
    return own + [os.path.join(place, name, "skills") for place in places for name in _BORROWED_SKILL_FOLDERS]


def skill_install_folders(env: Environment) -> list[str]:
    is_installed = os.path.isdir(store.config_folder(env)) or store.roots(env)
    return [os.path.join(store.config_folder(env), "skills")] if is_installed else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(folder, name) for folder in _own_folders(env, workspace) for name in ("commands", "command")]


def _own_folders(env: Environment, workspace: str | None) -> list[str]:
    if workspace:
        return [os.path.join(folder, ".opencode") for folder in folders_up_to_repository(workspace)]
    return store.personal_folders(env)


def findings(env: Environment) -> list[Finding]:
    found: list[Finding] = []
    for path in store.databases(env):
        try:
            with sqlite.reading(path) as database:
                schema.require_known_schema(database, path)
                found += _left_behind_by_the_upgrade(database)
        except SessionsError as error:
            found.append(Finding(level="warning", code=error.code.value, message=error.message, hint=error.hint))
    return found


def _left_behind_by_the_upgrade(database: Database) -> Iterator[Finding]:
    if schema.layouts(database) != [V1, V2]:
        return
    old, new = (
        {row["id"]: row for row in sqlite.select(database, layout.sessions, only=("id", "time_updated"))}
        for layout in (V1, V2)
    )
    unseen = [
        name
        for name, row in old.items()
        if name not in new or schema.live_layout(database, {V1: row, V2: new[name]}) is V1
    ]
    if unseen:
        yield Finding(
            level="note",
            code="upgrade_left_behind",
            message=f"Conversations with turns that OpenCode 1.x has and 2.x lacks: {len(unseen)}.",
            examples=unseen,
            hint="2.x imports only once. `sessions open ID --to opencode --new` makes a copy that it lists.",
        )
