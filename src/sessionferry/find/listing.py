"""Lists of conversations: the newest, by workspace, and the one that the person last worked in."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.index.database import Index
from sessionferry.index.records import Entry, Session
from sessionferry.notices import Notice
from sessionferry.progress import SILENT, Progress


class SessionList(Struct, rename="camel", omit_defaults=True):
    """The conversations that pass the filters, newest first."""

    sessions: list[Session]
    total: int
    """Before the limit."""
    hidden: int
    """Subagents and automation that were left out."""
    warnings: list[str]
    notices: list[Notice] = []
    """`warnings` as codes and fields."""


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
        rows = selection.active_rows()
        sessions = [shown_session(selection.index.session(row), redact) for row in limited(rows, limit)]
        return SessionList(sessions, len(rows), selection.hidden, selection.warnings, selection.notices)

    return with_selection(env or Environment.current(), filters or Filters(), query, progress)


class Workspace(Struct):
    path: str
    updated_at_ms: int
    conversations: Counter[str]
    """By agent, subagents and automation aside."""
    branches: list[str] = []


def list_workspaces(env: Environment) -> list[Workspace]:
    """The most recently used first."""

    def query(selection: Selection) -> list[Workspace]:
        found: dict[str, Workspace] = {}
        for entry in selection.entries.values():
            folder = paths.key(entry.workspace, env.platform)
            workspace = found.setdefault(folder, Workspace(entry.workspace, entry.updated_ms, Counter()))
            workspace.conversations[entry.agent] += 1
            if entry.branch and entry.branch not in workspace.branches:
                workspace.branches.append(entry.branch)
        return [workspace for workspace in found.values() if workspace.path]

    return with_selection(env, Filters(), query, SILENT)


def last_own_turn_ms(index: Index, entry: Entry) -> int:
    """A fresh copy is the newest file, but the work is still where its turns were made."""
    tally = index.details(entry.row).tally
    return (tally and tally.last_own_ms) or (0 if entry.is_copy else entry.updated_ms)
