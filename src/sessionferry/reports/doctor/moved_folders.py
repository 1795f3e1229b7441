"""Guessing where a folder went. No guess is better than a poor one: it ends up in a command that people paste."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from msgspec import Struct

from sessionferry import paths
from sessionferry.engine.disk import nearest_existing
from sessionferry.engine.journal import operations
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.lookup import open_conversation
from sessionferry.find.selection import Selection
from sessionferry.index.records import Entry
from sessionferry.model import Shell, Source
from sessionferry.privacy import Exclusions
from sessionferry.storage import files

_CONVERSATIONS_READ = 3
_LARGEST_READ = 20 << 20
_FILES_COMPARED = 20
_SUBFOLDERS_TRIED = 500

_FOUND_IN_ANY_PROJECT = frozenset(
    {".gitignore", "AGENTS.md", "CLAUDE.md", "Makefile", "README.md", "package.json", "pyproject.toml"}
)


class Guess(Struct, rename="camel"):
    path: str
    reason: str
    """The evidence, in words."""


class FolderSearch:
    def __init__(self, env: Environment, selection: Selection) -> None:
        self._env = env
        self._selection = selection
        self._private = Exclusions.of(env).folders
        self._subfolders = cache(_subfolders)
        self._first_used: dict[str, int] = {}
        for entry in selection.entries.values():
            since = self._first_used.get(entry.workspace, entry.created_ms)
            self._first_used[entry.workspace] = min(since, entry.created_ms)

    def guess(self, gone: str, entries: list[Entry]) -> Guess | None:
        """`entries` are the folder's conversations, newest first."""
        if (renamed := self._after_renames(gone)) != gone and self._may_suggest(renamed):
            return Guess(renamed, "`sessions rename` moved it there")
        # A folder that was in use alongside it is another checkout, however alike the two are.
        older = [path for path, since in self._first_used.items() if since < entries[0].updated_ms]
        candidates = [path for path in set(self._nearby(gone)).difference(older) if self._may_suggest(path)]
        return _best(gone, candidates, self._files_used(gone, entries)) if candidates else None

    def _may_suggest(self, path: str) -> bool:
        real = os.path.realpath(path)
        return os.path.isdir(path) and not any(paths.is_within(real, folder) for folder in self._private)

    def _after_renames(self, path: str) -> str:
        with suppress(SessionsError):  # A damaged journal is a finding of its own.
            for operation in reversed(operations(self._env)):
                if operation.kind == "rename" and operation.status == "done":
                    request = operation.details["rename"]
                    path = paths.Relocation(request["old"], request["new"]).apply(path)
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
        return Guess(namesakes[0], "it is the only folder of that name nearby") if len(namesakes) == 1 else None
    held = {path: sum(os.path.lexists(os.path.join(path, name)) for name in used) for path in candidates}
    most = max(held.values())
    leaders = [path for path in candidates if held[path] == most]
    leaders = [path for path in leaders if path in namesakes] or leaders
    if 2 * most <= len(used) or len(leaders) > 1:
        return None
    what = used[0] if len(used) == 1 else f"{most} of the {len(used)} files"
    return Guess(leaders[0], f"it holds {what} that these conversations used")


def _paths_in_calls(source: Source) -> Iterator[str]:
    with suppress(SessionsError, OSError):
        conversation = open_conversation(source)
        for turn in conversation.history():
            for action in turn.call.actions if turn.call else ():
                if not isinstance(action, Shell):
                    yield os.path.join(conversation.info.workspace, action.path)


def _subfolders(folder: str) -> list[str]:
    try:
        visible = (entry for entry in files.entries(folder) if not entry.name.startswith("."))
        return [entry.path for entry in islice(visible, _SUBFOLDERS_TRIED) if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
