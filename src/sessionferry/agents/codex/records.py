"""The lines of a rollout, as far as they matter here.

Codex has dozens of payload types and keeps adding more, and they reuse field names with other types. So one loose
shape covers them all, and what is large stays undecoded until it is asked for.
"""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.storage.decoding import Decoder, Json

ACTION_KEY = f"{provenance.KEY}_action"
"""Beside the mark of a call that we wrote: what it did, where Codex's own tools cannot say that exactly."""

SCRIPT_TOOL = "exec"
"""The one tool of code mode. Its input is JavaScript that calls the others."""

NOTHING = Raw()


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
    num_turns: Any = None
    new_thread_id: Any = None
    thread_settings: Settings | None = None
    cwd: Any = None
    model: Any = None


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


def text_of(value: object) -> str:
    return value if type(value) is str else ""


def parts_of(content: Content) -> list[Part]:
    return [Part(text=content)] if isinstance(content, str) else content or []


def joined(content: Content) -> str:
    if type(content) is list and len(content) == 1:
        return content[0].text or ""
    return content if isinstance(content, str) else "\n".join([part.text for part in content or () if part.text])
