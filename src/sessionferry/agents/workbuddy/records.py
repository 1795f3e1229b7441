"""The shape of a transcript's lines, as far as it is read. `Any` marks what varies between versions."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.storage.decoding import Decoder

CHAINED = frozenset({"message", "reasoning", "function_call", "function_call_result"})
"""The record types that are linked by `parentId`; the rest is bookkeeping."""

COPIED_FROM = f"{provenance.KEY}CopiedFrom"
"""The extra key on the first record of a hand-off."""


class ProviderData(Struct, gc=False, frozen=True, rename="camel"):
    agent: Any = None
    model: Any = None
    message_id: Any = None
    conversation_request_id: Any = None
    source: Any = None
    skip_run: Any = None
    is_meta: Any = None
    is_additional_data: Any = None
    teammate_message: Any = None
    is_compact_internal: Any = None
    is_compacted: Any = None
    is_summary: Any = None
    is_session_separator: Any = None
    tool_result: Raw = Raw()


_NO_DATA = ProviderData()


class Record(Struct, gc=False, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = None
    logical_parent_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    role: str | None = None
    status: Any = None
    content: Raw = Raw()
    raw_content: Raw = Raw()
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Raw = Raw()
    provider_data: ProviderData | None = None
    ai_title: Any = None
    custom_title: Any = None
    summary: Any = None
    meta: Any = None
    mark: Any = field(default=None, name=provenance.KEY)
    copied_from: Any = field(default=None, name=COPIED_FROM)

    @property
    def data(self) -> ProviderData:
        return self.provider_data or _NO_DATA

    @property
    def is_summary(self) -> bool:
        data = self.data
        return bool(data.is_compacted or data.is_summary)

    @property
    def starts_context(self) -> bool:
        """Nothing before a summary or a `/clear` is sent to the model."""
        return self.is_summary or bool(self.data.is_session_separator)


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    image: Any = None
    blob_id: Any = None
    mime: Any = None


class ToolResult(Struct, gc=False, rename="camel"):
    content: Any = None
    raw_response: Any = None
    sub_agent: Any = None


RECORD: Decoder[Record] = Decoder(Record)
CONTENT: Decoder[str | Block | list[Block] | None] = Decoder(str | Block | list[Block] | None)
BLOCKS: Decoder[list[Block]] = Decoder(list[Block])
TOOL_RESULT: Decoder[ToolResult] = Decoder(ToolResult)


def blocks_of(content: Raw) -> list[Block]:
    """Raises BadRecord."""
    value = CONTENT.decode(content) if content else None
    if isinstance(value, str):
        return [Block("text", value)]
    return [value] if isinstance(value, Block) else value or []


def text_at(value: Any, key: str) -> str:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""
