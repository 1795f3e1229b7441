"""Which conversations a model can name: those in the index, and by id only."""

from __future__ import annotations

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.model import Source
from sessionferry.progress import SILENT

_CANDIDATES_SHOWN = 8


def reachable(env: Environment, reference: str) -> Source:
    """Unlike `find.lookup.locate` it opens no path, and an excluded conversation looks like one that never was."""

    def query(selection: Selection) -> Source:
        names = {row: (entry.id, f"{entry.agent}:{entry.id}") for row, entry in selection.entries.items()}
        rows = [row for row, (bare, full) in names.items() if reference in (bare, full)] or [
            row
            for row, (bare, full) in names.items()
            if bare.startswith(reference) or (":" in reference and full.startswith(reference))
        ]
        fitting = list(dict.fromkeys(names[row][1] for row in rows))
        if not fitting:
            hint = "Give a sessionId from `search` or `evidence`. File paths are not accepted."
            raise SessionsError(Code.NOT_FOUND, "There is no conversation with that id.", hint)
        if len(fitting) > 1:
            message = f"That id fits {len(fitting)} conversations, such as {', '.join(fitting[:_CANDIDATES_SHOWN])}"
            raise SessionsError(Code.AMBIGUOUS, message, "Give more of the id, or AGENT:ID.")
        return selection.index.details(rows[0]).source

    return with_selection(env, Filters(include_automation=True), query, SILENT)


def excluded_ids(env: Environment) -> set[str]:
    def query(selection: Selection) -> set[str]:
        return {each.source.id for each in selection.index.all_details(Filters().agents) if each.is_excluded}

    return with_selection(env, Filters(), query, SILENT)
