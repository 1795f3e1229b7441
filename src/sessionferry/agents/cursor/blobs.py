"""Reading `store.db` of the CLI, ACP clients and the SDK: blobs named by their hashes, reached from a root.

The table also holds abandoned branches, so it is never scanned.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from sessionferry.agents.cursor import protobuf
from sessionferry.agents.cursor.locations import path_of
from sessionferry.agents.cursor.prompts import UNSEEN_ATTACHMENT, wrapped_prompt
from sessionferry.agents.cursor.tools import call_turn, result_turn
from sessionferry.agents.cursor.values import dig, present, string
from sessionferry.agents.kit.times import parse_ms
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Image, Info, Kind, Turn
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, BadRecord, Damage, Decoder

_ROOT_MESSAGES, _ROOT_TURNS, _ROOT_WORKSPACES, _ROOT_ARCHIVES, _ROOT_STARTED = 1, 8, 9, 13, 26
_ARCHIVE_MESSAGES, _ARCHIVE_SUMMARY = 1, 4
_TURN_BODY, _TURN_PROMPT = 1, 1
_PROMPT_TEXT, _PROMPT_SIMULATED, _PROMPT_TIME = 1, 5, 25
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


class _Message(Struct, rename="camel", gc=False):
    role: str = ""
    content: str | list[_Part] | None = None
    provider_options: Any = None


_MESSAGE: Decoder[_Message] = Decoder(_Message)


def turns(path: str, root_id: str, info: Info, damage: Damage, brief: bool) -> Iterator[Turn]:
    """Fills `info` on the way. Without a `root_id`, the database names its own."""
    with sqlite.reading(path) as database:
        meta = _meta(database)
        info.title = string(meta, "name")
        info.model = string(meta, "lastUsedModel") or None
        info.created_ms = parse_ms(dig(meta, "createdAt"))
        info.parent_id = string(meta, "subagentInfo", "parentAgentId") or None
        info.extra = present(mode=string(meta, "mode"))
        root_id = root_id or string(meta, "latestRootBlobId")
        if not root_id and isinstance(meta, dict):
            return
        try:
            store = _Store(database, path, bytes.fromhex(root_id), damage)
        except ValueError:
            message = f"{path} has lost the record that lists its messages."
            raise SessionsError(Code.UNREADABLE, message, "Check that Cursor itself can open this chat.") from None
        yield from store.turns(info, brief)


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
        self._root = protobuf.Message(self._blob(root_id))

    def _blob(self, reference: bytes) -> bytes:
        query = "SELECT CAST(data AS BLOB) FROM blobs WHERE id = ?"
        row = self._database.execute(query, (reference.hex(),)).fetchone()
        if not row or row[0] is None:
            raise BadRecord("a message that is missing")
        return bytes(row[0])

    def _skipped(self, reference: bytes, reason: BadRecord) -> None:
        self._damage.add(f"{self._path}, blob {reference.hex()[:12]}", reason)

    def turns(self, info: Info, brief: bool) -> Iterator[Turn]:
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
            for turn in _message_turns(message, brief):
                if turn.kind is Kind.COMPACTION:
                    summaries.add(reference)
                elif turn.kind is Kind.USER and typed.get(turn.text):
                    record = typed[turn.text].pop(0)
                    turn.time_ms = parse_ms(record.number(_PROMPT_TIME)) or turn.time_ms
                    if record.number(_PROMPT_SIMULATED):
                        turn.kind, turn.skill = Kind.INJECTED, None
                if message.role == "user" and not info.workspace:
                    info.workspace = _stated_workspace(turn.raw_text or turn.text)
                yield turn

    def _references(self) -> Iterator[bytes]:
        """What each compaction put away, then its summary; at last the model's current context."""
        for reference in self._root.repeated(_ROOT_ARCHIVES):
            try:
                archive = protobuf.Message(self._blob(reference))
            except BadRecord as reason:
                self._skipped(reference, reason)
                continue
            yield from archive.repeated(_ARCHIVE_MESSAGES)
            yield from archive.repeated(_ARCHIVE_SUMMARY)
        yield from self._root.repeated(_ROOT_MESSAGES)

    def _typed_prompts(self) -> dict[str, list[protobuf.Message]]:
        """The records behind the user messages, by text. Only they say when one was sent, and whether by Cursor."""
        found: dict[str, list[protobuf.Message]] = {}
        for reference in self._root.repeated(_ROOT_TURNS):
            with suppress(BadRecord):
                body = protobuf.Message(protobuf.Message(self._blob(reference)).single(_TURN_BODY))
                prompt = protobuf.Message(self._blob(body.single(_TURN_PROMPT)))
                found.setdefault(prompt.text(_PROMPT_TEXT).strip(), []).append(prompt)
        return found


def _stated_workspace(text: str) -> str:
    line = _WORKSPACE_LINE.search(text.partition("</user_info>")[0]) if text.startswith("<user_info>") else None
    return path_of(line[1]) if line else ""


def _message_turns(message: _Message, brief: bool) -> Iterator[Turn]:
    parts = [_Part("text", message.content)] if isinstance(message.content, str) else message.content or []
    text = "\n".join(part.text for part in parts if part.type == "text" and part.text)
    options = dig(message.provider_options, "cursor")
    if dig(options, "isSummary"):
        yield Turn(Kind.COMPACTION, "", text.strip())
    elif message.role == "user":
        attachments = [part for part in parts if part.type in ("image", "file")]
        yield wrapped_prompt(text, tuple(UNSEEN_ATTACHMENT if brief else _image(part) for part in attachments))
    elif message.role in ("assistant", "tool"):
        for part in parts:
            if part.type == "tool-call":
                yield call_turn(part.tool_name or "", part.args, part.tool_call_id or "")
            elif part.type == "tool-result":
                yield _result(part, dig(options, "highLevelToolCallResult"), brief)
            elif part.type in ("text", "reasoning") and message.role == "assistant":
                yield Turn(Kind.ASSISTANT if part.type == "text" else Kind.REASONING, "", (part.text or "").strip())


def _result(part: _Part, outcome: Any, brief: bool) -> Turn:
    failed = bool(part.is_error or dig(outcome, "isError"))
    turn = result_turn(None if brief else ANY.decode_or(part.result), part.tool_call_id or "", failed)
    turn.subagent_id = string(outcome, "output", "success", "agentId") or None
    return turn


def _image(part: _Part) -> Image:
    """Stored as a data URL, as base64, or as the hex of a serialised byte array."""
    image = ANY.decode_or(part.image)
    with suppress(ValueError):
        if isinstance(image, str):
            header, _, encoded = image.rpartition(";base64,")
            data = base64.b64decode(encoded, validate=True)
        else:
            header, data = "", bytes.fromhex(string(image, "hex"))
        if data:
            return Image(part.mime_type or header.removeprefix("data:") or "image/png", base64.b64encode(data).decode())
    return UNSEEN_ATTACHMENT
