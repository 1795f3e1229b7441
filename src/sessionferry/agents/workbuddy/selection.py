"""Choosing the conversations of a workspace by what each records, since history folders are shared."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.records import RECORD, text_at
from sessionferry.agents.workbuddy.store import SUFFIX
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, Damage
from sessionferry.storage.jsonl import lines

_UNHASHED_CHARACTERS = 40
"""A long name keeps its first 180 bytes, which are at least this many characters."""


class Filed(Struct, frozen=True):
    """A conversation in a history folder."""

    path: str
    recorded: str
    """The `cwd` in its records."""
    workspace: str

    @property
    def id(self) -> str:
        return os.path.basename(self.path).removesuffix(SUFFIX)


def filed(transcript: str, listed: str) -> Filed:
    recorded = _first_cwd(transcript) or text_at(ANY.read_or(layout.meta_path(transcript)), "cwd")
    return Filed(transcript, recorded, layout.workspace_of(transcript, recorded, listed))


def _first_cwd(transcript: str) -> str:
    records = (RECORD.decode_or(line) for _, line in lines(transcript, Damage()) if b'"cwd"' in line)
    return next(filter(None, (record.cwd or text_at(record.meta, "cwd") for record in records if record)), "")


def history_folders(root: str, workspaces: list[str]) -> list[str]:
    """Those whose name could stand for one of these workspaces, or for one below it, in any spelling."""
    spellings = [paths.spelled_like(path, style) for path in workspaces for style in (path, "c:\\x", "/mnt/c/x")]
    names = {layout.project_id(spelling).lower() for spelling in spellings}
    starts = tuple(f"{name}-" if len(name.encode()) < 180 else name[:_UNHASHED_CHARACTERS] for name in names)
    projects = files.entries(os.path.join(root, "projects"))
    return sorted(entry.path for entry in projects if f"{entry.name.lower()}-".startswith(starts) and entry.is_dir())


def conversations_in(folder: str, listed: Mapping[str, str]) -> Iterator[Filed]:
    for entry in sorted(files.entries(folder), key=lambda entry: entry.name):
        if entry.name.endswith(SUFFIX) and entry.is_file():
            yield filed(entry.path, listed.get(entry.name.removesuffix(SUFFIX), ""))
