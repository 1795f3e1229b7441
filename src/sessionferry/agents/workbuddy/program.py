"""WorkBuddy as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

import psutil
from msgspec import Struct

from sessionferry import paths, processes
from sessionferry.agents.program import Finding, Resume
from sessionferry.agents.workbuddy import database, layout, retention, selection, store
from sessionferry.agents.workbuddy.editions import (
    CHINA,
    DATABASE,
    EDITIONS,
    INTERNATIONAL,
    STANDALONE,
    Edition,
    edition_of,
)
from sessionferry.agents.workbuddy.records import text_at
from sessionferry.agents.workbuddy.registration import registry_of
from sessionferry.agents.workbuddy.selection import Filed
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError, explain
from sessionferry.model import Source
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, Decoder

_PROGRAM_NAMES = {CHINA: "workbuddy", INTERNATIONAL: "workbuddyai"}
_OPENERS = {"darwin": ["open"], "win32": ["cmd", "/c", "start"]}
_FRESH_HEARTBEAT_MS = 120_000


class _PidFile(Struct, rename="camel"):
    pid: int
    session_id: str = ""
    cwd: str = ""
    last_heartbeat: float = 0


_PID_FILE: Decoder[_PidFile] = Decoder(_PidFile)


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    for root in dict.fromkeys(item.root for item in touched):
        edition = edition_of(env, root)
        here = [item for item in touched if item.root == root]
        if edition.is_app and (apps := _apps(env, edition)) and any(_is_written(env, item) for item in here):
            hint = f"Quit {edition.label} fully, from the tray too. From inside it, run this with --wait in a terminal."
            return SessionsError(
                Code.AGENT_RUNNING, f"{edition.label} is running and would lose the change.", hint, apps
            )
        if engines := list(_engines(env, root, [item for item in here if not item.is_new])):
            message = "CodeBuddy has an affected conversation open."
            return SessionsError(Code.AGENT_RUNNING, message, "Quit it there, or add --wait.", engines)
    return None


def _is_written(env: Environment, item: Touched) -> bool:
    """Every rename asks about its folder, and the app has no say in one that it has never seen."""
    from sessionferry.agents.workbuddy.move import knows_workspace

    return bool(item.id) or item.is_new or knows_workspace(env, item.root, item.workspace)


def _apps(env: Environment, edition: Edition) -> list[Holder]:
    found = processes.matching(lambda process: _is_app(process, edition) and _lives_in(process, env.home))
    return [Holder(process.pid, edition.label) for process in found]


def _is_app(process: psutil.Process, edition: Edition) -> bool:
    name = process.name().lower().removesuffix(".exe")
    if name == "electron":  # As on macOS.
        return f"/{edition.label}.app/Contents/MacOS/" in process.exe()
    return name.replace(" ", "") == _PROGRAM_NAMES[edition]


def _lives_in(process: psutil.Process, home: str) -> bool:
    """Someone else's app has a store of its own."""
    try:
        variables = process.environ()
    except psutil.AccessDenied:
        return process.username() == psutil.Process().username()
    its_home = variables.get("USERPROFILE") or variables.get("HOME")
    return not its_home or os.path.realpath(its_home) == os.path.realpath(home)


def _engines(env: Environment, root: str, touched: list[Touched]) -> Iterator[Holder]:
    for entry in files.entries(os.path.join(root, "sessions")):
        engine: _PidFile | None = _PID_FILE.read_or(entry.path)
        if engine and any(_works_on(engine, item) for item in touched) and (process := _alive(env, engine)):
            yield processes.as_holder(process)


def _works_on(engine: _PidFile, item: Touched) -> bool:
    if item.id is None:
        return paths.is_within(engine.cwd, item.workspace)
    # An engine that serves a client registers as `interactive-PID`, whichever conversations it has loaded.
    is_unnamed = engine.session_id.endswith(f"-{engine.pid}") or not engine.session_id
    return engine.session_id == item.id or (is_unnamed and paths.is_same(engine.cwd, item.workspace))


