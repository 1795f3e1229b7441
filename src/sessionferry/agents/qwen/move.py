"""Renaming a workspace and copying a conversation. A copy's records keep their uuids, so each turn is found once."""

from __future__ import annotations

import os
from collections.abc import Sequence

from sessionferry.agents.kit import project_copies
from sessionferry.agents.kit.genai_setup import TRUST, plan_folder_keys
from sessionferry.agents.kit.project_copies import document_patches
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.qwen import AGENT, read, store
from sessionferry.agents.qwen.parts import Folders
from sessionferry.agents.qwen.records import NewRecords
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import MovePath
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.fields import Rules, only_text
from sessionferry.storage.patches import Patches

_SIDE_FILES = (store.RUNTIME, ".worktree.json", ".meta.json")
_PROMPT_IDS = "systemPayload.snapshots.*.promptId"


class Rewriter(project_copies.Rewriter):
    workspace_fields = ("cwd", "work_dir", "originalCwd", "worktreePath")
    id_fields = ("sessionId", "session_id", "parentSessionId")

    def rules(self) -> Rules:
        """The backups that a rewind restores are filed under `SESSION########TURN`."""
        old, new = self.route.original.id, self.route.id
        return {
            **super().rules(),
            **({_PROMPT_IDS: only_text(lambda key: key.replace(old, new))} if old != new else {}),
        }

    def patches(self, path: str, end: int | None) -> Patches:
        return document_patches(path, self.rules()) if path.endswith(_SIDE_FILES) else super().patches(path, end)

    def closing_records(self, title: str | None) -> Sequence[object]:
        if not title:
            return []
        original = read.Transcript(
            Source(AGENT.name, self.route.original.id, self.route.original.path, self.folders.root, "")
        )
        records = NewRecords(self.folders.env, self.route.id, self.route.workspace, original.last_uuid)
        records.add_title(title)
        return records


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes, relocation = Changes(), rename.relocation
    for root in store.roots(env):
        renaming, own = Renaming(Folders(env, root), rename, Rewriter), Changes()
        for workspace in sorted({relocation.old, *(route.original.workspace for route in renaming.routes)}):
            old, new = (store.scratch_folder(root, each) for each in (workspace, relocation.apply(workspace)))
            if os.path.isdir(old) and not os.path.lexists(new) and not rename.keep_source:
                own.steps.append(MovePath(old, new))
        changes.extend(renaming.plan(own))
    keyed = (os.path.join(store.home_of(env), name) for name in (TRUST, "mcpApprovals.json"))
    changes.extend(plan_folder_keys(AGENT.label, keyed, rename))
    return changes


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    return project_copies.plan_migration(Folders(env, migration.source.root), migration, Rewriter)


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return Folders(env, root).folder_of(workspace)
