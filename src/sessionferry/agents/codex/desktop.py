"""The folders that the Codex app remembers, beside those that the command line does."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from sessionferry.agents.codex import database, layout
from sessionferry.agents.moving import Rename
from sessionferry.engine.steps import EditSharedFile, RenameKey, ReplaceValue, RowChange, SharedEdit, Step
from sessionferry.errors import SessionsError
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY
from sessionferry.storage.fields import FieldRewriter, only_text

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
    """Whether moving the folder would change anything of the app's."""
    return bool(plan_rename(root, Rename(relocation=Relocation(folder, f"{folder}-moved"), folder_now=folder), []))


def plan_rename(root: str, rename: Rename, warnings: list[str]) -> list[Step]:
    path = os.path.join(root, _STATE)
    edits = tuple(dict.fromkeys(_state_edits(ANY.read_or(path), rename)))
    steps: list[Step] = [EditSharedFile(path, "json", edits)] if edits else []
    for path in _databases(root):
        try:
            with sqlite.reading(path) as opened:
                steps += database.transaction(path, list(_row_changes(opened, rename)))
        except SessionsError as error:
            warnings.append(f"{error.message} The Codex app's automations may still name the old folder.")
    return steps


def _databases(root: str) -> list[str]:
    return list(filter(os.path.isfile, (os.path.join(root, layout.DESKTOP_DATABASES, name) for name in _DATABASES)))


def _state_edits(state: Any, rename: Rename) -> Iterator[SharedEdit]:
    move = rename.relocation.apply
    selectors = list(_FOLDER_LISTS)
    for key, below in _BY_THREAD.items():
        selectors += [f"{key}.{thread_id}{below}" for thread_id in _keys(state, key) if thread_id not in rename.leave]
    for selector in selectors:
        for old in _selected(state, selector.split(".")):
            if move(old) != old:
                yield ReplaceValue(selector, old, move(old))
    labelled = _keys(state, _LABELS)
    yield from (RenameKey((_LABELS,), old, move(old)) for old in labelled if move(old) not in labelled)


def _keys(state: Any, name: str) -> list[str]:
    return list(state[name]) if isinstance(state, dict) and isinstance(state.get(name), dict) else []


def _selected(value: Any, selector: list[str]) -> Iterator[str]:
    if not selector:
        yield from [value] if isinstance(value, str) else []
    elif isinstance(value, dict | list):
        everything = value.values() if isinstance(value, dict) else value
        named = [value.get(selector[0])] if isinstance(value, dict) else []
        for inner in everything if selector[0] == "*" else named:
            yield from _selected(inner, selector[1:])


def _row_changes(opened: sqlite.Database, rename: Rename) -> Iterator[RowChange]:
    """The app's tables of threads and automations change often, so they are known by their columns."""
    in_list = FieldRewriter({"*": only_text(rename.relocation.apply)})
    for table in sorted(sqlite.tables(opened)):
        present, key = sqlite.columns(opened, table), database.key_columns(opened, table)
        if not (key and set(present) & set(_FOLDER_COLUMNS)):
            continue
        names = ", ".join(sqlite.quoted(name) for name in present if name in (*key, *_FOLDER_COLUMNS, "thread_id"))
        for row in sqlite.rows(opened, f"SELECT {names} FROM {sqlite.quoted(table)}"):
            wanted = {
                name: in_list.rewrite(value.encode()).decode() if name == "cwds" else rename.relocation.apply(value)
                for name in _FOLDER_COLUMNS
                if isinstance(value := row.get(name), str)
            }
            if row.get("thread_id") not in rename.leave:
                yield from database.updates(table, row, key, wanted)
