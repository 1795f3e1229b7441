"""Pi's format, which reading and writing share: its entries and its tools."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.model import Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import ANY, Decoder, text_at
from sessionferry.storage.jsonl import first_lines

VERSION = 3
OURS = "sessionferry"
"""The provider of the replies that we write, and the type of the messages that we inject."""
_LINES_TO_HEADER = 5


class Cost(Struct, gc=False):
    total: float | None = None


class Tokens(Struct, rename="camel", gc=False):
    """`input` is without the cached ones, and `output` with reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = field(default=None, name="cacheWrite1h")
    cost: Cost | None = None


class Block(Struct, rename="camel"):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    data: str | None = None
    mime_type: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None


class Message(Struct, rename="camel"):
    role: str = ""
    content: Raw = Raw()
    provider: str | None = None
    model: str | None = None
    usage: Tokens | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    display: bool | None = None
    command: str | None = None
    output: str | None = None
    exit_code: int | None = None
    exclude_from_context: bool | None = None


class Replacement(Struct):
    content: Raw = Raw()


class Entry(Struct, rename="camel"):
    """Any line. Version 1 has no ids, and its entries simply follow each other."""

    type: str
    id: str = ""
    parent_id: str | None = None
    timestamp: str | int | None = None
    message: Message | None = None
    marks: list[str | None] | None = field(default=None, name=provenance.KEY)
    """One for each turn that the entry holds."""
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    copied_from: str | None = field(default=None, name=provenance.COPIED_FROM)
    name: str | None = None
    provider: str | None = None
    model_id: str | None = None
    model: str | None = None
    usage: Tokens | None = None
    summary: str | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    target_id: str | None = None
    replacement: Replacement | None = None
    content: Raw = Raw()
    display: bool | None = None


ENTRY: Decoder[Entry] = Decoder(Entry)
CONTENT: Decoder[str | list[Block] | None] = Decoder(str | list[Block] | None)

TOOLS = ToolTable(
    Tool("bash powershell", Shell, command="command"),
    Tool("read", Read, path="path file_path", first_line="offset", line_count="limit"),
    Tool("write", Write, path="path file_path", content="content"),
    Tool("edit", Edit, each="edits", path="path file_path", old="oldText", new="newText"),
    Tool("edit", Edit, path="path", old="oldText", new="newText"),
    Tool("grep find ls", ToolKind.SEARCH),
    Tool("subagent", ToolKind.SUBAGENT),
)


def header_of(path: str) -> dict[str, Any]:
    """Empty for a file that Pi would not take for a conversation."""
    first = next(filter(None, map(ANY.decode_or, first_lines(path, _LINES_TO_HEADER))), None)
    return first if isinstance(first, dict) and first.get("type") == "session" and text_at(first, "id") else {}


def model_name(provider: str | None, model: str | None) -> str | None:
    if not model or provider == OURS:
        return None
    return f"{provider}/{model}" if provider else model
