"""A conversation in a database."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Raw, json

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode import messages, records, schema
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import MessageV1, MessageV2, Part, SessionMetadata, Times
from sessionferry.agents.opencode.schema import V1, Layout, text
from sessionferry.agents.opencode.stored import Session
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import BadRecord, Damage, Decoder
from sessionferry.storage.sqlite import Database, Row

T = TypeVar("T")

# As bytes: the decoder wants them, and puts up with text that is not UTF-8.
_ID_AND_DATA = "CAST(id AS BLOB), CAST(data AS BLOB)"
_PARTS = f"SELECT {_ID_AND_DATA} FROM part WHERE message_id = ? ORDER BY id"
_STREAMED_PARTS = "SELECT CAST(data AS BLOB) FROM session_part WHERE message_id = ? ORDER BY ordinal"
_MEDIA_SCHEME = "media:"


class InDatabase:
    """Each stream is one consistent view; no connection stays open in between."""

    def __init__(self, path: str, session_id: str, layout: Layout | None = None) -> None:
        self._path = path
        with sqlite.reading(path) as database:
            copies = schema.session_rows(database, session_id)
            if not copies:
                raise schema.missing_conversation(path, session_id)
            self.layout = layout or schema.live_layout(database, copies)
            self.session = session_of(copies[self.layout])
            self.session.model = last_model(database, self.layout, session_id) or self.session.model
            self._was_upgraded = len(copies) > 1

    def messages(self, damage: Damage, with_media: bool) -> Iterator[Message]:
        with sqlite.reading(self._path) as database:
            if self.layout is V1:
                yield from messages.from_v1(self._v1_records(database, damage), self.session.revert)
                return
            for message in messages.from_v2(self._v2_records(database, damage), self.session.revert):
                if with_media:
                    _load_media(database, message.parts)
                yield message

    def documents(self) -> Iterator[bytes]:
        with sqlite.reading(self._path) as database:
            if self.layout is V1:
                queries = ["SELECT CAST(data AS BLOB) FROM part WHERE session_id = ?"]
            else:
                tables = sorted({"session_message", "session_part"} & sqlite.tables(database))
                queries = [
                    f"SELECT CAST(type || ' ' || data AS BLOB) FROM {each} WHERE session_id = ?" for each in tables
                ]
            for query in queries:
                yield from (data for (data,) in database.execute(query, (self.session.id,)) if data)

    def _v1_records(self, database: Database, damage: Damage) -> Iterator[tuple[MessageV1, list[Part]]]:
        query = f"SELECT {_ID_AND_DATA}, time_created + 0 FROM message WHERE session_id = ? ORDER BY {V1.order}"
        for raw_id, data, time_ms in database.execute(query, (self.session.id,)):
            message_id = _text(raw_id)
            if record := _decoded(records.MESSAGE_V1, data, message_id, damage):
                record.id, record.time = message_id, record.time or Times(time_ms)
                yield record, _v1_parts(database, message_id, damage)

    def _v2_records(self, database: Database, damage: Damage) -> Iterator[MessageV2]:
        streaming = _messages_with_streamed_parts(database, self.session.id)
        query = f"SELECT {_ID_AND_DATA}, CAST(type AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq"
        for raw_id, data, raw_type in database.execute(query, (self.session.id,)):
            message_id, kind = _text(raw_id), _text(raw_type)
            if kind not in messages.V2_TYPES or not (record := _decoded(records.MESSAGE_V2, data, message_id, damage)):
                continue
            record.id, record.type = message_id, kind
            if raw_id in streaming:
                found = enumerate(database.execute(_STREAMED_PARTS, (message_id,)))
                parts = (_decoded(records.PART, part, f"{message_id} part {at}", damage) for at, (part,) in found)
                record.content = [part for part in parts if part]
            if self._was_upgraded and kind == "user" and not record.metadata:
                # The upgrade drops a prompt's metadata, and with it a hand-off's mark.
                marked = (part.metadata for part in _v1_parts(database, message_id, Damage()) if part.metadata)
                record.metadata = next(marked, None)
            yield record


def session_of(row: Row) -> Session:
    model = records.MODEL_NAME.decode_or(text(row.get("model")))
    return Session(
        id=text(row.get("id")),
        directory=text(row.get("directory")),
        title=text(row.get("title")),
        created_ms=parse_ms(row.get("time_created")),
        updated_ms=parse_ms(row.get("time_updated")),
        parent_id=text(row.get("parent_id")) or None,
        model=model.full if model else None,
        revert=records.REVERT.decode_or(text(row.get("revert"))),
        origin=records.SESSION_METADATA.decode_or(text(row.get("metadata")), SessionMetadata()).sessionferry,
        is_archived=bool(row.get("time_archived")),
        # Only `opencode run` forbids the model to ask for plan mode.
        is_headless='"plan_enter","pattern":"*","action":"deny"' in text(row.get("permission")),
        forked_from=text(row.get("fork_session_id")) or None,
    )


def last_model(database: Database, layout: Layout, session_id: str) -> str | None:
    newest = "ORDER BY time_created DESC, id DESC" if layout is V1 else "AND type = 'assistant' ORDER BY seq DESC"
    query = f"SELECT CAST(data AS BLOB) FROM {layout.messages} WHERE session_id = ? {newest} LIMIT 1"
    use = records.MODEL_USE.decode_or(database.execute(query, (session_id,)).get)
    return use.full if use else None


def _v1_parts(database: Database, message_id: str, damage: Damage) -> list[Part]:
    parts = []
    for raw_id, data in database.execute(_PARTS, (message_id,)):
        part_id = _text(raw_id)
        if part := _decoded(records.PART, data, part_id, damage):
            part.id = part_id
            parts.append(part)
    return parts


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


def _decoded(decoder: Decoder[T], data: bytes | None, place: str, damage: Damage) -> T | None:
    try:
        return decoder.decode(data or b"")
    except BadRecord as problem:
        damage.add(place, problem)
        return None


def _text(raw: bytes | None) -> str:
    return raw.decode(errors="replace") if raw else ""
