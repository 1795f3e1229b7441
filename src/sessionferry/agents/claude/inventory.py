"""Which transcripts belong to a workspace, found without reading the rest of the store."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec import Struct

from sessionferry.agents.claude import layout, store
from sessionferry.agents.claude.records import ROW
from sessionferry.environment import Environment
from sessionferry.paths import Relocation, spelled_like
from sessionferry.storage.decoding import Damage
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import lines

_WINDOWS_SPELLINGS = (r"C:\x", r"\\?\C:\x", "/mnt/c/x")


class Stored(Struct, frozen=True):
    """A transcript that lies directly in a project folder."""

    path: str
    workspace: str
    """Empty if no row says."""
    session_id: str | None
    is_headless: bool

    @property
    def id(self) -> str:
        return os.path.basename(self.path).removesuffix(store.SUFFIX)

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def is_subagent(self) -> bool:
        """Version 2.0 kept subagents beside their parents; `session_id` is the parent's."""
        return self.id.startswith(store.SUBAGENT_PREFIX)


def look_at(path: str) -> Stored:
    first, relocated = None, None
    for _, line in lines(path, Damage()):
        if (first is None or b'"relocatedCwd"' in line) and (row := ROW.decode_or(line.replace(b"\0", b""))):
            if row.type == "relocated":
                relocated = row.relocated_cwd or relocated
            elif first is None and row.uuid and row.cwd:
                first = row
    if first is None:
        return Stored(path, relocated or "", None, is_headless=False)
    return Stored(path, relocated or first.cwd or "", first.session_id, (first.entrypoint or "").startswith("sdk-"))


def transcripts_in(folder: str, prefix: str = "") -> list[Stored]:
    paths = [
        entry.path
        for entry in entries(folder)
        if entry.name.startswith(prefix) and entry.name.endswith(store.SUFFIX) and entry.is_file()
    ]
    return [look_at(path) for path in sorted(paths)]


def subagents_beside(transcript: str) -> list[Stored]:
    folder, name = os.path.split(transcript.removesuffix(store.SUFFIX))
    return [stored for stored in transcripts_in(folder, store.SUBAGENT_PREFIX) if stored.session_id == name]


def folders_near(env: Environment, root: str, relocation: Relocation) -> list[str]:
    """The project folders whose names could stand for either end of a move, or for a folder below it.

    The new end counts because people rename project folders by hand.
    """
    ends = [relocation.old, relocation.new]
    spellings = {*ends, *(spelled_like(path, example) for path in ends for example in _WINDOWS_SPELLINGS)}
    starts = tuple(
        os.path.basename(layout.project_folder(env, root, path))[: layout.NAME_LIMIT].lower() + "-"
        for path in spellings
    )
    projects = entries(os.path.join(root, "projects"))
    return sorted(entry.path for entry in projects if f"{entry.name.lower()}-".startswith(starts) and entry.is_dir())


def upwards(path: str) -> Iterator[str]:
    """A recorded path of any system, then each folder above it."""
    while path:
        yield path
        path = path[: max(path.rfind("/"), path.rfind("\\"), 0)]


def files_below(folder: str) -> list[str]:
    """Relative paths. A link to a folder counts as a file."""
    found = []
    for entry in entries(folder):
        if entry.is_dir(follow_symlinks=False):
            found += [os.path.join(entry.name, inner) for inner in files_below(entry.path)]
        else:
            found.append(entry.name)
    return sorted(found)


def is_same_folder(one: str, other: str) -> bool:
    """Two names can differ in case only, on a disk that ignores case."""
    return one == other or (os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other))
