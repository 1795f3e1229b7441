"""Renaming a workspace and copying a conversation: the engine's files, then the app's rows."""

from __future__ import annotations

import ntpath
import os
import posixpath
import re
from hashlib import sha256
from urllib.parse import quote, unquote

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.kit import memory, project_copies, sql
from sessionferry.agents.kit.project_copies import Batch, Rewriter, Route, document_patches
from sessionferry.agents.kit.project_folders import SUFFIX, ProjectFolders
from sessionferry.agents.kit.project_renames import Renaming
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.workbuddy import layout, read, settings, store
from sessionferry.agents.workbuddy.editions import EDITIONS, edition_of
from sessionferry.agents.workbuddy.parts import ARTIFACTS, BACKUPS, Folders
from sessionferry.agents.workbuddy.records import title_record
from sessionferry.agents.workbuddy.registration import Registry, listed_folders, registry_of
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.notices import Notice, notice
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, table_at
from sessionferry.storage.fields import FieldRewriter, Rules, only_text, patch_lines
from sessionferry.storage.patches import Patch, Patches
from sessionferry.storage.sqlite import Row

_SPILL_NOTICE = b"Full output saved to: "
_SPILL_PATH = re.compile(
    r"(?:<persisted-output>\n)?Output too large \([^\n]*?Full output saved to: [^\n]*?[\\/]projects[\\/]"
    r"(?P<project>[^\\/\n]+)(?P<slash>[\\/])(?P<id>[^\\/\n]+)[\\/](?=tool-results|subagents)"
)
_VIEW = "providerData.toolResult"
_SPILL_FIELDS = ("output", "output.text", "output.*.text", f"{_VIEW}.content", f"{_VIEW}.renderer.value")
_FILE_URI = re.compile(r"file://(?P<slash>/(?=[A-Za-z](?::|%3[Aa])))?")


class RecordRewriter(Rewriter):
    workspace_fields = ("cwd", "meta.cwd")
    id_fields = (
        "sessionId",
        "meta.*",
        f"{_VIEW}.subAgent.descriptor.rootSessionId",
        f"{_VIEW}.subAgent.descriptor.parentSessionId",
    )

    def __init__(self, folders: ProjectFolders, batch: Batch, route: Route) -> None:
        super().__init__(folders, batch, route)
        self._backed_up: set[str] = set()

    def new_workspace(self, recorded: str) -> str:
        if not self.batch.is_migration:
            if self.batch.relocation.covers(recorded):
                return self.batch.relocation.apply(recorded)
            if recorded != self.route.original.recorded:
                return recorded
        return paths.spelled_like(layout.engine_spelling(self.route.workspace), recorded) if recorded else recorded

    def patches(self, path: str, end: int | None) -> Patches:
        new_id = only_text(self.new_id)
        if path.endswith(".meta.json"):
            return document_patches(path, {"cwd": only_text(self.new_workspace), "*": new_id})
        if path == self.folders.path_by_id(ARTIFACTS, self.route.original.id):
            rules = {"uri": only_text(self._new_uri), "_meta.ownerConversationId": new_id}
            return document_patches(path, {f"{at}.{key}": rules[key] for at in ("artifacts.*", "*") for key in rules})
        if not path.endswith(SUFFIX):
            return Patches()
        record_rules = self._record_rules(is_own=path == self.route.original.path)
        plain = FieldRewriter(record_rules)
        with_spill = FieldRewriter({**record_rules, **dict.fromkeys(_SPILL_FIELDS, only_text(self.new_spill_path))})

        def patches_of(line: bytes, offset: int) -> list[Patch]:
            if b'"trackedFileBackups"' in line:
                self._backed_up.update(table_at(ANY.decode_or(line), "snapshot", "trackedFileBackups"))
            return (with_spill if _SPILL_NOTICE in line else plain).patches(line, offset)

        return patch_lines(path, patches_of, end)

    def closing_records(self, title: str | None) -> list[object]:
        return [title_record(self.folders.env, self.route.id, self.route.workspace, title)] if title else []

    def more_steps(self) -> list[Step]:
        """A backup is named after its file's absolute path, and one kind of rewind works that name out afresh."""
        original = self.route.original
        old = original.recorded or original.workspace
        stems = {_backup_name(old, name): _backup_name(self.new_workspace(old), name) for name in self._backed_up}
        source, target = (self.folders.path_by_id(BACKUPS, each) for each in (original.id, self.route.id))
        names = {entry.name for entry in files.entries(source)}
        steps: list[Step] = []
        for name in sorted(names):
            stem, _, version = name.partition("@")
            if stem in stems and (renamed := f"{stems[stem]}@{version}") not in names:
                steps.append(CopyTree(os.path.join(source, name), os.path.join(target, renamed)))
        return steps

    def _record_rules(self, is_own: bool) -> Rules:
        old_id, new_id = self.route.original.id, self.route.id
        rules = dict(self.rules())
        if new_id != old_id:
            rules["_meta.baggage"] = only_text(lambda it: it.replace(f"session_id={old_id}", f"session_id={new_id}"))
            if is_own:  # The engine takes a conversation's id from its records, whatever the file is called.
                rules["sessionId"] = only_text(lambda _: new_id)
        return rules

    def new_spill_path(self, text: str) -> str:
        cited = _SPILL_PATH.match(text)
        if not cited or not (owner := self.route_of(cited["id"])):
            return text
        project = os.path.basename(owner.folder)
        return text[: cited.start("project")] + project + cited["slash"] + owner.id + text[cited.end("id") :]

    def _new_uri(self, uri: str) -> str:
        if self.batch.is_migration:  # The workspace's files stay where they are.
            return uri
        if not (scheme := _FILE_URI.match(uri)):
            return self.batch.relocation.apply(uri)
        encoded = uri[scheme.end() :]
        path = unquote(encoded)
        if (moved := self.batch.relocation.apply(path)) == path:
            return uri
        if path != encoded or not re.search(r"[^!-~]", encoded):
            moved = quote(moved, safe="/\\" if "%3a" in encoded[:4].lower() else "/\\:")
        return scheme[0] + moved


