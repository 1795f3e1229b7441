"""Bringing one folder of an agent's notes into another, without overwriting or losing any.

People link these folders, and single notes, to each other and into their workspaces. So notes are compared by where
they really are, and a folder that the other has any share in is never removed.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from sessionferry.agents.kit.project_folders import ProjectFolders, is_same_file, reachable
from sessionferry.agents.moving import Rename
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AppendToFile, CopyFile, CopyTree, MovePath, RemoveEmptyFolder, RemovePath, Step
from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from sessionferry.storage.files import entries, is_link

_INDEX = "MEMORY.md"


def plan_copy(folders: ProjectFolders, source: str, target: str, rename: Rename | None = None) -> Changes:
    """The target gets notes of its own, also where the source has links."""
    changes = _Merge(folders, source, target, rename).plan()
    if changes.steps:
        changes.summary.append(notice("copy_memory", "{agent}: copy the project memory", agent=folders.label))
    return changes


def plan_move(folders: ProjectFolders, source: str, target: str, rename: Rename) -> Changes:
    # An agent that was started in the new place has left an empty folder there.
    is_empty = os.path.isdir(target) and not is_link(target) and not entries(target)
    is_free = not os.path.lexists(target) or (is_empty and is_link(source) and not is_same_file(source, target))
    if is_free and disk.same_disk(os.path.dirname(source), os.path.dirname(target)):
        changes = Changes(steps=[*([RemoveEmptyFolder(target)] if is_empty else []), MovePath(source, target)])
    else:
        merge = _Merge(folders, source, target, rename)
        changes = merge.plan()
        if merge.frees_source():
            changes.deletions.append(RemovePath(source, target if merge.notes or os.path.exists(target) else None))
    if changes.steps or changes.deletions:
        changes.summary.append(notice("move_memory", "{agent}: move the project memory", agent=folders.label))
    return changes


class _Merge:
    def __init__(self, folders: ProjectFolders, source: str, target: str, rename: Rename | None) -> None:
        self._folders = folders
        self._source, self._target = reachable(source, rename), reachable(target, rename)
        self._ours = dict(_walk(self._source, rename))
        self._theirs = dict(_walk(self._target, rename))
        self._shared = set(map(os.path.realpath, self._theirs.values()))
        self.notes = {name: path for name, path in self._ours.items() if name and os.path.isfile(path)}
        self._taken = {name for name in self.notes if name not in self._theirs}
        self._renamed: dict[str, str] = {}
        self._changes = Changes()

    def frees_source(self) -> bool:
        """Whether the target holds all of the source afterwards, and nothing in it leads there."""
        is_readable = all(os.path.isfile(path) or os.path.isdir(path) for path in self._ours.values())
        return is_readable and self._shared.isdisjoint(map(os.path.realpath, self._ours.values()))

    def plan(self) -> Changes:
        # The index last, since it names the others.
        for name, path in sorted(self.notes.items(), key=lambda note: note[0] == _INDEX):
            if name not in self._theirs:
                self._copy(path, name)
            elif not _is_alike(path, self._theirs[name]):
                self._merge(name, path, self._theirs[name])
        return self._changes

    def _merge(self, name: str, ours: str, theirs: str) -> None:
        by_name = self._folders.finds_notes_by_name
        is_joined = name.endswith(".md") and not is_link(theirs) if by_name else name == _INDEX
        if not (is_joined and os.path.isfile(theirs)):
            self._set_aside(name, ours)
            return
        present, incoming = Path(theirs).read_bytes(), Path(ours).read_bytes()
        if addition := _missing_text(present, incoming) if by_name else self._missing_lines(present, incoming):
            line_break = b"\n" if present and not present.endswith(b"\n") else b""
            self._changes.steps.append(AppendToFile(theirs, len(present), line_break + addition))

    def _missing_lines(self, present: bytes, incoming: bytes) -> bytes:
        for name, new_name in self._renamed.items():
            incoming = incoming.replace(os.fsencode(f"]({name})"), os.fsencode(f"]({new_name})"))
        known = {b"", *present.splitlines()}
        return b"".join(line + b"\n" for line in incoming.splitlines() if line not in known)

    def _set_aside(self, name: str, path: str) -> None:
        stem, extension = os.path.splitext(name)
        for number in count(2):
            self._renamed[name] = other = f"{stem}-{number}{extension}"
            if other in self._theirs and _is_alike(path, self._theirs[other]):
                return
            if other not in self._theirs and other not in self._taken:
                break
        self._taken.add(other)
        self._copy(path, other)
        self._changes.warnings.append(
            notice(
                "memory_note_renamed",
                "{agent} has another memory note at {path}; this one becomes {name}",
                agent=self._folders.label,
                path=os.path.join(self._target, name),
                name=other,
            )
        )

    def _copy(self, source: str, name: str) -> None:
        for folder in chain([""], (str(parent) for parent in Path(name).parents[:-1])):
            if os.path.lexists(place := self._theirs.get(folder, "")) and not os.path.isdir(place):
                raise failure(
                    Code.COLLISION,
                    "memory_is_no_folder",
                    "{path} should hold memory, but is a file or a link that leads nowhere.",
                    "Mend or remove it, then run the same command again.",
                    path=place,
                )
        path = os.path.join(self._target, name)
        step: Step = CopyFile(source, path) if is_link(source) else CopyTree(source, path, keep_times=True)
        self._changes.steps.append(step)


def _walk(path: str, rename: Rename | None, name: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """The folder itself and all in it, through links: each relative name, with a path at which it can be read."""
    yield name, path
    if os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
        for entry in sorted(entries(path), key=lambda entry: entry.name):
            yield from _walk(reachable(entry.path, rename), rename, os.path.join(name, entry.name), (*above, real))


def _missing_text(present: bytes, incoming: bytes) -> bytes:
    if not incoming.strip() or b"\n" + incoming.strip() + b"\n" in b"\n" + present.strip() + b"\n":
        return b""
    is_continued = not present or (incoming.startswith(present) and present.endswith(b"\n"))
    return incoming[len(present) :] if is_continued else b"\n" + incoming


def _is_alike(one: str, other: str) -> bool:
    return os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)
