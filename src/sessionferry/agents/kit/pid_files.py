"""Agents that announce each running session in `sessions/PID.json`.

Such a session never sees records that others add, and goes on writing to its transcript's old place.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sessionferry import paths, processes
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Holder
from sessionferry.storage.decoding import Decoder
from sessionferry.storage.files import entries

if TYPE_CHECKING:
    import psutil

_FRESH_HEARTBEAT_MS = 120_000
_CLOCK_SLACK_MS = 5_000
_START_TIME_FIELD = 19
"""Of `/proc/PID/stat`, counted from after the command's name."""


class PidFile(Struct, rename="camel"):
    pid: int = 0
    session_id: str | None = None
    cwd: str | None = None
    version: Any = None
    proc_start: Any = None
    started_at: Any = None
    last_heartbeat: float | None = None
    written_ms: float = 0
    """The file's own time."""


_PID_FILE: Decoder[PidFile] = Decoder(PidFile)


def announced(root: str) -> Iterator[PidFile]:
    """Stale ones too: a file survives a kill."""
    for entry in entries(os.path.join(root, "sessions")):
        if entry.name.endswith(".json") and (session := _PID_FILE.read_or(entry.path)):
            with suppress(OSError):
                session.written_ms = entry.stat().st_mtime * 1000
            yield session


def holders(env: Environment, touched: Sequence[Touched]) -> list[Holder]:
    """The live sessions that work in one of these conversations or folders."""
    return [
        processes.as_holder(process)
        for root in sorted({item.root for item in touched})
        for session in announced(root)
        if session.pid > 0
        and any(item.root == root and _works_on(session, item) for item in touched)
        and (process := processes.running(session.pid))
        and not _is_reused(env, session, process)
    ]


def _works_on(session: PidFile, item: Touched) -> bool:
    if item.is_new:
        return False
    if item.id is None:
        return paths.is_within(session.cwd or "", item.workspace)
    # An engine that serves a client registers as `interactive-PID`, whichever conversations it has loaded.
    is_unnamed = not session.session_id or session.session_id.endswith(f"-{session.pid}")
    return session.session_id == item.id or (is_unnamed and paths.is_same(session.cwd or "", item.workspace))


def _is_reused(env: Environment, session: PidFile, process: psutil.Process) -> bool:
    """Whether the pid belongs to another program by now. In doubt it does not."""
    import psutil

    with suppress(OSError, IndexError, psutil.Error):
        if sys.platform == "linux" and str(session.proc_start).isdigit():
            with open(f"/proc/{session.pid}/stat", "rb") as file:
                return file.read().rpartition(b")")[2].split()[_START_TIME_FIELD].decode() != str(session.proc_start)
        if env.now_ms() - (session.last_heartbeat or 0) < _FRESH_HEARTBEAT_MS:
            return False
        # Age alone says nothing, since the machine may have slept. But no process wrote a file before it began.
        times = (session.started_at, session.last_heartbeat, session.written_ms)
        known = [time for time in times if isinstance(time, int | float) and time]
        return bool(known) and process.create_time() * 1000 > min(known) + _CLOCK_SLACK_MS
    return False
