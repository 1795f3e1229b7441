"""From messages to turns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from msgspec import Struct

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.opencode import records, tools
from sessionferry.agents.opencode.messages import Message, typed_command
from sessionferry.agents.opencode.records import Metadata, Part, Times, ToolState
from sessionferry.agents.opencode.schema import text
from sessionferry.agents.opencode.spills import whole_output
from sessionferry.model import Image, Kind, Turn
from sessionferry.paths import folder_name
from sessionferry.storage.decoding import ANY

_CLEARED_OUTPUT = "[Old tool result content cleared]"
_LOST_ATTACHMENT = re.compile(r"(?:\n\n|\A)\[Attachment unavailable after migration: [^\n]*\((?P<mime>[^()\n]*)\)\]")
_QUOTED_ARGUMENT = re.compile(r'"((?:\\"|[^"])*+)"')
_SKILL_FOOTER = re.compile(r"\nBase directory for this skill: (.+)\nRelative paths in this skill .*")
_NO_METADATA = Metadata()
_NO_TIMES = Times()


class View(Struct, frozen=True, kw_only=True):
    data_folder: str
    prompt_kind: Kind
    brief: bool = False
    as_sent: bool = False
    """As the model gets it next, which is less than is stored."""


def keyed(messages: Iterable[Message], lineage: str) -> Iterator[tuple[str, Message]]:
    """Give each message the key that its turns' ids start with.

    A fork gives every message a new id and, in 1.x, does not say where it came from. So keys are made of what forks,
    copies and the upgrade all keep: the message's time, and the time and words of the prompt before it.
    """
    exchange = blake2b(lineage.encode(errors="replace"), digest_size=8)
    start = exchange.copy()
    seen: dict[bytes, int] = {}
    for message in messages:
        words = _prompt_text(message.parts) if message.role == "user" else ""
        if words:
            exchange = start.copy()
            exchange.update(f"{message.time_ms} {words}".encode())
        digest = exchange.copy()
        digest.update(f"|{message.role} {message.time_ms} {bool(words)}".encode())
        key = digest.digest()
        repeats = seen[key] = seen.get(key, -1) + 1
        yield key.hex() + (f"-{repeats}" if repeats else ""), message


def turns_of(key: str, message: Message, view: View) -> Iterator[Turn]:
    if view.as_sent and not message.is_replayed:
        return
    if message.role == "user":
        yield from _prompt_turns(key, message, view)
    elif message.role == "compaction":
        summary = summary_of(message)
        if summary.strip():
            kept = f"\n\n{message.kept_text}" if view.as_sent and message.kept_text and not message.kept_from else ""
            yield Turn(Kind.COMPACTION, key, summary + kept, message.time_ms)
    else:
        if message.role == "shell" and (command := typed_command(message)):
            yield Turn(Kind.USER, key, f"!{command}", message.time_ms)
        yield from _reply_turns(key, message, view)


def summary_of(message: Message) -> str:
    return "\n\n".join(part.text for part in message.parts if part.type == "text" and part.text)


def _is_typed(part: Part) -> bool:
    return part.type == "text" and not (part.synthetic or part.ignored)


def _prompt_text(parts: list[Part]) -> str:
    joined = "\n\n".join(part.text for part in parts if _is_typed(part) and part.text)
    return _LOST_ATTACHMENT.sub("", joined).strip()


def _prompt_turns(key: str, message: Message, view: View) -> Iterator[Turn]:
    if turn := _prompt(key, message, view):
        yield turn
    if view.brief:
        return
    for at, part in enumerate(message.parts):
        is_shown = part.type == "text" and not _is_typed(part) and not (part.ignored and view.as_sent)
        if is_shown and part.text and part.text.strip():
            yield Turn(Kind.INJECTED, f"{key}.i{at}", part.text, message.time_ms)


def _prompt(key: str, message: Message, view: View) -> Turn | None:
    typed = [part for part in message.parts if _is_typed(part)]
    stored = "\n\n".join(part.text for part in typed if part.text)
    images = tuple(_image(part) for part in message.parts if part.type == "file")
    turn = Turn(view.prompt_kind, key, stored, message.time_ms, images=images, skill=message.skill)
    if marks := next((part.metadata for part in message.parts if part.metadata and part.metadata.sessionferry), None):
        turn.skill = text(marks.mark("skill")) or None
        return provenance.restore(turn, marks.mark("text"))
    if delegated := next((part for part in message.parts if part.type == "subtask" and part.command), None):
        turn.text, turn.skill, stored = f"/{delegated.command}", delegated.command, delegated.prompt or ""
    else:
        _unwrap(turn)
    turn.raw_text = stored if stored and stored != turn.text else None
    return turn if turn.text.strip() or turn.images else None


def _unwrap(turn: Turn) -> None:
    if lost := _LOST_ATTACHMENT.findall(turn.text):
        turn.images += tuple(Image(mime, "") for mime in lost)
        turn.text = _LOST_ATTACHMENT.sub("", turn.text).strip()
    if (quoted := _QUOTED_ARGUMENT.fullmatch(turn.text)) and " " in quoted[1]:
        # `opencode run "two words"` stores its argument in quotes.
        turn.text = quoted[1].replace('\\"', '"')
    elif footer := _SKILL_FOOTER.search(turn.text):
        # `/skill arguments` is stored as the skill's text, this footer, and the arguments.
        turn.skill = folder_name(footer[1])
        turn.text = f"/{turn.skill} {turn.text[footer.end() :].strip()}".rstrip()


def _image(part: Part) -> Image:
    mime, url = part.mime or "application/octet-stream", part.url or part.uri or ""
    header, _, inline = url.partition(",")
    data = inline if header.startswith("data:") and header.endswith(";base64") else text(part.data)
    return Image(mime, data if mime.startswith("image/") else "")


def _reply_turns(key: str, message: Message, view: View) -> Iterator[Turn]:
    """In the stored order, except that calls made together come before their results."""
    results: list[Turn] = []
    texts = calls = 0
    for at, part in enumerate(message.parts):
        if part.type == "tool" and part.state:
            calls += 1
            call = _call(f"{key}.c{calls}", part, part.state, message, view)
            yield call
            if part.state.status in ("completed", "error"):
                results.append(_result(f"{key}.r{calls}", call, part, part.state, view))
        elif not part.text or part.text.isspace():
            continue
        elif part.type == "text":
            yield from results
            results, texts = [], texts + 1
            turn = Turn(Kind.ASSISTANT, f"{key}.t{texts}", part.text, message.time_ms)
            yield provenance.restore(turn, part.metadata.mark("text")) if part.metadata else turn
        elif part.type == "reasoning" and not view.brief:
            yield Turn(Kind.REASONING, f"{key}.i{at}", part.text, message.time_ms)
    yield from results


def _call(turn_id: str, part: Part, state: ToolState, message: Message, view: View) -> Turn:
    name = part.tool or part.name or "unknown"
    metadata, times = state.metadata or _NO_METADATA, state.time or part.time or _NO_TIMES
    turn = Turn(Kind.TOOL_CALL, turn_id, call_id=part.callID or part.id or turn_id)
    turn.time_ms = parse_ms(times.start or times.created) or message.time_ms
    if not view.brief or tools.may_load_skill(name, state.input):
        turn.call = tools.call_of(name, ANY.decode_or(state.input))
        turn.skill = tools.skill_loaded_by(turn.call)
    if name in tools.SUBAGENT_TOOLS:
        turn.subagent_id = text(metadata.sessionId or metadata.sessionID) or None
    return provenance.restore(turn, metadata.mark("call"))


def _result(turn_id: str, call: Turn, part: Part, state: ToolState, view: View) -> Turn:
    metadata, times = state.metadata or _NO_METADATA, state.time or part.time or _NO_TIMES
    turn = Turn(Kind.TOOL_RESULT, turn_id, call_id=call.call_id, subagent_id=call.subagent_id)
    turn.time_ms = parse_ms(times.end or times.completed) or call.time_ms
    turn.failed = state.status == "error" or (isinstance(metadata.exit, int) and metadata.exit != 0)
    if view.as_sent and times.compacted:
        turn.text = _CLEARED_OUTPUT
    elif not view.brief:
        items = records.PARTS.decode_or(state.content or state.attachments, [])
        turn.text = _output(state, items)
        if metadata.outputPath or metadata.truncated:
            turn.text = whole_output(view.data_folder, metadata.outputPath, turn.text)
        turn.images = tuple(_image(item) for item in items if item.type == "file")
    return provenance.restore(turn, metadata.mark("result"))


def _output(state: ToolState, items: list[Part]) -> str:
    error = ANY.decode_or(state.error)
    pieces = [text(ANY.decode_or(state.output)), *(item.text for item in items if item.type == "text")]
    pieces.append(text(error.get("message") if isinstance(error, dict) else error))
    return "\n".join(filter(None, pieces))
