"""The folders that the Codex app remembers: in its state file, its automations and its own databases."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from sessionferry.agents.codex import config, store
from sessionferry.agents.kit import sql
from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import EditSharedFile, RenameKey, ReplaceValue, RowChange, SharedEdit
from sessionferry.errors import SessionsError
from sessionferry.notices import notice
from sessionferry.paths import is_within
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, table_at
from sessionferry.storage.fields import FieldRewriter, only_text
from sessionferry.storage.files import entries

_STATE = ".codex-global-state.json"
_DATABASES = ("codex-dev.db", "codex.db")
_FOLDER_LISTS = (
    "electron-saved-workspace-roots.*",
    "active-workspace-roots.*",
    "project-order.*",
    "pinned-project-ids.*",
    "local-projects.*.rootPaths.*",
)
_BY_THREAD = {"thread-workspace-root-hints": "", "thread-project-assignments": ".*"}
"""All of an assignment's paths move together: the app does not start if they disagree."""
_LABELS = "electron-workspace-root-labels"
_FOLDER_COLUMNS = ("cwd", "source_cwd", "cwds")


def remembers(root: str, folder: str) -> bool:
    state = ANY.read_or(os.path.join(root, _STATE))
    named = [*table_at(state, _LABELS), *(path for _, path in _folders_in_state(state, ()))]
    for path in _automations(root):
        with suppress(SessionsError):
            named += config.values_in(config.read_toml(path))
    for path in _databases(root):
        with suppress(SessionsError):
            for _, _, row in _rows_with_folders(path):
                named += config.values_in([row.get("cwd"), row.get("source_cwd"), ANY.decode_or(str(row.get("cwds")))])
    return any(is_within(path, folder) for path in named)


def plan_rename(root: str, rename: Rename) -> Changes:
    changes, path = Changes(), os.path.join(root, _STATE)
    if edits := tuple(dict.fromkeys(_state_edits(ANY.read_or(rename.located(path)), rename))):
        changes.steps.append(EditSharedFile(path, "json", edits))
    for path in _automations(root):
        changes.steps += config.plan_rename(path, rename)
    for path in _databases(root):
        try:
            changes.steps += sql.transaction(path, list(_row_changes(path, rename)))
        except SessionsError as error:
            changes.warnings.append(
                notice(
                    "codex_app_database_unread",
                    "{cause} The Codex app's automations may still name the old folder.",
                    cause=error.notice,
                )
            )
    return changes


def _automations(root: str) -> list[str]:
    return sorted(os.path.join(entry.path, "automation.toml") for entry in entries(os.path.join(root, "automations")))


def _databases(root: str) -> list[str]:
    return list(filter(os.path.isfile, (os.path.join(root, store.DESKTOP_DATABASES, name) for name in _DATABASES)))


def _state_edits(state: Any, rename: Rename) -> Iterator[SharedEdit]:
    move, labelled = rename.relocation.apply, table_at(state, _LABELS)
    for selector, old in _folders_in_state(state, rename.leave):
        if move(old) != old:
            yield ReplaceValue(selector, old, move(old))
    yield from (RenameKey((_LABELS,), old, move(old)) for old in labelled if move(old) not in labelled)


def _folders_in_state(state: Any, leave: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each with its selector."""
    selectors = list(_FOLDER_LISTS)
    for key, below in _BY_THREAD.items():
        selectors += [f"{key}.{thread_id}{below}" for thread_id in table_at(state, key) if thread_id not in leave]
    return ((selector, path) for selector in selectors for path in _selected(state, selector.split(".")))


def _selected(value: Any, selector: list[str]) -> Iterator[str]:
    if not selector:
        yield from [value] if isinstance(value, str) else []
    elif isinstance(value, dict | list):
        everything = value.values() if isinstance(value, dict) else value
        named = [value.get(selector[0])] if isinstance(value, dict) else []
        for inner in everything if selector[0] == "*" else named:
            yield from _selected(inner, selector[1:])


def _rows_with_folders(path: str) -> Iterator[tuple[str, list[str], sqlite.Row]]:
    """Table, key and row. The app's tables of threads and automations change often, so their columns tell them."""
    with sqlite.reading(path) as database:
        for table in sorted(sqlite.tables(database)):
            key = sql.key_columns(database, table)
            if key and set(sqlite.columns(database, table)) & set(_FOLDER_COLUMNS):
                for row in sqlite.select(database, table, only=(*key, *_FOLDER_COLUMNS, "thread_id")):
                    yield table, key, row


def _row_changes(path: str, rename: Rename) -> Iterator[RowChange]:
    in_list = FieldRewriter({"*": only_text(rename.relocation.apply)})
    for table, key, row in _rows_with_folders(path):
        wanted = {
            name: in_list.rewrite(value.encode()).decode() if name == "cwds" else rename.relocation.apply(value)
            for name in _FOLDER_COLUMNS
            if isinstance(value := row.get(name), str)
        }
        if row.get("thread_id") not in rename.leave:
            yield from sql.updates(table, row, key, wanted)
