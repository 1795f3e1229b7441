"""Archiving and restoring. A conversation comes back into the folder in which Pi looks now."""

from __future__ import annotations

import os

from sessionferry.agents.keeping import Arrival
from sessionferry.agents.kit.project_keeping import ProjectKeeper
from sessionferry.agents.pi import store
from sessionferry.agents.pi.move import Rewriter
from sessionferry.agents.pi.parts import Folders, folders_in
from sessionferry.model import Source


class Keeper(ProjectKeeper):
    rewriter = Rewriter

    def bases(self) -> dict[str, str]:
        """Where no flat folder is set, one more project folder stands for it."""
        usual = store.agent_folder(self.env)
        return {"store": usual, "flat": store.flat_folder(self.env) or os.path.join(usual, store.SESSIONS, "flat")}

    def parent_id(self, source: Source) -> str | None:
        return store.parent_id(source.path)

    def open_folders(self, root: str) -> Folders:
        return folders_in(self.env, root)

    def here(self, arrival: Arrival, unpacked_path: str) -> str:
        is_root = unpacked_path == arrival.source.root
        return store.active_root(self.env) if is_root else super().here(arrival, unpacked_path)
