"""Loading a conversation from where it is stored: a database of either line, legacy folders, or an export."""

from __future__ import annotations

import heapq
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Raw, Struct, json

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode import records, schema
from sessionferry.agents.opencode.messages import V2_TYPES, Message, WithParts, created_ms, from_v1, from_v2
from sessionferry.agents.opencode.records import (
    Event,
    MessageV2,
    Origin,
    Part,
    Record,
    Revert,
    SessionDocument,
    Times,
)
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.errors import Code, failure
from sessionferry.storage import files, sqlite
from sessionferry.storage.decoding import BadRecord, Damage, Decoder, text_at
from sessionferry.storage.sqlite import Database, Row

T = TypeVar("T")

# As bytes: the decoder wants them, and puts up with text that is not UTF-8.
_ID_AND_DATA = "CAST(id AS BLOB), CAST(data AS BLOB)"
_PARTS = f"SELECT {_ID_AND_DATA} FROM part WHERE message_id = ? ORDER BY id"
_STREAMED_PARTS = "SELECT CAST(data AS BLOB) FROM session_part WHERE message_id = ? ORDER BY ordinal"
_MEDIA_SCHEME = "media:"


class Session(Struct, kw_only=True):
    id: str
    directory: str
    title: str
    created_ms: int | None
    updated_ms: int | None
    parent_id: str | None
    model: str | None
    revert: Revert | None
    origin: Origin | None
    is_archived: bool
    is_headless: bool = False
    forked_from: str | None = None

    @property
    def lineage(self) -> str:
        """Keeps apart the turn ids of conversations that could have equal prompts at equal times."""
        if self.origin:
            return self.origin.lineage
        return self.id if self.parent_id else ""


class Stored:
    session: Session

    def messages(self, damage: Damage, revert: Revert | None) -> Iterator[Message]:
        """In order, up to the place from which they are undone."""
        raise NotImplementedError

    def other_versions(self, damage: Damage) -> Iterator[Iterator[Message]]:
        """The conversation as it was before an undo, once for each way in which the store remembers that."""
        if self.session.revert:
            yield self.messages(damage, None)


class InDatabase(Stored):
    """Each stream is one consistent view; no connection stays open in between."""

    def __init__(self, path: str, session_id: str, layout: Layout | None = None) -> None:
        self._path = path
        with sqlite.reading(path) as database:
            copies = schema.session_rows(database, session_id)
            self._layout = layout or schema.live_layout(database, copies)
            self.session = session = session_of(copies[self._layout])
            session.model = last_model(database, self._layout, session_id) or session.model
            session.forked_from = session.forked_from or _forked_from(database, self._layout, session)

    def messages(self, damage: Damage, revert: Revert | None) -> Iterator[Message]:
        session = self.session
        with sqlite.reading(self._path) as database:
            was_upgraded = len(schema.session_rows(database, session.id)) > 1
            if self._layout is V1:
                yield from from_v1(_v1_rows(database, session.id, damage), revert)
                return
            for message in from_v2(_v2_rows(database, session.id, was_upgraded, damage), revert):
                _load_media(database, message.parts)
                yield message

    def other_versions(self, damage: Damage) -> Iterator[Iterator[Message]]:
        yield from super().other_versions(damage)
        session_id = self.session.id
        with sqlite.reading(self._path) as database:
            if removed := _removed_messages(database, session_id, damage):
                both = heapq.merge(removed, _v1_rows(database, session_id, damage), key=_time_and_id)
                yield from_v1(both, None)
            # After the upgrade each line goes on by itself, so the copy that is not read may have turns of its own.
            for other in schema.session_rows(database, session_id).keys() - {self._layout}:
                times = "SELECT time_created FROM {} WHERE session_id = ?1"
                only_there = f"{times.format(other.messages)} EXCEPT {times.format(self._layout.messages)}"
                if database.execute(only_there, (session_id,)).fetchall():
                    yield InDatabase(self._path, session_id, other).messages(damage, None)


def session_of(row: Row) -> Session:
    model = records.MODEL_NAME.decode_or(text_at(row, "model"))
    return Session(
        id=text_at(row, "id"),
        directory=text_at(row, "directory"),
        title=text_at(row, "title"),
        created_ms=parse_ms(row.get("time_created")),
        updated_ms=parse_ms(row.get("time_updated")),
        parent_id=text_at(row, "parent_id") or None,
        model=model.full if model else None,
        revert=records.REVERT.decode_or(text_at(row, "revert")),
        origin=_origin(text_at(row, "metadata")) or _origin(text_at(row, "version")),
        is_archived=bool(row.get("time_archived")),
        # Only `opencode run` forbids the model to ask for plan mode.
        is_headless='"plan_enter","pattern":"*","action":"deny"' in text_at(row, "permission"),
        forked_from=text_at(row, "fork_session_id") or None,
    )


def _origin(metadata: str | Raw) -> Origin | None:
    found = records.SESSION_METADATA.decode_or(metadata)
    return found.sessionferry if found else None


