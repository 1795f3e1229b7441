"""Archiving a conversation's folder, and putting it back under the key of its workspace here."""

from __future__ import annotations

import os

from sessionferry.agents import keeping
from sessionferry.agents.keeping import Arrival, Kept, Placed, PlacedFile, own_files
from sessionferry.agents.kimi import parts, store
from sessionferry.agents.kimi.move import Route
from sessionferry.agents.parts import Parts
from sessionferry.engine.plan import Changes
from sessionferry.model import Source


class Keeper(keeping.Keeper):
    def bases(self) -> dict[str, str]:
        return {"store": store.root_of(self.env), "retired": store.retired_root(self.env)}

    def parent_id(self, source: Source) -> str | None:
        return store.parent_of(source.id)

    def collect(self, source: Source) -> Kept:
        if not self.parent_id(source):
            return super().collect(source)
        return Kept(parts=Parts(base=source.root, conversations=[], files=[os.path.relpath(source.path, source.root)]))

    def place(self, arrival: Arrival) -> Placed:
        folder, root = parts.own_folder(arrival.source), store.root_of(self.env)
        target = os.path.join(parts.history_folder(root, arrival.workspace), arrival.source.id)
        route = Route(folder, parts.own_folder(arrival.present) if arrival.present else target, arrival.relocation)
        files = [
            PlacedFile(file, route.target + file.removeprefix(folder), route.patches(file))
            for file in reversed(list(own_files(arrival.kept.parts)))
        ]
        return Placed(files=files, changes=Changes(steps=[parts.index_mark(root, route.id)]))
