"""The step that changes a database's rows, in one transaction."""

from __future__ import annotations

import hashlib
import os
from typing import Any

from msgspec.structs import replace

from sessionferry.engine import disk, tree_copy
from sessionferry.engine.effects.base import Effect, Later, changed
from sessionferry.engine.steps import ChangeRows, DeleteRow, InsertRow, PutDatabase, RowChange, UpdateRow
from sessionferry.errors import Code, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage import sqlite
from sessionferry.storage.files import blocks
from sessionferry.storage.sqlite import Row, quoted

_LOGS = ("-wal", "-shm", "-journal")


class _Conflict(Exception):
    """A row is neither as the plan found it nor as the plan leaves it."""


class Change(Effect[ChangeRows]):
    def prepare(self) -> None:
        with sqlite.reading(self.step.path) as database:
            tables = _Tables(database)
            deleted = [(change.table, change.key) for change in self.step.changes if isinstance(change, DeleteRow)]
            for number, change in enumerate(self.step.changes):
                if not tables.is_in_place(change) or (
                    (change.table, change.key) in deleted and isinstance(change, InsertRow)
                ):
                    continue
                if isinstance(change, InsertRow) and not change.shared:
                    raise failure(
                        Code.EXISTS,
                        "row_taken",
                        "{path} has such a row in {table} already.",
                        "Choose another id.",
                        path=self.step.path,
                        table=change.table,
                    )
                self.receipt.untouched_rows.append(number)

    def apply(self) -> None:
        with sqlite.writing(self.step.path) as database:
            tables = _Tables(database)
            try:
                for change in self._ours():
                    tables.apply(change)
            except _Conflict:
                raise changed(self.step.path) from None
            commit(database)

    def obstacle(self, later: Later) -> Notice | None:
        try:
            with sqlite.writing(later.where(self.step.path)) as database:
                self._reverse(database)
        except _Conflict as conflict:
            return notice(
                "row_changed_since", "a row of {table} in {path} has changed since", table=conflict, path=self.step.path
            )
        return None

    def revert(self) -> None:
        with sqlite.writing(self.step.path) as database:
            try:
                self._reverse(database)
            except _Conflict:
                raise changed(self.step.path) from None
            commit(database)

    def for_undo(self) -> ChangeRows:
        return replace(self.step, changes=tuple(map(_without_texts, self.step.changes)))

    def _reverse(self, database: sqlite.Database) -> None:
        tables = _Tables(database)
        for change in reversed(self._ours()):
            tables.revert(change, self.only_opened)

    def _ours(self) -> list[RowChange]:
        untouched = set(self.receipt.untouched_rows)
        return [change for number, change in enumerate(self.step.changes) if number not in untouched]


class Put(Effect[PutDatabase]):
    def prepare(self) -> None:
        if not os.path.exists(self.step.source):
            raise changed(self.step.source)
        self.require_absent()
        self.receipt.digest = _row_counts(self.step.source)

    def apply(self) -> None:
        step, temporary = self.step, disk.temporary_name(self.step.path)
        if not os.path.lexists(step.path):
            if not os.path.exists(step.source):
                raise changed(step.source)
            disk.make_folders(os.path.dirname(step.path))
            for suffix in _LOGS:  # SQLite would play a deleted database's log back into the new one.
                tree_copy.transfer(step.path + suffix, self.backup + suffix)
            disk.write(temporary, blocks(step.source))
            disk.move(temporary, step.path)

    def revert(self) -> None:
        path = self.step.path
        disk.remove(disk.temporary_name(path))
        if not os.path.exists(path) or _row_counts(path) == self.receipt.digest:
            for suffix in ("", *_LOGS):
                disk.remove(path + suffix)


def _row_counts(path: str) -> str:
    with sqlite.reading(path) as database:
        tables = sorted(sqlite.tables(database))
        return " ".join(str(database.execute(f"SELECT count(*) FROM {quoted(table)}").get) for table in tables)


def _watched(change: InsertRow) -> Row:
    return change.values if change.watched is None else {name: change.values[name] for name in change.watched}


def _without_texts(change: RowChange) -> RowChange:
    if not isinstance(change, InsertRow):
        return change
    watched = _watched(change)
    texts = {name: value for name, value in watched.items() if isinstance(value, str | bytes)}
    others = {name: value for name, value in watched.items() if name not in texts}
    return replace(change, values=others, watched=None, digests={name: _digest(value) for name, value in texts.items()})


