"""The `store.db` of the CLI, ACP clients and the SDK: blobs named by their hashes, reached from a root.

The table also keeps what a rewind left behind, which no root reaches.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from sessionferry.agents.cursor.prompts import UNSEEN_ATTACHMENT, wrapped_prompt
from sessionferry.agents.cursor.records import Chat, Copy, Notes, damaged, meta_path, path_of
from sessionferry.agents.cursor.tools import call_turn, result_turn
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import Image, Info, Kind, Turn
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, BadRecord, Damage, Decoder, dig, text_at

_ROOT_MESSAGES, _ROOT_TURNS, _ROOT_WORKSPACES, _ROOT_ARCHIVES, _ROOT_STARTED = 1, 8, 9, 13, 26
_ARCHIVE_MESSAGES, _ARCHIVE_SUMMARY = 1, 4
_TURN_BODY, _TURN_PROMPT = 1, 1
_PROMPT_TEXT, _PROMPT_SIMULATED, _PROMPT_TIME = 1, 5, 25
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_WORKSPACE_LINE = re.compile(r"^Workspace Path: ([^\r\n]+)", re.MULTILINE)


class _Part(Struct, rename="camel", gc=False):
    type: str = ""
    text: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    args: Any = None
    result: Raw = Raw()
    is_error: Any = None
    image: Raw = Raw()
    mime_type: str | None = None
    provider_options: Any = None


class _Message(Struct, rename="camel", gc=False):
    role: str = ""
    content: str | list[_Part] | None = None
    provider_options: Any = None


_MESSAGE: Decoder[_Message] = Decoder(_Message)


def cli_chat(root: str, path: str, stamp: str) -> Chat | None:
    meta = ANY.read_or(meta_path(path))
    if dig(meta, "hasConversation") is False or not os.path.exists(path):
        return None
    return Chat(
        os.path.basename(os.path.dirname(path)),
        [Copy("blobs", path, root, stamp, os.path.getsize(path))],
        title=text_at(meta, "title"),
        created_ms=parse_ms(dig(meta, "createdAtMs")),
        updated_ms=parse_ms(dig(meta, "updatedAtMs")),
        workspace=path_of(dig(meta, "cwd")),
    )


def sdk_chats(root: str, index: str) -> list[Chat]:
    """Those that have run. Their copies are not stamped yet, since they change while the index does not."""
    with sqlite.reading(index) as database:
        rows = sqlite.select(database, "agents") if "agents" in sqlite.tables(database) else []
    found = []
    for row in rows:
        chat_id, checkpoint = text_at(row, "agent_id"), ANY.decode_or(text_at(row, "latest_checkpoint_ref_json"))
        digest = hashlib.sha256(chat_id.encode()).hexdigest()
        path = os.path.join(os.path.dirname(index), "agents", f"agent-{digest}", "store.db")
        if chat_id and (root_blob := text_at(checkpoint, "blobId")):
            chat = Chat(chat_id, [Copy("blobs", path, root, "", root_blob=root_blob)], is_headless=True)
            chat.title, chat.workspace = text_at(row, "name"), path_of(row.get("workspace_ref"))
            chat.created_ms, chat.updated_ms = parse_ms(row.get("created_at")), parse_ms(row.get("updated_at"))
            found.append(chat)
    return found


def turns(path: str, root_id: str, notes: Notes) -> Iterator[Turn]:
    """Without a `root_id`, the database names its own."""
    info = notes.info
    with sqlite.reading(path) as database:
        meta = _meta(database)
        info.title = text_at(meta, "name")
        info.model = text_at(meta, "lastUsedModel") or None
        info.created_ms = parse_ms(dig(meta, "createdAt"))
        info.parent_id = text_at(meta, "subagentInfo", "parentAgentId") or None
        info.extra = {"mode": mode} if (mode := text_at(meta, "mode")) else {}
        root_id = root_id or text_at(meta, "latestRootBlobId")
        if not root_id and isinstance(meta, dict):
            return
        try:
            store = _Store(database, path, bytes.fromhex(root_id), notes.damage)
        except ValueError:
            raise damaged(path) from None
        yield from store.turns(info)
        notes.rewound += store.unreached_turns()


def _meta(database: sqlite.Database) -> Any:
    row = database.execute("SELECT CAST(value AS BLOB) FROM meta WHERE key = '0'").fetchone()
    value = (row and row[0]) or b""
    with suppress(ValueError):
        value = bytes.fromhex(value.decode())
    return ANY.decode_or(value)


class _Store:
    def __init__(self, database: sqlite.Database, path: str, root_id: bytes, damage: Damage) -> None:
        self._database = database
        self._path = path
        self._damage = damage
        self._root = _Protobuf(self._blob(root_id))

    def _blob(self, reference: bytes) -> bytes:
        query = "SELECT CAST(data AS BLOB) FROM blobs WHERE id = ?"
        row = self._database.execute(query, (reference.hex(),)).fetchone()
        if not row or row[0] is None:
            raise BadRecord("a message that is missing")
        return bytes(row[0])

    def _skipped(self, reference: bytes, reason: BadRecord) -> None:
        self._damage.add(f"{self._path}, blob {reference.hex()[:12]}", reason)

    def turns(self, info: Info) -> Iterator[Turn]:
        uris = self._root.repeated(_ROOT_WORKSPACES)
        info.workspace = path_of(uris[0].decode(errors="replace")) if uris else ""
        info.created_ms = info.created_ms or parse_ms(self._root.number(_ROOT_STARTED))
        typed = self._typed_prompts()
        summaries = set()
        for reference in self._references():
            if reference in summaries:  # Its archive names it, and so does the context that it opens.
                continue
            try:
                message = _MESSAGE.decode(self._blob(reference))
            except BadRecord as reason:
                self._skipped(reference, reason)
                continue
            for turn in _message_turns(message):
                if turn.kind is Kind.COMPACTION:
                    summaries.add(reference)
                elif turn.kind is Kind.USER and typed.get(turn.text):
                    record = typed[turn.text].pop(0)
                    turn.time_ms = parse_ms(record.number(_PROMPT_TIME)) or turn.time_ms
                    if record.number(_PROMPT_SIMULATED):
                        turn.kind, turn.skill = Kind.INJECTED, None
                if message.role == "assistant":
                    turn.model = _model(message)
                if message.role == "user" and not info.workspace:
                    info.workspace = _stated_workspace(turn.raw_text or turn.text)
                yield turn

    def unreached_turns(self) -> Iterator[Turn]:
        """Of the messages that the root does not reach, in the order of their writing. Only messages are JSON."""
        reached = {reference.hex() for reference in self._references()}
        for (name,) in self._database.execute("SELECT CAST(id AS BLOB) FROM blobs WHERE id NOT NULL ORDER BY rowid"):
            if (name := name.decode(errors="replace")) not in reached:
                query = "SELECT CAST(data AS BLOB) FROM blobs WHERE id = ? AND substr(CAST(data AS BLOB), 1, 1) = x'7b'"
                if message := _MESSAGE.decode_or(self._database.execute(query, (name,)).get):
                    yield from _message_turns(message)

    def _references(self) -> Iterator[bytes]:
        """What each compaction put away, then its summary; at last the model's current context."""
        for reference in self._root.repeated(_ROOT_ARCHIVES):
            try:
                archive = _Protobuf(self._blob(reference))
            except BadRecord as reason:
                self._skipped(reference, reason)
                continue
            yield from archive.repeated(_ARCHIVE_MESSAGES)
            yield from archive.repeated(_ARCHIVE_SUMMARY)
        yield from self._root.repeated(_ROOT_MESSAGES)

    def _typed_prompts(self) -> dict[str, list[_Protobuf]]:
        """The records behind the user messages, by text. Only they say when one was sent, and whether by Cursor."""
        found: dict[str, list[_Protobuf]] = {}
        for reference in self._root.repeated(_ROOT_TURNS):
            with suppress(BadRecord):
                body = _Protobuf(_Protobuf(self._blob(reference)).single(_TURN_BODY))
                prompt = _Protobuf(self._blob(body.single(_TURN_PROMPT)))
                found.setdefault(prompt.text(_PROMPT_TEXT).strip(), []).append(prompt)
        return found


