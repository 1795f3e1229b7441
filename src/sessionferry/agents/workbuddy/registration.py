"""The rows that make the app show a conversation. A transcript without one is not listed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sessionferry import paths
from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.database import is_deleted
from sessionferry.agents.workbuddy.editions import DATABASE
from sessionferry.engine.steps import ChangeRows, DeleteRow, InsertRow, RowChange, UpdateRow
from sessionferry.errors import Code, SessionsError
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
        hint = "Give the conversation another title in the app, then run the same command again."
        raise SessionsError(Code.UNREADABLE, f"{path} has a row whose text is damaged.", hint) from None


class Registry:
    """Collects changes to one database, to be made in one transaction."""

    def __init__(self, path: str, database: Database) -> None:
        self.path = path
        self.database = database
        self.changes: list[RowChange] = []
        self._columns = sqlite.columns(database, "sessions")
        self._workspaces: list[str] | None = None

    def steps(self) -> list[ChangeRows]:
        if self.changes:
            self.check_schema()
        return [ChangeRows(self.path, tuple(self.changes))] if self.changes else []

    def check_schema(self) -> None:
        for table, needed in _NEEDED.items():
            if missing := needed - set(sqlite.columns(self.database, table)):
                raise self._unfamiliar(f"`{table}` lacks {', '.join(sorted(missing))}")

    def has(self, table: str, *names: str) -> bool:
        return set(names) <= set(sqlite.columns(self.database, table))

    def session(self, session_id: str) -> Row | None:
        self.check_schema()
        return next(sqlite.rows(self.database, "SELECT * FROM sessions WHERE id = ?", (session_id,)), None)

    def account(self) -> Row:
        """From the newest conversation: the app shows only the rows of the person who is signed in."""
        self.check_schema()
        wanted = [name for name in (*_ACCOUNT_COLUMNS, "deleted_at") if name in self._columns]
        query = f"SELECT {', '.join(wanted)} FROM sessions WHERE user_id != '' ORDER BY cwd = '', updated_at DESC"
        rows = list(sqlite.rows(self.database, query))
        if not rows:
            hint = "Start one task in the app, quit it, then run the same command again."
            raise SessionsError(Code.STORE_MISSING, f"{self.path} does not say yet who is signed in.", hint)
        newest = next((row for row in rows if not is_deleted(row)), rows[0])
        return {name: newest[name] for name in _ACCOUNT_COLUMNS if newest.get(name)}

    def add_session(self, session_id: str, workspace: str, values: Row) -> None:
        self._insert(session_id, self.account() | {"status": "completed"} | values, self.spelled(workspace))

    def clone_session(self, row: Row, session_id: str, workspace: str, values: Row) -> None:
        """The whole row, since the app keeps mode, expert and settings there, but as a task at rest."""
        clone = {name: value for name, value in row.items() if name not in _SYNC_STATE and name != "id"}
        clone |= {"deleted_at": None, "unread": 0}
        if str(row.get("status")).lower() == "working":
            clone["status"] = "completed"
        self._insert(session_id, clone | values, workspace)

    def _insert(self, session_id: str, values: Row, workspace: str) -> None:
        values = {name: value for name, value in values.items() if name in self._columns} | {"cwd": workspace}
        self._check_complete("sessions", {"id", *values})
        # The app updates a row whenever it opens the task, which is no reason to refuse an undo.
        self.changes.append(InsertRow("sessions", {"id": session_id}, values, watched=()))
        self.add_workspace(workspace, values["updated_at"])

    def touch_session(self, row: Row, time_ms: int) -> None:
        old: Row = {name: row[name] for name in ("updated_at", "last_activity_at") if name in row}
        if not isinstance(row["updated_at"], int) or row["updated_at"] < time_ms:
            self.changes.append(UpdateRow("sessions", {"id": row["id"]}, old, dict.fromkeys(old, time_ms)))

    def delete_session(self, session_id: str) -> None:
        for table, key in (("session_usage", "session_id"), ("sessions", "id")):
            if self.has(table, key):
                for row in sqlite.rows(self.database, f"SELECT * FROM {table} WHERE {key} = ?", (session_id,)):
                    self.changes.append(DeleteRow(table, {key: row.pop(key)}, row))

    @property
    def workspaces(self) -> list[str]:
        """Those in the sidebar, and those that the changes so far put there."""
        if self._workspaces is None:
            query = "SELECT path FROM workspaces WHERE typeof(path) = 'text'"
            is_kept = self.has("workspaces", "path")
            self._workspaces = [path for (path,) in self.database.execute(query)] if is_kept else []
        return self._workspaces

    def spelled(self, workspace: str) -> str:
        """The sidebar groups by the exact text, so a known workspace keeps its spelling."""
        known = (path for path in self.workspaces if paths.is_same(path, workspace))
        return next(known, None) or layout.app_spelling(workspace)

    def add_workspace(self, workspace: str, time_ms: int) -> None:
        if not any(paths.is_same(path, workspace) for path in self.workspaces):
            self._check_complete("workspaces", _NEEDED["workspaces"])
            self.workspaces.append(workspace)
            self.changes.append(InsertRow("workspaces", {"path": workspace}, {"last_opened_at": time_ms}, True, ()))

    def _check_complete(self, table: str, given: set[str]) -> None:
        query = 'SELECT name FROM pragma_table_info(?) WHERE "notnull" AND dflt_value IS NULL'
        if unknown := {name for (name,) in self.database.execute(query, (table,))} - given:
            raise self._unfamiliar(f"`{table}` requires {', '.join(sorted(unknown))}")

    def _unfamiliar(self, reason: str) -> SessionsError:
        hint = "The app may be newer than this sessionferry; `sessions doctor` shows the versions."
        return SessionsError(Code.UNKNOWN_SCHEMA, f"{self.path} has an unfamiliar layout: {reason}.", hint)
