"""The folder's own side of a rename: whether it may move, how, and what in it cares where it is."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, MovePath, RemoveCopiedTree
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters
from sessionferry.links import Links
from sessionferry.notices import Notice, notice
from sessionferry.operations.rename.history import RenameOptions
from sessionferry.storage.files import is_link

_DEPENDENCIES = frozenset({"node_modules", "__pycache__"})


def plan_folder(asked: RenameOptions, must_copy: bool) -> Changes:
    old, new = asked.old, asked.new
    if asked.keep_source:
        step = CopyTree(old, new, keep_times=True, compare_content=asked.sha256)
        return Changes(steps=[step], summary=[notice("copy_folder", "Copy the folder to {new}", new=new)])
    if disk.same_disk(old, new) and not must_copy:
        return Changes(
            steps=[MovePath(old, new)], summary=[notice("rename_folder", "Rename the folder to {new}", new=new)]
        )
    template = "Copy the folder to {new} on another disk, verify every file, and delete {old} last"
    return Changes(
        steps=[CopyTree(old, new, keep_times=True)],
        deletions=[RemoveCopiedTree(old, new)],
        summary=[notice("move_folder_across_disks", template, old=old, new=new)],
    )


def identity_of(folder: str) -> object:
    """Differs once another folder has taken the path. An inode's number alone is soon given out again."""
    with suppress(OSError):
        return os.stat(folder).st_ino, sorted(name for name in os.listdir(folder) if not name.startswith("."))
    return None


class Contents(Struct):
    """What is below a folder, at any depth, that holds paths."""

    repositories: list[str] = []
    """Checkouts, linked worktrees and bare repositories."""
    virtual_environments: list[str] = []
    links: list[str] = []

    @classmethod
    def of(cls, top: str) -> Contents:
        found, folders = cls(), [top]
        while folders:
            folder, entries = folders.pop(), {}
            with suppress(OSError), os.scandir(folder) as listed:
                entries = {entry.name: entry for entry in listed}
            is_bare = {"HEAD", "objects", "refs"} <= entries.keys()
            if is_bare or ".git" in entries:
                found.repositories.append(folder)
            if "pyvenv.cfg" in entries:
                found.virtual_environments.append(folder)
                if ".git" not in entries:
                    continue
            skipped = _DEPENDENCIES | ({"objects", "refs", ".git"} if is_bare else {".git"})
            for name in sorted(entries.keys() - skipped, reverse=True):
                if is_link(entries[name]):
                    found.links.append(entries[name].path)
                elif entries[name].is_dir():
                    folders.append(entries[name].path)
        return found


def require_sensible(env: Environment, asked: RenameOptions) -> None:
    _require_safe(env, asked.old, asked.new)
    if not asked.history_only:
        _require_movable(asked.old, asked.new, asked.keep_source)
    elif not os.path.isdir(asked.new) and not paths.is_foreign(asked.new):
        hint = "--history-only is for a folder that has moved already. Without it, the folder is moved too."
        raise failure(Code.FOLDER_MISSING, "new_missing", "{path} does not exist.", hint, path=asked.new)


def doubts(env: Environment, asked: RenameOptions, moves_history: bool) -> Iterator[Notice]:
    """About a new path that is allowed, but more often a slip than meant."""
    new = asked.new
    if asked.undoes:
        return
    if not asked.history_only:
        if not os.path.isdir(parent := os.path.dirname(new)):
            template = "The folder {path} does not exist, and will be created."
            yield notice("parent_missing", template, "Check its spelling.", path=parent)
    elif paths.is_within(os.path.realpath(env.home), new):
        yield notice("relink_to_home", "{path} is your home or holds it, and is hardly a project's folder.", path=new)
    elif owner := next((owner for root, owner in _stores(env) if paths.is_within(new, os.path.realpath(root))), None):
        yield notice("relink_into_store", "{path} is where {owner} keeps its history.", path=new, owner=owner)
    elif moves_history and (count := _count_own(env, asked)):
        template = "{path} has {count:conversation} of its own, and may be another project."
        yield notice("relink_to_other_project", template, "The two histories will be mixed.", path=new, count=count)


