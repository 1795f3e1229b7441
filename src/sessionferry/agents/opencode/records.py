"""The JSON that OpenCode stores, as far as it is read, and its tools. Both release lines share most shapes."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, json

from sessionferry.agents.kit import patch_text
from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.model import Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import Decoder, text_at

_ABSENT = Raw()


class Times(Struct, gc=False):
    created: Any = None
    updated: Any = None
    completed: Any = None
    archived: Any = None
    start: Any = None
    end: Any = None
    compacted: Any = None


class Metadata(Struct, gc=False):
    """Tools and plugins put what they like here."""

    sessionferry: Any = None
    exit: Any = None
    sessionId: Any = None
    sessionID: Any = None
    outputPath: Any = None
    truncated: Any = None
    keepID: Any = None
    recent: Any = None
    answers: Any = None
    schedule: Any = None

    def mark(self, slot: str) -> object:
        return self.sessionferry.get(slot) if isinstance(self.sessionferry, dict) else None


class ToolState(Struct, gc=False, omit_defaults=True):
    status: str = ""
    input: Raw = _ABSENT
    output: Raw = _ABSENT
    attachments: Raw = _ABSENT
    content: Raw = _ABSENT
    """2.x's output and attachments."""
    error: Raw = _ABSENT
    metadata: Metadata | None = None
    time: Times | None = None


class Part(Struct, gc=False, omit_defaults=True):
    """A 1.x part, or an item of a 2.x message's `content` or `files`."""

    type: str = ""
    id: str = ""
    messageID: str = ""
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    metadata: Metadata | None = None
    native: Metadata | None = None
    """What the upgrade makes of `metadata`."""

    tool: str | None = None
    """On text that 2.x injected: what did, such as `skill`."""
    name: str | None = None
    callID: str | None = None
    state: ToolState | None = None
    time: Times | None = None

    mime: str | None = None
    filename: Any = None
    url: str | None = None
    uri: str | None = None
    data: Any = None

    tail_start_id: str | None = None
    overflow: bool | None = None
    prompt: str | None = None
    command: str | None = None


class ModelName(Struct, gc=False):
    providerID: str | None = None
    modelID: str | None = None
    id: str | None = None

    @property
    def full(self) -> str | None:
        model = self.modelID or self.id
        return f"{self.providerID}/{model}" if self.providerID and model else None


class Record(Struct, gc=False):
    """What the messages of both lines have. 1.x names a reply's model at the top, and a prompt's in `model`."""

    id: str = ""
    time: Times | None = None
    providerID: str | None = None
    modelID: str | None = None
    model: ModelName | None = None
    tokens: Any = None
    cost: Any = None

    @property
    def model_name(self) -> str | None:
        return (self.model or ModelName(self.providerID, self.modelID)).full


class MessageV1(Record, kw_only=True):
    role: str
    parentID: str | None = None
    summary: Raw = _ABSENT
    """`true` on a compaction's summary; on a prompt, the diffs of all that it led to."""
    finish: str | None = None
    error: Any = None


class MessageV2(Record):
    type: str = ""
    metadata: Metadata | None = None
    text: str | None = None
    files: list[Part] | None = None
    skills: list[Part] | None = None
    content: list[Part] | None = None
    status: str | None = None
    summary: str | None = None
    command: str | None = None
    output: Any = None
    exit: Any = None


class ExportedMessage(Record):
    """1.x exports `info` and `parts`; 2.x the message itself, with its `type`."""

    info: MessageV1 | None = None
    parts: list[Raw] = []
    type: str = ""


class Event(Struct, gc=False):
    """An entry of 1.x's log: a message's or a part's new state, or the id of a message that was removed."""

    info: MessageV1 | None = None
    part: Part | None = None
    messageID: str = ""


class Revert(Struct, gc=False):
    messageID: str
    partID: str | None = None


class Origin(Struct, gc=False, omit_defaults=True, rename="camel"):
    """What sessionferry notes in the metadata of a conversation that it makes. OpenCode's forks inherit it."""

    id: str
    lineage: str
    """Goes into every turn's id."""
    copied_from: str | None = None


class SessionMetadata(Struct, gc=False):
    sessionferry: Origin | None = None


class SessionDocument(Struct):
    """A conversation's own record in a legacy file or an export."""

    id: str
    directory: str = ""
    location: Any = None
    """Holds the directory in 2.x."""
    title: str | None = None
    parentID: str | None = None
    time: Times | None = None
    revert: Raw = _ABSENT
    model: Raw = _ABSENT
    metadata: Raw = _ABSENT


class Export(Struct):
    info: SessionDocument
    messages: list[Raw]


PART: Decoder[Part] = Decoder(Part)
PARTS: Decoder[list[Part]] = Decoder(list[Part])
MESSAGE_V1: Decoder[MessageV1] = Decoder(MessageV1)
MESSAGE_V2: Decoder[MessageV2] = Decoder(MessageV2)
MODEL_NAME: Decoder[ModelName] = Decoder(ModelName)
RECORD: Decoder[Record] = Decoder(Record)
EVENT: Decoder[Event] = Decoder(Event)
REVERT: Decoder[Revert] = Decoder(Revert)
SESSION_METADATA: Decoder[SessionMetadata] = Decoder(SessionMetadata)
SESSION_DOCUMENT: Decoder[SessionDocument] = Decoder(SessionDocument)
EXPORT: Decoder[Export] = Decoder(Export)
EXPORTED_MESSAGE: Decoder[ExportedMessage] = Decoder(ExportedMessage)


def encode(value: object) -> str:
    return json.encode(value).decode()


def _tools(shell: str, path: str) -> ToolTable:
    edit: dict[str, Any] = {"path": path, "old": "oldString", "new": "newString", "replace_all": "replaceAll"}
    return ToolTable(
        Tool(shell, Shell, command="command", workdir="workdir", description="description"),
        Tool("read", Read, path=path, first_line="offset", line_count="limit"),
        Tool("write", Write, path=path, content="content"),
        Tool("edit", Edit, **edit),
        Tool("multiedit", Edit, each="edits", **edit),
        Tool(
            "apply_patch patch",
            ToolKind.EDIT,
            parse=lambda given: patch_text.actions_of(text_at(given, "patchText")),
            changes=lambda given: patch_text.files_changed(text_at(given, "patchText")),
        ),
        Tool("grep glob list codesearch", ToolKind.SEARCH),
        Tool("webfetch websearch", ToolKind.WEB),
        Tool("skill", ToolKind.SKILL, skill="name id"),
        Tool("task subagent", ToolKind.SUBAGENT),
        Tool("todowrite", ToolKind.OTHER, todos="todos", todo="content"),
    )


# 2.x renamed some tools and inputs, and its upgrade keeps the old names. Both tables read both, and write their own.
TOOLS = _tools("bash shell", "filePath path")
TOOLS_V2 = _tools("shell bash", "path filePath")
