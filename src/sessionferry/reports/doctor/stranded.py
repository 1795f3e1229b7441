"""History whose folder is gone, which its agent can no longer list or resume."""

from __future__ import annotations

import os
from collections import Counter
from functools import cache

from msgspec import Struct

from sessionferry import paths, shell
from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.records import Entry
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.doctor.moved_folders import FolderSearch, Guess

_MOST_GUESSES = 25
"""A guess reads transcripts, and whoever works in throwaway checkouts has hundreds of gone folders."""


class StrandedWorkspace(Struct, kw_only=True, rename="camel", omit_defaults=True):
    path: str
    """The folder that is gone. History of its subfolders counts with it."""
    conversations: dict[str, int]
    """How many each agent has there, subagents aside."""
    updated_at_ms: int
    guess: Guess | None = None
    """Where it seems to be now, if there is evidence."""
    command: str | None = None
    """What mends it; without a guess, with `NEW` for the place. Absent if none of these agents' history can move."""


def stranded_workspaces(env: Environment | None = None, progress: Progress = SILENT) -> list[StrandedWorkspace]:
    """The most recently used first. Excluded workspaces and conversations are not among them."""
    env = env or Environment.current()

    def query(selection: Selection) -> list[StrandedWorkspace]:
        search = FolderSearch(env, selection)
        return [
            _described(env, folder, entries, search.guess(folder, entries) if rank < _MOST_GUESSES else None)
            for rank, (folder, entries) in enumerate(_by_gone_folder(selection).items())
        ]

    return with_selection(env, Filters(), query, progress)


def _by_gone_folder(selection: Selection) -> dict[str, list[Entry]]:
    is_gone = cache(_is_gone)
    # A path that was decoded from a folder's name may never have existed.
    stranded = [
        entry
        for entry in selection.entries.values()
        if is_gone(entry.workspace) and selection.index.session(entry.row).workspace_path_confidence == "explicit"
    ]
    outermost: dict[str, str] = {}
    tops: list[str] = []
    for folder in sorted({entry.workspace for entry in stranded}, key=lambda path: (len(path), path)):
        outermost[folder] = next((top for top in tops if paths.is_within(folder, top)), folder)
        if outermost[folder] == folder:
            tops.append(folder)
    grouped: dict[str, list[Entry]] = {}
    for entry in stranded:
        grouped.setdefault(outermost[entry.workspace], []).append(entry)
    return grouped


def _is_gone(path: str) -> bool:
    """Not a path of another system, such as Windows seen from WSL, nor one that we merely may not look at."""
    if not os.path.isabs(path) or paths.is_windows_path(path) != (os.name == "nt"):
        return False
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _described(env: Environment, folder: str, entries: list[Entry], guess: Guess | None) -> StrandedWorkspace:
    counts = Counter(entry.agent for entry in entries)
    arguments = ["sessions", "rename", folder, guess.path if guess else "NEW", "--history-only"]
    can_move = any(AGENTS[name].can_move for name in counts)
    return StrandedWorkspace(
        path=folder,
        conversations={name: counts[name] for name in AGENTS if name in counts},
        updated_at_ms=entries[0].updated_ms,
        guess=guess,
        command=shell.command_line(arguments, shell.dialect(env)) if can_move else None,
    )
