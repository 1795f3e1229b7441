"""Opening agents' SQLite databases, and saying plainly why one cannot be used."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import apsw

from sessionferry.errors import Code, SessionsError

BUSY_TIMEOUT_MS = 3000

Database = apsw.Connection
Row = dict[str, Any]


@contextmanager
def reading(path: str) -> Iterator[Database]:
    """One consistent, read-only view, which a writing agent does not have to wait for."""
    with _connected(path, apsw.SQLITE_OPEN_READONLY) as database:
        database.execute("BEGIN")
        yield database


@contextmanager
def writing(path: str) -> Iterator[Database]:
    """Holds the write lock, with foreign keys on. Whatever the caller does not commit is rolled back."""
    with _connected(path, apsw.SQLITE_OPEN_READWRITE) as database:
        database.execute("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        database.execute("PRAGMA defer_foreign_keys = ON")
        yield database


def leave_log_on_close(database: Database) -> None:
    """For a mere probe: closing would otherwise fold a write-ahead log that holds commits into the database file."""
    if os.path.exists(log := database.filename + "-wal") and os.path.getsize(log):
        database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)


@contextmanager
def _connected(path: str, flags: int) -> Iterator[Database]:
    try:
        with closing(apsw.Connection(path, flags=flags)) as database:
            database.set_busy_timeout(BUSY_TIMEOUT_MS)
            yield database
    except apsw.Error as error:
        raise _explain(path, error) from error


def _explain(path: str, error: apsw.Error) -> SessionsError:
    match error:
        case apsw.BusyError() | apsw.LockedError():
            hint = "Let the agent finish its turn or quit it, then run the same command again."
            return SessionsError(Code.STORE_LOCKED, f"Another program has locked {path}", hint)
        case apsw.ReadOnlyError() | apsw.PermissionsError():
            return SessionsError(Code.READ_ONLY, f"{path} is read-only.", "Check its permissions and its folder's.")
        case apsw.FullError():
            return SessionsError(Code.DISK_FULL, f"No space is left for {path}", "Free some space and try again.")
        case apsw.CantOpenError() if not os.path.exists(path):
            return SessionsError(Code.STORE_MISSING, f"{path} does not exist.", "Start the agent once to create it.")
        case apsw.SQLError() | apsw.ConstraintError():
            hint = "The agent may be newer than this sessionferry; `sessions doctor` shows the versions."
            return SessionsError(Code.UNKNOWN_SCHEMA, f"{path} has an unfamiliar layout ({error}).", hint)
        case _:
            hint = "Check that the agent itself can open it; some rebuild a damaged database when they start."
            return SessionsError(Code.UNREADABLE, f"{path} cannot be read ({error}).", hint)


def back_up(path: str, target: str) -> None:
    """Copy through SQLite, which sees the write-ahead log too, into an existing empty file."""
    with (
        reading(path) as database,
        _connected(target, apsw.SQLITE_OPEN_READWRITE) as copy,
        copy.backup("main", database, "main") as backup,
    ):
        backup.step()


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def tables(database: Database) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}


def columns(database: Database, table: str) -> list[str]:
    """Empty if there is no such table."""
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def rows(database: Database, query: str, parameters: Sequence[Any] = ()) -> Iterator[Row]:
    cursor = database.execute(query, parameters)
    names: list[str] = []
    for values in cursor:
        names = names or [name for name, _ in cursor.get_description()]
        yield dict(zip(names, values, strict=True))
