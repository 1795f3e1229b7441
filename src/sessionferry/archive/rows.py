"""A conversation's rows in a snapshot: JSON Lines of `[database, table, row]`, with bytes as `{"base64": ...}`."""

from __future__ import annotations

import os
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import apsw
import msgspec

from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Row, quoted

_LINE = msgspec.json.Decoder(tuple[str, str, dict[str, str | int | float | dict[str, str] | None]])
_SCHEMA = """
    SELECT sql FROM sqlite_schema
    WHERE type != 'view' AND sql NOT NULL
        AND tbl_name IN (SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*')
    ORDER BY rowid
"""
_NEVER_IN_A_LAYOUT = {
    apsw.SQLITE_ATTACH,
    apsw.SQLITE_PRAGMA,
    apsw.SQLITE_SELECT,
    apsw.SQLITE_CREATE_VIEW,
    apsw.SQLITE_CREATE_VTABLE,
    apsw.SQLITE_TRANSACTION,
}


def encoded(database: str, table: str, row: Row) -> bytes:
    plain = {name: {"base64": value} if isinstance(value, bytes) else value for name, value in row.items()}
    return msgspec.json.encode((database, table, plain)) + b"\n"


def decoded(lines: Iterable[bytes]) -> Iterator[tuple[str, str, Row]]:
    """Raises ValueError or KeyError."""
    for database, table, row in map(_LINE.decode, lines):
        yield database, table, {name: _value(value) for name, value in row.items()}


def _value(stored: Any) -> Any:
    return b64decode(stored["base64"]) if isinstance(stored, dict) else stored


def layout_of(path: str) -> list[str]:
    """The statements that make its tables, indexes and triggers."""
    with sqlite.reading(path) as database:
        return [statement for (statement,) in database.execute(_SCHEMA)]


def make_database(path: str, layout: list[str], rows: Iterable[tuple[str, Row]]) -> None:
    """Raises apsw.Error. The statements come from elsewhere, so they may neither run queries nor reach other files."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    triggers = [statement for statement in layout if statement[:30].upper().split()[1:2] == ["TRIGGER"]]
    with closing(apsw.Connection(path)) as database:
        database.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN").fetchall()
        database.authorizer = lambda action, *_: apsw.SQLITE_DENY if action in _NEVER_IN_A_LAYOUT else apsw.SQLITE_OK
        for statement in layout:
            if statement not in triggers:
                database.execute(statement)
        for table, row in rows:
            names, marks = ", ".join(map(quoted, row)), ", ".join("?" * len(row))
            database.execute(f"INSERT OR IGNORE INTO {quoted(table)} ({names}) VALUES ({marks})", list(row.values()))
        for statement in triggers:
            database.execute(statement)
        database.authorizer = None
        database.execute("COMMIT")