def _model(message: _Message) -> str | None:
    """The message or one of its parts may name it."""
    parts = message.content if isinstance(message.content, list) else []
    options = [message.provider_options, *(part.provider_options for part in parts)]
    return next(filter(None, (text_at(each, "cursor", "modelName") for each in options)), None)


def _stated_workspace(text: str) -> str:
    line = _WORKSPACE_LINE.search(text.partition("</user_info>")[0]) if text.startswith("<user_info>") else None
    return path_of(line[1]) if line else ""


def _message_turns(message: _Message) -> Iterator[Turn]:
    parts = [_Part("text", message.content)] if isinstance(message.content, str) else message.content or []
    text = "\n".join(part.text for part in parts if part.type == "text" and part.text)
    options = dig(message.provider_options, "cursor")
    if dig(options, "isSummary"):
        yield Turn(Kind.COMPACTION, "", text.strip())
    elif message.role == "user":
        attachments = [part for part in parts if part.type in ("image", "file")]
        yield wrapped_prompt(text, tuple(map(_image, attachments)))
    elif message.role in ("assistant", "tool"):
        for part in parts:
            if part.type == "tool-call":
                yield call_turn(part.tool_name or "", part.args, part.tool_call_id or "")
            elif part.type == "tool-result":
                yield _result(part, dig(options, "highLevelToolCallResult"))
            elif part.type in ("text", "reasoning") and message.role == "assistant":
                yield Turn(Kind.ASSISTANT if part.type == "text" else Kind.REASONING, "", (part.text or "").strip())


