"""Archiving and restoring. The kit does both, with what a move needs anyway."""

from sessionferry.agents.kit.project_keeping import ProjectKeeper
from tests.agents.minimal.move import Rewriter
from tests.agents.minimal.parts import Folders


class Keeper(ProjectKeeper):
    rewriter = Rewriter

    def open_folders(self, root):
        return Folders(self.env, root)
