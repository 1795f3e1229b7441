"""Which workspaces belong to one git repository, for `--repo`. It reads git's files and starts no git."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from glob import glob
from pathlib import Path

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure

_WORKTREE_SHELF = r"\.?worktrees?"


class Repository:
    def __init__(self, env: Environment, folder: str) -> None:
        self._git_folder_of = cache(_git_folder_of)
        git_folder = self._git_folder_of(env.absolute(folder))
        if git_folder is None:
            hint = "Give a folder in one of its worktrees, or use --workspace for any other folder."
            raise failure(
                Code.NOT_FOUND, "no_repository", "{path} is in no git repository.", hint, path=env.absolute(folder)
            )
        self._git_folder = git_folder
        is_bare = _is_bare(git_folder)
        self._main = git_folder.with_name(git_folder.name.removesuffix(".git")) if is_bare else git_folder.parent
        records = (git_folder / name for name in glob("worktrees/*/gitdir", root_dir=git_folder))
        self._registered = [str(target.parent) for record in records if (target := _pointed_at(record))]

    def holds(self, workspace: str, branch: str | None) -> bool:
        """A removed worktree counts if git still has its record, or if its path or branch shows whose it was."""
        if not os.path.isabs(workspace):
            return False
        if self._git_folder_of(workspace) == self._git_folder:
            return True
        return not os.path.exists(workspace) and (
            any(paths.is_within(workspace, each) for each in self._registered)
            or self._is_on_shelf(workspace)
            or self._is_sibling(workspace, branch)
        )

    def in_main_worktree(self, path: str, branch: str | None) -> str:
        """The same file in the main worktree, if `path` lies in another of this repository's; else `path`."""
        top = self._worktree_of(os.path.dirname(path) if os.path.isfile(path) else path, branch)
        return os.path.join(self._main, *(paths.parts_below(path, top) or [])) if top else path

    def _worktree_of(self, folder: str, branch: str | None) -> str | None:
        """The innermost, since people keep worktrees inside the main one."""
        for each in (Path(folder), *Path(folder).parents):
            if os.path.lexists(each / ".git"):
                return str(each) if self._git_folder_of(str(each)) == self._git_folder else None
            if not os.path.exists(each) and self._was_worktree(each, branch):
                return str(each)
        return None

    def _was_worktree(self, folder: Path, branch: str | None) -> bool:
        """Whether a folder that is gone was the top of one."""
        above = folder.parent
        if any(paths.is_same(str(folder), each) for each in self._registered):
            return True
        if above.is_relative_to(self._main):
            return bool(re.fullmatch(_WORKTREE_SHELF, above.name))
        if above == self._main.parent:
            return self._is_sibling(str(folder), branch)
        is_two_below_shelf = re.fullmatch(_WORKTREE_SHELF, above.parent.name)
        is_on_own_shelf = re.fullmatch(r".+[._-]worktrees", above.name)
        return bool(is_two_below_shelf or is_on_own_shelf) and self._is_on_shelf(str(folder))

    def _is_on_shelf(self, workspace: str) -> bool:
        """As tools lay them out: `worktrees/NAME/x`, `worktrees/x/NAME` or `NAME.worktrees/x`."""
        name, parts = self._main.name, Path(workspace).parts
        if any(re.fullmatch(rf"{re.escape(name)}[._-]worktrees", part) for part in parts):
            return True
        shelved = (parts[at + 1 : at + 3] for at, part in enumerate(parts) if re.fullmatch(_WORKTREE_SHELF, part))
        return any(name in below for below in shelved) and not self._is_in_other_project(workspace)

    def _is_in_other_project(self, workspace: str) -> bool:
        """Not merely in a home that is kept in git, with the agents' folders in it."""
        other = self._git_folder_of(workspace)
        return other is not None and not self._main.is_relative_to(other.parent)

    def _is_sibling(self, workspace: str, branch: str | None) -> bool:
        """`git worktree add ../NAME-x` names the new branch after the folder, and people name it after its end."""
        below = paths.parts_below(workspace, str(self._main.parent))
        suffix = re.fullmatch(rf"{re.escape(self._main.name)}[._-](.+)", below[0]) if below else None
        return bool(branch and suffix and branch.replace("/", "-").endswith(suffix[1]))


def repository_folders(workspaces: Iterable[str]) -> list[str]:
    """A folder for each repository that these lie in."""
    git_folders = dict.fromkeys(_git_folder_of(each) for each in workspaces if os.path.isabs(each))
    return [str(each if _is_bare(each) else each.parent) for each in git_folders if each]


def _is_bare(git_folder: Path) -> bool:
    return not git_folder.name.startswith(".")


def _git_folder_of(folder: str) -> Path | None:
    """The one that all worktrees share. The folder need not exist, if one above it is in a repository."""
    start = Path(os.path.realpath(folder))
    for each in (start, *start.parents):
        own = each / ".git" if os.path.isdir(each / ".git") else _pointed_at(each / ".git")
        if own is None and os.path.isfile(each / "HEAD") and os.path.isdir(each / "objects"):
            own = each
        if own is not None:
            return Path(os.path.realpath(_pointed_at(own / "commondir") or own))
    return None


def _pointed_at(file: Path) -> Path | None:
    with suppress(OSError):
        target = os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip()
        return Path(os.path.normpath(file.parent / target))
    return None
