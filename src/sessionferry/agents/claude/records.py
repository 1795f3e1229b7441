"""The rows of a transcript, with only the fields that are read. Large payloads stay undecoded until asked for."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.storage.decoding import BadRecord, Decoder, Json

TREE_TYPES = frozenset({"user", "assistant", "attachment", "system"})
MEDIA_TYPES = ("image", "document")
NO_MODEL = "<synthetic>"
"""The model of a reply that no model of this session wrote."""
ORIGIN_ROW = provenance.KEY
"""The type of the row that says which conversation a hand-off copied."""
WORKDIR_KEY = f"{provenance.KEY}Workdir"
"""On a copied shell call: the folder it ran in, for which the Bash tool has no input."""

SPILL_START = "<persisted-output>"
"""Opens a result that only previews its output."""

Fields = dict[str, Any]

_NOTHING = Raw()


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: Raw = _NOTHING
    id: str | None = None
    name: str | None = None
    input: Raw = _NOTHING
    tool_use_id: str | None = None
    content: Raw = _NOTHING
    is_error: bool | None = None
    source: Raw = _NOTHING
    title: Any = None


Content = str | list[Block] | None


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Any = 0


class Tokens(Struct, gc=False):
    input_tokens: Any = 0
    cache_creation_input_tokens: Any = 0
    cache_read_input_tokens: Any = 0
    cache_creation: CacheWrites | list[Raw] | str | float | bool | None = None
    output_tokens: Any = 0


class Message(Struct, gc=False):
    content: Content
    id: str | None = None
    model: str | None = None
    usage: Tokens | list[Raw] | str | float | bool | None = None
    """Not Raw, which would keep the whole block that a kept reply was read from in memory."""


class Origin(Struct, gc=False):
    kind: str | None = None


class Attachment(Struct, gc=False):
    type: str = ""
    prompt: Raw = _NOTHING
    source_uuid: Any = None
    command_mode: Any = field(default=None, name="commandMode")
    is_meta: Any = field(default=None, name="isMeta")
    origin: Origin | str | None = None
    filename: Any = None
    path: Any = None
    uri: Any = None
    content: Raw = _NOTHING
    skills: Raw = _NOTHING
    plan_content: Raw = field(default=_NOTHING, name="planContent")


class Outcome(Struct, gc=False, rename="camel"):
    agent_id: Any = None
    questions: Raw = _NOTHING
    answers: Raw = _NOTHING
    annotations: Raw = _NOTHING
    response: Raw = _NOTHING


class Fork(Struct, gc=False, rename="camel"):
    session_id: str | None = None


class Row(Struct, gc=False, kw_only=True, rename="camel"):
    """The usual fields come first, in the order in which they are written, which is how msgspec looks for them."""

    parent_uuid: str | None = ""
    """None at a root; empty if the row does not say."""
    is_sidechain: bool | None = None
    type: str
    message: Message | None = None
    tool_use_result: Outcome | list[Raw] | str | float | bool | None = None
    uuid: str | None = None
    timestamp: str | None = None
    entrypoint: str | None = None
    cwd: str | None = None
    session_id: str | None = None
    git_branch: Any = None
    logical_parent_uuid: str | None = None
    is_meta: bool | None = None
    source_tool_use_id: Any = field(default=None, name="sourceToolUseID")
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    origin: Origin | str | None = None
    prompt_source: Any = None
    plan_content: Any = None
    plan_feedback: Any = None
    user_feedback: Any = None
    forked_from: Fork | str | None = None
    attachment: Attachment | None = None
    rendered: Raw = _NOTHING
    subtype: str | None = None
    content: Raw = _NOTHING
    compact_metadata: Raw = _NOTHING
    operation: str | None = None
    reason: Any = None
    leaf_uuid: str | None = None
    explicit: bool | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: Any = None
    relocated_cwd: str | None = None
    copied_from: str | None = None
    mark: Any = field(default=None, name=provenance.KEY)
    workdir: Any = field(default=None, name=WORKDIR_KEY)

    @property
    def blocks(self) -> list[Block]:
        content = self.message.content if self.message else None
        return content if type(content) is list else as_blocks(content)


class _Envelope(Struct, gc=False, rename="camel"):
    type: str
    uuid: Any = None
    parent_uuid: Any = ""


class _RowDecoder(Decoder[Row]):
    def decode(self, data: Json) -> Row:
        """A row of another type may use our field names as it likes. It is no damage, and may still be a link."""
        try:
            return super().decode(data)
        except BadRecord:
            envelope = _ENVELOPE.decode_or(data)
            if envelope is None or envelope.type in TREE_TYPES:
                raise
        if isinstance(envelope.uuid, str) and isinstance(envelope.parent_uuid, str | None):
            return Row(type=envelope.type, uuid=envelope.uuid, parent_uuid=envelope.parent_uuid)
        return Row(type=envelope.type)


_ENVELOPE: Decoder[_Envelope] = Decoder(_Envelope)
ROW = _RowDecoder(Row)
CONTENT: Decoder[Content] = Decoder(Content)
TEXT: Decoder[str] = Decoder(str)


def as_blocks(content: Content) -> list[Block]:
    return [Block("text", content)] if isinstance(content, str) else content or []


def texts_of(blocks: list[Block]) -> list[str]:
    return [block.text for block in blocks if block.text and block.type == "text"]


def title_row(session_id: str, title: str) -> Fields:
    """It belongs at the end of a file: the picker reads only the first and last 64 KB."""
    return {"type": "custom-title", "customTitle": title, "sessionId": session_id}


def relocated_row(session_id: str, workspace: str) -> Fields:
    return {"type": "relocated", "sessionId": session_id, "relocatedCwd": workspace}
