"""Claude Code as a running program."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from sessionferry import processes
from sessionferry.agents.addresses import is_local_url
from sessionferry.agents.claude import settings, store
from sessionferry.agents.running import Resume
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.storage.decoding import Decoder
from sessionferry.storage.files import entries

_START_TIME_FIELD = 19
"""Of `/proc/PID/stat`, counted from after the command's name."""


class _Session(Struct, rename="camel"):
    pid: int
    session_id: str | None = None
    cwd: str | None = None
    proc_start: Any = None


_SESSION: Decoder[_Session] = Decoder(_Session)


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    """A live session never sees rows that others add, and goes on writing to its transcript's old place."""
    holders = [
        holder
        for root in sorted({item.root for item in touched})
        for session, holder in _live_sessions(root)
        if any(item.root == root and _is_in_the_way(session, item) for item in touched)
    ]
    if not holders:
        return None
    pids = ", ".join(str(holder.pid) for holder in holders)
    return SessionsError(
        Code.AGENT_RUNNING,
        "Claude Code is running in a conversation or folder that this would change.",
        f"Quit Claude Code there (/exit; process {pids}) and try again, or add --wait.",
        holders,
    )


def _is_in_the_way(session: _Session, item: Touched) -> bool:
    if item.is_new:
        return False
    return is_within(session.cwd or "", item.workspace) if item.id is None else item.id == session.session_id


def _live_sessions(root: str) -> Iterator[tuple[_Session, Holder]]:
    for entry in entries(os.path.join(root, "sessions")):
        session = _SESSION.read_or(entry.path) if entry.name.endswith(".json") else None
        if session and session.pid > 0 and (process := processes.running(session.pid)) and not _is_reused(session):
            yield session, processes.as_holder(process)


def _is_reused(session: _Session) -> bool:
    """The file survives a kill, and its pid may belong to another program by now."""
    try:
        with open(f"/proc/{session.pid}/stat", "rb") as file:
            started = file.read().rpartition(b")")[2].split()[_START_TIME_FIELD].decode()
    except (OSError, IndexError):
        return False
    return str(session.proc_start).isdigit() and str(session.proc_start) != started


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if source.id.startswith(store.SUBAGENT_PREFIX):
        return None
    arguments = ["claude", "--resume", source.id]
    if model:
        arguments += ["--model", model.removeprefix("anthropic/")]
    return Resume(arguments, {} if source.root == store.default_root(env) else {"CLAUDE_CONFIG_DIR": source.root})


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    """A nearby address that serves one of the vendor's own models is only a proxy."""
    if not model or any(family in model.lower() for family in ("claude", "opus", "sonnet", "haiku")):
        return False
    return is_local_url(settings.variable(env, store.default_root(env), workspace, "ANTHROPIC_BASE_URL"))
