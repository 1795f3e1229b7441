"""Both release lines' messages in one form, with undone ones left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Raw, Struct, json

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode.records import MessageV1, MessageV2, Metadata, Part, Revert, Times, ToolState
from sessionferry.agents.opencode.schema import text
from sessionferry.storage.decoding import ANY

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
    is_replayed: bool = True
    """Whether the model is sent it again."""
    kept_from: str | None = None
    """A compaction keeps the messages from this one on."""
    kept_text: str = ""
    """What the upgrade to 2.x makes of those messages."""


def from_v1(stored: Iterable[tuple[MessageV1, list[Part]]], revert: Revert | None) -> Iterator[Message]:
    return _with_shell_escapes(_v1_messages(_until_undone(stored, revert)))


def from_v2(stored: Iterable[MessageV2], revert: Revert | None) -> Iterator[Message]:
    return _with_shell_escapes(_v2_messages(stored, revert))


def _until_undone(
    stored: Iterable[tuple[MessageV1, list[Part]]], revert: Revert | None
) -> Iterator[tuple[MessageV1, list[Part]]]:
    for record, parts in stored:
        if revert and record.id == revert.messageID:
            ids = [part.id for part in parts]
            if revert.partID in ids:
                yield record, parts[: ids.index(revert.partID)]
            return
        yield record, parts


def _v1_messages(stored: Iterable[tuple[MessageV1, list[Part]]]) -> Iterator[Message]:
    # A compaction is a request in the user's seat, and a summary that answers it.
    requests: dict[str | None, tuple[int | None, str | None]] = {}
    for record, parts in stored:
        time_ms = parse_ms(record.time.created) if record.time else None
        if record.role == "user":
            if request := next((part for part in parts if part.type == "compaction"), None):
                requests[record.id] = (time_ms, request.tail_start_id)
            yield Message("user", record.id, time_ms, parts)
        elif record.role != "assistant":
            continue
        elif record.summary != Raw(b"true"):
            aborted = isinstance(record.error, dict) and record.error.get("name") == "MessageAbortedError"
            yield Message("assistant", record.id, time_ms, parts, is_replayed=aborted or not record.error)
        elif record.finish and not record.error:
            time_ms, kept_from = requests.get(record.parentID, (time_ms, None))
            yield Message("compaction", record.id, time_ms, parts, kept_from=kept_from)


def _v2_messages(stored: Iterable[MessageV2], revert: Revert | None) -> Iterator[Message]:
    for record in stored:
        if revert and record.id == revert.messageID:
            return
        if message := _v2_message(record):
            yield message


def _v2_message(record: MessageV2) -> Message | None:
    time_ms = parse_ms(record.time.created) if record.time else None
    match record.type:
        case "user":
            skills = record.skills or []
            parts = [Part("text", text=record.text, metadata=record.metadata)]
            parts += [Part("text", text=skill.text, synthetic=True) for skill in skills]
            parts += [Part("file", mime=file.mime, uri=file.uri, data=file.data) for file in record.files or []]
            return Message("user", record.id, time_ms, parts, skill=skills[0].name if skills else None)
        case "synthetic" | "system" | "skill":
            return Message("user", record.id, time_ms, [Part("text", text=record.text, synthetic=True)])
        case "assistant":
            for part in record.content or []:
                part.metadata = record.metadata or part.native
            return Message("assistant", record.id, time_ms, record.content or [])
        case "shell":
            return Message("shell", record.id, time_ms, [_typed_command(record)])
        case "compaction" if record.status == "completed":
            kept = record.metadata or Metadata()
            parts = [Part("text", text=record.summary)]
            return Message(
                "compaction", record.id, time_ms, parts, kept_from=text(kept.keepID), kept_text=text(kept.recent)
            )
    return None


def _typed_command(record: MessageV2) -> Part:
    output = record.output.get("output") if isinstance(record.output, dict) else record.output
    state = ToolState(
        status="running" if record.status == "running" else "completed",
        input=Raw(json.encode({"command": record.command or ""})),
        output=Raw(json.encode(text(output))),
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


def typed_command(message: Message) -> str:
    inputs = (ANY.decode_or(part.state.input) for part in message.parts if part.state)
    return next((text(given.get("command")) for given in inputs if isinstance(given, dict)), "")