def _backup_name(workspace: str, name: str) -> str:
    system = ntpath if paths.is_windows_path(workspace) else posixpath
    return sha256(system.normpath(system.join(workspace, name)).encode(errors="replace")).hexdigest()[:16]


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return layout.project_folder(root, workspace)


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    for root in store.roots(env):
        try:
            with registry_of(root) as registry:
                changes.extend(_rename_in(env, root, rename, registry))
        except SessionsError as error:
            # A broken database stands in the way only of a folder that has history here.
            if error.code is not Code.UNREADABLE or _rename_in(env, root, rename, None).touched:
                raise
            changes.warnings.append(error.notice)
    return changes


def _rename_in(env: Environment, root: str, rename: Rename, registry: Registry | None) -> Changes:
    folders = Folders(env, root, listed_folders(registry))
    deleted = {key for key, row in registry.sessions.items() if store.is_deleted(row)} if registry else set()
    renaming = Renaming(
        folders, replace(rename, leave=rename.leave | deleted) if rename.keep_source else rename, RecordRewriter
    )
    own = _plan_rows(renaming, registry) if registry else Changes()
    if not rename.keep_source:
        own.steps += settings.moved_files(root, rename)
        if retention := settings.retention(env, root):
            own.warnings += retention.warnings(route.original.path for route in renaming.routes)
    if own.steps:
        own.summary.append(
            notice("workbuddy_copy_settings", "{agent}: copy the workspace's rows and settings", agent=folders.label)
            if rename.keep_source
            else notice(
                "workbuddy_move_settings", "{agent}: move the workspace's rows and settings", agent=folders.label
            )
        )
    changes = renaming.plan(own)
    if changes.steps or changes.deletions:
        changes.next_steps += next_steps(env, root, rename.relocation.new)
        if rename.keep_source:  # A running app would lose even a copied setting.
            changes.touched.append(replace(folders.touched(None, rename.relocation.new), is_new=True))
    return changes


def _plan_rows(renaming: Renaming, registry: Registry) -> Changes:
    rename, routes, changes = renaming.rename, renaming.batch.routes, Changes()
    settings.move_rows(registry, rename, [row["cwd"] for key, row in registry.sessions.items() if key in rename.leave])
    for key, row in registry.sessions.items():
        route = routes.get(key)
        workspace = rename.relocation.apply(row["cwd"])
        if route and row["cwd"] and not rename.relocation.covers(row["cwd"]):
            # A row can name the folder by way of a link, where the transcript has its real path.
            workspace = paths.spelled_like(route.workspace, row["cwd"])
        if rename.keep_source:
            if route and (whole := registry.session(key)):
                registry.clone_session(whole, route.id, workspace, {})
        elif workspace != row["cwd"] and key not in rename.leave:
            registry.changes += sql.updates("sessions", row, ["id"], {"cwd": workspace})
            changes.touched.append(renaming.folders.touched(key, row["cwd"]))
            if not store.is_deleted(row) and not row.get("is_playground"):
                registry.add_workspace(workspace, renaming.folders.env.now_ms())
    if routes:
        registry.check_schema()
    changes.steps += registry.steps()
    return changes


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    root, workspace = migration.source.root, migration.workspace
    with registry_of(root) as registry:
        folders = Folders(env, root, listed_folders(registry))
        migrated = project_copies.plan_migration(folders, migration, RecordRewriter)
        changes = migrated.changes
        if migration.copy_memory and (old := folders.conversation(migration.source).workspace):
            for edition in EDITIONS:  # The app keeps its daily notes in the workspace.
                source, target = (os.path.join(each, edition.folder, "memory") for each in (old, workspace))
                changes.extend(memory.plan_copy(folders, source, target))
        if registry:
            _register_copy(registry, migration)
            changes.steps += registry.steps()
    changes.next_steps += next_steps(env, root, workspace)
    return migrated


def _register_copy(registry: Registry, migration: Migration) -> None:
    if registry.session(migration.id_seed):
        raise project_copies.id_is_taken(migration.id_seed)
    values: Row = {"is_playground": 0, "status": "completed"}
    if migration.title:
        values |= {"title": migration.title, "custom_title": migration.title}
    if row := registry.session(migration.source.id):
        registry.clone_session(row, migration.id_seed, registry.as_listed(migration.workspace), values)
    else:
        info = read.open(migration.source).info
        known = {"title": info.title, "created_at": info.created_ms, "updated_at": info.updated_ms}
        registry.add_session(migration.id_seed, migration.workspace, known | values)


def next_steps(env: Environment, root: str, workspace: str) -> list[Notice]:
    edition = edition_of(env, root)
    restart = notice(
        "workbuddy_restart",
        "Quit {agent} fully (from the tray too) and open it again. Before you delete anything by hand, "
        "check that {workspace} is in the sidebar, and that its tasks open and have their files.",
        agent=edition.label,
        workspace=workspace,
    )
    return [restart] if edition.is_app else []