def _forked_from(database: Database, layout: Layout, session: Session) -> str | None:
    """1.x records no link. But a fork has messages older than itself, and its parent has the newest of those."""
    query = f"""
        WITH inherited (time) AS (
            SELECT max(time_created) FROM {layout.messages} WHERE session_id = ?1 AND time_created < ?2
        )
        SELECT CAST(s.id AS BLOB) FROM inherited CROSS JOIN {layout.sessions} AS s
        WHERE time NOT NULL AND s.time_created < ?2
            AND EXISTS (SELECT 1 FROM {layout.messages} WHERE session_id = s.id AND time_created = time)
        ORDER BY s.id IS NOT ?3, s.time_created, s.rowid LIMIT 1
    """
    # A move's copy has its original's times, and a fork of the copy inherits the copy's origin.
    copy = session.origin.id if session.origin else None
    return _text(database.execute(query, (session.id, session.created_ms, copy)).get) or None


def last_model(database: Database, layout: Layout, session_id: str) -> str | None:
    newest = "ORDER BY time_created DESC, id DESC" if layout is V1 else "AND type = 'assistant' ORDER BY seq DESC"
    query = f"SELECT CAST(data AS BLOB) FROM {layout.messages} WHERE session_id = ? {newest} LIMIT 1"
    return records.RECORD.decode_or(database.execute(query, (session_id,)).get, Record()).model_name


def _v1_rows(database: Database, session_id: str, damage: Damage) -> Iterator[WithParts]:
    query = f"SELECT {_ID_AND_DATA}, time_created + 0 FROM message WHERE session_id = ? ORDER BY {V1.order}"
    for raw_id, data, time_ms in database.execute(query, (session_id,)):
        message_id = _text(raw_id)
        for record in _decoded(records.MESSAGE_V1, [(message_id, data)], damage):
            record.id, record.time = message_id, record.time or Times(time_ms)
            yield record, _v1_parts(database, message_id, damage)


def _v1_parts(database: Database, message_id: str, damage: Damage) -> list[Part]:
    parts = []
    for raw_id, data in database.execute(_PARTS, (message_id,)):
        for part in _decoded(records.PART, [(_text(raw_id), data)], damage):
            part.id = _text(raw_id)
            parts.append(part)
    return parts


def _removed_messages(database: Database, session_id: str, damage: Damage) -> list[WithParts]:
    """The next prompt deletes undone messages, but the event log of 1.x keeps every state that they had."""

    def events(kind: str) -> Iterator[Event]:
        query = f"SELECT {_ID_AND_DATA} FROM event WHERE aggregate_id = ? AND type GLOB '{kind}.[0-9]*' ORDER BY +seq"
        for raw_id, data in database.execute(query, (session_id,)):
            yield from _decoded(records.EVENT, [(_text(raw_id), data)], damage)

    has_log = {"event", "message"} <= sqlite.tables(database)
    if not has_log or not (removed := {event.messageID for event in events("message.removed")}):
        return []
    found = {
        event.info.id: event.info for event in events("message.updated") if event.info and event.info.id in removed
    }
    parts: dict[str, dict[str, Part]] = {message_id: {} for message_id in found}
    for event in events("message.part.updated"):
        if event.part and event.part.messageID in parts:
            parts[event.part.messageID][event.part.id] = event.part
    return sorted(((record, list(parts[record.id].values())) for record in found.values()), key=_time_and_id)


def _time_and_id(message: WithParts) -> tuple[int, str]:
    return created_ms(message[0]) or 0, message[0].id


def _v2_rows(database: Database, session_id: str, was_upgraded: bool, damage: Damage) -> Iterator[MessageV2]:
    streaming = _messages_with_streamed_parts(database, session_id)
    query = f"SELECT {_ID_AND_DATA}, CAST(type AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq"
    for raw_id, data, raw_type in database.execute(query, (session_id,)):
        message_id, kind = _text(raw_id), _text(raw_type)
        if kind not in V2_TYPES:
            continue
        for record in _decoded(records.MESSAGE_V2, [(message_id, data)], damage):
            record.id, record.type = message_id, kind
            if raw_id in streaming:
                found = enumerate(database.execute(_STREAMED_PARTS, (message_id,)))
                record.content = _decoded(
                    records.PART, ((f"{message_id} part {at}", each) for at, (each,) in found), damage
                )
            if was_upgraded and kind == "user" and not record.metadata:
                # The upgrade drops a prompt's metadata, and with it a hand-off's mark.
                marked = (part.metadata for part in _v1_parts(database, message_id, Damage()) if part.metadata)
                record.metadata = next(marked, None)
            yield record


def _messages_with_streamed_parts(database: Database, session_id: str) -> set[bytes]:
    """While 2.x writes a reply, its content is in a table of its own."""
    if not database.table_exists(None, "session_part"):
        return set()
    query = "SELECT CAST(message_id AS BLOB) FROM session_part WHERE session_id = ?"
    return {message_id for (message_id,) in database.execute(query, (session_id,))}


