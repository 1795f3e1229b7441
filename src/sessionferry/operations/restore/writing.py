"""From where a keeper places a conversation, to the steps that make the store so. What is in place is left alone."""

from __future__ import annotations

import os
from collections.abc import Iterator

import apsw

from sessionferry import paths
from sessionferry.agents.keeping import Arrival, Keeper, Placed, PlacedFile
from sessionferry.agents.kit import sql
from sessionferry.agents.parts import StoredRow
from sessionferry.archive import rows
from sessionferry.archive.comparing import starts_with
from sessionferry.archive.snapshots import damaged, outside_store
from sessionferry.engine import disk
from sessionferry.engine.steps import DeleteRow, InsertRow, PutDatabase, PutFile, RowChange, Step
from sessionferry.errors import Code, failure
from sessionferry.storage import sqlite
from sessionferry.storage.files import blocks, open_bytes
from sessionferry.storage.sqlite import Database, quoted


class Writes:
    """Remembers what a plan writes already, since conversations share files and rows."""

    def __init__(self) -> None:
        self.planned: dict[str, PlacedFile] = {}
        self._rows: set[str] = set()
        self._new_databases: dict[str, str] = {}

    def plan(self, keeper: Keeper, arrival: Arrival, snapshot: str, placed: Placed, only_additions: bool) -> list[Step]:
        """Files, then rows. `only_additions` is for files that are missing or have grown."""
        bases = keeper.bases().values()
        for path in (*(file.path for file in placed.files), *placed.new_databases):
            if os.pardir in path.split(os.sep) or not any(paths.is_within(path, base) for base in bases):
                raise damaged(snapshot, outside_store(path))
        files = {
            file.path: file
            for file in placed.files
            if file.path not in self.planned and _is_wanted(keeper, arrival, file, only_additions)
        }
        steps: list[Step] = list(map(_put, files.values()))
        if not only_additions:
            steps += self._row_steps(arrival, placed)
        self.planned |= files
        return steps

    def _row_steps(self, arrival: Arrival, placed: Placed) -> list[Step]:
        every = [*placed.shared_rows, *placed.rows]
        new = {
            path: _empty_database(arrival, model)
            for path, model in placed.new_databases.items()
            if not (os.path.exists(path) or path in self._new_databases)
        }
        steps: list[Step] = [PutDatabase(source, path) for path, source in new.items()]
        for path in dict.fromkeys(row.database for row in every):
            with sqlite.reading((self._new_databases | new).get(path, path)) as database:
                steps += sql.transaction(path, list(self._row_changes(database, path, placed)))
        self._new_databases |= new
        self._rows.update(map(_identity, every))
        return steps

    def _row_changes(self, database: Database, path: str, placed: Placed) -> Iterator[RowChange]:
        staying = set(map(_identity, placed.rows))
        for row in placed.old_rows:
            if row.database == path and _identity(row) not in staying:
                yield DeleteRow(row.table, row.key, row.values)
        columns: dict[str, set[str]] = {}
        for number, row in enumerate([*placed.shared_rows, *placed.rows]):
            if row.database != path or _identity(row) in self._rows:
                continue
            if row.table not in columns:
                sql.require_writable(database, path, row.table, row.key, row.values)
                columns[row.table] = set(sqlite.columns(database, row.table))
            values = {name: value for name, value in row.values.items() if name in columns[row.table]}
            query = f"SELECT * FROM {quoted(row.table)} WHERE " + " AND ".join(f"{quoted(it)} IS ?" for it in row.key)
            is_shared = number < len(placed.shared_rows)
            if not (stored := list(sqlite.rows(database, query, list(row.key.values())))):
                # An agent rewrites rows when it only opens a conversation, which must not stand in the way of undo.
                yield InsertRow(row.table, row.key, values, shared=is_shared, watched=())
            elif not is_shared:
                yield from sql.updates(row.table, stored[0], row.key, values)


def _is_wanted(keeper: Keeper, arrival: Arrival, file: PlacedFile, only_additions: bool) -> bool:
    if not os.path.lexists(file.path):
        return True
    if file.is_shared or starts_with(blocks(file.path), _content(file)):
        return False
    if starts_with(_content(file), blocks(file.path)):
        return True
    if only_additions:
        return False
    if file.source == arrival.source.path:
        _require_replaceable(keeper, arrival, file)
    return True


def _require_replaceable(keeper: Keeper, arrival: Arrival, transcript: PlacedFile) -> None:
    if arrival.present is None:
        template = "{path} is there already with other content, though its agent does not list it."
        raise failure(Code.EXISTS, "restore_in_the_way", template, "Move it away first.", path=transcript.path)
    if forks := keeper.agent.inventory().parts(keeper.env, arrival.present).needed_by:
        raise failure(
            Code.HAS_DEPENDENTS,
            "restore_under_fork",
            "Its transcript would have to be replaced, and the fork {fork} reads its earlier turns from that.",
            "Delete the fork in its agent first; `sessions backup` keeps it.",
            fork=forks[0],
        )


def _put(file: PlacedFile) -> PutFile:
    path = os.path.realpath(file.path) if os.path.islink(file.path) else file.path
    return PutFile(file.source, path, file.patches, _suffix(file), disk.digest(path) if os.path.exists(path) else None)


def _identity(row: StoredRow) -> str:
    return f"{row.database} {row.table} {sorted(row.key.items())}"


def _content(file: PlacedFile) -> Iterator[bytes]:
    with open_bytes(file.source) as source:
        yield from file.patches.stream(source)


def _suffix(file: PlacedFile) -> bytes:
    """On a line of its own, also after a torn one."""
    if not file.suffix:
        return b""
    with open(file.source, "rb") as source:
        source.seek(max(os.path.getsize(file.source) - 1, 0))
        return file.suffix if source.read() in (b"", b"\n") else b"\n" + file.suffix


def _empty_database(arrival: Arrival, model: str) -> str:
    """With the layout that the agent gave it, and the rows that tell the agent so."""
    path, kept = f"{model}.{os.urandom(8).hex()}", arrival.kept
    versions = [
        (row.table, row.values | row.key) for row in kept.version_rows if kept.parts.absolute(row.database) == model
    ]
    try:
        rows.make_database(path, rows.layout_of(model), versions)
    except apsw.Error as error:
        raise sqlite.unfamiliar(os.path.basename(model), str(error)) from None
    return path
