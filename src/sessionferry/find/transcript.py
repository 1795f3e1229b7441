"""One conversation's turns, numbered and masked, for `show` and `export`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate, open_conversation, require_not_excluded
from sessionferry.find.masking import shown_session
from sessionferry.index.digest import summarize
from sessionferry.index.records import Session
from sessionferry.model import (
    FILLER,
    UNNUMBERED,
    Action,
    Delete,
    Edit,
    Kind,
    Move,
    Shell,
    Source,
    ToolCall,
    Turn,
    Usage,
    Write,
)
from sessionferry.redact import mask_counted, mask_data

_ROLE_OF_KIND = {
    Kind.USER: "user",
    Kind.DELEGATION: "user",
    Kind.ASSISTANT: "assistant",
    Kind.REASONING: "assistant",
    Kind.TOOL_CALL: "tool",
    Kind.TOOL_RESULT: "tool",
    Kind.COMPACTION: "system",
    Kind.INJECTED: "system",
}


class FileChange(Struct, rename="camel"):
    path: str
    old: str | None
    """None for a file that is written whole."""
    new: str


class FileMove(Struct):
    path: str
    to: str


class ExportedTool(Struct, rename="camel", omit_defaults=True):
    name: str
    kind: str
    summary: str
    """The command, the path or the like, on one line."""
    input: dict[str, Any]
    changes: list[FileChange] = []
    deleted: list[str] = []
    moved: list[FileMove] = []


class ExportedImage(Struct, rename="camel"):
    media_type: str
    data: str
    """Base64; empty if the store does not hold it."""


class ExportedTurn(Struct, kw_only=True, rename="camel", omit_defaults=True):
    turn_index: int | None = None
    """Reasoning and injected context have none."""
    turn_id: str
    role: str
    kind: str
    timestamp_ms: int | None = None
    text: str
    raw_text: str
    """With the agent's wrappers."""
    tool: ExportedTool | None = None
    call_id: str | None = None
    failed: bool = False
    images: list[ExportedImage] = []
    subagent_id: str | None = None
    copy_of: str | None = None
    """`AGENT:TURN_ID` of the turn that a hand-off or a fork copied."""
    model: str | None = None
    """That wrote it."""
    usage: Usage | None = None
    """On one turn of each reply: what the whole reply cost."""
    cut_characters: int = 0
    """Left out of `text`, if that was asked for."""

    def shortened(self, limit: int) -> ExportedTurn:
        """With tool text cut after `limit` characters; 0 cuts nothing."""
        if self.role != "tool" or not 0 < limit < len(self.text):
            return self
        return replace(
            self, text=self.text[:limit], raw_text=self.raw_text[:limit], cut_characters=len(self.text) - limit
        )


class Export(Struct, rename="camel"):
    session: Session
    turns: list[ExportedTurn]
    masked: int
    """How many secrets were masked."""
    warnings: list[str]


