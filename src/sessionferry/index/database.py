"""The index file: its tables, and reading and writing them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import apsw
import msgspec

from sessionferry.index import chunks
from sessionferry.index.records import Details, Entry, Session, Shelf, SkillUse, TurnRef

if TYPE_CHECKING:
    from sessionferry.index.digest import Digest

_VERSION = 4
"""Raise it with any change to the tables or the records, so that two versions never share a file."""
_NAME = "index-{}.sqlite"
FILE_NAME = _NAME.format(_VERSION)

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS conversations (row INTEGER PRIMARY KEY, agent, id, key UNIQUE, fingerprint, has_notes);
    CREATE INDEX IF NOT EXISTS fingerprints ON conversations (agent, fingerprint);
    CREATE INDEX IF NOT EXISTS with_notes ON conversations (agent) WHERE has_notes;
    CREATE TABLE IF NOT EXISTS entries (
        row INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE, agent, updated_ms, packed
    );
    CREATE INDEX IF NOT EXISTS newest_first ON entries (updated_ms DESC, packed, agent);
    CREATE TABLE IF NOT EXISTS details (row INTEGER PRIMARY KEY REFERENCES conversations ON DELETE CASCADE, packed);
    CREATE TABLE IF NOT EXISTS prompts (
        chunk INTEGER PRIMARY KEY, row REFERENCES conversations ON DELETE CASCADE, refs, originals, folded
    );
    CREATE TABLE IF NOT EXISTS replies (
        chunk INTEGER PRIMARY KEY, row REFERENCES conversations ON DELETE CASCADE, refs, originals, folded
    );
    CREATE INDEX IF NOT EXISTS prompts_of_row ON prompts (row);
    CREATE INDEX IF NOT EXISTS replies_of_row ON replies (row);
    CREATE TABLE IF NOT EXISTS uses (row REFERENCES conversations ON DELETE CASCADE, packed);
    CREATE INDEX IF NOT EXISTS uses_of_row ON uses (row);
    CREATE TABLE IF NOT EXISTS memos (key PRIMARY KEY, stamp, packed);
    CREATE TABLE IF NOT EXISTS stores (agent PRIMARY KEY, state);
    PRAGMA user_version = 1;
"""

_FEW_CONVERSATIONS = 500
"""Of more, it is quicker to go through all chunks than to look up theirs."""

_UPSERT = """
    INSERT INTO conversations VALUES (NULL, ?, ?, ?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET fingerprint = excluded.fingerprint, has_notes = excluded.has_notes
    RETURNING row
"""

_DETAILS = msgspec.msgpack.Decoder(Details)
_ENTRY = msgspec.json.Decoder(Entry)

DISTRUSTED = -1
"""In place of a fingerprint: the conversation is to be read again, whole."""


class Hit(msgspec.Struct, gc=False):
    """A stored turn that holds the needles. Its text is unpacked only if it is asked for."""

    row: int
    turn: TurnRef
    shelf: Shelf
    chunk: int
    position: int


