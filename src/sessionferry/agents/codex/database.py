"""Codex's databases, for those who plan to change them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import Any

from sessionferry.agents.codex import layout
from sessionferry.agents.codex.lineage import Header
from sessionferry.agents.kit.times import iso
from sessionferry.engine.steps import AddLine, ChangeRows, EditSharedFile, InsertRow, RowChange, Step, UpdateRow
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import encode_lines
from sessionferry.storage.sqlite import Database, Row, quoted

_NEEDED_COLUMNS = {"id", "rollout_path", "created_at", "updated_at", "source", "model_provider", "cwd", "title"}
_VERSIONED = re.compile(r"(state|thread_history)_(\d+)\.sqlite")
_PREVIEW_LENGTH = 1000
_KNOWN_VERSIONS = {"state": 5, "thread_history": 1}


def unfamiliar(path: str, detail: str) -> SessionsError:
    hint = "Codex may be newer than this sessionferry; `sessions doctor` shows the versions."
    return SessionsError(Code.UNKNOWN_SCHEMA, f"{path} has an unfamiliar layout ({detail}).", hint)


def writable_copies(env: Environment, root: str) -> list[str]:
    """Every state database, once each is known to be sound. With none, Codex builds one from the files."""
    for folder in layout.database_folders(env, root):
        for entry in entries(folder):
            if (name := _VERSIONED.fullmatch(entry.name)) and int(name[2]) > _KNOWN_VERSIONS[name[1]]:
                raise unfamiliar(entry.path, "a newer version")
    copies = layout.databases(env, root)
    for path in copies:
        with sqlite.reading(path) as database:
            if missing := _NEEDED_COLUMNS - set(sqlite.columns(database, "threads")):
                raise unfamiliar(path, f"threads has no {min(missing)}")
    return copies


def require_known_format(path: str, header: Header | None) -> Header:
    if header is None or header.is_bare:
        hint = "Hand it off into a new thread instead: sessions open ID --to codex --new"
        raise SessionsError(Code.UNSUPPORTED, f"{path} has no header that Codex could resume from.", hint)
    if header.history_mode not in (None, "legacy", "paginated"):
        raise unfamiliar(path, f"history mode {header.history_mode!r}")
    return header


def rows_of(database: Database, table: str, column: str, ids: Collection[str]) -> Iterator[Row]:
    """None if there is no such table or column."""
    if column in sqlite.columns(database, table):
        for one in sorted(ids):
            yield from sqlite.rows(database, f"SELECT * FROM {quoted(table)} WHERE {quoted(column)} = ?", (one,))


def key_columns(database: Database, table: str) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,))]


def split_row(row: Row, key: Collection[str]) -> tuple[Row, Row]:
    """The row's key, and the rest."""
    return {name: row[name] for name in key}, {name: value for name, value in row.items() if name not in key}


def updates(table: str, row: Row, key: Collection[str], wanted: Row) -> list[RowChange]:
    """One change, or none if the row is as wanted in all the columns that it has."""
    new = {name: value for name, value in wanted.items() if name in row and row[name] != value}
    return [UpdateRow(table, split_row(row, key)[0], {name: row[name] for name in new}, new)] if new else []


def transaction(path: str, changes: list[RowChange]) -> list[Step]:
    return [ChangeRows(path, tuple(changes))] if changes else []


def insert_thread(database: Database, path: str, row: Row) -> InsertRow:
    """With the columns that this copy has; one that Codex Desktop left behind can be older than the others."""
    columns = sqlite.columns(database, "threads")
    if "name" not in columns and row.get("name"):
        row = row | {"title": row["name"]}
    required = "SELECT name FROM pragma_table_info('threads') WHERE \"notnull\" AND dflt_value IS NULL"
    if unknown := [name for (name,) in database.execute(required) if name not in row]:
        raise unfamiliar(path, f"threads needs {unknown[0]}")
    key, values = split_row({name: value for name, value in row.items() if name in columns}, ["id"])
    # Codex rewrites the row whenever it opens the thread, which must not stand in the way of undo.
    return InsertRow("threads", key, values, watched=())


def new_thread_row(preview: str, created_ms: int, updated_ms: int) -> Row:
    """The policies are only placeholders: on resume the person's configuration applies."""
    return {
        **times("created_at", created_ms),
        **times("updated_at", updated_ms),
        **dict.fromkeys(("title", "first_user_message", "preview"), preview[:_PREVIEW_LENGTH]),
        "sandbox_policy": '{"type":"read-only"}',
        "approval_mode": "on-request",
    }


def times(name: str, time_ms: int) -> dict[str, Any]:
    return {name: time_ms // 1000, f"{name}_ms": time_ms}


def index_name(env: Environment, root: str, names: dict[str, str]) -> list[Step]:
    """Names are not in the rollout, so only the name index keeps them through a rebuild of the database."""
    lines = [{"id": id, "thread_name": name, "updated_at": iso(env.now_ms())} for id, name in names.items() if name]
    edits = tuple(AddLine(encode_lines([line]).decode()) for line in lines)
    return [EditSharedFile(os.path.join(root, layout.NAMES), "jsonl", edits)] if edits else []
