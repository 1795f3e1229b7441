"""The engine's records and tools, as far as they are used. `Any` marks what varies between versions."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance, task_files
from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.agents.workbuddy import layout
from sessionferry.environment import Environment
from sessionferry.model import Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import ANY, Decoder, text_at

CHAINED = frozenset({"message", "reasoning", "function_call", "function_call_result"})
"""The record types that are linked by `parentId`; the rest is bookkeeping."""


_EDIT_KEYS: dict[str, Any] = {"path": "file_path", "old": "old_string", "new": "new_string"}
TOOLS = ToolTable(
    Tool("Bash PowerShell", Shell, command="command", description="description"),
    Tool("Read", Read, path="file_path", first_line="offset", line_count="limit"),
    Tool("Write", Write, path="file_path", content="content"),
    Tool("Edit", Edit, **_EDIT_KEYS, replace_all="replace_all"),
    Tool("MultiEdit", Edit, **_EDIT_KEYS, replace_all="replace_all", each="edits"),
    Tool("NotebookEdit", ToolKind.EDIT, path="notebook_path"),
    Tool("Glob Grep", ToolKind.SEARCH),
    Tool("WebFetch WebSearch", ToolKind.WEB),
    Tool("Skill SlashCommand", ToolKind.SKILL, skill="skill command"),
    Tool("Agent Task", ToolKind.SUBAGENT),
    *task_files.TOOLS,
)


class ProviderData(Struct, gc=False, frozen=True, rename="camel"):
    """The engine's own notes on a record."""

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
    compact_type: Any = None
    is_session_separator: Any = None
    usage: Raw = Raw()
    raw_usage: Raw = Raw()
    tool_result: Raw = Raw()

    @property
    def is_flagged_summary(self) -> bool:
        return bool(self.is_compacted or self.is_summary)


class Block(Struct, gc=False):
    """One piece of a message or of a tool's output: text, or an image."""

    type: str = ""
    text: str | None = None
    image: Any = None
    blob_id: Any = None
    mime: Any = None
    provider_data: Any = field(default=None, name="providerData")

    @property
    def as_typed(self) -> str:
        """The engine replaces a slash command with what it stands for, and notes what was typed."""
        return text_at(self.provider_data, "content") or self.text or ""

    @property
    def is_image(self) -> bool:
        return self.type in ("input_image", "image", "image_blob_ref")


class Record(Struct, gc=False, rename="camel"):
    """One line of a transcript. A `Raw` field stays undecoded until a turn is made of the record."""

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
    topic: Any = None
    meta: Any = None
    mark: Any = field(default=None, name=provenance.KEY)
    copied_from: Any = field(default=None, name=provenance.COPIED_FROM)

    @property
    def data(self) -> ProviderData:
        return self.provider_data or _NO_DATA

    @property
    def input(self) -> Any:
        """A call's arguments, which are stored as JSON inside a string."""
        return ANY.decode_or(self.arguments, self.arguments) if isinstance(self.arguments, str) else self.arguments

    @property
    def is_separator(self) -> bool:
        """What `/clear` leaves. Nothing before it is sent to the model."""
        has_its_id = self.role == "system" and (self.id or "").startswith(("session-separator-", "clear-"))
        return has_its_id or bool(self.data.is_session_separator)

    @property
    def is_internal(self) -> bool:
        """Whether the engine says that it wrote this message for its own ends."""
        data = self.data
        flags = (
            data.is_compact_internal,
            data.is_meta,
            data.is_additional_data,
            data.teammate_message,
            data.compact_type,
        )
        return data.agent == "compact" or any(flags)


_NO_DATA = ProviderData()
RECORD: Decoder[Record] = Decoder(Record)
BLOCKS: Decoder[list[Block]] = Decoder(list[Block])
_CONTENT: Decoder[str | Block | list[Block] | None] = Decoder(str | Block | list[Block] | None)


def blocks_of(content: Raw) -> list[Block]:
    """Raises BadRecord."""
    value = _CONTENT.decode(content) if content else None
    if isinstance(value, str):
        return [Block("text", value)]
    return [value] if isinstance(value, Block) else value or []


def text_of(blocks: list[Block]) -> str:
    return "\n".join([block.text for block in blocks if block.text])


def title_record(env: Environment, session_id: str, workspace: str, title: str) -> dict[str, Any]:
    stamp = {"id": env.new_uuid(), "timestamp": env.now_ms(), "sessionId": session_id}
    return {"type": "custom-title", "customTitle": title, **stamp, "cwd": layout.engine_spelling(workspace)}
