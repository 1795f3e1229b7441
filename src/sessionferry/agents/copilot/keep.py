"""Archiving and restoring. Copilot lists and resumes a conversation from its folder alone."""

from __future__ import annotations

import os

from msgspec.structs import replace

from sessionferry.agents import keeping
from sessionferry.agents.copilot import move, parts
from sessionferry.agents.keeping import Arrival, Kept, Placed, PlacedFile, own_files
from sessionferry.model import Source
from sessionferry.storage.patches import Patches


class Keeper(keeping.Keeper):
    def parent_id(self, source: Source) -> str | None:
        return None

    def collect(self, source: Source) -> Kept:
        whole = parts.files_of(source)
        others = (file for file in own_files(whole) if file != source.path and not move.is_lock(file))
        return Kept(parts=replace(whole, files=[os.path.relpath(file, whole.base) for file in (source.path, *others)]))

    def place(self, arrival: Arrival) -> Placed:
        patched = move.moved_files(arrival.source.path, arrival.relocation)
        files = reversed(list(own_files(arrival.kept.parts)))
        return Placed(
            files=[PlacedFile(file, self.here(arrival, file), patched.get(file, Patches())) for file in files]
        )
