"""What inside a folder cares about where the folder is: linked git worktrees and virtual environments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from sessionferry import paths
from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import PatchFile
from sessionferry.storage.patches import Patch, Patches

_DEPTH = 3
_MOST_FOLDERS = 500
_MOST_ENTRIES = 1000
_NOT_PROJECTS = frozenset({".git", "node_modules", "__pycache__"})
_GIT_FILE_PREFIX = "gitdir: "


def plan_contents(rename: Rename, workspaces: Iterable[str]) -> Changes:
    """Looks at the top levels and the known workspaces only, so that a rename's time does not grow with the folder."""
    here = paths.Relocation(rename.relocation.old, rename.folder_now)
    known = (here.apply(path) for path in workspaces if here.covers(path))
    changes = Changes()
    worktrees = _Worktrees(rename)
    for folder in dict.fromkeys([*_top_folders(rename.folder_now), *known]):
        worktrees.look_at(folder)
        if os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
            name = os.path.relpath(folder, rename.folder_now)
            changes.warnings.append(f"{name} is a virtual environment, which holds its old path: create it again.")
    changes.extend(worktrees.changes())
    return changes


def _top_folders(top: str) -> list[str]:
    found = [(top, 0)]
    for folder, depth in found:
        if depth < _DEPTH and not os.path.exists(os.path.join(folder, "pyvenv.cfg")):
            found += [(each, depth + 1) for each in _subfolders(folder)][: _MOST_FOLDERS - len(found)]
    return [folder for folder, _ in found]


def _subfolders(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            if entry.name not in _NOT_PROJECTS and entry.is_dir(follow_symlinks=False):
                yield entry.path


class _Worktrees:
    """A linked worktree's `.git` file and its record in the repository point at each other by path.

    Pairs are kept as they were before the move: (the `.git` file, the record's folder).
    """

    def __init__(self, rename: Rename) -> None:
        self._rename = rename
        self._now = paths.Relocation(rename.relocation.old, rename.folder_now)
        self._before = paths.Relocation(rename.folder_now, rename.relocation.old)
        self._pairs: dict[tuple[str, str], None] = {}

    def look_at(self, folder: str) -> None:
        folder = self._before.apply(folder)
        git = os.path.join(folder, ".git")
        if (record := self._target(git)) and self._target(os.path.join(record, "gitdir")):
            self._pairs[git, record] = None
        is_bare = os.path.isfile(self._now.apply(os.path.join(folder, "HEAD")))
        for found in _subfolders(self._now.apply(os.path.join(folder if is_bare else git, "worktrees"))):
            record = self._before.apply(found)
            if (linked := self._target(os.path.join(record, "gitdir"))) and self._target(linked):
                self._pairs[linked, record] = None

    def changes(self) -> Changes:
        changes, moves = Changes(), self._rename.relocation
        for git, record in self._pairs:
            if self._rename.keep_source and moves.covers(git) != moves.covers(record):
                changes.warnings.append(f"The git worktree {os.path.dirname(git)} stays linked to the original.")
            elif steps := [*self._repoint(git, record), *self._repoint(os.path.join(record, "gitdir"), git)]:
                changes.steps += steps
                changes.summary.append(f"git: keep the worktree {moves.apply(os.path.dirname(git))} linked")
        return changes

    def _repoint(self, pointer: str, target: str) -> Iterator[PatchFile]:
        moves = self._rename.relocation
        content = self._content(pointer) or ""
        spelled = _spelled_target(content)
        if os.path.isabs(spelled):
            wanted = moves.apply(spelled)
        else:
            wanted = os.path.relpath(moves.apply(target), os.path.dirname(moves.apply(pointer))).replace(os.sep, "/")
        if wanted != spelled:
            patch = Patch(0, os.fsencode(content), os.fsencode(content.replace(spelled, wanted)))
            yield PatchFile(moves.apply(pointer), Patches.of([patch]))

    def _target(self, pointer: str) -> str | None:
        spelled = _spelled_target(self._content(pointer) or "")
        return os.path.normpath(os.path.join(os.path.dirname(pointer), spelled)) if spelled else None

    def _content(self, pointer: str) -> str | None:
        try:
            with open(self._now.apply(pointer), "rb") as file:
                return os.fsdecode(file.read(8192))
        except (OSError, ValueError):
            return None


def _spelled_target(content: str) -> str:
    return content.removeprefix(_GIT_FILE_PREFIX).rstrip("\r\n")
