"""Renaming a workspace and copying a conversation. A copy's rows keep their uuids, so each turn is found once."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property

from sessionferry.agents.claude import layout, read, settings, store
from sessionferry.agents.claude.parts import Folders, repository_of
from sessionferry.agents.claude.records import SPILL_START, relocated_row, title_row
from sessionferry.agents.kit import project_copies
from sessionferry.agents.kit.project_copies import Rewriter, document_patches
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.agents.kit.retention import Retention
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.notices import Notice, notice
from sessionferry.storage.fields import FieldRewriter, Rules, only_text, patch_lines
from sessionferry.storage.patches import Patch, Patches

_LISTING_FILE = "sessions-index.json"
"""The picker's cache in early 2.1 versions."""
_SIDE_FILE_FIELDS = ("cwd", "worktreePath", "originalPath", "entries.*.projectPath")
_POINTER_FIELDS = ("attachment.systemPrompt", "attachment.systemPrompt.*", "toolUseResult.persistedOutputPath")
_PREVIEW_FIELDS = ("message.content.*.content", "message.content.*.content.*.text")
_SUMMARY_FIELDS = ("message.content", "message.content.*.text")
_POINTER = re.compile(r"(?<=[\\/]projects[\\/])([\w-]+)([\\/])([\w-]+)")
_IS_SUMMARY = re.compile(rb'"isCompactSummary":\s*true')


class RowRewriter(Rewriter):
    """The `environment` attachment stays: the agent compares it with its folder, and tells the model of the move."""

    workspace_fields = (
        "cwd",
        "relocatedCwd",
        "trackingPath",
        "backup.realParentDir",
        "snapshot.trackedFileBackups.*.realParentDir",
        "worktreeSession.originalCwd",
        "worktreeSession.preEnterOriginalCwd",
        "worktreeSession.worktreePath",
    )
    id_fields = ("sessionId", "session_id")

    def patches(self, path: str, end: int | None) -> Patches:
        if path.endswith((store.SUFFIX, f"{store.SUFFIX}.record")):
            return patch_lines(path, self.record_patches, end)
        if path.endswith((store.META_SUFFIX, _LISTING_FILE)):
            rules = dict.fromkeys(_SIDE_FILE_FIELDS, only_text(self.new_workspace))
            return document_patches(path, rules | {"entries.*.fullPath": only_text(self.repoint)})
        return Patches()

    def record_patches(self, line: bytes, offset: int) -> list[Patch]:
        if b"projects" not in line:
            return self.fields.patches(line, offset)
        return (self._in_summary if _IS_SUMMARY.search(line) else self._with_pointers).patches(line, offset)

    def closing_records(self, title: str | None) -> Sequence[object]:
        rows = [] if self.route.original.recorded else [relocated_row(self.route.id, self.route.workspace)]
        return [*rows, title_row(self.route.id, title)] if title else rows

    def is_copied(self, path: str, title: str | None) -> bool:
        return not (title and path == os.path.join(self.route.original.stem, store.TITLE_FILE))

    @cached_property
    def _with_pointers(self) -> FieldRewriter:
        return FieldRewriter(self._pointer_rules(_POINTER_FIELDS))

    @cached_property
    def _in_summary(self) -> FieldRewriter:
        return FieldRewriter(self._pointer_rules(_POINTER_FIELDS + _SUMMARY_FIELDS))

    def _pointer_rules(self, fields: Sequence[str]) -> Rules:
        previews = dict.fromkeys(_PREVIEW_FIELDS, only_text(self._repoint_preview))
        return {**self.rules(), **previews, **dict.fromkeys(fields, only_text(self.repoint))}

    def repoint(self, text: str) -> str:
        """Paths into the store: of a conversation's files, and of memory."""

        def moved(pointer: re.Match[str]) -> str:
            slug, slash, name = pointer.groups()
            if route := self.route_of(name):
                return os.path.basename(route.folder) + slash + route.id
            return self.batch.memory_slugs.get(slug, slug) + slash + name if name == Folders.memory else pointer[0]

        return _POINTER.sub(moved, text)

    def _repoint_preview(self, result: str) -> str:
        """Only the line that names the file: the preview below it is the tool's own output."""
        if not result.startswith(SPILL_START):
            return result
        heading, gap, preview = result.partition("\n\n")
        return self.repoint(heading) + gap + preview


def plan_rename(env: Environment, rename: Rename) -> Changes:
    root = store.default_root(env)
    folders = Folders(env, root, rename)
    renaming = Renaming(folders, rename, RowRewriter)
    stays_in_use = rename.keep_source or any(renaming.is_moved(each.workspace) for each in renaming.staying)
    own = Changes()
    for path, config in folders.configs.items():
        own.extend(settings.plan_config(path, config, rename.relocation, keep_old=stays_in_use))
    new_ids = {route.original.id: route.id for route in renaming.routes}
    own.extend(settings.plan_prompts(root, rename, new_ids if stays_in_use else None))
    if renaming.routes:
        own.warnings += _repository_warnings(rename)
    if not rename.keep_source:
        retention = Retention(env, folders.label, rename.located(layout.settings_file(root)))
        own.warnings += retention.warnings(route.original.path for route in renaming.routes)
    return renaming.plan(own)


def _repository_warnings(rename: Rename) -> list[Notice]:
    old, new = rename.relocation.old, rename.relocation.new
    if not os.path.isabs(old) or os.path.exists(os.path.join(rename.folder_now, ".git")):
        return []
    before, after = (repository_of(os.path.dirname(path)) for path in (old, new))
    warning = notice(
        "claude_memory_per_repository",
        "Claude Code keeps memory per git repository: {folder} will have that of {owner}",
        folder=new,
        owner=after or new,
    )
    return [] if before == after else [warning]


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    folders = Folders(env, migration.source.root)
    migrated = project_copies.plan_migration(folders, migration, RowRewriter)
    info, warnings = read.open(migration.source).info, migrated.changes.warnings
    owner = folders.memory_owner(info.workspace or migration.workspace)
    if migration.copy_memory and not os.path.isdir(os.path.join(folders.folder_of(owner), "memory")):
        warnings.append(notice("claude_no_memory", "Claude Code has no memory for the source workspace."))
    if info.is_headless:
        warnings.append(
            notice(
                "claude_hides_headless",
                "Claude Code's picker hides headless conversations.",
                "Use: claude --resume {id}",
                id=migrated.id,
            )
        )
    return migrated


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return layout.project_folder(env, root, workspace)
