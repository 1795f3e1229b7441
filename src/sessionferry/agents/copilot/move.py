"""Renaming a workspace and copying a conversation. No folder of Copilot's is named after a workspace."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from sessionferry.agents.copilot import AGENT, metadata, parts, store
from sessionferry.agents.keeping import files_below
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.project_copies import document_patches, id_is_taken
from sessionferry.agents.kit.times import iso
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import (
    CopyFile,
    CopyTree,
    CreateFile,
    EditSharedFile,
    PatchFile,
    RenameKey,
    ReplaceValue,
    SharedEdit,
    Step,
)
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.paths import Relocation
from sessionferry.storage import jsonc, sqlite
from sessionferry.storage.decoding import list_at, table_at
from sessionferry.storage.fields import FieldRewriter, only_text, patch_lines
from sessionferry.storage.jsonl import whole_records
from sessionferry.storage.patches import Patch, Patches

_EVENT_FIELDS = ("data.context.cwd", "data.context.gitRoot", "data.cwd", "data.gitRoot")
_METADATA_FIELDS = ("cwd", "git_root")
_REPOSITORY_FIELDS = ("git_root", "repository", "host_type", "branch")
_OF_THE_RUN = ("inuse.", ".workspace-fork.lock")
_SNAPSHOTS = "rewind-file-snapshots"
"""Never copied: a rewind in the copy would put files back into its original's workspace."""


def is_lock(path: str) -> bool:
    return os.path.basename(path).startswith(_OF_THE_RUN)


def event_patches(path: str, relocation: Relocation, new_id: str | None = None, end: int | None = None) -> Patches:
    parts.require_known_version(path)
    rules = dict.fromkeys(_EVENT_FIELDS, only_text(relocation.apply))
    fields = FieldRewriter(rules | ({"data.sessionId": only_text(lambda _: new_id)} if new_id else {}))

    def patches(line: bytes, offset: int) -> list[Patch]:
        return fields.patches(line, offset) if b'"session.' in line else []

    return patch_lines(path, patches, end)


def moved_files(transcript: str, relocation: Relocation) -> dict[str, Patches]:
    """What changes in each of a conversation's files that name its workspace."""
    patched = {transcript: event_patches(transcript, relocation)}
    if folder := store.folder_of(transcript):
        values, listing = metadata.read(transcript), os.path.join(folder, store.METADATA)
        wanted = {key: relocation.apply(values[key]) for key in _METADATA_FIELDS if key in values}
        patched[listing] = metadata.patches(listing, wanted)
        if os.path.isfile(index := os.path.join(folder, _SNAPSHOTS, "index.json")):
            patched[index] = _snapshot_patches(index, relocation)
    return patched


def _snapshot_patches(index: str, relocation: Relocation) -> Patches:
    def moved_hex(encoded: str) -> str:
        with suppress(ValueError):
            return os.fsencode(relocation.apply(os.fsdecode(bytes.fromhex(encoded)))).hex()
        return encoded

    changes = {"path": relocation.apply, "*.resolvedPath": relocation.apply, "*.encodedPath.data": moved_hex}
    return document_patches(index, {f"snapshots.*.files.*.{key}": only_text(each) for key, each in changes.items()})


def plan_rename(env: Environment, rename: Rename) -> Changes:
    root, relocation, changes = store.root_of(env), rename.relocation, Changes()
    for source, workspace in parts.sources_in(env, relocation.old):
        if source.id in rename.leave or relocation.apply(workspace) == workspace:
            continue
        if rename.keep_source:
            changes.extend(_plan_copy(env, source, env.new_uuid(), relocation, relocation.apply(workspace)))
            continue
        patched = moved_files(source.path, relocation)
        changes.steps += [PatchFile(path, patches) for path, patches in patched.items() if patches]
        changes.touched.append(parts.touched(source, workspace))
    if count := len(changes.touched):
        copying = notice("copilot_copy", "Copilot CLI: copy {count:conversation}", count=count)
        moving = notice("copilot_move", "Copilot CLI: move {count:conversation}", count=count)
        changes.summary.append(copying if rename.keep_source else moving)
        changes.steps += [] if rename.keep_source else _plan_rows(root, changes.touched, relocation)
    if settings := list(_plan_settings(root, rename)):
        changes.steps += settings
        changes.summary.append(notice("copilot_trust", "Copilot CLI: carry over the folder's trust and approvals"))
    if changes.steps and not rename.keep_source:
        changes.touched.append(Touched(agent=AGENT.name, root=root, id=None, workspace=relocation.old))
    return changes