def _digest(text: str | bytes | None) -> bytes:
    return b"" if text is None else hashlib.sha256(text.encode() if isinstance(text, str) else text).digest()[:8]


def commit(database: sqlite.Database) -> None:
    database.execute("COMMIT")


class _Tables:
    """Row changes that do nothing when they are in place already."""

    def __init__(self, database: sqlite.Database) -> None:
        self._database = database
        self._references: dict[str, list[tuple[str, str, str]]] = {}

    def is_in_place(self, change: RowChange) -> bool:
        match change:
            case InsertRow():
                return self._has(change.table, change.key)
            case UpdateRow():
                return not self._has(change.table, change.key | change.old) and self._has(
                    change.table, change.key | change.new
                )
            case DeleteRow():
                return not self._has(change.table, change.key)

    def apply(self, change: RowChange) -> None:
        if self.is_in_place(change):
            return
        match change:
            case InsertRow():
                self._insert(change.table, change.values | change.key)
            case UpdateRow():
                if not self._update(change.table, change.key | change.old, change.new):
                    raise _Conflict(change.table)
            case DeleteRow():
                if not self._has(change.table, change.key | change.values) or self._is_needed(change.table, change.key):
                    raise _Conflict(change.table)
                self._delete(change.table, change.key)

    def revert(self, change: RowChange, only_opened: bool) -> None:
        match change:
            case InsertRow():
                self._take_out(change, only_opened)
            case UpdateRow():
                is_reversed = self._update(change.table, change.key | change.new, change.old)
                if not (is_reversed or only_opened or self._has(change.table, change.key | change.old)):
                    raise _Conflict(change.table)
            case DeleteRow():
                if not self._has(change.table, change.key):
                    self._insert(change.table, change.values | change.key)

    def _take_out(self, change: InsertRow, only_opened: bool) -> None:
        if not self._has(change.table, change.key):
            return
        in_use = not self._is_as_inserted(change) or self._is_needed(change.table, change.key)
        if not in_use or (only_opened and not change.shared):
            self._delete(change.table, change.key)
        elif not change.shared:
            raise _Conflict(change.table)

    def _is_as_inserted(self, change: InsertRow) -> bool:
        where, values = _where(change.key | _watched(change))
        texts = "".join(f", CAST({quoted(name)} AS BLOB)" for name in change.digests)
        found: list[Any] = list(
            self._database.execute(f"SELECT 1{texts} FROM {quoted(change.table)} WHERE {where}", values)
        )
        return any(list(map(_digest, row[1:])) == list(change.digests.values()) for row in found)

    def _is_needed(self, table: str, key: Row) -> bool:
        """Whether a foreign key points at the row, so that deleting it would take other rows along."""
        if table not in self._references:
            self._references[table] = sqlite.references_to(self._database, table)
        where, values = _where(key)
        return any(
            self._any(
                f"SELECT 1 FROM {quoted(child)} WHERE {quoted(column)} IN"
                f" (SELECT {quoted(parent_column)} FROM {quoted(table)} WHERE {where})",
                values,
            )
            for child, column, parent_column in self._references[table]
        )

    def _has(self, table: str, row: Row) -> bool:
        where, values = _where(row)
        return self._any(f"SELECT 1 FROM {quoted(table)} WHERE {where}", values)

    def _any(self, query: str, values: list[Any]) -> bool:
        return bool(self._database.execute(query + " LIMIT 1", values).fetchall())

    def _insert(self, table: str, row: Row) -> None:
        names, marks = ", ".join(map(quoted, row)), ", ".join("?" * len(row))
        self._database.execute(f"INSERT INTO {quoted(table)} ({names}) VALUES ({marks})", list(row.values()))

    def _update(self, table: str, row: Row, new: Row) -> bool:
        where, values = _where(row)
        assignments = ", ".join(f"{quoted(name)} = ?" for name in new)
        self._database.execute(f"UPDATE {quoted(table)} SET {assignments} WHERE {where}", [*new.values(), *values])
        return self._database.changes() > 0

    def _delete(self, table: str, key: Row) -> None:
        where, values = _where(key)
        self._database.execute(f"DELETE FROM {quoted(table)} WHERE {where}", values)


def _where(row: Row) -> tuple[str, list[Any]]:
    return " AND ".join(f"{quoted(name)} IS ?" for name in row), list(row.values())