def _result(part: _Part, outcome: Any) -> Turn:
    failed = bool(part.is_error or dig(outcome, "isError"))
    turn = result_turn(ANY.decode_or(part.result), part.tool_call_id or "", failed)
    turn.subagent_id = text_at(outcome, "output", "success", "agentId") or None
    return turn


def _image(part: _Part) -> Image:
    """Stored as a data URL, as base64, or as the hex of a serialised byte array."""
    image = ANY.decode_or(part.image)
    with suppress(ValueError):
        if isinstance(image, str):
            header, _, encoded = image.rpartition(";base64,")
            data = base64.b64decode(encoded, validate=True)
        else:
            header, data = "", bytes.fromhex(text_at(image, "hex"))
        if data:
            return Image(part.mime_type or header.removeprefix("data:") or "image/png", base64.b64encode(data).decode())
    return UNSEEN_ATTACHMENT


class _Protobuf:
    """The wire format, without a schema: Cursor publishes none, and only a few fields are needed."""

    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self._bytes: dict[int, list[bytes]] = {}
        position = 0
        while position < len(data):
            key, position = _varint(data, position)
            field, wire_type = divmod(key, 8)
            if wire_type == _VARINT:
                self._numbers[field], position = _varint(data, position)
            elif wire_type == _DELIMITED:
                length, position = _varint(data, position)
                self._bytes.setdefault(field, []).append(data[position : position + length])
                position += length
            elif wire_type in _FIXED_BYTES:
                position += _FIXED_BYTES[wire_type]
            else:
                raise BadRecord("a record that is not protobuf")
        if position > len(data):
            raise BadRecord("a record that is cut off")

    def number(self, field: int) -> int | None:
        return self._numbers.get(field)

    def repeated(self, field: int) -> list[bytes]:
        return self._bytes.get(field, [])

    def single(self, field: int) -> bytes:
        return self._bytes.get(field, [b""])[-1]

    def text(self, field: int) -> str:
        return self.single(field).decode(errors="replace")


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise BadRecord("a record that is cut off")
