"""Codex as a running program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from sessionferry import processes
from sessionferry.agents.codex import desktop, layout
from sessionferry.agents.codex.config import Config
from sessionferry.agents.codex.lineage import read_header
from sessionferry.agents.running import Resume
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.storage.locking import try_lock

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
    locked = {path: id for id in sorted(thread_ids) if _is_locked(path := layout.lock_path(root, id))}
    if locked:
        holders, which = processes.holding(locked), f"the thread {next(iter(locked.values()))}"
    else:
        # Early versions take no locks, but they keep the rollout open.
        rollouts = [
            file.path for file in layout.rollouts(root, lambda _: None).values() if file.thread_id in thread_ids
        ]
        holders = [one for one in processes.holding(rollouts) if "codex" in processes.as_holder(one).command.lower()]
        which = "an affected thread"
    if not (locked or holders):
        return None
    hint = "Quit Codex there, or add --wait. Its background server keeps a thread for about a minute after that."
    return SessionsError(Code.AGENT_RUNNING, f"Codex has {which} open.", hint, [*map(processes.as_holder, holders)])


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
    message = "The Codex app is running, and would write its old list of folders back."
    hint = "Quit the app fully, or add --wait."
    return SessionsError(Code.AGENT_RUNNING, message, hint, [*map(processes.as_holder, apps)])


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
    return Resume(arguments, {} if source.root == layout.home(env) else {"CODEX_HOME": source.root})


def _recorded_provider(path: str) -> object:
    with suppress(OSError):
        if header := read_header(path):
            return header.model_provider
    return None


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    try:
        config = Config(layout.home(env))
    except SessionsError:
        return False
    return config.is_local(env, config.split(model)[0])
