"""Selecting conversations together with their subagents, for the reports that count a subagent's work as theirs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.records import Entry
from sessionferry.progress import Progress

T = TypeVar("T")
Callers = dict[int, list[Entry]]
"""By row: the conversation itself, then the one that started it, and so on up to the person's own."""


def with_subagents(
    env: Environment, filters: Filters, query: Callable[[Selection, Callers], T], progress: Progress
) -> T:
    """Automation is taken in too, and so is a subagent that passes the filters only through its parent."""

    def widened(selection: Selection) -> T:
        index = selection.index
        entries = index.entries(filters.agents)
        by_id = {(entry.agent, entry.id): entry for entry in entries}
        parents = {
            entry.row: by_id.get((entry.agent, index.session(entry.row).parent_session_id or ""))
            for entry in entries
            if entry.is_subagent
        }
        callers = {entry.row: _line_of(entry, parents) for entry in entries}
        taken = {entry.row: entry for entry in entries if any(e.row in selection.entries for e in callers[entry.row])}
        return query(replace(selection, entries=taken), callers)

    return with_selection(env, replace(filters, include_automation=True), widened, progress)


def _line_of(entry: Entry, parents: dict[int, Entry | None]) -> list[Entry]:
    line = [entry]
    while (parent := parents.get(line[-1].row)) and parent not in line:
        line.append(parent)
    return line