def _plan_rows(root: str, moved: list[Touched], relocation: Relocation) -> list[Step]:
    if not os.path.isfile(path := os.path.join(root, parts.DATABASE)):
        return []
    with sqlite.reading(path) as database:
        rows = [row for row in sql.rows_with(database, "sessions", "id", [each.id for each in moved]) if row.get("cwd")]
    updates = (sql.updates("sessions", row, ["id"], {"cwd": relocation.apply(row["cwd"])}) for row in rows)
    return sql.transaction(path, [change for each in updates for change in each])


def _plan_settings(root: str, rename: Rename) -> Iterator[Step]:
    def moves(recorded: object) -> list[tuple[str, str]]:
        named = (old for old in recorded if isinstance(old, str)) if isinstance(recorded, list | dict) else ()
        return [(old, new) for old in named if (new := rename.relocation.apply(old)) != old]

    edits: list[SharedEdit] = []
    config = jsonc.read(rename.located(path := os.path.join(root, "config.json")))
    for key in () if rename.keep_source else ("trustedFolders", "trusted_folders"):
        edits += [ReplaceValue(f"{key}.*", *move) for move in moves(list_at(config, key))]
    if edits:
        yield EditSharedFile(path, "json", tuple(edits))
    locations = table_at(jsonc.read(rename.located(path := os.path.join(root, "permissions-config.json"))), "locations")
    edits = [RenameKey(("locations",), *move, rename.keep_source) for move in moves(locations)]
    for location in () if rename.keep_source else locations.values():
        allowed = moves(list_at(location, "allowed_directories"))
        edits += [ReplaceValue("locations.*.allowed_directories.*", *move) for move in allowed]
    if edits:
        yield EditSharedFile(path, "json", tuple(dict.fromkeys(edits)))


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, new_id = migration.source, migration.id_seed
    relocation = Relocation(
        parts.files_of(source).conversations[0].workspace or migration.workspace, migration.workspace
    )
    folder = os.path.join(source.root, store.SESSIONS, new_id)
    if os.path.lexists(folder) or os.path.lexists(folder + store.SUFFIX):
        raise id_is_taken(new_id)
    changes = _plan_copy(env, source, new_id, relocation, migration.workspace, migration)
    changes.summary.append(notice("copilot_migrate", "Copilot CLI: copy the conversation to {path}", path=folder))
    return Migrated(id=new_id, path=os.path.join(folder, store.EVENTS), changes=changes)


def _plan_copy(
    env: Environment,
    source: Source,
    new_id: str,
    relocation: Relocation,
    workspace: str,
    migration: Migration | None = None,
) -> Changes:
    """The events come last, so that what is listed is complete."""
    folder, steps = os.path.join(source.root, store.SESSIONS, new_id), list[Step]()
    if original := store.folder_of(source.path):
        for file in files_below(original):
            below = os.path.relpath(file, original)
            if not (below in (store.EVENTS, store.METADATA) or is_lock(file) or below.startswith(_SNAPSHOTS)):
                steps.append(CopyTree(file, os.path.join(folder, below)))
    values = _copied_metadata(env, source, relocation, migration) | {"id": new_id, "cwd": workspace}
    size, line_break = whole_records(source.path)
    patches = event_patches(source.path, relocation, new_id, size)
    steps.append(CreateFile(os.path.join(folder, store.METADATA), metadata.encode(values)))
    steps.append(CopyFile(source.path, os.path.join(folder, store.EVENTS), patches, size, line_break))
    copy = Touched(agent=AGENT.name, root=source.root, id=new_id, workspace=workspace, is_new=True, copy_of=source.id)
    return Changes(steps=steps, touched=[copy])


def _copied_metadata(
    env: Environment, source: Source, relocation: Relocation, migration: Migration | None
) -> dict[str, object]:
    """Without what ties the original to a task on GitHub. Copilot finds a new folder's repository as it resumes."""
    old, now = metadata.read(source.path), iso(env.now_ms())
    values: dict[str, object] = {key: old.get(key, now) for key in ("id", "cwd", "created_at", "updated_at")}
    values |= {key: old[key] for key in ("client_name", "name", "summary") if key in old}
    values |= {"user_named": old.get("user_named") == "true"}
    if old.get("summary_count", "").isdecimal():
        values["summary_count"] = int(old["summary_count"])
    if not migration:
        values |= {key: relocation.apply(old[key]) for key in _REPOSITORY_FIELDS if key in old}
    return values | {"name": migration.title, "user_named": True} if migration and migration.title else values
