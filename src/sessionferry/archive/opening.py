"""Reading a conversation that exists only in the archive, by its agent's own reader."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Conversation
from sessionferry.archive.folder import is_snapshot
from sessionferry.model import Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import Damage

if TYPE_CHECKING:
    from sessionferry.archive.unpacking import Unpacked


class Archived(Struct):
    """The facts of a source whose path is a snapshot's."""

    scratch: str = ""
    workspace: str = ""
    """As it was recorded."""
    moves: list[paths.Relocation] = []
    """From there to this machine."""
    store: str = ""
    transcript: str = ""
    """Where it would lie in this machine's store, if it had not been moved."""
    originals: dict[str, str] = {}
    """As in its manifest, with the workspaces as they are here."""

    def here(self, recorded: str) -> str:
        for move in self.moves:
            recorded = move.apply(recorded)
        return recorded


def as_stored(source: Source) -> Source:
    """With the path and the root that an archived one would have in its store."""
    if not is_snapshot(source.path):
        return source
    facts = source.facts_as(Archived)
    return replace(source, path=facts.transcript, root=facts.store, facts=b"")


def open_source(source: Source) -> Conversation:
    """Any source, in a store or in the archive."""
    return _InArchive(source) if is_snapshot(source.path) else AGENTS[source.agent].reader().open(source)


class _InArchive(Conversation):
    def __init__(self, source: Source) -> None:
        facts = source.facts_as(Archived)
        self._unpacked = _unpacked(source.path, files.stamp(source.path), source.agent, facts.scratch)
        self._inner = AGENTS[source.agent].reader().open(self._unpacked.source(source.id))
        info = self._inner.info
        # A workspace that the reader has to work out needs more of the store than a snapshot has.
        recorded = info.workspace if info.workspace and info.workspace_confidence == "explicit" else facts.workspace
        extra = {key: value for key, value in info.extra.items() if self._unpacked.folder not in value}
        self.info = replace(info, workspace=facts.here(recorded), extra=extra)

    @property
    def damage(self) -> Damage:  # type: ignore[override]
        """Told of the archive's file, since the unpacked ones are soon gone."""
        inner, home = self._inner.damage, self._unpacked.env.home + os.sep
        places = {place.replace(home, f"{self._unpacked.path}: "): reason for place, reason in inner.places.items()}
        return Damage(places, inner.unfinished and self._unpacked.path)

    def history(self) -> Iterator[Turn]:
        yield from self._inner.history()  # As a generator, it keeps the unpacked files in being.

    def context(self) -> Iterator[Turn]:
        yield from self._inner.context()

    def rewound(self) -> Iterator[Turn]:
        yield from self._inner.rewound()


@lru_cache(2)
def _unpacked(path: str, _stamp: str, agent: str, scratch: str) -> Unpacked:
    """A conversation's subagents are read one after the other, from the same snapshot."""
    from sessionferry.archive.unpacking import Unpacked

    return Unpacked(path, agent, scratch)
