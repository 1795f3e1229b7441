"""Fitting a conversation into a model's context, in one pass and in memory no larger than a few times the result."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.writing import Message, Prompt, Reply, ToolUse
from sessionferry.model import ASSISTANT, FILLER, INJECTED, UNNUMBERED, Turn
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.operations.handoff.note import Digest
from sessionferry.operations.handoff.types import Losses, LossKind
from sessionferry.redact import end_of, start_of

_TOKENS_PER_TURN = 8
_TOKENS_PER_IMAGE = 1600
_OLD_OUTPUT_TOKENS = 100
_OLD_TEXT_TOKENS = 250
_SHORT_PROMPT_TOKENS, _SHORTEST_PROMPT_TOKENS = 100, 40
_MARK_TOKENS = 14
_ANNOUNCEMENT_TOKENS = 60

# Shares of the room.
_RECENT, _MOST_RECENT = 1 / 3, 1 / 8
_GIANT, _GIANT_PROMPT = 1 / 4, 1 / 2

_SLICE_LENGTH = 1 << 20  # An output can be 50 MB, which is not to be copied whole.
_KEY_PROMPT_WEIGHT = 4
"""The first and the newest prompt, which state the goal and the task at hand, may stay so much longer than others."""


def tokens_of(turn: Turn) -> int:
    return _tokens_in(turn.body) + _TOKENS_PER_TURN + _TOKENS_PER_IMAGE * len(turn.images)


def _tokens_in(text: str) -> int:
    """A cautious guess, without a tokenizer: 3.5 ASCII characters to a token, and about one per Chinese character."""
    parts = () if text.isascii() else (text[at : at + _SLICE_LENGTH] for at in range(0, len(text), _SLICE_LENGTH))
    extra_bytes = sum(len(part.encode("utf-8", "replace")) - len(part) for part in parts)
    return int((len(text) + 1.25 * extra_bytes) / 3.5)


class Room(Struct):
    tokens: float
    turns: float
    """Infinite where there is no limit."""


class _Piece(Struct, gc=False):
    """What stays or goes as one: a text, or a result with its call."""

    turn: Turn
    call: Turn | None
    message: int
    tokens: int
    turns: int
    start: float
    """The share of the room that all earlier pieces would take."""
    ends: tuple[str, str, int] | None = None
    """Once it is cut: the start and the end that are left, and the length that it had."""


class _Rung(NamedTuple):
    """One way to make room, and the numbers of the pieces that it has yet to be tried on, oldest first."""

    act: Callable[[int], None]
    waiting: deque[int]
    removes: bool = False
    spares_recent: bool = True


class Fitter:
    """Gives up what matters least first: see `_ladder`. Prompts are shortened after all that, and left out last."""

    def __init__(self, room: Room, losses: Losses, digest: Digest, attachments: Attachments) -> None:
        self.is_cut = False
        self._room = Room(max(room.tokens, 1), room.turns)
        self._losses, self._digest, self._attachments = losses, digest, attachments
        self._pieces: dict[int, _Piece] = {}
        self._prompts: deque[int] = deque()
        self._count = self._tokens = self._turns = 0
        self._end = 0.0
        self._giant = giant = self._room.tokens * _GIANT
        self._outputs = _Rung(partial(self._cut, tokens=_OLD_OUTPUT_TOKENS), deque())
        self._giants = _Rung(partial(self._cut_or_omit, tokens=giant), deque(), spares_recent=False)
        self._uses = _Rung(self._omit, deque(), removes=True)
        self._remarks = _Rung(self._omit, deque(), removes=True)
        self._pictures = _Rung(self._drop_images, deque())
        self._giant_prompts = _Rung(
            partial(self._cut, tokens=self._room.tokens * _GIANT_PROMPT), deque(), spares_recent=False
        )
        self._texts = _Rung(partial(self._cut, tokens=_OLD_TEXT_TOKENS), deque())
        self._replies = _Rung(self._omit, deque(), removes=True)
        self._material = _Rung(self._omit, deque(), removes=True)
        self._ladder = (
            self._outputs, self._giants, self._uses, self._remarks, self._pictures, self._giant_prompts, self._texts,
            self._replies, self._material,
        )  # fmt: skip

    def take(self, messages: Iterable[Message]) -> None:
        for number, message in enumerate(messages):
            if isinstance(message, Prompt):
                self._add_prompt(number, message.turn)
            else:
                self._add_reply(number, message)
            if self._is_over():
                self._climb(_RECENT)
                if self._tokens > 4 * self._room.tokens:  # Only prompts can pile up like that.
                    self._shorten_prompts(_SHORTEST_PROMPT_TOKENS, 2 * self._room.tokens)
                    self._omit_prompts(3 * self._room.tokens)

    def make_room(self, beside: Room) -> bool:
        """Fit what was taken into the room, together with so much else. Returns whether anything had to give way."""
        before = (self._tokens, self._turns)
        self._tokens, self._turns = self._tokens + int(beside.tokens), self._turns + int(beside.turns)
        self._climb(_RECENT)
        self._climb(_MOST_RECENT)
        self._shorten_prompts(_SHORT_PROMPT_TOKENS, self._room.tokens)
        self._climb(0)
        self._shorten_prompts(_SHORTEST_PROMPT_TOKENS, self._room.tokens)
        self._omit_prompts(self._room.tokens)
        self._tokens, self._turns = self._tokens - int(beside.tokens), self._turns - int(beside.turns)
        return (self._tokens, self._turns) != before

    def result(self) -> list[Message]:
        for piece in self._pieces.values():
            self._losses[LossKind.OUTPUT_SHORTENED if piece.call else LossKind.TEXT_SHORTENED] += piece.ends is not None
        return [_joined(list(pieces)) for _, pieces in groupby(self._pieces.values(), lambda piece: piece.message)]

    def _add_prompt(self, message: int, turn: Turn) -> None:
        number, tokens = self._add(message, turn, None)
        if turn.images:
            self._pictures.waiting.append(number)
        if turn.kind is INJECTED:
            self._enlist(number, tokens, self._material)
            return
        self._prompts.append(number)
        if tokens > self._room.tokens * _GIANT_PROMPT:
            self._giant_prompts.waiting.append(number)

    def _add_reply(self, message: int, reply: Reply) -> None:
        if reply.text:
            number, tokens = self._add(message, reply.text, None)
            # A run of "Let me check" without the calls would teach the model to announce work and not do it.
            with_calls = self._uses if tokens < _ANNOUNCEMENT_TOKENS else self._remarks
            self._enlist(number, tokens, with_calls if reply.uses else self._replies)
        for use in reply.uses:
            self._enlist(*self._add(message, use.result, use.call), self._uses)

    def _add(self, message: int, turn: Turn, call: Turn | None) -> tuple[int, int]:
        tokens, turns = tokens_of(turn), 1
        if call and call.call:  # A patch becomes a call and a result for each of its actions.
            turns = 2 * max(len(call.call.actions), 1)
            tokens += tokens_of(call) + (turns - 2) * (_TOKENS_PER_TURN + _MARK_TOKENS)
        self._count += 1
        self._pieces[self._count] = _Piece(turn, call, message, tokens, turns, self._end)
        self._tokens += tokens
        self._turns += turns
        self._end += max(min(tokens / self._room.tokens, _GIANT), turns / self._room.turns)
        return self._count, tokens

    def _enlist(self, number: int, tokens: int, last_rung: _Rung) -> None:
        last_rung.waiting.append(number)
        if tokens > 2 * _OLD_OUTPUT_TOKENS:
            (self._outputs if last_rung is self._uses else self._texts).waiting.append(number)
        if tokens > self._giant:
            self._giants.waiting.append(number)

    def _is_over(self) -> bool:
        return self._tokens > self._room.tokens or self._turns > self._room.turns

    def _climb(self, recent: float) -> None:
        """Spares the newest pieces, as far as they take no more than the share `recent` of the room."""
        for act, waiting, removes, spares_recent in self._ladder:
            while waiting:
                if piece := self._pieces.get(waiting[0]):
                    if not (self._tokens > self._room.tokens or (removes and self._turns > self._room.turns)):
                        break
                    if spares_recent and self._end - piece.start <= recent:
                        break
                    if removes and waiting[0] == self._count and piece.turn.kind is ASSISTANT:
                        break  # The last words say where the work stands.
                    act(waiting[0])
                waiting.popleft()

    def _shorten_prompts(self, shortest: int, allowed: float) -> None:
        """The longest ones, all to the greatest length that fits."""
        if self._tokens <= allowed or not self._prompts:
            return
        weights = dict.fromkeys(self._prompts, 1)
        weights[self._prompts[0]] = weights[self._prompts[-1]] = _KEY_PROMPT_WEIGHT

        def tokens_at(limit: int) -> int:
            return self._tokens - sum(max(self._pieces[at].tokens - limit * each, 0) for at, each in weights.items())

        limit = max(bisect_right(range(int(allowed)), allowed, key=tokens_at) - 1, shortest)
        for number, weight in weights.items():
            if self._tokens > allowed:
                self._cut(number, limit * weight)

    def _omit_prompts(self, allowed: float) -> None:
        """Even their first words do not all fit."""
        while len(self._prompts) > 2 and (self._tokens > allowed or self._turns > self._room.turns):
            self._omit(self._prompts[1])
            del self._prompts[1]

    def _omit(self, number: int) -> None:
        piece = self._pieces.pop(number)
        self.is_cut = True
        self._tokens -= piece.tokens
        self._turns -= piece.turns
        if piece.call:
            self._digest.add(piece.call, piece.turn)
        else:
            self._attachments.leave(piece.turn, piece.turn.images)
        kind = LossKind.MATERIAL_OMITTED if piece.turn.kind in UNNUMBERED else LossKind.TURN_OMITTED
        self._losses[kind] += (piece.turn.origin != FILLER) + (piece.call is not None)

    def _drop_images(self, number: int) -> None:
        piece = self._pieces[number]
        self._change(piece, self._attachments.leave(piece.turn, piece.turn.images))

    def _cut_or_omit(self, number: int, tokens: float) -> None:
        """A call's input cannot be cut without making it another call."""
        call = self._pieces[number].call
        if call and tokens_of(call) > 2 * tokens:
            self._omit(number)
        else:
            self._cut(number, tokens)

    def _cut(self, number: int, tokens: float) -> None:
        """Output keeps its start and loses its images. A text also keeps its end, where a question follows a paste."""
        piece = self._pieces[number]
        turn, is_output = piece.turn, piece.call is not None
        wanted = max(tokens - _TOKENS_PER_TURN - _MARK_TOKENS, 0)
        head, tail, length = piece.ends or (turn.text, turn.text, len(turn.text))
        if _tokens_in(turn.text) > wanted + 2 * _MARK_TOKENS:
            has_tail = not is_output and wanted > _SHORT_PROMPT_TOKENS
            head = _part_within(start_of, head, wanted * 0.75 if has_tail else wanted)
            tail = _part_within(end_of, tail, wanted * 0.25) if has_tail else ""
            if (line_end := head.rfind("\n")) > len(head) // 2:
                head = head[:line_end]
        elif is_output and turn.images:
            tail = ""
        else:
            return
        if piece.call:
            self._digest.add(piece.call, turn)
        images = () if is_output else turn.images
        what = f"{length - len(head) - len(tail)} characters" + (" and images" if images != turn.images else "")
        piece.ends = head, tail, length
        text = f"{head}\n[sessionferry: {what} left out]\n{tail}".rstrip("\n")
        self._change(piece, replace(turn, text=text, raw_text=None, images=images))

    def _change(self, piece: _Piece, turn: Turn) -> None:
        saved = tokens_of(piece.turn) - tokens_of(turn)
        self.is_cut, piece.turn = True, turn
        piece.tokens -= saved
        self._tokens -= saved


def _part_within(part_of: Callable[[str, int], str], text: str, tokens: float) -> str:
    part = part_of(text, int(tokens * 3.5))
    while (found := _tokens_in(part)) > tokens:
        part = part_of(part, int(len(part) * tokens / found))
    return part


def _joined(pieces: list[_Piece]) -> Message:
    first = pieces[0]
    if first.call is None and first.turn.kind is not ASSISTANT:
        return Prompt(first.turn)
    return Reply(None if first.call else first.turn, [ToolUse(each.call, each.turn) for each in pieces if each.call])