def _alive(env: Environment, engine: _PidFile) -> psutil.Process | None:
    """Stale files pile up and pids are reused; but after the machine has slept, a live heartbeat is old too."""
    if process := processes.running(engine.pid):
        with suppress(psutil.Error):
            is_fresh = env.now_ms() - engine.last_heartbeat < _FRESH_HEARTBEAT_MS
            if is_fresh or process.create_time() * 1000 <= engine.last_heartbeat:
                return process
    return None


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if layout.parent_id(source.path) or source.root not in store.roots(env):
        return None
    edition = edition_of(env, source.root)
    if edition.is_app:
        # Never the bare engine: on an app's root it deletes every transcript that is over 30 days old.
        url = f"{edition.url_scheme}://chat/{quote(source.id, safe='')}"
        return Resume([*_OPENERS.get(env.platform, ["xdg-open"]), url])
    finds_it = env.folder(STANDALONE.variable, STANDALONE.folder) == source.root
    arguments = ["codebuddy", "--resume", source.id, *(["--model", model] if model else [])]
    return Resume(arguments, {} if finds_it else {STANDALONE.variable: source.root})


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    """Only `models.json` could tell, and that holds API keys and is never read."""
    return False


"""Of the engine, CodeBuddy Code. The desktop apps were never run."""


def version(env: Environment) -> str | None:
    """The newest that a pid file names. The engine is not asked: started bare, it deletes old transcripts."""
    entries = (entry for root in store.roots(env) for entry in files.entries(os.path.join(root, "sessions")))
    named = (text_at(ANY.read_or(entry.path), "version") for entry in entries)
    versions = [text for text in named if re.fullmatch(r"\d{1,9}(\.\d{1,9})+", text)]
    return max(versions, key=lambda text: [int(part) for part in text.split(".")], default=None)


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "skills")


def skill_install_folders(env: Environment) -> list[str]:
    return _folders(env, None, "skills")


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "commands")


def _folders(env: Environment, workspace: str | None, name: str) -> list[str]:
    if workspace:
        return [os.path.join(workspace, edition.folder, name) for edition in EDITIONS]
    return [os.path.join(root, name) for root in store.roots(env)]


def findings(env: Environment) -> list[Finding]:
    found: list[Finding] = []
    for root in store.roots(env):
        try:
            found += _findings_in(env, root)
        except (SessionsError, OSError) as failure:
            error = explain(failure)
            found.append(Finding(level="warning", code=error.code.value, message=error.message, hint=error.hint))
    return found


def _findings_in(env: Environment, root: str) -> Iterator[Finding]:
    projects = files.entries(os.path.join(root, "projects"))
    conversations = [item for project in projects for item in selection.conversations_in(project.path, {})]
    if days := retention.kept_days(env, root):
        soon = retention.expiry_warning(env, root, [item.path for item in conversations])
        message = soon or f"CodeBuddy deletes conversations after {days:g} idle days."
        if soon or days < 365:
            yield Finding(
                level="warning" if soon else "note", code="retention", message=message, hint=retention.remedy(root)
            )
    with registry_of(root) as registry:
        if registry:
            registry.check_schema()
            yield from _disagreements(edition_of(env, root).label, root, conversations)


def _disagreements(label: str, root: str, conversations: list[Filed]) -> Iterator[Finding]:
    rows = database.session_facts(os.path.join(root, DATABASE))
    for item in conversations:
        row = rows.get(item.id, {})
        listed = row.get("cwd")
        if listed and item.recorded and not row.get("deleted") and not _agree(item, listed):
            yield Finding(
                level="warning",
                code="workspace_mismatch",
                message=f"{label} lists {item.id} under {listed}, but its transcript is of {item.recorded}",
                hint="If the folder was moved, run `sessions rename OLD NEW --history-only`.",
            )
    filed = {item.id for item in conversations}
    if unlisted := sum(bool(item.recorded) and item.id not in rows for item in conversations):
        message = f"{label} does not list {unlisted} of the transcripts in {root}: they have no row in {DATABASE}."
        yield Finding(level="note", code="unlisted", message=message, hint="`sessions migrate ID FOLDER` lists a copy.")
    if empty := sum("cwd" in row and not row.get("deleted") and name not in filed for name, row in rows.items()):
        message = f"{empty} of the tasks that {label} lists have no transcript in {root}, and open empty."
        yield Finding(level="note", code="transcript_missing", message=message)


def _agree(conversation: Filed, listed: str) -> bool:
    return paths.is_same(listed, conversation.recorded) or os.path.realpath(listed) == conversation.recorded
