"""One conversation's turns, numbered and masked, for `show` and `export`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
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
from sessionferry.notices import Notice, notice, texts
from sessionferry.redact import Numbering, mask_counted, mask_data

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
ROLES = (*dict.fromkeys(_ROLE_OF_KIND.values()), "all")
_MASKED_PAST_A_CUT = 1 << 20
"""Far more than any secret's length. The rest of a cut result is not masked, which would copy all of it."""
_HEADER_BYTES, _HEADING_BYTES = 500, 130
_NUMBER = r"-?[0-9]{1,18}"


class FileChange(Struct, rename="camel"):
    """What a call wrote into a file."""

    path: str
    old: str | None
    """None for a file that is written whole."""
    new: str


class FileMove(Struct):
    """A file that a call moved."""

    path: str
    to: str


class ExportedTool(Struct, rename="camel", omit_defaults=True):
    """A tool call, or the call that a result answers."""

    name: str
    kind: str
    summary: str
    """The command, the path or the like, on one line."""
    input: dict[str, Any]
    changes: list[FileChange] = []
    deleted: list[str] = []
    moved: list[FileMove] = []


class ExportedImage(Struct, rename="camel"):
    """An image that belongs to a turn."""

    media_type: str
    data: str
    """Base64; empty if the store does not hold it."""


