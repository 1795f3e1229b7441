"""Planning changes to an agent's SQLite database, whose columns differ from one release to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sessionferry.agents.parts import StoredRow
from sessionferry.engine.steps import ChangeRows, DeleteRow, RowChange, Step, UpdateRow
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database, Row, quoted


def require_writable(
    database: Database, path: str, table: str, needed: Collection[str], given: Collection[str] = ()
) -> None:
    """The table has the `needed` columns, and a row can do without all but those and the `given` ones."""
    require_columns(database, path, table, needed)
    query = 'SELECT name FROM pragma_table_info(?) WHERE "notnull" AND dflt_value IS NULL'
    if unknown := {name for (name,) in database.execute(query, (table,))} - {*needed, *given}:
        raise sqlite.unfamiliar(path, f"{table} needs a value for {min(unknown)}")


def require_columns(database: Database, path: str, table: str, needed: Collection[str]) -> None:
    if missing := set(needed) - set(sqlite.columns(database, table)):
        raise sqlite.unfamiliar(path, f"{table} has no column {min(missing)}")


def known_columns(database: Database, table: str, values: Row) -> Row:
    """Without the values that this release has no column for."""
    present = sqlite.columns(database, table)
    return {name: value for name, value in values.items() if name in present}


def key_columns(database: Database, table: str) -> list[str]:
    return [
        name for (name,) in database.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", (table,))
    ]


def rows_with(database: Database, table: str, column: str, values: Collection[Any]) -> Iterator[Row]:
    """None if this release has no such table or column."""
    if column in sqlite.columns(database, table):
        for value in sorted(values):
            yield from sqlite.select(database, table, f"{quoted(column)} = ?", value)


def split(row: Row, key: Collection[str]) -> tuple[Row, Row]:
    """The row's key, and the rest. With no key columns, the whole row is its key."""
    key = key or row
    return {name: row[name] for name in key}, {name: value for name, value in row.items() if name not in key}


def updates(table: str, row: Row, key: Collection[str], wanted: Row) -> list[RowChange]:
    """One change, or none if the row is as wanted in all the columns that it has."""
    new = {name: value for name, value in wanted.items() if name in row and row[name] != value}
    return [UpdateRow(table, split(row, key)[0], {name: row[name] for name in new}, new)] if new else []


def deletion(table: str, row: Row, key: Collection[str]) -> DeleteRow:
    return DeleteRow(table, *split(row, key))


def with_dependents(database: Database, table: str, column: str, value: object) -> Iterator[tuple[str, Row, Row]]:
    """Table, key and values of the matching rows, each after all that would cascade from it."""
    if not (found := list(rows_with(database, table, column, [value]))):
        return
    references, key = sqlite.references_to(database, table), key_columns(database, table)
    for row in found:
        for child, child_column, parent_column in references:
            if child != table:
                yield from with_dependents(database, child, child_column, row[parent_column])
        yield table, *split(row, key)


def whole_tables(database: Database, path: str, names: Collection[str]) -> list[StoredRow]:
    """All rows of those of the tables that this release has."""
    return [
        StoredRow(path, table, {}, row)
        for table in sorted(sqlite.tables(database).intersection(names))
        for row in sqlite.select(database, table)
    ]


def transaction(path: str, changes: Sequence[RowChange]) -> list[Step]:
    """One step, or none if there is nothing to change."""
    return [ChangeRows(path, tuple(changes))] if changes else []
