"""The JSON that OpenCode stores, as far as it is read. Both release lines share most shapes."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct

from sessionferry.storage.decoding import Decoder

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
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    metadata: Metadata | None = None
    native: Metadata | None = None
    """What the upgrade makes of `metadata`."""

    tool: str | None = None
    name: str | None = None
    callID: str | None = None
    state: ToolState | None = None
    time: Times | None = None

    mime: str | None = None
    url: str | None = None
    uri: str | None = None
    data: Any = None

    tail_start_id: str | None = None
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


class MessageV1(Struct, gc=False):
    role: str
    id: str = ""
    time: Times | None = None
    parentID: str | None = None
    summary: Raw = _ABSENT
    """`true` on a compaction's summary; on a prompt, the diffs of all that it led to."""
    finish: str | None = None
    error: Any = None


class MessageV2(Struct, gc=False):
    type: str = ""
    id: str = ""
    time: Times | None = None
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


class ModelUse(Struct, gc=False):
    """A message of either line, as far as it names a model."""

    providerID: str | None = None
    modelID: str | None = None
    model: ModelName | None = None
    info: ModelUse | None = None
    """The message itself, in a 1.x export."""

    @property
    def full(self) -> str | None:
        return (self.model or ModelName(self.providerID, self.modelID)).full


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


PART: Decoder[Part] = Decoder(Part)
PARTS: Decoder[list[Part]] = Decoder(list[Part])
MESSAGE_V1: Decoder[MessageV1] = Decoder(MessageV1)
MESSAGE_V2: Decoder[MessageV2] = Decoder(MessageV2)
MODEL_NAME: Decoder[ModelName] = Decoder(ModelName)
MODEL_USE: Decoder[ModelUse] = Decoder(ModelUse)
REVERT: Decoder[Revert] = Decoder(Revert)
SESSION_METADATA: Decoder[SessionMetadata] = Decoder(SessionMetadata)
