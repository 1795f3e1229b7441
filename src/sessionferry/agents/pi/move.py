"""Renaming a workspace and copying a conversation. Only the header changes: Pi renews its system message itself."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from sessionferry.agents.kit import project_copies
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.pi import read, store, write
from sessionferry.agents.pi.parts import folders_in, require_known_version
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import EditSharedFile, RenameKey
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.storage import jsonc
from sessionferry.storage.fields import Rules, only_text
from sessionferry.storage.patches import Patch, Patches

_IS_HEADER = re.compile(rb'"type":\s*"session"')


class Rewriter(project_copies.Rewriter):
    id_fields = ("id",)

    def rules(self) -> Rules:
        return {**super().rules(), "parentSession": only_text(self._new_original)}

    def patches(self, path: str, end: int | None) -> Patches:
        if path == self.route.original.path:
            require_known_version(path)
        return super().patches(path, end)

    def record_patches(self, line: bytes, offset: int) -> list[Patch]:
        return super().record_patches(line, offset) if _IS_HEADER.search(line) else []

    def closing_records(self, title: str | None) -> Sequence[object]:
        if not title:
            return []
        original = self.route.original
        last_id = read.open(Source("", original.id, original.path, "", "")).last_id
        entries = write.Entries(self.folders.env, last_id)
        entries.add_title(title)
        return entries.all

    def _new_original(self, path: str) -> str:
        """A fork names its original's file, by which the picker draws it below that."""
        route = self.route_of(store.id_in(os.path.basename(path)))
        return route.path if route else path


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    for root in store.roots(env):
        own = _plan_trust(root, rename) if root == store.agent_folder(env) else None
        changes.extend(Renaming(folders_in(env, root), rename, Rewriter).plan(own))
    return changes


def _plan_trust(root: str, rename: Rename) -> Changes:
    path = os.path.join(root, "trust.json")
    moves = ((old, rename.relocation.apply(old)) for old in jsonc.read(rename.located(path)))
    if not (edits := tuple(RenameKey((), old, new, rename.keep_source) for old, new in moves if new != old)):
        return Changes()
    summary = notice("pi_trust", "Pi: carry over whether the folder is trusted")
    return Changes(steps=[EditSharedFile(path, "json", edits)], summary=[summary])


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    return project_copies.plan_migration(folders_in(env, migration.source.root), migration, Rewriter)


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return folders_in(env, root).folder_of(workspace)
