"""The index file: its tables, and reading and writing them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

import apsw
import msgspec

from sessionferry.index import chunks
from sessionferry.index.checksums import side_files_hold
from sessionferry.index.records import PROSE, SHELVES, Details, Entry, Session, Shelf, SkillUse, TurnRef, shelf_of
from sessionferry.model import Kind, Turn

if TYPE_CHECKING:
    from sessionferry.index.digest import Digest
    from sessionferry.index.ledger import Changed, Spent

_VERSION = 8
"""Raise it with any change to the tables or the records, so that two versions never share a file."""
_NAME = "index-{}.sqlite"
FILE_NAME = _NAME.format(_VERSION)

_OWNER = "REFERENCES conversations ON DELETE CASCADE"
_CHUNK_COLUMNS = "key, refs, cased, calls, texts"
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS conversations (
        row INTEGER PRIMARY KEY, agent, id, key UNIQUE, fingerprint, has_notes, has_tool_text, is_excluded, is_in_doubt
    );
    CREATE INDEX IF NOT EXISTS fingerprints ON conversations (agent, fingerprint);
    CREATE INDEX IF NOT EXISTS with_notes ON conversations (agent) WHERE has_notes;
    CREATE INDEX IF NOT EXISTS without_tool_text ON conversations (key) WHERE NOT has_tool_text;
    CREATE INDEX IF NOT EXISTS in_doubt ON conversations (key) WHERE is_in_doubt;
    CREATE TABLE IF NOT EXISTS entries (row INTEGER PRIMARY KEY {_OWNER}, agent, updated_ms, packed);
    CREATE INDEX IF NOT EXISTS newest_first ON entries (updated_ms DESC, packed, agent);
    CREATE TABLE IF NOT EXISTS details (row INTEGER PRIMARY KEY {_OWNER}, packed);
    CREATE TABLE IF NOT EXISTS uses (row INTEGER {_OWNER}, packed);
    CREATE INDEX IF NOT EXISTS uses_of_row ON uses (row);
    CREATE TABLE IF NOT EXISTS ledgers (row INTEGER PRIMARY KEY {_OWNER}, spent, changed);
    CREATE TABLE IF NOT EXISTS memos (key PRIMARY KEY, agent, stamp, packed);
    CREATE TABLE IF NOT EXISTS stores (agent PRIMARY KEY, state);
    PRAGMA user_version = 1;
"""
_SHELF_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS {{0}} (chunk INTEGER PRIMARY KEY, row INTEGER {_OWNER}, {_CHUNK_COLUMNS});
    CREATE INDEX IF NOT EXISTS {{0}}_of_row ON {{0}} (row);
"""

# Over a read-only base, these views take the tables' names, so only statements that write say `main`.
_OVER_BASE = """
    CREATE TEMP TABLE forgotten (key PRIMARY KEY);
    CREATE TEMP VIEW inherited AS SELECT * FROM base.conversations AS old
        WHERE key NOT IN forgotten AND NOT EXISTS (SELECT 1 FROM main.conversations WHERE key = old.key);
    CREATE TEMP VIEW conversations AS SELECT * FROM main.conversations UNION ALL SELECT * FROM inherited;
    CREATE TEMP VIEW entries AS SELECT * FROM main.entries
        UNION ALL SELECT entries.* FROM base.entries JOIN inherited USING (row);
    CREATE TEMP VIEW uses AS SELECT * FROM main.uses UNION ALL SELECT uses.* FROM base.uses JOIN inherited USING (row);
    CREATE TEMP VIEW memos AS SELECT * FROM main.memos
        UNION ALL SELECT * FROM base.memos WHERE key NOT IN (SELECT key FROM main.memos);
