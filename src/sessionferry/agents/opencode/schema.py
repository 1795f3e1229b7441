"""The two layouts that share one database file, and which of them holds a conversation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database, Row


class Layout(NamedTuple):
    line: int
    """The major version of the releases that use it."""
    sessions: str
    messages: str
    order: str


V1 = Layout(1, "session", "message", "time_created, id")
V2 = Layout(2, "session_v2", "session_message", "seq")


def layouts(database: Database) -> list[Layout]:
    """Both, once 2.x has upgraded the database. 1.x has a `session_message` table too, but leaves it empty."""
    tables = sqlite.tables(database)
    return [layout for layout in (V1, V2) if layout.sessions in tables]


def unknown_schema(path: str, detail: str) -> SessionsError:
    hint = "OpenCode may be newer or older than this sessionferry knows; `sessions doctor` shows the versions."
    return SessionsError(Code.UNKNOWN_SCHEMA, f"{path} has an unfamiliar layout ({detail}).", hint)


def select(
    database: Database, table: str, condition: str = "1", *parameters: Any, only: Sequence[str] = ()
) -> list[Row]:
    """Whole rows, or `only` those of some columns that this release has. Text that is not UTF-8 is mended."""
    names = [name for name in sqlite.columns(database, table) if name in only] if only else None
    rest = f"FROM {sqlite.quoted(table)} WHERE {condition}"
    try:
        wanted = ", ".join(map(sqlite.quoted, names)) if names else "*"
        return list(sqlite.rows(database, f"SELECT {wanted} {rest}", parameters))
    except UnicodeDecodeError:
        quoted = map(sqlite.quoted, names or sqlite.columns(database, table))
        wanted = ", ".join(f"iif(typeof({name}) = 'text', CAST({name} AS BLOB), {name}) AS {name}" for name in quoted)
        return [
            {name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in row.items()}
            for row in sqlite.rows(database, f"SELECT {wanted} {rest}", parameters)
        ]


def primary_key(database: Database, table: str) -> tuple[str, ...]:
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return tuple(name for (name,) in database.execute(query, (table,)))


def session_rows(database: Database, session_id: str) -> dict[Layout, Row]:
    return {
        layout: row for layout in layouts(database) for row in select(database, layout.sessions, "id = ?", session_id)
    }


def live_layout(database: Database, copies: dict[Layout, Row]) -> Layout:
    """The upgrade copies each conversation once. The 2.x copy counts, unless 1.x has had the last word since."""
    if len(copies) == 1:
        return next(iter(copies))
    touched_later = number(copies[V1].get("time_updated")) > number(copies[V2].get("time_updated"))
    session_id = copies[V1]["id"]
    if touched_later and last_message_ms(database, V1, session_id) > last_message_ms(database, V2, session_id):
        return V1
    return V2


def last_message_ms(database: Database, layout: Layout, session_id: str) -> int:
    query = f"SELECT max(time_created) FROM {layout.messages} WHERE session_id = ?"
    return number(database.execute(query, (session_id,)).get)


def number(value: object) -> int:
    """SQLite lets any column hold anything."""
    return value if isinstance(value, int) else 0


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def missing_conversation(path: str, session_id: str) -> SessionsError:
    return SessionsError(Code.NOT_FOUND, f"{path} no longer holds {session_id}", "`sessions list` shows what is there.")