def _count_own(env: Environment, asked: RenameOptions) -> int:
    """The new folder's conversations, without the copies that were made of the old one's."""
    copied = {
        copy
        for each in Links(env).copies()
        for copy, original in each.originals.items()
        if (workspace := each.workspaces.get(original)) and paths.is_within(workspace, asked.old)
    }
    listed = list_sessions(Filters(workspace=asked.new), limit=0, env=env).sessions
    return sum(f"{each.provider}:{each.session_id}" not in copied for each in listed)


def _stores(env: Environment) -> list[tuple[str, str]]:
    """Each with its owner's name."""
    roots = [(root, agent.label) for agent in AGENTS.values() for root in agent.store.roots(env)]
    return [*roots, (env.state_dir, "sessionferry")]


def _require_safe(env: Environment, old: str, new: str) -> None:
    if paths.is_root(old) or paths.is_within(os.path.realpath(env.home), old):
        hint = "Rename a project's folder instead."
        raise failure(Code.UNSAFE_PATH, "old_is_home", "{path} is a root, or is or holds your home.", hint, path=old)
    if old == new:
        hint = "Give the folder's new path as NEW."
        raise failure(Code.EXISTS, "old_is_new", "OLD and NEW are the same folder.", hint)
    if paths.parts_below(new, old):
        hint = "Choose a path outside it."
        raise failure(Code.UNSAFE_PATH, "new_inside_old", "{new} lies inside {old}", hint, old=old, new=new)
    for store, owner in _stores(env):
        real = os.path.realpath(store)
        if paths.is_within(real, old) or paths.is_within(store, old):
            template, hint = "{old} holds {owner}'s history ({store}).", "Move the projects in it one by one."
            raise failure(Code.UNSAFE_PATH, "old_holds_store", template, hint, old=old, owner=owner, store=store)
        # Some agents make workspaces inside their store; any other folder there is a part of the store.
        if any(paths.is_within(path, real) for path in (old, new)) and not _is_workspace(env, old):
            template, hint = "{store} holds {owner}'s history.", "Choose paths outside it."
            raise failure(Code.UNSAFE_PATH, "inside_store", template, hint, owner=owner, store=store)


def _is_workspace(env: Environment, folder: str) -> bool:
    return list_sessions(Filters(workspace=folder, include_automation=True), limit=1, env=env).total > 0


def _require_movable(old: str, new: str, keep_source: bool) -> None:
    if not os.path.lexists(old) and os.path.isdir(new):
        hint = "It seems to have been moved already: add --history-only."
        raise failure(Code.FOLDER_MISSING, "old_moved_already", "{path} does not exist.", hint, path=old)
    if not os.path.lexists(old):
        raise failure(Code.FOLDER_MISSING, "old_missing", "{path} does not exist.", "Check the path.", path=old)
    if is_link(old):
        hint = "Agents know it as {real}: rename that. If that is NEW, add --history-only."
        raise failure(Code.UNSAFE_PATH, "old_is_link", "{path} is a link.", hint, path=old, real=os.path.realpath(old))
    if not os.path.isdir(old):
        raise failure(
            Code.UNSAFE_PATH, "old_is_file", "{path} is not a folder.", "Give the project's folder.", path=old
        )
    if os.path.ismount(old) or old in disk.mounts_in(old):
        hint = "Mount it at the new place, then add --history-only."
        raise failure(Code.UNSAFE_PATH, "old_is_mount", "{path} is a mount point.", hint, path=old)
    if disk.is_taken(new, "" if keep_source else old):
        hint = (
            "NEW is the folder's whole new path; choose one that is free. If you moved it yourself, add --history-only."
        )
        raise failure(Code.EXISTS, "new_exists", "{path} exists already.", hint, path=new)
    if paths.is_foreign(new):
        hint = "Give the path as this system spells it."
        raise failure(Code.UNSAFE_PATH, "new_is_foreign", "{path} is a path of another system.", hint, path=new)
    if not os.path.isdir(parent := disk.nearest_existing(os.path.dirname(new))):
        raise failure(
            Code.UNSAFE_PATH, "parent_is_file", "{path} is not a folder.", "Choose another path.", path=parent
        )
