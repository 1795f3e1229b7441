"""`sessions list`."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.index.records import Session
from sessionferry.progress import SILENT, Progress


class SessionList(Struct, rename="camel"):
    sessions: list[Session]
    total: int
    """Before the limit."""
    hidden: int
    """Subagents and automation that were left out."""
    warnings: list[str]


def list_sessions(
    filters: Filters | None = None,
    *,
    limit: int = 25,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> SessionList:
    """Conversations of all agents, newest first. A limit of 0 means all."""

    def query(selection: Selection) -> SessionList:
        rows = limited(list(selection.entries), limit)
        sessions = [shown_session(selection.index.session(row), redact) for row in rows]
        return SessionList(sessions, len(selection.entries), selection.hidden, selection.warnings)

    return with_selection(env or Environment.current(), filters or Filters(), query, progress)
