"""Telling what the person typed from what OpenCode puts in the user's seat."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sessionferry.agents.kit import provenance
from sessionferry.agents.opencode.messages import Message
from sessionferry.agents.opencode.records import Part
from sessionferry.model import Image, Kind, Turn
from sessionferry.paths import folder_name
from sessionferry.storage.decoding import text_at

_LOST_ATTACHMENT = re.compile(r"(?:\n\n|\A)\[Attachment unavailable after migration: [^\n]*\((?P<mime>[^()\n]*)\)\]")
_QUOTED_ARGUMENT = re.compile(r'"((?:\\"|[^"])*+)"')
_SKILL_FOOTER = re.compile(r"\nBase directory for this skill: (.+)\nRelative paths in this skill .*")


def _is_typed(part: Part) -> bool:
    return part.type == "text" and not (part.synthetic or part.ignored)


def stored_words(parts: list[Part]) -> str:
    joined = "\n\n".join(part.text for part in parts if _is_typed(part) and part.text)
    return _LOST_ATTACHMENT.sub("", joined).strip()


def turns_of(key: str, message: Message, kind: Kind, as_sent: bool) -> Iterator[Turn]:
    if turn := _prompt(key, message, kind):
        yield turn
    for at, part in enumerate(message.parts):
        is_shown = part.type == "text" and not _is_typed(part) and not (part.ignored and as_sent)
        if is_shown and part.text and part.text.strip():
            yield Turn(Kind.INJECTED, f"{key}.i{at}", part.text, message.time_ms)


def _prompt(key: str, message: Message, kind: Kind) -> Turn | None:
    typed = [part for part in message.parts if _is_typed(part)]
    stored = "\n\n".join(part.text for part in typed if part.text)
    images = tuple(image_of(part) for part in message.parts if part.type == "file")
    turn = Turn(kind, key, stored, message.time_ms, images=images, skill=message.skill)
    if marks := next((part.metadata for part in message.parts if part.metadata and part.metadata.sessionferry), None):
        turn.skill = text_at(marks.mark("skill")) or None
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


def image_of(part: Part) -> Image:
    mime, url = part.mime or "application/octet-stream", part.url or part.uri or ""
    header, _, inline = url.partition(",")
    data = inline if header.startswith("data:") and header.endswith(";base64") else text_at(part.data)
    return Image(mime, data if mime.startswith("image/") else "")
