"""Archiving and restoring. The kit does both, with what a move needs anyway."""

from sessionferry.agents.kit.project_keeping import ProjectKeeper
from tests.agents.minimal.move import Rewriter
from tests.agents.minimal.parts import Folders
from tests.agents.minimal.store import root_of


class Keeper(ProjectKeeper):
    rewriter = Rewriter

    def bases(self):
        return {"store": root_of(self.env)}

    def open_folders(self, root):
        return Folders(self.env, root)
