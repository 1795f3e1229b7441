"""The todo list, which is a table in a conversation's `session.db` that its model works on with SQL."""

from __future__ import annotations

import os
from contextlib import closing

import apsw

from sessionferry.agents.copilot import store
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.tools import todo
from sessionferry.engine.steps import CreateFile, DeleteRow, InsertRow, RowChange, Step
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Todo
from sessionferry.storage import sqlite

_TABLE = """
CREATE TABLE todos (
    id TEXT PRIMARY KEY, title TEXT NOT NULL, description TEXT, status TEXT DEFAULT 'pending',
    created_at TEXT DEFAULT (datetime('now')), updated_at TEXT DEFAULT (datetime('now'))
)"""


def read(folder: str) -> list[Todo] | None:
    if not os.path.isfile(path := os.path.join(folder, store.TODOS)):
        return None
    try:
        with sqlite.reading(path) as database:
            if not {"title", "status"} <= set(sqlite.columns(database, "todos")):
                return None
            rows = database.execute("SELECT title, status FROM todos ORDER BY rowid")
            return [todo(str(title), status) for title, status in rows if title]
    except SessionsError as error:
        if error.code is not Code.UNREADABLE:
            raise
        return None


def plan(folder: str, todos: list[Todo], batch: str) -> list[Step]:
    """Makes the list these. `batch` sets their ids apart from any that it has had."""
    rows = [
        (f"{batch}-{number}", each.text, "done" if each.status == "completed" else each.status)
        for number, each in enumerate(todos, 1)
    ]
    if not os.path.exists(path := os.path.join(folder, store.TODOS)):
        with closing(apsw.Connection(":memory:")) as new:
            new.execute(_TABLE)
            new.executemany("INSERT INTO todos (id, title, status) VALUES (?, ?, ?)", rows)
            return [CreateFile(path, new.serialize("main"))] if rows else []
    with sqlite.reading(path) as database:
        if "todos" not in sqlite.tables(database):
            return []
        sql.require_writable(database, path, "todos", ("id", "title", "status"))
        links = sqlite.select(database, "todo_deps") if "todo_deps" in sqlite.tables(database) else []
        changes: list[RowChange] = [DeleteRow("todo_deps", row, {}) for row in links]
        changes += [sql.deletion("todos", row, ["id"]) for row in sqlite.select(database, "todos")]
    changes += [InsertRow("todos", {"id": key}, {"title": title, "status": status}) for key, title, status in rows]
    return sql.transaction(path, changes)