class Index:
    def __init__(self, path: str) -> None:
        self.path = path
        self._database = apsw.Connection(path)
        self._unpacked: tuple[tuple[Shelf, int] | None, list[bytes]] = (None, [])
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
        # A query reads each page once, and fresh memory to cache it in costs more than the reading.
        database.execute("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA cache_size = 24")

    def expect_writes(self) -> None:
        self._database.execute("PRAGMA cache_size = 400; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 400")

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

    def fingerprints(self, agents: Collection[str]) -> list[int]:
        query = f"SELECT json_group_array(fingerprint) FROM conversations WHERE agent IN ({_marks(agents)})"
        return msgspec.json.decode(self._database.execute(query, tuple(agents)).get, type=list[int])

    def keys(self, agents: Collection[str], fingerprints: Iterable[int]) -> set[str]:
        query = f"SELECT key FROM conversations WHERE agent IN ({_marks(agents)}) AND fingerprint = ?"
        return {key for (key,) in self._database.executemany(query, [(*agents, each) for each in fingerprints])}

    def details_by_key(self, keys: Iterable[str]) -> dict[str, Details]:
        query = f"""
            SELECT key, packed FROM conversations JOIN details USING (row)
            WHERE key IN (SELECT value FROM json_each(?)) AND fingerprint != {DISTRUSTED}
        """
        found = self._database.execute(query, (msgspec.json.encode(list(keys)).decode(),))
        return {key: _DETAILS.decode(packed) for key, packed in found}

    def distrust(self, agents: Collection[str]) -> None:
        """Have these agents' conversations read again whole. Other commands go on using the file meanwhile."""
        with self.writing():
            self._database.execute(
                f"UPDATE conversations SET fingerprint = ? WHERE agent IN ({_marks(agents)})", (DISTRUSTED, *agents)
            )
            self._database.execute("DELETE FROM memos WHERE length(packed)")
            self.forget_store_states(agents)

    def store_state(self, agent: str) -> int | None:
        state: int | None = self._database.execute("SELECT state FROM stores WHERE agent = ?", (agent,)).get
        return state

    def set_store_state(self, agent: str, state: int) -> None:
        self._database.execute("REPLACE INTO stores VALUES (?, ?)", (agent, state))

    def forget_store_states(self, agents: Iterable[str]) -> None:
        """To go with every change to their conversations, in the same transaction."""
        self._database.executemany("DELETE FROM stores WHERE agent = ?", [(agent,) for agent in agents])

    def forget(self, keys: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM conversations WHERE key = ?", ((key,) for key in keys))

    def store(self, key: str, fingerprint: int, digest: Digest) -> None:
        execute, details, source = self._database.execute, digest.details, digest.details.source
        if not digest.is_addition:
            execute("DELETE FROM conversations WHERE key = ?", (key,))
        row = execute(_UPSERT, (source.agent, source.id, key, fingerprint, bool(details.notes))).get
        if details.session and details.tally:
            entry = Entry.of(details.session, details.tally, row)
            packed = msgspec.json.encode(entry).decode()
            execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", (row, entry.agent, entry.updated_ms, packed))
        execute("REPLACE INTO details VALUES (?, ?)", (row, msgspec.msgpack.encode(details)))
        for chunk in digest.chunks:
            values = (row, chunk.refs, chunk.originals, chunk.folded)
            execute(f"INSERT INTO {chunk.shelf} VALUES (NULL, ?, ?, ?, ?)", values)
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
            SELECT group_concat(packed, char(10))
            FROM (SELECT packed FROM entries WHERE agent IN ({_marks(agents)}) ORDER BY updated_ms DESC, packed)
        """
        return _ENTRY.decode_lines(self._database.execute(query, tuple(agents)).get or "")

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

    def scan(self, shelf: Shelf, rows: Collection[int], wanted: Sequence[Sequence[bytes]]) -> Iterator[Hit]:
        """Turns of these conversations with all folded needles of some group; `[[]]` gives every turn."""
        query = f"SELECT chunk, row, folded FROM {shelf}"
        if len(rows) < _FEW_CONVERSATIONS:
            stored = self._database.executemany(f"{query} WHERE row = ?", [(row,) for row in sorted(rows)])
        else:
            stored = self._database.execute(query)
        for chunk, row, folded in chunks.likely(stored, wanted):
            if row in rows and (positions := chunks.positions_with(folded, wanted)):
                packed = self._database.execute(f"SELECT refs FROM {shelf} WHERE chunk = ?", (chunk,)).get
                refs = chunks.unpack_refs(packed or b"", positions)
                yield from (Hit(row, ref, shelf, chunk, at) for at, ref in zip(positions, refs, strict=True))

    def active_in(self, entries: Sequence[Entry], since_ms: float, until_ms: float) -> list[Entry]:
        """The conversations that have a turn from `since_ms` up to, but without, `until_ms`."""
        near = [each for each in entries if since_ms <= each.last_ms and each.first_ms < until_ms]
        unsure = {each.row: each for each in near if each.first_ms < since_ms and until_ms <= each.last_ms}
        for hit in self.every_turn(list(unsure)):
            if hit.row in unsure and since_ms <= unsure[hit.row].time_of(hit.turn) < until_ms:
                del unsure[hit.row]
        return [each for each in near if each.row not in unsure]

    def every_turn(self, rows: Collection[int]) -> Iterator[Hit]:
        from sessionferry.agents import AGENTS
        from sessionferry.model import FILLER, UNNUMBERED

        for row in rows:
            source = self.details(row).source
            history = AGENTS[source.agent].reader().open(source).history()
            for at, turn in enumerate(each for each in history if each.kind not in UNNUMBERED):
                if turn.origin != FILLER:
                    yield Hit(row, TurnRef(at, turn.id, turn.origin, turn.time_ms, turn.kind), "prompts", 0, 0)

    def text(self, hit: Hit) -> str:
        if self._unpacked[0] != (hit.shelf, hit.chunk):
            query = f"SELECT originals, folded FROM {hit.shelf} WHERE chunk = ?"
            originals, folded = self._database.execute(query, (hit.chunk,)).get
            self._unpacked = (hit.shelf, hit.chunk), chunks.unpack_texts(originals, folded)
        return chunks.at(self._unpacked[1], hit.position).decode(errors="replace")

    def skill_uses(self) -> Iterator[tuple[int, SkillUse]]:
        for row, packed in self._database.execute("SELECT row, packed FROM uses"):
            yield from ((row, use) for use in msgspec.msgpack.decode(packed, type=list[SkillUse]))


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def delete(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def delete_older(folder: str) -> None:
    """Nothing would keep them up to date, or take out what has been excluded since."""
    for version in range(1, _VERSION):
        with suppress(OSError):
            delete(os.path.join(folder, _NAME.format(version)))
