"""Codex as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from sessionferry import paths, processes
from sessionferry.agents.codex import database, desktop, store
from sessionferry.agents.codex.config import Config
from sessionferry.agents.codex.parts import Threads
from sessionferry.agents.codex.records import ORIGINATOR, RECORD, read_header
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Changes, Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.notices import counted
from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import RecordFile
from sessionferry.storage.locking import try_lock

_OPENING_RECORDS = 20
_DESKTOP_NAMES = ("Codex", "Codex.exe", "codex-desktop")
"""Case matters: the command line is `codex`."""


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    for root in sorted({one.root for one in touched}):
        changed = [one for one in touched if one.root == root and not one.is_new]
        thread_ids, folders = {one.id for one in changed if one.id}, {one.workspace for one in changed if not one.id}
        if error := _open_thread(root, thread_ids) or _open_desktop(root, folders):
            return error
    return None


def _open_thread(root: str, thread_ids: set[str]) -> SessionsError | None:
    if not thread_ids:
        return None
    locked = {path: id for id in sorted(thread_ids) if _is_locked(path := store.lock_path(root, id))}
    if locked:
        holders = processes.holding(locked)
    else:
        # Early versions take no locks, but they keep the rollout open.
        rollouts = [file.path for file in store.rollouts(root).values() if file.thread_id in thread_ids]
        holders = [one for one in processes.holding(rollouts) if "codex" in processes.as_holder(one).command.lower()]
    if not (locked or holders):
        return None
    hint = "Quit Codex there, or add --wait. Its background server keeps a thread for about a minute after that."
    found = [*map(processes.as_holder, holders)]
    if not locked:
        return failure(
            Code.AGENT_RUNNING, "codex_rollout_open", "Codex has an affected thread open.", hint, holders=found
        )
    return failure(
        Code.AGENT_RUNNING,
        "codex_thread_open",
        "Codex has the thread {id} open.",
        hint,
        holders=found,
        id=min(locked.values()),
    )


def _is_locked(path: str) -> bool:
    """A lock file often outlives its lock."""
    with suppress(OSError):
        if os.path.exists(path):
            with try_lock(path) as is_free:
                return not is_free
    return False


def _open_desktop(root: str, folders: set[str]) -> SessionsError | None:
    if not any(desktop.remembers(root, folder) for folder in folders):
        return None
    apps = processes.matching(lambda process: process.name() in _DESKTOP_NAMES)
    if not apps:
        return None
    return failure(
        Code.AGENT_RUNNING,
        "codex_app_running",
        "The Codex app is running, and would write its old list of folders back.",
        "Quit the app fully, or add --wait.",
        holders=[*map(processes.as_holder, apps)],
    )


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    arguments = ["codex", "resume", source.id]
    if model:
        # Without -m, a thread that has run in Codex before goes on with the model that it used last.
        with suppress(SessionsError):
            config = Config(source.root)
            provider, model = config.split(model)
            if {config.provider, _recorded_provider(source.path) or provider} != {provider}:
                arguments += ["-c", f"model_provider={provider}"]
        arguments += ["-m", model]
    return Resume(arguments, {} if source.root == store.home(env) else {"CODEX_HOME": source.root})


def _recorded_provider(path: str) -> object:
    with suppress(OSError):
        if header := read_header(path):
            return header.model_provider
    return None


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    try:
        return Config(root, workspace).endpoint(env, model)
    except SessionsError:
        return Endpoint()


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    try:
        return Config(root, workspace).instruction_names
    except SessionsError:
        return ["AGENTS.md"]


def version(env: Environment) -> str | None:
    """From the newest rollout that Codex itself started. Running `codex --version` would write into its home."""
    found = store.rollouts(store.home(env)).values()
    for rollout in sorted(found, key=lambda file: file.started, reverse=True):
        with suppress(OSError):
            header = read_header(rollout.path)
            if header and header.originator != ORIGINATOR and isinstance(header.cli_version, str):
                return header.cli_version
    return None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    if workspace:
        return [os.path.join(workspace, folder, "skills") for folder in (".agents", ".codex")]
    return [os.path.join(store.home(env), "skills"), os.path.join(env.home, ".agents", "skills")]


def skill_install_folders(env: Environment) -> list[str]:
    # Not ~/.agents/skills: other agents read that too, and would offer each skill twice.
    return [os.path.join(root, "skills") for root in store.roots(env)]


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [] if workspace else [os.path.join(store.home(env), "prompts")]


def findings(env: Environment) -> list[Finding]:
    return [finding for root in store.roots(env) for finding in (*_unwritable(env, root), *_inconsistent(env, root))]


def _unwritable(env: Environment, root: str) -> Iterator[Finding]:
    for check in (lambda: database.writable_copies(env, root), lambda: Config(root)):
        try:
            check()
        except SessionsError as error:
            message = f"{error.message} Codex's threads can be read, but none written or moved."
            yield Finding(level="warning", code=error.code.value, message=message, hint=error.hint)


def mendings(env: Environment) -> Changes:
    from sessionferry.agents.codex.move import register_rollouts_here

    changes = Changes()
    for threads in (Threads(env, root) for root in store.roots(env)):
        if ids := threads.left_behind():
            changes.extend(register_rollouts_here(env, threads))
            changes.touched += map(threads.touched, ids)
    return changes


def _inconsistent(env: Environment, root: str) -> Iterator[Finding]:
    threads = Threads(env, root)
    yield from _left_behind(threads)
    for thread_id in sorted(threads.files):
        live = threads.live(thread_id)
        header = threads.headers.get(live.id)
        if header is None or header.is_bare:
            continue
        *_, oldest = threads.ancestry(live.id)
        if base := threads.base_of(oldest.id):
            message = f"The Codex thread {thread_id} inherits its earlier turns from {base}, whose rollout is gone."
            yield Finding(level="warning", code="missing_base", message=message, hint="Restore it from a backup.")
        with suppress(OSError):
            yield from _disagreement(threads, thread_id)


def _left_behind(threads: Threads) -> Iterator[Finding]:
    if not (ids := threads.left_behind()):
        return
    old, new = threads.row(ids[0]).rollout_path.removesuffix(".zst"), threads.live(ids[0]).path.removesuffix(".zst")
    below_home = len(os.path.relpath(new, os.path.dirname(threads.root))) + 1
    mending = shlex.join(["sessions", "rename", old[:-below_home], new[:-below_home], "--history-only"])
    yield Finding(
        level="warning",
        code="rollouts_left_behind",
        message=f"Codex looks for {counted(len(ids), 'conversation')} where its home was before, not in {threads.root}",
        hint=f"`sessions doctor --fix` mends that. If the whole home has moved: {mending}",
        examples=ids,
    )


def _disagreement(threads: Threads, thread_id: str) -> Iterator[Finding]:
    listed = threads.row(thread_id).cwd
    # Only a thread that began elsewhere is worth reading to its end.
    if not listed or all(paths.is_same(listed, folder) for folder in _first_folders(threads.live(thread_id).path)):
        return
    recorded = threads.open(thread_id).info.workspace
    if recorded and not paths.is_same(listed, recorded):
        yield Finding(
            level="warning",
            code="workspace_mismatch",
            message=f"Codex lists the thread {thread_id} in {listed}, but resumes it in {recorded}",
            hint=f"If the folder has moved: {shlex.join(['sessions', 'rename', recorded, listed, '--history-only'])}",
        )


def _first_folders(path: str) -> Iterator[str]:
    for _, record in islice(RecordFile(path, RECORD, Damage()).scan(), _OPENING_RECORDS):
        if isinstance(folder := (record.payload.thread_settings or record.payload).cwd, str):
            yield folder
