"""Opening agents' SQLite databases, and saying plainly why one cannot be used."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import apsw

from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage import files

BUSY_TIMEOUT_MS = 3000

_ESCAPED_IN_URI = re.compile(rb"[%?#\x80-\xff]")
# On macOS a plain fsync leaves the data in the drive's cache. The second setting covers checkpoints too.
_DURABLE = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
_VFS_WITHOUT_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"

Database = apsw.Connection
Row = dict[str, Any]


@contextmanager
def reading(path: str) -> Iterator[Database]:
    """One consistent, read-only view, which a writing agent does not have to wait for.

    The database may be on a read-only mount or in a read-only folder, as it is from within an agent's sandbox.
    """
    with _explained(path), ExitStack() as stack:
        try:
            database = stack.enter_context(_view(path, "" if _may_write_beside(path) else "readonly_shm=1"))
        except (apsw.CantOpenError, apsw.ReadOnlyError) as error:
            # With a rollback pending, the file holds half a transaction.
            if getattr(error, "extendedresult", None) == apsw.SQLITE_READONLY_ROLLBACK:
                raise
            database = stack.enter_context(_view_without_locks(path))
        yield database


def _may_write_beside(path: str) -> bool:
    return os.access(os.path.dirname(os.path.realpath(path)), os.W_OK)


@contextmanager
def _view(path: str, options: str, preparation: str = "") -> Iterator[Database]:
    # Not urllib's `quote`, whose import every query would pay for.
    name = _ESCAPED_IN_URI.sub(lambda byte: b"%%%02X" % byte[0][0], os.fsencode(os.path.realpath(path))).decode()
    with _connected(f"file:{name}?{options}", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI) as database:
        database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        # SQLite opens the write-ahead log only for the first read.
        database.execute(f"{preparation}; BEGIN; PRAGMA schema_version").fetchall()
        yield database


@contextmanager
def _view_without_locks(path: str) -> Iterator[Database]:
    """For a database in WAL mode whose `-wal` or `-shm` file is absent and cannot be created.

    No agent has it open then. One that starts meanwhile harms the view only by a checkpoint, which changes the file.
    """
    before = files.stamp(path)
    if os.path.exists(os.path.realpath(path) + "-wal"):
        # `immutable` would ignore the log. In exclusive mode SQLite indexes it in memory, and needs no `-shm`.
        view = _view(path, f"vfs={_VFS_WITHOUT_LOCKS}", "PRAGMA locking_mode = EXCLUSIVE")
    else:
        view = _view(path, "immutable=1")
    try:
        with view as database:
            yield database
    except apsw.Error:  # A torn view looks like a damaged database.
        _require_unchanged(path, before)
        raise
    _require_unchanged(path, before)


def _require_unchanged(path: str, stamp: str) -> None:
    if files.stamp(path) != stamp:
        hint = "Run the same command again."
        raise failure(Code.STORE_LOCKED, "database_changed", "{path} changed while it was read.", hint, path=path)


@contextmanager
def writing(path: str) -> Iterator[Database]:
    """Holds the write lock, with foreign keys on. Whatever the caller does not commit is rolled back."""
    with _explained(path), _connected(path, apsw.SQLITE_OPEN_READWRITE) as database:
        database.execute(f"PRAGMA foreign_keys = ON; {_DURABLE}; BEGIN IMMEDIATE")
        database.execute("PRAGMA defer_foreign_keys = ON")
        yield database


def leave_log_on_close(database: Database) -> None:
    """For a mere probe: closing would otherwise fold a write-ahead log that holds commits into the database file."""
    if os.path.exists(log := database.filename + "-wal") and os.path.getsize(log):
        database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)


@contextmanager
def _connected(path: str, flags: int) -> Iterator[Database]:
    with closing(apsw.Connection(path, flags=flags)) as database:
        database.set_busy_timeout(BUSY_TIMEOUT_MS)
        yield database


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise _explain(path, error) from error


def _explain(path: str, error: apsw.Error) -> SessionsError:
    match error:
        case apsw.BusyError() | apsw.LockedError():
            hint = "Let the agent finish its turn or quit it, then run the same command again."
            return failure(Code.STORE_LOCKED, "database_locked", "Another program has locked {path}", hint, path=path)
        case apsw.ReadOnlyError() | apsw.PermissionsError():
            hint = "Check its permissions and its folder's."
            return failure(Code.READ_ONLY, "database_read_only", "{path} is read-only.", hint, path=path)
        case apsw.FullError():
            hint = "Free some space and try again."
            return failure(Code.DISK_FULL, "database_full", "No space is left for {path}", hint, path=path)
        case apsw.CantOpenError() if not os.path.exists(path):
            hint = "Start the agent once to create it."
            return failure(Code.STORE_MISSING, "database_missing", "{path} does not exist.", hint, path=path)
        case apsw.SQLError() | apsw.ConstraintError():
            return unfamiliar(path, str(error))
    hint = "Check that the agent itself can open it; some rebuild a damaged database when they start."
    return failure(
        Code.UNREADABLE, "database_damaged", "{path} cannot be read ({cause}).", hint, path=path, cause=error
    )


def unfamiliar(path: str, detail: str) -> SessionsError:
    return failure(
        Code.UNKNOWN_SCHEMA,
        "unfamiliar_layout",
        "{path} has an unfamiliar layout ({detail}).",
        "The agent may be newer than this sessionferry; `sessions doctor` shows the versions.",
        path=path,
        detail=detail,
    )


def back_up(path: str, target: str) -> None:
    """Copy through SQLite, which sees the write-ahead log too, into an existing empty file."""
    with reading(path) as database, _explained(target), _connected(target, apsw.SQLITE_OPEN_READWRITE) as copy:
        copy.execute(_DURABLE)
        with copy.backup("main", database, "main") as backup:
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


def select(
    database: Database, table: str, condition: str = "1", *parameters: Any, only: Sequence[str] = ()
) -> list[Row]:
    """Whole rows, or `only` those of some columns that this release has. Text that is not UTF-8 is mended."""
    names = [quoted(name) for name in columns(database, table) if name in only or not only]
    rest = f"FROM {quoted(table)} WHERE {condition}"
    try:
        return list(rows(database, f"SELECT {', '.join(names) or '*'} {rest}", parameters))
    except UnicodeDecodeError:  # Node can store a lone surrogate.
        wanted = ", ".join(f"iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name}) AS {name}" for name in names)
        return [
            {name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in row.items()}
            for row in rows(database, f"SELECT {wanted} {rest}", parameters)
        ]


def references_to(database: Database, table: str) -> list[tuple[str, str, str]]:
    """Each foreign key that points at the table: its table, its column, and the column that it points at."""
    query = """
        SELECT child.name, link."from",
               coalesce(link."to", (SELECT name FROM pragma_table_info(?1) WHERE pk = link.seq + 1))
        FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS link
        WHERE child.type = 'table' AND link."table" = ?1
    """
    return list(database.execute(query, (table,)))
