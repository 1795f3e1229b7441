"""Turns as a page shows them: each tool call together with its result, and its edits as diffs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from msgspec import Struct

from sessionferry.find.transcript import ExportedImage, ExportedTurn, FileChange
from sessionferry.model import Kind

_LONGEST_WAIT = 200
"""Turns to hold back for a result that may never come."""
_MOST_COMPARED_LINES = 1_500
_BITMAPS = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


class Entry(Struct):
    turn: ExportedTurn
    result: ExportedTurn | None = None
    opens_reply: bool = False
    """The first thing that the agent said or did after a prompt."""

    @property
    def failed(self) -> bool:
        return (self.result or self.turn).failed

    @property
    def subagent_id(self) -> str | None:
        return self.turn.subagent_id or (self.result.subagent_id if self.result else None)


def entries(turns: Iterable[ExportedTurn]) -> Iterator[Entry]:
    held: list[Entry] = []
    unanswered: dict[str | None, Entry] = {}
    was_prompted = False
    for turn in turns:
        if turn.kind == Kind.TOOL_RESULT and turn.call_id in unanswered:
            unanswered.pop(turn.call_id).result = turn
        else:
            held.append(Entry(turn, opens_reply=was_prompted and turn.role in ("assistant", "tool")))
            was_prompted = turn.role == "user" or (was_prompted and turn.role == "system")
            if turn.kind == Kind.TOOL_CALL:
                unanswered[turn.call_id] = held[-1]
        if not unanswered or len(held) > _LONGEST_WAIT:
            yield from held
            held, unanswered = [], {}
    yield from held


class DiffLine(NamedTuple):
    change: Literal["same", "removed", "added"]
    text: str


class Diff(NamedTuple):
    path: str
    lines: list[DiffLine]

    @property
    def added(self) -> int:
        return sum(line.change == "added" for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.change == "removed" for line in self.lines)


def diff(change: FileChange) -> Diff:
    old, new = (change.old or "").splitlines(), change.new.splitlines()
    is_comparable = len(old) + len(new) <= _MOST_COMPARED_LINES
    blocks = SequenceMatcher(None, old, new).get_opcodes() if is_comparable else [("replace", 0, len(old), 0, len(new))]
    lines: list[DiffLine] = []
    for verb, old_start, old_end, new_start, new_end in blocks:
        lines += [DiffLine("same" if verb == "equal" else "removed", text) for text in old[old_start:old_end]]
        lines += [DiffLine("added", text) for text in new[new_start:new_end] if verb != "equal"]
    return Diff(change.path, lines)


def shown_texts(turn: ExportedTurn) -> list[str]:
    """What turns.html shows of it once it is unfolded."""
    if not turn.tool:
        return [turn.raw_text if turn.kind == Kind.INJECTED else turn.text]
    if turn.tool.changes:
        return [turn.tool.summary, *(line.text for change in turn.tool.changes for line in diff(change).lines)]
    return [turn.text.partition("\n")[2]]


def image_address(image: ExportedImage) -> str | None:
    """None for what cannot be shown safely, such as SVG, which can hold scripts."""
    if image.media_type in _BITMAPS and _BASE64.fullmatch(image.data):
        return f"data:{image.media_type};base64,{image.data}"
    return None
