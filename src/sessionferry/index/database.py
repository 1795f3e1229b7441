"""The index file: its tables, and reading and writing them."""

from __future__ import annotations

import os
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from typing import TYPE_CHECKING, TypeVar

import apsw
import msgspec

from sessionferry.index import chunks
from sessionferry.index.records import Details, Entry, Session, Shelf, SkillUse, TurnRef

if TYPE_CHECKING:
    from sessionferry.index.digest import Digest

T = TypeVar("T")

FILE_NAME = "index-2.sqlite"
"""A change to the tables or the records gets a new name, so that two versions never share a file."""

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS conversations (
        row INTEGER PRIMARY KEY, agent, id, workspace, created_ms, updated_ms,
        is_subagent, is_automation, is_copy, user_turns, is_listed, has_notes, key UNIQUE, stamp
    );
    CREATE TABLE IF NOT EXISTS details (row INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE, packed);
    CREATE TABLE IF NOT EXISTS originals (
        chunk INTEGER PRIMARY KEY, row REFERENCES conversations ON DELETE CASCADE, refs, texts
    );
    CREATE INDEX IF NOT EXISTS originals_of_row ON originals (row);
    CREATE TABLE IF NOT EXISTS prompts (chunk INTEGER PRIMARY KEY REFERENCES originals ON DELETE CASCADE, row, folded);
    CREATE TABLE IF NOT EXISTS replies (chunk INTEGER PRIMARY KEY REFERENCES originals ON DELETE CASCADE, row, folded);
    CREATE INDEX IF NOT EXISTS prompts_of_row ON prompts (row);
    CREATE INDEX IF NOT EXISTS replies_of_row ON replies (row);
    CREATE TABLE IF NOT EXISTS uses (row REFERENCES conversations ON DELETE CASCADE, packed);
    CREATE INDEX IF NOT EXISTS uses_of_row ON uses (row);
    CREATE TABLE IF NOT EXISTS memos (key PRIMARY KEY, stamp, packed);
    PRAGMA user_version = 1;
