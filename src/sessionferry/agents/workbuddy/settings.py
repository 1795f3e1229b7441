"""What is kept per workspace rather than per conversation, in rows and small JSON files, and moving it."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator
from typing import Any

from sessionferry import paths
from sessionferry.agents.kit.project_copies import document_patches
from sessionferry.agents.kit.retention import Retention
from sessionferry.agents.moving import Rename
from sessionferry.agents.workbuddy.editions import edition_of
from sessionferry.agents.workbuddy.registration import Registry
from sessionferry.engine.steps import (
    DeleteRow,
    EditSharedFile,
    InsertRow,
    RenameKey,
    ReplaceValue,
    SharedEdit,
    UpdateRow,
)
from sessionferry.environment import Environment
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, list_at, table_at, text_at
from sessionferry.storage.fields import FieldRewriter, only_text, patch_lines
from sessionferry.storage.sqlite import Row

_PATH_FIELDS = (
    ("app/sessions.json", "sessions.*.workDir"),
    ("settings.json", "trustedDirectories.*"),
    ("storage/user-*/scoped/*/workspace-picker.json", "explicit-workspaces.*.path"),
    ("history.jsonl", "project"),
)
_DISPLAY_NAMES = "workspace-display-names.json"
_KEYED_BY_PATH = (("workspaces", "path"), ("workspace_trust_decisions", "workspace_key"))


def retention(env: Environment, root: str) -> Retention | None:
    """Only the standalone engine deletes old transcripts. The apps turn that off."""
    edition = edition_of(env, root)
    if edition.is_app or env.variables.get("CODEBUDDY_DISABLE_SESSION_HISTORY_CLEANUP") in ("1", "true"):
        return None
    return Retention(env, edition.label, os.path.join(root, "settings.json"))


def named_paths(root: str, registry: Registry | None) -> Iterator[str]:
    """Every path in the settings that a rename keeps up to date."""
    for path, selector in _path_files(root):
        yield from _values(path, selector)
    yield from _values(os.path.join(root, _DISPLAY_NAMES), "workspaces.*.path")
    if registry:
        for table, column in (*_KEYED_BY_PATH, ("automation_runs", "source_cwd")):
            yield from (row[column] for row in _texts(registry, table, column))
        for row in _texts(registry, "automations", "cwds"):
            yield from map(text_at, list_at(ANY.decode_or(row["cwds"])))


def move_rows(registry: Registry, rename: Rename, still_used: Collection[str]) -> None:
    """`still_used` are the old paths where conversations remain."""
    for table, key in _KEYED_BY_PATH:
        if registry.has(table, key):
            _move_keys(registry, rename, table, key, still_used)
    if not rename.keep_source:  # A copied folder must not double the scheduled work.
        _move_automations(registry, rename)


def _move_keys(registry: Registry, rename: Rename, table: str, key: str, still_used: Collection[str]) -> None:
    relocation = rename.relocation
    rows = [row for row in sqlite.rows(registry.database, f"SELECT * FROM {table}") if isinstance(row[key], str)]
    taken = [row[key] for row in rows if _moved_key(relocation, row[key], table) == row[key]]
    for row in rows:
        old = row.pop(key)
        if (new := _moved_key(relocation, old, table)) == old:
            continue
        stays = rename.keep_source or any(paths.is_same(old, path) for path in still_used)
        if not any(paths.is_same(new, path) for path in taken):
            taken.append(new)
            kept = InsertRow(table, {key: new}, row, shared=True, watched=())
            registry.changes.append(kept if stays else UpdateRow(table, {key: old}, {key: old}, {key: new}))
        elif not stays:
            registry.changes.append(DeleteRow(table, {key: old}, row))
        if table == "workspaces":
            registry.workspaces.append(new)


def _moved_key(relocation: Relocation, key: str, table: str) -> str:
    """A Windows key that is in lower case throughout was folded, and is looked up that way."""
    is_folded = table != "workspaces" and paths.is_windows_path(key) and key.islower()
    return relocation.apply(key).lower() if is_folded else relocation.apply(key)


def _move_automations(registry: Registry, rename: Rename) -> None:
    each_item = FieldRewriter({"*": only_text(rename.relocation.apply)})
    for row in _texts(registry, "automations", "cwds", "id"):
        if (moved := each_item.rewrite(row["cwds"].encode()).decode()) != row["cwds"]:
            registry.changes.append(UpdateRow("automations", {"id": row.pop("id")}, row, {"cwds": moved}))
    for row in _texts(registry, "automation_runs", "source_cwd", "thread_id"):
        key, moved = {"thread_id": row.pop("thread_id")}, rename.relocation.apply(row["source_cwd"])
        if moved != row["source_cwd"] and key["thread_id"] not in rename.leave:
            registry.changes.append(UpdateRow("automation_runs", key, row, {"source_cwd": moved}))


def _texts(registry: Registry, table: str, column: str, *key: str) -> list[Row]:
    if not registry.has(table, column, *key):
        return []
    return sqlite.select(registry.database, table, f"typeof({column}) = 'text'", only=(column, *key))


def moved_files(root: str, rename: Rename) -> Iterator[EditSharedFile]:
    names = os.path.join(root, _DISPLAY_NAMES)
    if edits := tuple(_moved_names(ANY.read_or(rename.located(names)), rename.relocation)):
        yield EditSharedFile(names, "json", edits)
    for path, selector in _path_files(root):
        moves = {old: rename.relocation.apply(old) for old in _values(rename.located(path), selector)}
        if edits := tuple(ReplaceValue(selector, old, new) for old, new in moves.items() if new != old):
            yield EditSharedFile(path, "jsonl" if path.endswith(".jsonl") else "json", edits)


def _path_files(root: str) -> Iterator[tuple[str, str]]:
    for pattern, selector in _PATH_FIELDS:
        for name in sorted(glob.glob(pattern, root_dir=root)):
            yield os.path.normpath(os.path.join(root, name)), selector


def _values(path: str, selector: str) -> list[str]:
    found: list[str] = []

    def note(value: str) -> str:
        found.append(value)
        return value

    if path.endswith(".jsonl") and os.path.isfile(path):
        patch_lines(path, {selector: only_text(note)})
    elif ANY.read_or(path) is not None:
        document_patches(path, {selector: only_text(note)})
    return found


def _moved_names(document: Any, relocation: Relocation) -> Iterator[SharedEdit]:
    """The key is the path in lower case with forward slashes. A name that the new place has already wins."""
    entries = table_at(document, "workspaces")
    for key, entry in entries.items():
        old = text_at(entry, "path")
        new = relocation.apply(old)
        new_key = new.replace("\\", "/").lower()
        if new == old or (new_key != key and new_key in entries):
            continue
        yield ReplaceValue("workspaces.*.path", old, new)
        old_id = text_at(entry, "id")
        if (new_id := new_key if old_id == key else relocation.apply(old_id)) != old_id:
            yield ReplaceValue("workspaces.*.id", old_id, new_id)
        if new_key != key:
            yield RenameKey(("workspaces",), key, new_key)
