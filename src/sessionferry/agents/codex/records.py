"""The lines of a rollout, as far as they matter here.

Codex has dozens of payload types and keeps adding more, and they reuse field names with other types. So one loose
shape covers them all, and what is large stays undecoded until it is asked for.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.model import Image
from sessionferry.storage.decoding import Decoder, Json, text_at
from sessionferry.storage.jsonl import first_lines

ACTION_KEY = f"{provenance.KEY}_action"
"""Beside the mark of a call that we wrote: what it did, where Codex's own tools cannot say that exactly."""

ORIGINATOR = "sessionferry"
"""In the header of a rollout that we wrote."""

SCRIPT_TOOL = "exec"
"""The one tool of code mode. Its input is JavaScript that calls the others."""

NOTHING = Raw()
_LINES_BEFORE_HEADER = 3
_DATA_URL = re.compile(r"data:([^;,]+);base64,")


class Part(Struct, gc=False):
    type: Any = None
    text: str | None = None
    image_url: Raw = NOTHING
    name: Any = None
    encrypted_content: Any = None


Content = list[Part] | str | None


class Item(Struct, gc=False):
    """Something that the screen shows, in a paginated rollout."""

    type: Any = None
    id: Any = None
    content: Content = None
    status: Any = None
    command: Raw = NOTHING
    aggregated_output: Raw = NOTHING
    changes: Raw = NOTHING
    tool: Any = None
    agent_thread_id: Any = None
    receiver_thread_ids: Any = None
    user_facing_hint: Any = None


class Settings(Struct, gc=False):
    cwd: Any = None
    model: Any = None
    model_provider_id: Any = None


class Labels(Struct, gc=False):
    content_item_kinds: list[str] | None = None


class Payload(Struct, gc=False):
    """The usual fields come first, in the order in which they are written, which is how msgspec looks for them."""

    type: str | None = None
    role: Any = None
    content: Content = None
    name: Any = None
    arguments: Raw = NOTHING
    call_id: Any = None
    output: Raw = NOTHING
    id: Any = None
    labels: Labels | None = field(default=None, name="internal_chat_message_metadata_passthrough")
    turn_id: Any = None
    item: Item | None = None
    message: Any = None
    summary: Raw = NOTHING
    namespace: Any = None
    input: Raw = NOTHING
    action: Raw = NOTHING
    replacement_history: Raw = NOTHING
    info: Raw = NOTHING
    usage: Raw = NOTHING
    num_turns: Any = None
    new_thread_id: Any = None
    status: Any = None
    command: Raw = NOTHING
    aggregated_output: Raw = NOTHING
    changes: Raw = NOTHING
    started_at: Any = None
    user_facing_hint: Any = None
    thread_name: Any = None
    goal: Any = None
    goal_task: Any = field(default=None, name="turnId")
    thread_settings: Settings | None = None
    cwd: Any = None
    model: Any = None

    def as_item(self) -> Item:
        """A legacy rollout has an event of its own for each kind of item."""
        return self.item or Item(command=self.command, aggregated_output=self.aggregated_output, changes=self.changes)

    @property
    def is_script(self) -> bool:
        return self.name == SCRIPT_TOOL and self.type == "custom_tool_call"


class Tokens(Struct, gc=False):
    input_tokens: int = 0
    """With those that were read from or written to the cache."""
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0


class TokenCount(Struct, gc=False):
    total_token_usage: Tokens
    last_token_usage: Tokens


class Metadata(Struct, gc=False):
    compaction_output: Any = None


class Record(Struct, gc=False, kw_only=True):
    timestamp: Any = None
    ordinal: int | None = None
    type: Any = None
    payload: Payload
    metadata: Metadata | None = None
    mark: Any = field(default=None, name=provenance.KEY)
    exact_action: Raw = field(default=NOTHING, name=ACTION_KEY)


class _BarePayload(Payload, gc=False):
    timestamp: Any = None
    payload: None = None


class _RecordDecoder(Decoder[Record]):
    def decode(self, data: Json) -> Record:
        """Before September 2025 a line was a bare payload."""
        if bare := _BARE_PAYLOAD.decode_or(data):
            return Record(timestamp=bare.timestamp, type="response_item", payload=bare)
        return super().decode(data)


_BARE_PAYLOAD: Decoder[_BarePayload] = Decoder(_BarePayload)
RECORD = _RecordDecoder(Record)
PAYLOADS: Decoder[list[Payload]] = Decoder(list[Payload])
CONTENT: Decoder[Content] = Decoder(Content)
TEXT: Decoder[str] = Decoder(str)
TOKENS: Decoder[Tokens] = Decoder(Tokens)
TOKEN_COUNT: Decoder[TokenCount | None] = Decoder(TokenCount | None)


def parts_of(content: Content) -> list[Part]:
    return [Part(text=content)] if isinstance(content, str) else content or []


def joined(content: Content) -> str:
    if type(content) is list and len(content) == 1:
        return content[0].text or ""
    return content if isinstance(content, str) else "\n".join([part.text for part in content or () if part.text])


def is_image(part: Part) -> bool:
    return part.type in ("input_image", "image", "local_image")


def images_in(parts: list[Part]) -> tuple[Image, ...]:
    return tuple([_image(TEXT.decode_or(part.image_url, "")) for part in parts if is_image(part)])


def _image(url: str) -> Image:
    data = _DATA_URL.match(url)
    return Image(data[1], url[data.end() :]) if data else Image("image/*", "")


class Base(Struct, frozen=True):
    """The start of another rollout, which comes before this one's own lines."""

    rollout_id: str = field(name="thread_id")
    end_ordinal_exclusive: int
    end_byte_offset: int


class Header(Struct):
    """The payload of a rollout's first line."""

    id: str = ""
    timestamp: Any = None
    cwd: str | None = None
    source: Any = None
    thread_source: Any = None
    model_provider: Any = None
    originator: Any = None
    cli_version: Any = None
    history_mode: Any = None
    history_base: Base | None = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    subagent_history_start_ordinal: int | None = None
    agent_role: Any = None
    agent_nickname: Any = None
    git: Any = None
    copied_from: Any = field(default=None, name=provenance.KEY)
    is_bare: bool = False
    """From before September 2025. Codex no longer lists or resumes such files."""

    @property
    def is_subagent(self) -> bool:
        return self.thread_source == "subagent" or (isinstance(self.source, dict) and "subagent" in self.source)

    @property
    def parent_id(self) -> str:
        return text_at(self.source, "subagent", "thread_spawn", "parent_thread_id") or text_at(self.parent_thread_id)


class _FirstLine(Struct):
    type: Any = None
    payload: Header | None = None
    id: Any = None
    timestamp: Any = None


_FIRST_LINE: Decoder[_FirstLine] = Decoder(_FirstLine)


def read_header(path: str) -> Header | None:
    for line in first_lines(path, _LINES_BEFORE_HEADER):
        first: _FirstLine | None = _FIRST_LINE.decode_or(line.replace(b"\0", b""))
        if first and first.type == "session_meta":
            return first.payload
        if first:
            is_bare = first.type is None and isinstance(first.id, str) and b'"instructions"' in line
            return Header(first.id, first.timestamp, is_bare=True) if is_bare else None
    return None


def base_id(path: str) -> str | None:
    """Empty if the rollout stands alone, and None if that cannot be told yet."""
    with suppress(OSError):
        if header := read_header(path):
            return header.history_base.rollout_id if header.history_base else ""
    return None