"""
_BOTH = "CREATE TEMP VIEW {0} AS SELECT * FROM main.{0} UNION ALL SELECT * FROM base.{0}"
_FIRST_OVERLAY_ID = 1 << 40

_FEW_CONVERSATIONS = 500
"""Of more, it is quicker to go through all chunks than to look up theirs."""
_AMONG = "IN (SELECT value FROM json_each(?))"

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


class Incomplete(Exception):
    """Ends a query that needs more of these conversations than the index has. It is run again once that is there."""

    def __init__(self, keys: list[str], needs: Literal["tool text", "ledger", "check"]) -> None:
        self.keys, self.needs = keys, needs


class Index:
    """An overlay is an index that can lie over a read-only one, its base, and then holds only what differs."""

    def __init__(self, path: str, is_overlay: bool = False) -> None:
        self.path = path
        self.is_overlay = is_overlay
        self.has_base = False
        self._checked: set[str] = set()
        self._database = apsw.Connection(path)
        self._unpacked: tuple[tuple[Shelf, int] | None, list[bytes]] = (None, [])
        self._database.set_busy_timeout(60_000)
        # This keeps the log and its memory file, without which a process that may not write cannot read.
        self._database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)

    @property
    def is_read_only(self) -> bool:
        return self._database.readonly("main")

    def prepare(self) -> None:
        database = self._database
        if not database.pragma("user_version"):
            database.execute("PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL")
            # Switching to WAL does not wait for others; if this fails, one of them is doing it.
            with suppress(apsw.BusyError):
                database.pragma("journal_mode", "wal")
            with self.writing():
                database.execute(_SCHEMA + "".join(map(_SHELF_SCHEMA.format, SHELVES)))
        database.execute("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY")
        database.pragma("secure_delete", True)
        # A query reads each page once, and fresh memory to cache it in costs more than the reading.
        database.pragma("cache_size", 24)

    def lay_over(self, base: str, memo: str, stamp: str) -> None:
        """Unless the base cannot be read, or has another stamp in this memo."""
        with suppress(apsw.Error):
            self._database.execute("ATTACH ? AS base", (base,))
            if self._database.execute("SELECT stamp FROM base.memos WHERE key = ?", (memo,)).get == stamp:
                self._database.execute(_OVER_BASE + ";".join(map(_BOTH.format, ("details", "ledgers", *SHELVES))))
                self._database.execute("PRAGMA base.cache_size = 24")
                self.has_base = True

    def expect_writes(self) -> None:
        self._database.execute("PRAGMA cache_size = 400; PRAGMA wal_autocheckpoint = 400").fetchall()

    def close(self) -> None:
        """Empties the log, which holds deleted text too. If another command is in the way, that one will."""
        with suppress(OSError, apsw.Error):
            if os.path.getsize(self.path + "-wal"):
                self._database.set_busy_timeout(100)
                self._database.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
        self._database.close(force=True)  # A query that met damage may have left a statement half done.

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._database.execute("COMMIT")
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Sees one state of the index, whatever other commands write."""
        self._database.execute("BEGIN")
        try:
            yield
        finally:
            self._unpacked = (None, [])
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    def _column(self, query: str, *values: object) -> list[Any]:
        """The first column of all rows. Each value that is a collection is passed as JSON, for `_AMONG`."""
        bound = [_json(each) if isinstance(each, Collection) and not isinstance(each, str) else each for each in values]
        return [row[0] for row in self._database.execute(query, bound)]

    # Keeping it current

    def fingerprints(self, agents: Collection[str]) -> list[int]:
        query = f"SELECT json_group_array(fingerprint) FROM conversations WHERE agent IN ({_marks(agents)})"
        return msgspec.json.decode(self._database.execute(query, tuple(agents)).get, type=list[int])

    def keys(self, agents: Collection[str], fingerprints: Collection[int]) -> set[str]:
        query = f"SELECT key FROM conversations WHERE agent {_AMONG} AND fingerprint {_AMONG}"
        return set(self._column(query, agents, fingerprints)) if fingerprints else set()

    def details_by_key(self, keys: Iterable[str]) -> dict[str, Details]:
        query = f"SELECT key, row FROM conversations WHERE key {_AMONG} AND fingerprint != {DISTRUSTED}"
        return {key: self.details(row) for key, row in self._database.execute(query, (_json(keys),))}

    def verdicts(self) -> set[tuple[str, str, bool]]:
        """Each conversation's agent and id, and whether it is excluded."""
        return set(self._database.execute("SELECT agent, id, is_excluded FROM conversations"))

    def distrust(self, agents: Collection[str]) -> None:
        """Have these agents' conversations read again whole. Other commands go on using the file meanwhile."""
        with self.writing():
            self._column(f"UPDATE main.conversations SET fingerprint = ? WHERE agent {_AMONG}", DISTRUSTED, agents)
            self.forget_memos(agents)
            self.forget_store_states(agents)

    def store_state(self, agent: str) -> int | None:
        state: int | None = self._database.execute("SELECT state FROM main.stores WHERE agent = ?", (agent,)).get
        return state

    def set_store_state(self, agent: str, state: int) -> None:
        self._database.execute("REPLACE INTO main.stores VALUES (?, ?)", (agent, state))

    def forget_store_states(self, agents: Collection[str]) -> None:
        """To go with every change to their conversations, in the same transaction."""
        self._column(f"DELETE FROM main.stores WHERE agent {_AMONG}", agents)

    def forget(self, keys: Collection[str]) -> None:
        self._column(f"DELETE FROM main.conversations WHERE key {_AMONG}", keys)
        if self.has_base:
            self._column("REPLACE INTO forgotten SELECT value FROM json_each(?)", keys)

    def store(self, key: str, fingerprint: int, digest: Digest) -> None:
        execute, source = self._database.execute, digest.details.source
        if digest.is_addition:
            row = execute("SELECT row FROM main.conversations WHERE key = ?", (key,)).get
            execute("DELETE FROM main.ledgers WHERE row = ?", (row,))
        else:
            execute("DELETE FROM main.conversations WHERE key = ?", (key,))
            row = self._new_row(source.agent, source.id, key)
        for chunk in digest.chunks:
            self._add_chunk(chunk.shelf, row, msgspec.structs.astuple(chunk)[1:])
        if digest.uses:
            execute("INSERT INTO main.uses VALUES (?, ?)", (row, msgspec.msgpack.encode(digest.uses)))
        if ledger := digest.ledger:
            packed = map(msgspec.msgpack.encode, (ledger.spent, ledger.changed))
            execute("INSERT INTO main.ledgers VALUES (?, ?, ?)", (row, *packed))
        self._describe(row, fingerprint, digest.details)

    def adopt(self, key: str) -> None:
        """Copies a conversation out of the base, so that turns can be added to it."""
        execute = self._database.execute
        for old, fingerprint in list(execute("SELECT row, fingerprint FROM inherited WHERE key = ?", (key,))):
            details = self.details(old)
            row = self._new_row(details.source.agent, details.source.id, key)
            for shelf in SHELVES:
                for values in execute(f"SELECT {_CHUNK_COLUMNS} FROM base.{shelf} WHERE row = ?", (old,)):
                    self._add_chunk(shelf, row, values)
            execute("INSERT INTO main.uses SELECT ?, packed FROM base.uses WHERE row = ?", (row, old))
            self._describe(row, fingerprint, details)

    def _next_id(self, table: str) -> str:
        """An overlay's ids lie above all of its base's."""
        return f"(SELECT coalesce(max(rowid), {_FIRST_OVERLAY_ID * self.is_overlay}) + 1 FROM main.{table})"

    def _new_row(self, agent: str, id_: str, key: str) -> int:
        insert = (
            f"INSERT INTO main.conversations (row, agent, id, key) VALUES ({self._next_id('conversations')}, ?, ?, ?)"
        )
        self._database.execute(insert, (agent, id_, key))
        return self._database.last_insert_rowid()

    def _add_chunk(self, shelf: Shelf, row: int, values: Sequence[Any]) -> None:
        insert = f"INSERT INTO main.{shelf} VALUES ({self._next_id(shelf)}, ?, {_marks(values)})"
        self._database.execute(insert, (row, *values))

    def _describe(self, row: int, fingerprint: int, details: Details) -> None:
        execute, is_in_doubt = self._database.execute, bool(details.unchecked or details.side_files)
        execute(
            "UPDATE main.conversations SET (fingerprint, has_notes, has_tool_text, is_excluded, is_in_doubt)"
            " = (?, ?, ?, ?, ?) WHERE row = ?",
            (fingerprint, bool(details.notes), details.has_tool_text, details.is_excluded, is_in_doubt, row),
        )
        execute("REPLACE INTO main.details VALUES (?, ?)", (row, msgspec.msgpack.encode(details)))
        if details.session and details.tally:
            entry = Entry.of(details.session, details.tally, row)
            packed = msgspec.json.encode(entry).decode()
            execute("REPLACE INTO main.entries VALUES (?, ?, ?, ?)", (row, entry.agent, entry.updated_ms, packed))

    def memo(self, key: str) -> tuple[str, bytes] | None:
        found = self._database.execute("SELECT stamp, packed FROM memos WHERE key = ?", (key,)).get
        return (found[0], found[1]) if found else None

    def set_memo(self, key: str, stamp: str, packed: bytes = b"", agent: str | None = None) -> None:
        self._database.execute("REPLACE INTO main.memos VALUES (?, ?, ?, ?)", (key, agent, stamp, packed))

    def forget_memos(self, agents: Collection[str], but: Collection[str] = ()) -> None:
        self._column(f"DELETE FROM main.memos WHERE agent {_AMONG} AND key NOT {_AMONG}", agents, but)

    # Queries

    def entries(self, agents: Collection[str]) -> list[Entry]:
        """The conversations that have turns, newest first."""
        query = f"""
            SELECT group_concat(packed, char(10))
            FROM (SELECT packed FROM entries WHERE agent IN ({_marks(agents)}) ORDER BY updated_ms DESC, packed)
        """
        return _ENTRY.decode_lines(self._database.execute(query, tuple(agents)).get or "")

    def ids(self) -> set[str]:
        return set(self._column("SELECT id FROM conversations"))

    def details(self, row: int) -> Details:
        return _DETAILS.decode(self._database.execute("SELECT packed FROM details WHERE row = ?", (row,)).get or b"")

    def session(self, row: int) -> Session:
        if session := self.details(row).session:
            return session
        raise msgspec.DecodeError("a listed conversation has no facts")

    def all_details(self, agents: Collection[str], only_with_notes: bool = False) -> Iterator[Details]:
        """Also of conversations that are not listed."""
        query = f"SELECT row FROM conversations WHERE agent IN ({_marks(agents)}) {'AND has_notes' * only_with_notes}"
        return map(self.details, self._column(query, *agents))

    def skill_uses(self, rewound: bool = False) -> list[tuple[int, SkillUse]]:
        """With `rewound`, those of rewound turns too."""
        return [
            (row, use)
            for row, packed in self._database.execute("SELECT row, packed FROM uses")
            for use in msgspec.msgpack.decode(packed, type=list[SkillUse])
            if rewound or not use.turn.rewound
        ]

    def spent(self, rows: Collection[int]) -> list[Spent]:
        """The replies of these conversations, rewound ones too."""
        from sessionferry.index.ledger import Spent

        return self._in_ledgers(rows, "spent", msgspec.msgpack.Decoder(list[Spent]))

    def changed(self, rows: Collection[int]) -> list[Changed]:
        """What their calls did to files, failed and rewound ones too."""
        from sessionferry.index.ledger import Changed

        return self._in_ledgers(rows, "changed", msgspec.msgpack.Decoder(list[Changed]))

    def _in_ledgers(self, rows: Collection[int], column: str, decoder: msgspec.msgpack.Decoder[list[Any]]) -> list[Any]:
        if lacking := set(rows).difference(self._column("SELECT row FROM ledgers")):
            raise Incomplete(self._column(f"SELECT key FROM conversations WHERE row {_AMONG}", lacking), "ledger")
        found = []
        for row, packed in self._database.execute(
            f"SELECT row, {column} FROM ledgers WHERE row {_AMONG}", (_json(rows),)
        ):
            for item in decoder.decode(packed):
                item.row = row
                found.append(item)
        return found

    def active_in(self, entries: Sequence[Entry], since_ms: float, until_ms: float) -> list[Entry]:
        """The conversations that have a turn from `since_ms` up to, but without, `until_ms`."""
        near = [each for each in entries if since_ms <= each.last_ms and each.first_ms < until_ms]
        unsure = {each.row: each for each in near if each.first_ms < since_ms and until_ms <= each.last_ms}
        for shelf in (*PROSE, "tools"):
            for hit in self.every_turn(unsure, [shelf]):
                if hit.row in unsure and since_ms <= unsure[hit.row].time_of(hit.turn) < until_ms:
                    del unsure[hit.row]
        return [each for each in near if each.row not in unsure]

    def every_turn(self, rows: Collection[int], shelves: Sequence[Shelf] = (*PROSE, "tools")) -> list[Hit]:
        """For counting. Unlike `scan`, it does not vouch for their texts."""
        return [
            Hit(row, ref, shelf, chunk, position)
            for shelf in shelves
            for chunk, row, refs in self._chunks(shelf, rows, "refs")
            if row in rows
            for position, ref in enumerate(chunks.all_refs(refs))
        ]

    def scan(self, shelf: Shelf, rows: Collection[int], wanted: chunks.Wanted, rewound: bool = False) -> list[Hit]:
        """The wanted turns of these conversations; with `rewound`, also rewound ones of this shelf's kinds."""
        taken_back = self.scan("rewound", rows, wanted) if rewound else []
        hits = [hit for hit in taken_back if shelf_of(hit.turn.kind) == shelf]
        query = f"SELECT refs FROM {shelf} WHERE chunk = ?"
        for chunk, row, text, packed in self._likely(shelf, rows, wanted):
            if positions := chunks.positions_with(text, wanted):
                refs = chunks.refs_at(packed or self._database.execute(query, (chunk,)).get or b"", positions)
                hits += map(Hit, repeat(row), refs, repeat(shelf), repeat(chunk), positions)
        self._require_checked(hits)
        return hits

    def prose(self, rows: Collection[int]) -> list[tuple[int, chunks.Chunk]]:
        """Each chunk of their prompts and replies with its row, for a caller that outlives the query."""
        self._require_checked([Hit(row, TurnRef(0, "", None, None, ""), "prompts", 0, 0) for row in rows])
        stored: Iterable[tuple[Shelf, Any]] = ((shelf, self._chunks(shelf, rows, _CHUNK_COLUMNS)) for shelf in PROSE)
        return [(row, chunks.Chunk(shelf, *parts)) for shelf, each in stored for _, row, *parts in each if row in rows]

    def _likely(
        self, shelf: Shelf, rows: Collection[int], wanted: chunks.Wanted
    ) -> Iterator[tuple[int, int, bytes, bytes]]:
        """The number, row and folded text of each chunk that its key does not rule out, and its refs if at hand."""
        may_hold = chunks.key_test(shelf, wanted)
        passing = (each for each in self._chunks(shelf, rows, "key") if may_hold(each[2]) and each[1] in rows)
        if shelf in PROSE:
            yield from ((*each, b"") for each in passing)
        elif places := [(chunk, row) for chunk, row, _ in passing]:
            waiting, matters = deque[tuple[str, bytes]](), chunks.folding_matters(wanted)

            def packed() -> Iterator[bytes]:
                query = f"SELECT cased, refs, texts FROM {shelf} WHERE chunk = ?"
                for cased, refs, texts in self._database.executemany(query, [place[:1] for place in places]):
                    waiting.append(("".join(filter(matters, cased)), refs))
                    yield texts

            for (chunk, row), text in zip(places, chunks.each_decompressed(packed(), len(places)), strict=True):
                cased, refs = waiting.popleft()
                yield chunk, row, chunks.folded(text, cased), refs

    def _chunks(self, shelf: Shelf, rows: Collection[int], column: str) -> Iterable[tuple[int, int, bytes]]:
        """Each one's number, row and this column. Other conversations' may be among them."""
        if not rows:
            return ()
        if shelf == "tools":
            lacking = self._database.execute("SELECT row, key FROM conversations WHERE NOT has_tool_text")
            if keys := [key for row, key in lacking if row in rows]:
                raise Incomplete(keys, "tool text")
        query = f"SELECT chunk, row, {column} FROM {shelf}"
        if len(rows) < _FEW_CONVERSATIONS:
            return self._database.executemany(f"{query} WHERE row = ?", [(row,) for row in sorted(rows)])
        return self._database.execute(query)

    def _require_checked(self, hits: list[Hit]) -> None:
        """No text is given out that may have been edited in a way that a conversation's stamp does not show."""
        in_doubt = dict(self._database.execute("SELECT row, key FROM conversations WHERE is_in_doubt")) if hits else {}
        keys = set()
        for row, found in groupby(hits, attrgetter("row")) if in_doubt else ():
            if row in in_doubt and in_doubt[row] not in self._checked:
                details = self.details(row)
                is_early = details.unchecked and any(hit.turn.index < details.unchecked for hit in found)
                if is_early or not side_files_hold(details):
                    keys.add(in_doubt[row])
        if keys:
            self._checked |= keys  # Once for each command, since a file may never stop changing.
            raise Incomplete(list(keys), "check")

    def text(self, hit: Hit) -> str:
        """Without colour codes."""
        if self._unpacked[0] != (hit.shelf, hit.chunk):
            texts = self._database.execute(f"SELECT texts FROM {hit.shelf} WHERE chunk = ?", (hit.chunk,)).get
            self._unpacked = (hit.shelf, hit.chunk), chunks.unpack_texts(texts)
        return chunks.at(self._unpacked[1], hit.position).decode(errors="replace")

    def turn(self, hit: Hit) -> Turn:
        """With as much as masking needs."""
        text, kind, call = self.text(hit), Kind(hit.turn.kind), None
        if kind is Kind.TOOL_CALL:
            calls = self._database.execute(f"SELECT calls FROM {hit.shelf} WHERE chunk = ?", (hit.chunk,)).get
            call = chunks.unpack_call(calls, hit.position, text)
        return Turn(kind, hit.turn.id, text, call=call)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _json(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def delete(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def delete_older(folder: str) -> None:
    """Nothing would keep them up to date, or take out what has been excluded since."""
    for version in range(1, _VERSION):
        with suppress(OSError):
            delete(os.path.join(folder, _NAME.format(version)))
