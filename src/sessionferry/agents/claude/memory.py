"""Auto memory: a folder of notes for each git repository, or for each folder outside one."""

from __future__ import annotations

import filecmp
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from sessionferry.agents.claude.inventory import files_below
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AppendToFile, CopyTree, MovePath, RemovePath

FOLDER = "memory"
_INDEX = "MEMORY.md"


def repository_of(folder: str) -> str | None:
    """The main git root, also from a subfolder or a linked worktree."""
    for candidate in (Path(folder), *Path(folder).parents):
        if os.path.isdir(candidate / ".git"):
            return str(candidate)
        if os.path.isfile(candidate / ".git"):
            return _main_worktree(candidate)
    return None


def _main_worktree(worktree: Path) -> str:
    with suppress(OSError, ValueError):
        own = worktree / os.fsdecode((worktree / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
        return str(common.parent if common.name == ".git" else common)
    return str(worktree)


def owner(workspace: str) -> str:
    """The folder whose project folder holds this workspace's memory."""
    return (os.path.isabs(workspace) and repository_of(workspace)) or workspace


def plan_transfer(source: str, target: str, keep_source: bool) -> Changes:
    """Bring one memory folder's notes into another, overwriting none."""
    if not os.path.lexists(target):
        return Changes(steps=[CopyTree(source, target) if keep_source else MovePath(source, target)])
    changes = Changes(deletions=[] if keep_source else [RemovePath(source)])
    names = list(files_below(source))
    merges_index = _INDEX in names and os.path.isfile(os.path.join(target, _INDEX))
    renamed = {}
    for name in names:
        if name == _INDEX and merges_index:
            continue
        note, wanted = os.path.join(source, name), os.path.join(target, name)
        path = _place_for(note, wanted)
        changes.steps += [] if os.path.lexists(path) else [CopyTree(note, path)]
        if path != wanted:
            renamed[name] = os.path.relpath(path, target)
            changes.warnings.append(f"Claude Code has another memory note at {wanted}; this one becomes {path}")
    if merges_index:
        changes.extend(_merge_index(os.path.join(source, _INDEX), os.path.join(target, _INDEX), renamed))
    return changes


def _place_for(note: str, wanted: str) -> str:
    stem, extension = os.path.splitext(wanted)
    names = (f"{stem}-{number}{extension}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if not os.path.lexists(name) or _has_same_content(note, name))


def _merge_index(index: str, target: str, renamed: dict[str, str]) -> Changes:
    present, ours = Path(target).read_bytes(), Path(index).read_bytes()
    for name, new_name in renamed.items():
        ours = ours.replace(os.fsencode(f"]({name})"), os.fsencode(f"]({new_name})"))
    known = {b"", *present.splitlines()}
    missing = [line + b"\n" for line in ours.splitlines() if line not in known]
    if not missing:
        return Changes()
    line_break = b"\n" if present and not present.endswith(b"\n") else b""
    return Changes(steps=[AppendToFile(target, len(present), line_break + b"".join(missing))])


def _has_same_content(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)