class AnsweredCall(Struct, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    turn_index: int | None = None
    turn_id: str
    name: str


class ExportedTurn(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """One turn of an export."""

    turn_index: int | None = None
    """Reasoning, injected context and rewound turns have none."""
    turn_id: str
    role: str
    kind: str
    timestamp_ms: int | None = None
    text: str
    raw_text: str
    """With the agent's wrappers."""
    tool: ExportedTool | None = None
    call_id: str | None = None
    answers: AnsweredCall | None = None
    """On a result: its call."""
    failed: bool = False
    rewound: bool = False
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

    def shortened(self, limit: int, cut_before: int = 0) -> ExportedTurn:
        """With tool text cut after `limit` characters; 0 cuts nothing."""
        if self.role != "tool" or not limit:
            return self
        cut = cut_before + max(0, len(self.text) - limit)
        return (
            replace(self, text=self.text[:limit], raw_text=self.raw_text[:limit], cut_characters=cut) if cut else self
        )


class Export(Struct, rename="camel"):
    """A conversation, or the chosen turns of it."""

    session: Session
    turns: list[ExportedTurn]
    masked: int
    """How many secrets were masked."""
    warnings: list[str]


class _Placed(Struct, gc=False):
    turn: Turn
    index: int | None = None
    rewound: bool = False
    answers: AnsweredCall | None = None

    @property
    def is_raw(self) -> bool:
        return self.turn.kind in UNNUMBERED


class Transcript:
    """Streams, so that a conversation of any size can be printed."""

    def __init__(self, env: Environment, source: Source, redact: bool = True) -> None:
        self._conversation = open_conversation(source)
        require_not_excluded(env, source, self._conversation)
        self._redact = redact
        self.session = shown_session(summarize(source, self._conversation), redact)
        self.masked = 0
        """In the turns given out so far."""
        self.numbering: Numbering | None = None
        """Set it to have each turn's masks numbered. It then holds the secrets of the turn given out last."""
        self._page_notices: list[Notice] = []

    @property
    def warnings(self) -> list[str]:
        return [*self._conversation.damage.notes, *texts(self._page_notices)]

    @property
    def notices(self) -> list[Notice]:
        return [*self._conversation.damage.notices, *self._page_notices]

    def turns(self, raw: bool = False, start: int = 0, stop: int | None = None) -> Iterator[ExportedTurn]:
        """From turn index `start` up to `stop`. With `raw`, also the reasoning and injected context ahead of each."""
        return map(self._exported, _wanted(self._between(start, stop, include_rewound=False), ROLES, raw))

    def turns_where(self, test: Callable[[Turn], bool]) -> Iterator[ExportedTurn]:
        """Reasoning and injected context too. `test` sees each turn unmasked, and only those that pass are masked."""
        return (self._exported(each) for each in self._placed(include_rewound=False) if test(each.turn))

    def select(
        self,
        turn: int | str | None = None,
        *,
        context: int = 0,
        roles: Collection[str] = (),
        raw: bool = False,
        include_rewound: bool = False,
        max_tool_chars: int = 0,
        max_bytes: int = 0,
    ) -> Iterator[ExportedTurn]:
        """`turn` is an index, an id or a range `A..B`. A choice that cannot be met fails before the first turn."""
        roles = _known_roles(roles)
        if turn is None:
            placed = self._between(0, None, include_rewound)
        elif found := self._range_of(turn):
            placed = self._between(max(0, found.start - context), found.stop + context, include_rewound)
        else:
            placed = self._around_rewound(str(turn), context)
        turns = (self._cut(each, max_tool_chars) for each in _wanted(placed, roles, raw))
        return self._page(turns, max_bytes, raw) if max_bytes else turns

    def _page(self, turns: Iterator[ExportedTurn], max_bytes: int, raw: bool) -> Iterator[ExportedTurn]:
        """The first turns, for a reader with a small context. One that would not fit any page is cut."""
        room = whole = max(max_bytes - _HEADER_BYTES, 2 * _HEADING_BYTES)
        for turn in turns:
            stored = (turn.raw_text if raw else turn.text).encode(errors="replace")
            name = turn.turn_id if turn.turn_index is None else turn.turn_index
            if len(stored) + _HEADING_BYTES > room:
                if room < whole:
                    self._page_notices.append(
                        notice("page_full", "The page is full. The next starts with --turn {turn}..", turn=name)
                    )
                    return
                start = stored[: room - _HEADING_BYTES].decode(errors="ignore")
                turn = replace(turn, text=start, raw_text=start)
                template = "Turn {turn} is cut to fit the page. --turn {turn} alone prints it whole."
                self._page_notices.append(notice("page_cut", template, turn=name))
            room -= len(stored) + _HEADING_BYTES
            yield turn

    def outline(self, raw: bool = False) -> Iterator[Turn]:
        """The numbered turns, or with `raw` all, quickly and unmasked: for their kinds and ids, not for showing."""
        return (each for each in self._conversation.history() if raw or each.kind not in UNNUMBERED)

    def index_of(self, turn: int | str) -> int:
        """A turn's index, given that or its id."""
        if found := self._range_of(turn):
            return found.start
        raise self._no_such(turn)

    def _range_of(self, turn: int | str) -> range | None:
        """None for an id that the history does not have."""
        indexes = range(self.session.turn_count)
        if re.fullmatch(_NUMBER, str(turn)):
            found = indexes[int(turn) :][:1] if int(turn) >= -len(indexes) else None
        elif ends := re.fullmatch(rf"({_NUMBER})?\.\.({_NUMBER})?", str(turn)):
            found = indexes[int(ends[1] or 0) : int(ends[2] or -1) + 1 or None]
        else:
            return next((range(at, at + 1) for at, each in enumerate(self.outline()) if each.id == turn), None)
        if not found:
            raise self._no_such(turn)
        return found

    def _no_such(self, turn: int | str) -> SessionsError:
        return failure(
            Code.NOT_FOUND,
            "no_such_turn",
            "Conversation {id} has no turn {turn}.",
            "It has {count:turn}, numbered from 0. A range runs upwards, as in 2..5 or -3..",
            id=self.session.session_id,
            turn=str(turn),
            count=self.session.turn_count,
        )

    def _between(self, start: int, stop: int | None, include_rewound: bool) -> Iterator[_Placed]:
        """A turn without an index goes with the next one that has one, or with the last."""
        index = 0
        for each in self._placed(include_rewound):
            if index >= start:
                yield each
            index += each.index is not None
            if stop is not None and index >= stop and stop < self.session.turn_count:
                return

    def _around_rewound(self, turn_id: str, context: int) -> Iterator[_Placed]:
        """Its neighbours are whatever was said before and after it, rewound or not."""
        said = (each for each in self._placed(include_rewound=True) if not each.is_raw)
        middle = next((at for at, each in enumerate(said) if each.turn.id == turn_id), None)
        if middle is None:
            raise self._no_such(turn_id)
        return _near(self._placed(include_rewound=True), middle, context)

    def _placed(self, include_rewound: bool) -> Iterator[_Placed]:
        history = _paired(_numbered(self._conversation.history()))
        if not include_rewound:
            return history
        return _by_time(history, _paired(_Placed(each, rewound=True) for each in self._conversation.rewound()))

    def _cut(self, placed: _Placed, limit: int) -> ExportedTurn:
        turn, room = placed.turn, limit + _MASKED_PAST_A_CUT
        if limit and turn.kind is Kind.TOOL_RESULT and len(turn.text) > room:
            start = replace(turn, text=turn.text[:room], raw_text=turn.raw_text and turn.raw_text[:room])
            return self._exported(replace(placed, turn=start)).shortened(limit, len(turn.text) - room)
        return self._exported(placed).shortened(limit)

    def _exported(self, placed: _Placed) -> ExportedTurn:
        turn = placed.turn
        if self.numbering:
            self.numbering = {}
        tool = self._tool(turn.call) if turn.call else None
        text, count = self._masked(turn.text)
        raw_text, raw_count = (text, count) if turn.raw_text is None else self._masked(turn.raw_text)
        self.masked += max(count, raw_count)
        if tool:
            text = raw_text = ToolCall(tool.name, tool.input).as_text()
        return ExportedTurn(
            turn_index=placed.index,
            turn_id=turn.id,
            role=_ROLE_OF_KIND[turn.kind],
            kind=turn.kind.value,
            timestamp_ms=turn.time_ms,
            text=text,
            raw_text=raw_text,
            tool=tool,
            call_id=turn.call_id or None,
            answers=placed.answers,
            failed=turn.failed,
            rewound=placed.rewound,
            images=[ExportedImage(image.media_type, image.base64) for image in turn.images],
            subagent_id=turn.subagent_id,
            copy_of=None if turn.origin == FILLER else turn.origin,
            model=turn.model,
            usage=turn.usage,
        )

    def _tool(self, call: ToolCall) -> ExportedTool:
        arguments, count = mask_data(call.input, self.numbering) if self._redact else (call.input, 0)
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
        return mask_counted(text, self.numbering) if self._redact else (text, 0)


def _known_roles(roles: Collection[str]) -> Collection[str]:
    roles = [roles] if isinstance(roles, str) else roles
    for unknown in set(roles) - set(ROLES):
        hint = "Choose from {roles}."
        raise failure(Code.USAGE, "unknown_role", "There is no role {role!r}.", hint, role=unknown, roles=ROLES)
    return roles if roles and "all" not in roles else ROLES


def _wanted(placed: Iterable[_Placed], roles: Collection[str], raw: bool) -> Iterator[_Placed]:
    return (each for each in placed if (raw or not each.is_raw) and _ROLE_OF_KIND[each.turn.kind] in roles)


def _numbered(history: Iterable[Turn]) -> Iterator[_Placed]:
    index = 0
    for turn in history:
        is_numbered = turn.kind not in UNNUMBERED
        yield _Placed(turn, index if is_numbered else None)
        index += is_numbered


def _paired(placed: Iterable[_Placed]) -> Iterator[_Placed]:
    waiting: dict[str, AnsweredCall] = {}
    for each in placed:
        turn = each.turn
        if turn.call and turn.call_id:
            waiting[turn.call_id] = AnsweredCall(turn_index=each.index, turn_id=turn.id, name=turn.call.name)
        elif turn.call_id:
            each.answers = waiting.pop(turn.call_id, None)
        yield each


def _by_time(history: Iterable[_Placed], rewound: Iterator[_Placed]) -> Iterator[_Placed]:
    """Each rewound turn ahead of the first turn that came after it. Where times are unknown, they come last."""
    waiting, waiting_ms = next(rewound, None), None
    for each in history:
        while waiting and (waiting_ms := waiting.turn.time_ms or waiting_ms) and waiting_ms < (each.turn.time_ms or 0):
            yield waiting
            waiting = next(rewound, None)
        yield each
    if waiting:
        yield waiting
        yield from rewound


def _near(placed: Iterable[_Placed], middle: int, context: int) -> Iterator[_Placed]:
    at = 0
    for each in placed:
        if at >= middle - context:
            yield each
        at += not each.is_raw
        if at > middle + context:
            return


def _subject(action: Action) -> str:
    if isinstance(action, Move):
        return f"{action.path} → {action.to}"
    return action.command if isinstance(action, Shell) else action.path


def export(
    session: str,
    *,
    turn: int | str | None = None,
    context: int = 0,
    roles: Collection[str] = (),
    raw: bool = False,
    include_rewound: bool = False,
    max_bytes: int = 0,
    redact: bool = True,
    env: Environment | None = None,
) -> Export:
    """A whole conversation, or only `turn` with `context` turns on each side, and only `roles` of those.

    `turn` is an index, an id, or a range such as "2..5" or "-3..", which includes both ends. Negative indexes count
    from the end. `raw` adds reasoning and injected text. With `max_bytes`, the turns stop at about so much text.
    """
    env = env or Environment.current()
    transcript = Transcript(env, locate(env, session), redact)
    turns = list(
        transcript.select(
            turn, context=context, roles=roles, raw=raw, include_rewound=include_rewound, max_bytes=max_bytes
        )
    )
    return Export(transcript.session, turns, transcript.masked, transcript.warnings)