"""

_DETAILS = msgspec.msgpack.Decoder(Details)


class Hit(msgspec.Struct, gc=False):
    """A stored turn that holds the needles. Its text is unpacked only if it is asked for."""

    row: int
    turn: TurnRef
    chunk: int
    position: int


class Index:
    def __init__(self, path: str) -> None:
        self.path = path
        self._database = apsw.Connection(path)
        self._unpacked: tuple[int, list[bytes]] = (0, [])
        self._database.set_busy_timeout(60_000)

    def prepare(self) -> None:
        database = self._database
        if not database.pragma("user_version"):
            database.execute("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL")
            # Switching to WAL does not wait for others; if this fails, one of them is doing it.
            with suppress(apsw.BusyError):
                database.pragma("journal_mode", "wal")
            with self.writing():
                database.execute(_SCHEMA)
        database.execute("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._database.execute("COMMIT")
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    def freeze(self) -> None:
        """From here on, see one state of the index whatever other commands write."""
        self._database.execute("BEGIN")

    def stamps(self, agents: Collection[str]) -> dict[str, str]:
        query = f"SELECT key, stamp FROM conversations WHERE agent IN ({_marks(agents)})"
        return dict(self._database.execute(query, tuple(agents)))

    def details_of_key(self, key: str) -> Details | None:
        row = self._database.execute("SELECT row FROM conversations WHERE key = ? AND stamp != ''", (key,)).get
        return self.details(row) if row else None

    def distrust(self, agents: Collection[str]) -> None:
        """Have these agents' conversations read again whole. Other commands go on using the file meanwhile."""
        with self.writing():
            self._database.execute(
                f"UPDATE conversations SET stamp = '' WHERE agent IN ({_marks(agents)})", tuple(agents)
            )
            self._database.execute("DELETE FROM memos WHERE length(packed)")

    def forget(self, keys: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM conversations WHERE key = ?", ((key,) for key in keys))

    def store(self, key: str, stamp: str, digest: Digest) -> None:
        execute, details = self._database.execute, digest.details
        if not digest.is_addition:
            self.forget([key])
        values = (details.source.agent, details.source.id, *_summary(details.session), bool(details.notes), key, stamp)
        ((row,),) = execute(_UPSERT, values).fetchall()
        execute("REPLACE INTO details VALUES (?, ?)", (row, msgspec.msgpack.encode(details)))
        for chunk in digest.chunks:
            execute("INSERT INTO originals VALUES (NULL, ?, ?, ?)", (row, chunk.refs, chunk.texts))
            execute(f"INSERT INTO {chunk.shelf} VALUES (last_insert_rowid(), ?, ?)", (row, chunk.folded))
        if digest.uses:
            execute("INSERT INTO uses VALUES (?, ?)", (row, msgspec.msgpack.encode(digest.uses)))

    def memo(self, key: str) -> tuple[str, bytes] | None:
        found = self._database.execute("SELECT stamp, packed FROM memos WHERE key = ?", (key,)).get
        return (found[0], found[1]) if found else None

    def set_memo(self, key: str, stamp: str, packed: bytes = b"") -> None:
        self._database.execute("REPLACE INTO memos VALUES (?, ?, ?)", (key, stamp, packed))

    def entries(self, agents: Collection[str]) -> list[Entry]:
        """The conversations that have turns, newest first."""
        query = f"""
            SELECT row, agent, id, workspace, created_ms, updated_ms, is_subagent, is_automation, is_copy, user_turns
            FROM conversations WHERE is_listed AND agent IN ({_marks(agents)}) ORDER BY updated_ms DESC, key
        """
        return list(starmap(Entry, self._database.execute(query, tuple(agents)).fetchall()))

    def ids(self) -> set[str]:
        return {id_ for (id_,) in self._database.execute("SELECT id FROM conversations")}

    def details(self, row: int) -> Details:
        return _DETAILS.decode(self._database.execute("SELECT packed FROM details WHERE row = ?", (row,)).get or b"")

    def session(self, row: int) -> Session:
        if session := self.details(row).session:
            return session
        raise msgspec.DecodeError("a listed conversation has no facts")

    def all_details(self, agents: Collection[str], only_with_notes: bool = False) -> Iterator[Details]:
        """Also of conversations that are not listed."""
        query = f"""
            SELECT packed FROM conversations JOIN details USING (row)
            WHERE agent IN ({_marks(agents)}) {"AND has_notes" if only_with_notes else ""}
        """
        return (_DETAILS.decode(packed) for (packed,) in self._database.execute(query, tuple(agents)))

    def scan(self, shelf: Shelf, rows: Container[int], wanted: Sequence[Sequence[bytes]]) -> Iterator[Hit]:
        """Turns of these conversations with all folded needles of some group; `[[]]` gives every turn."""
        stored = self._database.execute(f"SELECT chunk, row FROM {shelf}")
        if not (selected := [(chunk, row) for chunk, row in stored if row in rows]):
            return
        # As blobs, which are copied once rather than twice, and not at all if they are not asked for.
        with self._database.blob_open("main", shelf, "folded", selected[0][0], False) as blob:
            for chunk, row in selected:
                blob.reopen(chunk)
                folded = blob.read()
                if chunks.could_hold(folded, wanted) and (positions := chunks.positions_with(folded, wanted)):
                    refs = chunks.unpack_refs(self._original("refs", chunk))
                    yield from (Hit(row, _at(refs, position), chunk, position) for position in positions)

    def text(self, hit: Hit) -> str:
        if self._unpacked[0] != hit.chunk:
            self._unpacked = (hit.chunk, chunks.unpack_texts(self._original("texts", hit.chunk)))
        return _at(self._unpacked[1], hit.position).decode(errors="replace")

    def skill_uses(self) -> Iterator[tuple[int, SkillUse]]:
        for row, packed in self._database.execute("SELECT row, packed FROM uses"):
            yield from ((row, use) for use in msgspec.msgpack.decode(packed, type=list[SkillUse]))

    def _original(self, column: str, chunk: int) -> bytes:
        return self._database.execute(f"SELECT {column} FROM originals WHERE chunk = ?", (chunk,)).get or b""


_COLUMNS = "workspace created_ms updated_ms is_subagent is_automation is_copy user_turns is_listed has_notes key stamp"
_UPSERT = f"""
    INSERT INTO conversations VALUES (NULL, ?, ?, {", ".join("?" for _ in _COLUMNS.split())})
    ON CONFLICT (key) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS.split())}
    RETURNING row
"""


def _summary(session: Session | None) -> tuple[str, int, int, bool, bool, bool, int, bool]:
    if session is None:
        return "", 0, 0, False, False, False, 0, False
    return (
        session.workspace_path,
        session.created_at_ms or 0,
        session.updated_at_ms or 0,
        session.is_subagent,
        session.is_automation,
        session.copied_from is not None,
        session.user_turn_count,
        True,
    )


def _at(items: list[T], position: int) -> T:
    if position >= len(items):
        raise msgspec.DecodeError("a chunk's parts do not fit together")
    return items[position]


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def delete(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
