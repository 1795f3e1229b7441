"""The conversation that a person was last working in."""

from __future__ import annotations

import os

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.database import Index
from sessionferry.index.records import Entry
from sessionferry.model import Source
from sessionferry.progress import Progress


def last_own_turn_ms(index: Index, entry: Entry) -> int:
    """A fresh copy is the newest file, but the work is still where its turns were made."""
    tally = index.details(entry.row).tally
    return (tally and tally.last_own_ms) or (0 if entry.is_copy else entry.updated_ms)


def latest_in_folder(env: Environment, progress: Progress) -> Source:
    """Of the current folder's conversations, the one with the newest turn of its own."""
    folder = env.absolute(".")

    def query(selection: Selection) -> Source:
        spellings = {folder, os.path.realpath(folder)}
        here = [each for each in selection.entries.values() if any(paths.is_same(each.workspace, x) for x in spellings)]
        if not here:
            hint = "Give an ID; `sessions list --workspace .` also shows those of subfolders."
            raise SessionsError(Code.NOT_FOUND, f"No agent has a conversation in {folder}", hint)
        return selection.index.details(max(here, key=lambda each: last_own_turn_ms(selection.index, each)).row).source

    return with_selection(env, Filters(workspace=folder), query, progress)
