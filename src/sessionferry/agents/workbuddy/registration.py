"""The rows that make the app show a conversation. A transcript without one is not listed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from sessionferry import paths
from sessionferry.agents.kit import sql
from sessionferry.agents.parts import StoredRow
from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.editions import DATABASE
from sessionferry.agents.workbuddy.store import is_deleted
from sessionferry.engine.steps import InsertRow, RowChange, Step
from sessionferry.errors import Code, failure
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database, Row

_NEEDED = {"sessions": {"id", "cwd", "user_id", "created_at", "updated_at"}, "workspaces": {"path", "last_opened_at"}}
_SYNC_STATE = ("agent_dirty", "agent_dirty_at", "agent_last_synced", "verified_at")
_ACCOUNT_COLUMNS = ("user_id", "model", "mode", "source_mode")


@contextmanager
def registry_of(root: str) -> Iterator[Registry | None]:
    """None where there is no database: the standalone engine keeps none."""
    path = os.path.join(root, DATABASE)
    if not os.path.exists(path):
        yield None
        return
    try:
        with sqlite.reading(path) as database:
            yield Registry(path, database)
    except UnicodeDecodeError:
        raise failure(
            Code.UNREADABLE,
            "workbuddy_damaged_row",
            "{path} has a row whose text is damaged.",
            "Give the conversation another title in the app, then run the same command again.",
            path=path,
        ) from None


def listed_folders(registry: Registry | None) -> dict[str, str]:
    """The folder under which the app lists each conversation."""
    return {key: row["cwd"] for key, row in registry.sessions.items()} if registry else {}


def at_rest(row: Row) -> Row:
    """A task's row without its id, and without what is only true where and while it ran."""
    values = {name: value for name, value in row.items() if name not in _SYNC_STATE and name != "id"}
    values |= {"deleted_at": None, "unread": 0}
    return values | {"status": "completed"} if str(row.get("status")).lower() == "working" else values


class Registry:
    """Collects changes to one database, to be made in one transaction."""

    def __init__(self, path: str, database: Database) -> None:
        self.path = path
        self.database = database
        self.changes: list[RowChange] = []

    def steps(self) -> list[Step]:
        if self.changes:
            self.check_schema()
        return sql.transaction(self.path, self.changes)

    def check_schema(self) -> None:
        for table, needed in _NEEDED.items():
            sql.require_columns(self.database, self.path, table, needed)

    def has(self, table: str, *names: str) -> bool:
        return set(names) <= set(sqlite.columns(self.database, table))

    @cached_property
    def sessions(self) -> dict[str, Row]:
        """By id, with only the columns that say where and whether each is listed."""
        if not self.has("sessions", "id", "cwd"):
            return {}
        wanted = ("id", "cwd", "deleted_at", "is_playground")
        return {row["id"]: row for row in sqlite.select(self.database, "sessions", "typeof(cwd) = 'text'", only=wanted)}

    def session(self, session_id: str) -> Row | None:
        self.check_schema()
        return next(sqlite.rows(self.database, "SELECT * FROM sessions WHERE id = ?", (session_id,)), None)

    def account(self) -> Row:
        """From the newest conversation: the app shows only the rows of the person who is signed in."""
        self.check_schema()
        wanted = [name for name in (*_ACCOUNT_COLUMNS, "deleted_at") if self.has("sessions", name)]
        query = f"SELECT {', '.join(wanted)} FROM sessions WHERE user_id != '' ORDER BY cwd = '', updated_at DESC"
        rows = list(sqlite.rows(self.database, query))
        if not rows:
            raise failure(
                Code.STORE_MISSING,
                "workbuddy_no_account",
                "{path} does not say yet who is signed in.",
                "Start one task in the app, quit it, then run the same command again.",
                path=self.path,
            )
        newest = next((row for row in rows if not is_deleted(row)), rows[0])
        return {name: newest[name] for name in _ACCOUNT_COLUMNS if newest.get(name)}

    def add_session(self, session_id: str, workspace: str, values: Row) -> None:
        self._insert(session_id, self.account() | {"status": "completed"} | values, self.as_listed(workspace))

    def clone_session(self, row: Row, session_id: str, workspace: str, values: Row) -> None:
        """The whole row, since the app keeps mode, expert and settings there, but as a task at rest."""
        self._insert(session_id, at_rest(row) | values, workspace)

    def _insert(self, session_id: str, values: Row, workspace: str) -> None:
        values = sql.known_columns(self.database, "sessions", values) | {"cwd": workspace}
        sql.require_writable(self.database, self.path, "sessions", ["id"], values)
        # The app updates a row whenever it opens the task, which is no reason to refuse an undo.
        self.changes.append(InsertRow("sessions", {"id": session_id}, values, watched=()))
        self.add_workspace(workspace, values["updated_at"])

    def touch_session(self, row: Row, time_ms: int) -> None:
        if not isinstance(row["updated_at"], int) or row["updated_at"] < time_ms:
            self.changes += sql.updates("sessions", row, ["id"], {"updated_at": time_ms, "last_activity_at": time_ms})

    def rows_of(self, session_id: str) -> list[StoredRow]:
        self.check_schema()
        return [
            StoredRow(DATABASE, table, *sql.split(row, [key]))
            for table, key in (("session_usage", "session_id"), ("sessions", "id"))
            if self.has(table, key)
            for row in sqlite.rows(self.database, f"SELECT * FROM {table} WHERE {key} = ?", (session_id,))
        ]

    @cached_property
    def workspaces(self) -> list[str]:
        """Those in the sidebar, and those that the changes so far put there."""
        query = "SELECT path FROM workspaces WHERE typeof(path) = 'text'"
        return [path for (path,) in self.database.execute(query)] if self.has("workspaces", "path") else []

    def as_listed(self, workspace: str) -> str:
        """The sidebar groups by the exact text, so a known workspace keeps its spelling."""
        known = (path for path in self.workspaces if paths.is_same(path, workspace))
        return next(known, None) or layout.app_spelling(workspace)

    def add_workspace(self, workspace: str, time_ms: int) -> None:
        if not any(paths.is_same(path, workspace) for path in self.workspaces):
            sql.require_writable(self.database, self.path, "workspaces", _NEEDED["workspaces"])
            self.workspaces.append(workspace)
            self.changes.append(InsertRow("workspaces", {"path": workspace}, {"last_opened_at": time_ms}, True, ()))
