"""Planning changes to Codex's databases: the `threads` rows, and the cache of what its screen draws."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from sessionferry import paths
from sessionferry.agents.codex import store
from sessionferry.agents.codex.records import Header
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.times import iso
from sessionferry.engine.steps import AddLine, EditSharedFile, InsertRow, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.storage import sqlite
from sessionferry.storage.files import entries
from sessionferry.storage.jsonl import encode_lines
from sessionferry.storage.sqlite import Database, Row

_NEEDED_COLUMNS = {"id", "rollout_path", "created_at", "updated_at", "source", "model_provider", "cwd", "title"}
_VERSIONED = re.compile(r"(state|thread_history)_(\d+)\.sqlite")
_PREVIEW_LENGTH = 1000
_KNOWN_VERSIONS = {"state": 5, "thread_history": 1}


def writable_copies(env: Environment, root: str) -> list[str]:
    """Every state database, once each is known to be sound. With none, Codex builds one from the files."""
    for folder in store.database_folders(env, root):
        for entry in entries(folder):
            if (name := _VERSIONED.fullmatch(entry.name)) and int(name[2]) > _KNOWN_VERSIONS[name[1]]:
                raise sqlite.unfamiliar(entry.path, f"version {name[2]}")
    copies = store.databases(env, root)
    for path in copies:
        with sqlite.reading(path) as database:
            sql.require_columns(database, path, "threads", _NEEDED_COLUMNS)
    return copies


def require_known_format(path: str, header: Header | None) -> Header:
    if header is None or header.is_bare:
        raise failure(
            Code.UNSUPPORTED,
            "codex_no_header",
            "{path} has no header that Codex could resume from.",
            "Hand it off into a new thread instead: sessions open ID --to codex --new",
            path=path,
        )
    if header.history_mode not in (None, "legacy", "paginated"):
        raise sqlite.unfamiliar(path, f"history_mode {header.history_mode!r}")
    return header


def change_state(env: Environment, root: str, changes: Callable[[Database, str], Iterable[RowChange]]) -> list[Step]:
    """`changes` is asked about each copy of the state database, with its path."""
    steps = []
    for path in writable_copies(env, root):
        with sqlite.reading(path) as database:
            steps += sql.transaction(path, list(changes(database, path)))
    return steps


def change_screen_cache(
    env: Environment, root: str, changes: Callable[[Database, str, list[str]], Iterable[RowChange]]
) -> list[Step]:
    """`changes` is asked about each table, with the columns of its key. Its `thread_id` is a rollout's id."""
    steps = []
    for path in store.databases(env, root, store.SCREEN_DATABASE):
        with sqlite.reading(path) as database:
            keys = {
                table: key for table in tables_to_delete_from(database) if (key := sql.key_columns(database, table))
            }
            steps += sql.transaction(path, [row for table in keys for row in changes(database, table, keys[table])])
    return steps


def tables_to_delete_from(database: Database) -> list[str]:
    """Backwards, so that the screen's projection state comes after what its trigger would delete. `threads` is last."""
    return sorted(sqlite.tables(database), key=lambda table: (table != "threads", table), reverse=True)


def is_left_behind(registered: str, actual: str) -> bool:
    """Whether a row names a rollout where it lay before the home was moved or copied. That file may still exist."""
    registered, actual = registered.removesuffix(".zst"), actual.removesuffix(".zst")
    if registered == actual or "\0" in registered or paths.folder_name(registered) != os.path.basename(actual):
        return False
    # Archiving moves a file within the store, and more columns than the path.
    is_filed_alike = store.is_archived(registered.replace("\\", "/")) == store.is_archived(actual)
    return is_filed_alike and os.path.realpath(registered) != os.path.realpath(actual)


def insert_thread(database: Database, path: str, row: Row) -> InsertRow:
    """With the columns that this copy has; one that Codex Desktop left behind can be older than the others."""
    if row.get("name") and "name" not in sqlite.columns(database, "threads"):
        row = row | {"title": row["name"]}
    sql.require_writable(database, path, "threads", _NEEDED_COLUMNS, row)
    # Codex rewrites the row whenever it opens the thread, which must not stand in the way of undo.
    return InsertRow("threads", *sql.split(sql.known_columns(database, "threads", row), ["id"]), watched=())


def new_thread_row(preview: str, created_ms: int, updated_ms: int) -> Row:
    """The policies are only placeholders: on resume the person's configuration applies."""
    return {
        **times("created_at", created_ms),
        **times("updated_at", updated_ms),
        **dict.fromkeys(("title", "first_user_message", "preview"), preview[:_PREVIEW_LENGTH]),
        "sandbox_policy": '{"type":"read-only"}',
        "approval_mode": "on-request",
    }


def times(name: str, time_ms: int) -> Row:
    return {name: time_ms // 1000, f"{name}_ms": time_ms}


def index_name(env: Environment, root: str, names: dict[str, str]) -> list[Step]:
    """Names are not in the rollout, so only the name index keeps them through a rebuild of the database."""
    lines = [{"id": id, "thread_name": name, "updated_at": iso(env.now_ms())} for id, name in names.items() if name]
    edits = tuple(AddLine(encode_lines([line]).decode()) for line in lines)
    return [EditSharedFile(os.path.join(root, store.NAMES), "jsonl", edits)] if edits else []
