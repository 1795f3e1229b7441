"""The messages of both release lines in one form, with undone ones left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Raw, Struct, json

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode.records import (
    MessageV1,
    MessageV2,
    Metadata,
    Part,
    Record,
    Revert,
    Times,
    ToolState,
)
from sessionferry.model import Usage
from sessionferry.storage.decoding import dig, number_at, text_at

WithParts = tuple[MessageV1, list[Part]]

V2_TYPES = frozenset({"user", "synthetic", "system", "skill", "assistant", "shell", "compaction"})
"""The other types are bookkeeping."""
_SHELL_ESCAPE_NOTE = "The following tool was executed by the user"


class Message(Struct, gc=False):
    role: Literal["user", "assistant", "shell", "compaction"]
    """A `shell` message holds the one call that the person typed as `!command`."""
    id: str
    time_ms: int | None
    parts: list[Part]
    skill: str | None = None
    model: str | None = None
    usage: Usage | None = None
    is_replayed: bool = True
    """Whether the model is sent it again."""
    follows_overflow: bool = False
    """A request was too large just before, after which 1.x compacts and then stores its prompt a second time."""
    kept_from: str | None = None
    """A compaction keeps the messages from this one on."""
    kept_text: str = ""
    """What the upgrade to 2.x makes of those messages."""


def from_v1(stored: Iterable[WithParts], revert: Revert | None) -> Iterator[Message]:
    return _with_shell_escapes(_v1_messages(_until_undone(stored, revert)))


def from_v2(stored: Iterable[MessageV2], revert: Revert | None) -> Iterator[Message]:
    return _with_shell_escapes(_v2_messages(stored, revert))


def _until_undone(stored: Iterable[WithParts], revert: Revert | None) -> Iterator[WithParts]:
    for record, parts in stored:
        if revert and record.id == revert.messageID:
            ids = [part.id for part in parts]
            if revert.partID in ids:
                yield record, parts[: ids.index(revert.partID)]
            return
        yield record, parts


def _v1_messages(stored: Iterable[WithParts]) -> Iterator[Message]:
    # A compaction is a request in the user's seat, and a summary that answers it.
    requests: dict[str | None, tuple[int | None, Part]] = {}
    overflowed = False
    for record, parts in stored:
        time_ms = created_ms(record)
        if record.role == "user":
            if request := next((part for part in parts if part.type == "compaction"), None):
                requests[record.id] = (time_ms, request)
            yield Message("user", record.id, time_ms, parts, follows_overflow=overflowed)
            overflowed = False
        elif record.role != "assistant":
            continue
        elif record.summary != Raw(b"true"):
            aborted = dig(record.error, "name") == "MessageAbortedError"
            reply = _written_by_model("assistant", record, parts)
            reply.is_replayed = aborted or not record.error
            yield reply
        elif record.finish and not record.error:
            summary = _written_by_model("compaction", record, parts)
            summary.time_ms, request = requests.get(record.parentID, (time_ms, Part()))
            summary.kept_from, overflowed = request.tail_start_id, bool(request.overflow)
            yield summary


def _v2_messages(stored: Iterable[MessageV2], revert: Revert | None) -> Iterator[Message]:
    for record in stored:
        if revert and record.id == revert.messageID:
            return
        if message := _v2_message(record):
            yield message


def _v2_message(record: MessageV2) -> Message | None:
    time_ms = created_ms(record)
    match record.type:
        case "user":
            skills = record.skills or []
            is_scheduled = bool(record.metadata and record.metadata.schedule)
            parts = [Part("text", text=record.text, metadata=record.metadata, synthetic=is_scheduled)]
            parts += [Part("text", text=skill.text, synthetic=True, tool="skill") for skill in skills]
            parts += [
                Part("file", mime=file.mime, uri=file.uri, data=file.data, name=file.name)
                for file in record.files or []
            ]
            return Message("user", record.id, time_ms, parts, skill=skills[0].name if skills else None)
        case "synthetic" | "system" | "skill":
            part = Part("text", text=record.text, synthetic=True, metadata=record.metadata, tool=record.type)
            return Message("user", record.id, time_ms, [part])
        case "assistant":
            for part in record.content or []:
                part.metadata = record.metadata or part.native
            return _written_by_model("assistant", record, record.content or [])
        case "shell":
            return Message("shell", record.id, time_ms, [_typed_command(record)])
        case "compaction" if record.status == "completed":
            kept = record.metadata or Metadata()
            summary = _written_by_model("compaction", record, [Part("text", text=record.summary)])
            summary.kept_from, summary.kept_text = text_at(kept.keepID), text_at(kept.recent)
            return summary
    return None


def created_ms(record: Record) -> int | None:
    return parse_ms(record.time.created) if record.time else None


def _written_by_model(role: Literal["assistant", "compaction"], record: Record, parts: list[Part]) -> Message:
    return Message(role, record.id, created_ms(record), parts, model=record.model_name, usage=_usage(record))


def _usage(record: Record) -> Usage | None:
    """None where all counts are zero, as in a reply that failed or that a hand-off wrote."""
    tokens = record.tokens
    fresh, output, reasoning = (number_at(tokens, name) for name in ("input", "output", "reasoning"))
    read, written = number_at(tokens, "cache", "read"), number_at(tokens, "cache", "write")
    # 1.19.5 counts reasoning apart from the output. Where the total adds up without it, the output has it already.
    if number_at(tokens, "total") != fresh + output + read + written:
        output += reasoning
    cost = float(record.cost) if type(record.cost) in (int, float) and 0 < record.cost < 1e9 else None
    return Usage(fresh, output, read, written, cost) if fresh or output or read or written else None


def _typed_command(record: MessageV2) -> Part:
    output = record.output.get("output") if isinstance(record.output, dict) else record.output
    state = ToolState(
        status="running" if record.status == "running" else "completed",
        input=Raw(json.encode({"command": record.command or ""})),
        output=Raw(json.encode(text_at(output))),
        metadata=Metadata(exit=record.exit),
    )
    return Part("tool", name="shell", id=record.id, state=state, time=record.time or Times())


def _with_shell_escapes(messages: Iterable[Message]) -> Iterator[Message]:
    """1.x stores `!command` as a note in the user's seat, and then a call as if the model had made it."""
    announced = False
    for message in messages:
        if announced and message.role == "assistant":
            message.role = "shell"
        parts = message.parts
        announced = len(parts) == 1 and bool(parts[0].synthetic) and parts[0].text == _SHELL_ESCAPE_NOTE
        if not announced:
            yield message
