"""Archiving and restoring. The kit does both, with what a move needs anyway."""

from __future__ import annotations

from sessionferry.agents.keeping import Arrival, Placed, PlacedFile
from sessionferry.agents.kit.project_keeping import ProjectKeeper
from sessionferry.agents.qwen import store
from sessionferry.agents.qwen.move import Rewriter
from sessionferry.agents.qwen.parts import Folders
from sessionferry.model import Source


class Keeper(ProjectKeeper):
    rewriter = Rewriter

    def bases(self) -> dict[str, str]:
        return {"store": store.root_in_use(self.env), "home": store.home_of(self.env)}

    def parent_id(self, source: Source) -> str | None:
        return store.parent_id(source.path)

    def place(self, arrival: Arrival) -> Placed:
        if (path := arrival.source.path).endswith(store.EARLY_SUFFIX):
            return Placed(files=[PlacedFile(path, self.here(arrival, path))])
        return super().place(arrival)

    def open_folders(self, root: str) -> Folders:
        return Folders(self.env, root)
