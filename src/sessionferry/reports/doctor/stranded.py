"""History whose folder is gone, which its agent can no longer list or resume, and where that folder went."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from msgspec import Struct

from sessionferry import paths, shell
from sessionferry.agents import AGENTS
from sessionferry.engine.disk import nearest_existing
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.lookup import open_conversation
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.records import Entry
from sessionferry.model import Source
from sessionferry.notices import Notice, notice
from sessionferry.operations.rename.history import relocations
from sessionferry.privacy import Privacy
from sessionferry.progress import SILENT
from sessionferry.storage import files

_MOST_GUESSES = 25
"""A guess reads transcripts, and whoever works in throwaway checkouts has hundreds of gone folders."""

_CONVERSATIONS_READ = 3
_LARGEST_READ = 20 << 20
_FILES_COMPARED = 20
_SUBFOLDERS_TRIED = 500

_FOUND_IN_ANY_PROJECT = frozenset(
    {".gitignore", "AGENTS.md", "CLAUDE.md", "Makefile", "README.md", "package.json", "pyproject.toml"}
)


class Guess(Struct, rename="camel"):
    """Where a folder may have gone."""

    path: str
    reason: str
    """The evidence, in words."""
    notice: Notice

    @classmethod
    def of(cls, path: str, reason: Notice) -> Guess:
        return cls(path, reason.text, reason)


class StrandedWorkspace(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """A folder that is gone, though agents still hold its history."""

    path: str
    """The folder that is gone. History of its subfolders counts with it."""
    conversations: dict[str, int]
    """How many each agent has there, subagents aside."""
    updated_at_ms: int
    guess: Guess | None = None
    """Where it seems to be now, if there is evidence."""
    command: str | None = None
    """What mends it; without a guess, with `NEW` for the place. Absent if none of these agents' history can move."""


def stranded_workspaces(env: Environment, provider: str | None = None) -> list[StrandedWorkspace]:
    """The most recently used first. Excluded workspaces and conversations are not among them."""

    def query(selection: Selection) -> list[StrandedWorkspace]:
        search = _FolderSearch(env, selection)
        return [
            _described(env, folder, entries, search.guess(folder, entries) if rank < _MOST_GUESSES else None)
            for rank, (folder, entries) in enumerate(_by_gone_folder(selection).items())
        ]

    return with_selection(env, Filters(provider=provider), query, SILENT)


def _by_gone_folder(selection: Selection) -> dict[str, list[Entry]]:
    is_gone = cache(_is_gone)
    # A path that was decoded from a folder's name may never have existed.
    stranded = [
        entry
        for entry in selection.entries.values()
        if is_gone(entry.workspace)
        and (session := selection.index.session(entry.row)).workspace_path_confidence == "explicit"
        and not session.only_in_archive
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


class _FolderSearch:
    """No guess is better than a poor one: it ends up in a command that people paste."""

    def __init__(self, env: Environment, selection: Selection) -> None:
        self._env = env
        self._selection = selection
        self._privacy = Privacy(env)
        self._subfolders = cache(_subfolders)
        self._first_used: dict[str, int] = {}
        for entry in selection.entries.values():
            since = self._first_used.get(entry.workspace, entry.created_ms)
            self._first_used[entry.workspace] = min(since, entry.created_ms)

    def guess(self, gone: str, entries: list[Entry]) -> Guess | None:
        """`entries` are the folder's conversations, newest first."""
        if (renamed := self._after_renames(gone)) != gone and self._may_suggest(renamed):
            return Guess.of(renamed, notice("guess_renamed", "`sessions rename` moved it there"))
        # A folder that was in use alongside it is another checkout, however alike the two are.
        older = [path for path, since in self._first_used.items() if since < entries[0].updated_ms]
        candidates = [path for path in set(self._nearby(gone)).difference(older) if self._may_suggest(path)]
        return _best(gone, candidates, self._files_used(gone, entries)) if candidates else None

    def _may_suggest(self, path: str) -> bool:
        return os.path.isdir(path) and not self._privacy.hides_folder(path)

    def _after_renames(self, path: str) -> str:
        with suppress(SessionsError):  # A damaged journal is a finding of its own.
            for relocation in relocations(self._env):
                path = relocation.apply(path)
        return path

    def _nearby(self, gone: str) -> Iterator[str]:
        """Where it would be if it, or a folder above it, was renamed, or if it was put among other projects."""
        above = nearest_existing(gone)
        _, *below = paths.parts_below(gone, above) or [""]
        yield from (os.path.join(sibling, *below) for sibling in self._subfolders(above))
        workspaces = [path for path in self._first_used if os.path.isabs(path)]
        yield from workspaces
        home = self._env.home
        shelves = {home, *self._subfolders(home), *self._subfolders(above), *map(os.path.dirname, workspaces)}
        yield from (os.path.join(shelf, os.path.basename(gone)) for shelf in shelves)

    def _files_used(self, folder: str, entries: list[Entry]) -> list[str]:
        sources = (self._selection.index.details(entry.row).source for entry in entries)
        small = islice((source for source in sources if source.size <= _LARGEST_READ), _CONVERSATIONS_READ)
        below = (paths.parts_below(path, folder) for source in small for path in _paths_in_calls(source))
        names = dict.fromkeys(os.path.join(*parts) for parts in below if parts and ".." not in parts)
        return [name for name in names if name not in _FOUND_IN_ANY_PROJECT][:_FILES_COMPARED]


def _best(gone: str, candidates: list[str], used: list[str]) -> Guess | None:
    """The one folder that holds most of the files that were used there, or failing any files, has the same name."""
    namesakes = [path for path in candidates if os.path.basename(path) == os.path.basename(gone)]
    if not used:
        reason = notice("guess_by_name", "it is the only folder of that name nearby")
        return Guess.of(namesakes[0], reason) if len(namesakes) == 1 else None
    held = {path: sum(os.path.lexists(os.path.join(path, name)) for name in used) for path in candidates}
    most = max(held.values())
    leaders = [path for path in candidates if held[path] == most]
    leaders = [path for path in leaders if path in namesakes] or leaders
    if 2 * most <= len(used) or len(leaders) > 1:
        return None
    if len(used) == 1:
        reason = notice("guess_by_file", "it holds {name} that these conversations used", name=used[0])
    else:
        template = "it holds {held} of the {used} files that these conversations used"
        reason = notice("guess_by_files", template, held=most, used=len(used))
    return Guess.of(leaders[0], reason)


def _paths_in_calls(source: Source) -> Iterator[str]:
    with suppress(SessionsError, OSError):
        conversation = open_conversation(source)
        for turn in conversation.history():
            for path in turn.call.files_touched if turn.call else ():
                yield os.path.join(conversation.info.workspace, path)


def _subfolders(folder: str) -> list[str]:
    try:
        visible = (entry for entry in files.entries(folder) if not entry.name.startswith("."))
        return [entry.path for entry in islice(visible, _SUBFOLDERS_TRIED) if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