class Transcript:
    """Streams, so that a conversation of any size can be printed."""

    def __init__(self, env: Environment, source: Source, redact: bool = True) -> None:
        self._conversation = open_conversation(source)
        require_not_excluded(env, source, self._conversation)
        self._redact = redact
        self.session = shown_session(summarize(source, self._conversation), redact)
        self.masked = 0
        """In the turns given out so far."""

    @property
    def warnings(self) -> list[str]:
        return self._conversation.damage.notes

    def turns(self, raw: bool = False, start: int = 0, stop: int | None = None) -> Iterator[ExportedTurn]:
        """From turn index `start` up to `stop`. With `raw`, also the reasoning and injected context ahead of each."""
        index = 0
        for turn in self._conversation.history():
            is_numbered = turn.kind not in UNNUMBERED
            if index >= start and (raw or is_numbered):
                yield self._exported(turn, index if is_numbered else None)
            index += is_numbered
            if stop is not None and index >= stop and stop < self.session.turn_count:
                return

    def outline(self) -> Iterator[Turn]:
        """The numbered turns, quickly and unmasked: for their kinds and ids, not for showing."""
        return (each for each in self._conversation.history() if each.kind not in UNNUMBERED)

    def index_of(self, turn: int | str) -> int:
        """A turn's index, given that or its id."""
        count = self.session.turn_count
        if isinstance(turn, int) or (turn.isascii() and turn.isdigit() and len(turn) < 10):
            if 0 <= int(turn) < count:
                return int(turn)
        else:
            for index, each in enumerate(self.outline()):
                if each.id == turn:
                    return index
        raise failure(
            Code.NOT_FOUND,
            "no_such_turn",
            "Conversation {id} has no turn {turn}.",
            "It has {count:turn}, numbered from 0.",
            id=self.session.session_id,
            turn=str(turn),
            count=count,
        )

    def around(self, turn: int | str | None, context: int = 0, raw: bool = False) -> Iterator[ExportedTurn]:
        if turn is None:
            return self.turns(raw)
        index = self.index_of(turn)
        return self.turns(raw, max(0, index - context), index + context + 1)

    def _exported(self, turn: Turn, index: int | None) -> ExportedTurn:
        tool = self._tool(turn.call) if turn.call else None
        text, count = self._masked(turn.text)
        raw_text, raw_count = (text, count) if turn.raw_text is None else self._masked(turn.raw_text)
        self.masked += max(count, raw_count)
        if tool:
            text = raw_text = ToolCall(tool.name, tool.input).as_text()
        return ExportedTurn(
            turn_index=index,
            turn_id=turn.id,
            role=_ROLE_OF_KIND[turn.kind],
            kind=turn.kind.value,
            timestamp_ms=turn.time_ms,
            text=text,
            raw_text=raw_text,
            tool=tool,
            call_id=turn.call_id or None,
            failed=turn.failed,
            images=[ExportedImage(image.media_type, image.base64) for image in turn.images],
            subagent_id=turn.subagent_id,
            copy_of=None if turn.origin == FILLER else turn.origin,
            model=turn.model,
            usage=turn.usage,
        )

    def _tool(self, call: ToolCall) -> ExportedTool:
        arguments, count = mask_data(call.input) if self._redact else (call.input, 0)
        self.masked += count
        changes = [
            FileChange(action.path, self._masked(action.old)[0], self._masked(action.new)[0])
            if isinstance(action, Edit)
            else FileChange(action.path, None, self._masked(action.content)[0])
            for action in call.actions
            if isinstance(action, Edit | Write)
        ]
        subjects = dict.fromkeys([*map(_subject, call.actions), *call.other_changes])
        subject = self._masked(", ".join(subjects))[0] or next(
            (v for v in arguments.values() if isinstance(v, str)), ""
        )
        return ExportedTool(
            name=call.name,
            kind=call.kind.value,
            summary=" ".join(subject[:1000].split())[:200],
            input=arguments,
            changes=changes,
            deleted=[action.path for action in call.actions if isinstance(action, Delete)],
            moved=[FileMove(action.path, action.to) for action in call.actions if isinstance(action, Move)],
        )

    def _masked(self, text: str) -> tuple[str, int]:
        return mask_counted(text) if self._redact else (text, 0)


def _subject(action: Action) -> str:
    if isinstance(action, Move):
        return f"{action.path} → {action.to}"
    return action.command if isinstance(action, Shell) else action.path


def export(
    session: str,
    *,
    turn: int | str | None = None,
    context: int = 0,
    raw: bool = False,
    redact: bool = True,
    env: Environment | None = None,
) -> Export:
    """A whole conversation, or one turn with `context` turns on each side. `raw` adds reasoning and injected text."""
    env = env or Environment.current()
    transcript = Transcript(env, locate(env, session), redact)
    turns = list(transcript.around(turn, context, raw))
    return Export(transcript.session, turns, transcript.masked, transcript.warnings)