def _load_media(database: Database, parts: list[Part]) -> None:
    """2.x stores each attachment once, and messages refer to it by its hash."""
    for part in parts:
        if part.state and part.state.content and _MEDIA_SCHEME.encode() in bytes(part.state.content):
            items = records.PARTS.decode_or(part.state.content, [])
            _load_media(database, [item for item in items if item.type == "file"])
            part.state.content = Raw(json.encode(items))
        elif part.uri and part.uri.startswith(_MEDIA_SCHEME) and database.table_exists(None, "blob"):
            query = "SELECT CAST(data AS BLOB) FROM blob WHERE hash = ?"
            part.data = b64encode(database.execute(query, (part.uri.removeprefix(_MEDIA_SCHEME),)).get or b"").decode()


def _text(raw: bytes | None) -> str:
    return raw.decode(errors="replace") if raw else ""


class InExport(Stored):
    """The output of `opencode export` (1.x) or `opencode session export` (2.x)."""

    def __init__(self, path: str) -> None:
        export = _whole_file(records.EXPORT, path)
        self._messages = export.messages
        self.session = _session_in_file(export.info, path, reversed(export.messages))

    def messages(self, damage: Damage, revert: Revert | None) -> Iterator[Message]:
        v1: list[WithParts] = []
        v2: list[MessageV2] = []
        for number, data in enumerate(self._messages, 1):
            place = f"message {number}"
            for entry in _decoded(records.EXPORTED_MESSAGE, [(place, data)], damage):
                if entry.info:
                    parts = [(f"{place} part {at}", part) for at, part in enumerate(entry.parts, 1)]
                    v1.append((entry.info, _decoded(records.PART, parts, damage)))
                elif entry.type in V2_TYPES:
                    v2 += _decoded(records.MESSAGE_V2, [(place, data)], damage)
        return from_v1(v1, revert) if v1 else from_v2(v2, revert)


class InFolders(Stored):
    """The JSON folders of releases before 1.2, with a file for each message and each part."""

    def __init__(self, path: str, storage: str) -> None:
        self._storage = storage
        document = _whole_file(records.SESSION_DOCUMENT, path)
        document.id = _id_of(path)
        newest_first = (data for _, data in self._files("message", document.id, reverse=True))
        self.session = _session_in_file(document, path, newest_first)

    def messages(self, damage: Damage, revert: Revert | None) -> Iterator[Message]:
        found = []
        for path, data in self._files("message", self.session.id):
            for record in _decoded(records.MESSAGE_V1, [(path, data)], damage):
                record.id = _id_of(path)
                found.append(record)
        found.sort(key=lambda record: created_ms(record) or 0)  # By time first, because ids wrap around.
        stored = ((record, _decoded(records.PART, self._files("part", record.id), damage)) for record in found)
        return from_v1(stored, revert)

    def _files(self, kind: str, owner: str, reverse: bool = False) -> Iterator[tuple[str, bytes]]:
        entries = files.entries(os.path.join(self._storage, kind, owner))
        for path in sorted((each.path for each in entries if each.name.endswith(".json")), reverse=reverse):
            yield path, b"".join(files.blocks(path))


def _id_of(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def legacy_directory(path: str) -> str:
    document = records.SESSION_DOCUMENT.read_or(path)
    return document.directory if document else ""


def _session_in_file(document: SessionDocument, path: str, newest_first: Iterable[Raw | bytes]) -> Session:
    times = document.time or Times()
    modified_ms = os.stat(path).st_mtime_ns // 1_000_000
    chosen = records.MODEL_NAME.decode_or(document.model)
    return Session(
        id=document.id,
        directory=document.directory or text_at(document.location, "directory"),
        title=document.title or "",
        created_ms=parse_ms(times.created) or modified_ms,
        updated_ms=parse_ms(times.updated) or modified_ms,
        parent_id=document.parentID,
        model=next(filter(None, map(_model_of, newest_first)), chosen.full if chosen else None),
        revert=records.REVERT.decode_or(document.revert),
        origin=_origin(document.metadata),
        is_archived=bool(times.archived),
    )


def _model_of(data: Raw | bytes) -> str | None:
    message = records.EXPORTED_MESSAGE.decode_or(data)
    return (message.info or message).model_name if message else None


def _whole_file(decoder: Decoder[T], path: str) -> T:
    with open(path, "rb") as file:
        content = file.read()
    try:
        return decoder.decode(content)
    except BadRecord as problem:
        hint = "Restore or export it again."
        raise failure(
            Code.UNREADABLE, "opencode_bad_file", "{path} holds {problem}.", hint, path=path, problem=problem
        ) from None


def _decoded(decoder: Decoder[T], placed: Iterable[tuple[str, Raw | bytes | None]], damage: Damage) -> list[T]:
    found = []
    for place, data in placed:
        try:
            found.append(decoder.decode(data or b""))
        except BadRecord as problem:
            damage.add(place, problem)
    return found
