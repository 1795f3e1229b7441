"""Keeping linked git worktrees linked when their folder or their repository moves."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sessionferry import paths
from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import PatchFile
from sessionferry.notices import notice
from sessionferry.storage.patches import Patch, Patches

_GIT_FILE_PREFIX = "gitdir: "


def plan_git(rename: Rename, repositories: Iterable[str]) -> Changes:
    """`repositories` are those in the folder, where it is now."""
    worktrees = _Worktrees(rename)
    for folder in repositories:
        worktrees.look_at(folder)
    return worktrees.changes()


def _subfolders(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return []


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
        own = self._target(git)
        if own and self._content(
            os.path.join(own, "HEAD")
        ):  # A submodule or a separate git folder points one way only.
            self._pairs[git, own] = None
        repository = own or (git if os.path.isdir(self._now.apply(git)) else folder)
        for found in _subfolders(self._now.apply(os.path.join(repository, "worktrees"))):
            record = self._before.apply(found)
            if (linked := self._target(os.path.join(record, "gitdir"))) and self._target(linked):
                self._pairs[linked, record] = None

    def changes(self) -> Changes:
        changes, moves = Changes(), self._rename.relocation
        for git, record in self._pairs:
            if self._rename.keep_source and moves.covers(git) != moves.covers(record):
                changes.warnings.append(
                    notice(
                        "worktree_stays",
                        "The git worktree {path} stays linked to the original.",
                        path=os.path.dirname(git),
                    )
                )
            elif steps := [*self._repoint(git, record), *self._repoint(os.path.join(record, "gitdir"), git)]:
                changes.steps += steps
                changes.summary.append(
                    notice(
                        "relink_worktree",
                        "git: keep the worktree {path} linked",
                        path=moves.apply(os.path.dirname(git)),
                    )
                )
        return changes

    def _repoint(self, pointer: str, target: str) -> Iterator[PatchFile]:
        moves = self._rename.relocation
        content = self._content(pointer) or ""
        spelled = _spelled_target(content)
        if not spelled:
            return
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
