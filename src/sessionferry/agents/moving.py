"""What a mover is asked. Like a writer it returns steps and touches nothing."""

from __future__ import annotations

import os

from msgspec import Struct

from sessionferry.agents.interface import Contract
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.paths import Relocation


class Rename(Struct, frozen=True, kw_only=True):
    """A folder's new place. Its steps run after the folder has arrived there."""

    relocation: Relocation
    folder_now: str
    """Where the folder is while the plan is made: the new path if it has moved already, else the old."""
    keep_source: bool = False
    """Leave the old history alone, and give the new folder copies under new ids."""
    leave: frozenset[str] = frozenset()
    """Ids of conversations to leave where they are: with `keep_source`, those that have their copies already."""

    def located(self, path: str) -> str:
        """Where a settings file can be read right now. It may be a link into the folder, which may have moved."""
        return Relocation(self.relocation.old, self.folder_now).apply(os.path.realpath(path))


class Migration(Struct, frozen=True, kw_only=True):
    source: Source
    workspace: str
    """An existing folder, with links resolved. It may be the source's own."""
    id_seed: str
    """A UUID: the new id itself, unless the agent's ids have another form."""
    title: str | None = None
    copy_memory: bool = False


class Migrated(Struct, kw_only=True):
    id: str
    path: str
    changes: Changes


class Mover(Contract):
    """Each method raises a SessionsError for what it cannot do safely."""

    def plan_rename(self, env: Environment, rename: Rename) -> Changes:
        """Move every conversation and setting of the folder and its subfolders, at a cost that follows their size.

        `touched` names each conversation moved or made, with the workspace it has at the moment, and a copy with its
        `copy_of`.
        """
        raise NotImplementedError

    def plan_migration(self, env: Environment, migration: Migration) -> Migrated:
        """Copy one conversation, up to its last whole record, with its subagents and side files."""
        raise NotImplementedError

    def history_folder(self, env: Environment, root: str, workspace: str) -> str | None:
        """The store's folder for a workspace, if the agent keeps one per workspace."""
        return None
