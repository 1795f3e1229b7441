"""Fitting a conversation into a model's context, in one pass and in memory no larger than the result."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.writing import Message, Prompt, Reply, ToolUse
from sessionferry.model import FILLER, Kind, Turn
from sessionferry.operations.handoff.messages import note
from sessionferry.operations.handoff.types import Losses, LossKind
from sessionferry.redact import start_of

KEPT_OUTPUT_CHARACTERS = 300
_TOKENS_PER_TURN = 8
_TOKENS_PER_IMAGE = 1600
_NOTE_TOKENS = 100
_NEWEST_OUTPUTS = 6
_SHORTEST_TEXT = 200


def tokens_of(turn: Turn) -> int:
    """A cautious guess, without a tokenizer: 3.5 ASCII characters to a token, and about one per Chinese character."""
    text = turn.body
    extra_bytes = 0 if text.isascii() else len(text.encode("utf-8", "replace")) - len(text)
    return int((len(text) + 1.25 * extra_bytes) / 3.5) + _TOKENS_PER_TURN + _TOKENS_PER_IMAGE * len(turn.images)


class Room(Struct):
    tokens: float
    turns: float
    """Infinite where there is no limit."""


class _Item:
    def __init__(self, message: Message) -> None:
        self.whole: Message | None = None
        """Before its outputs were shortened; kept for the newest few only."""
        self.outputs_cut = self.texts_cut = 0
        self.set(message)

    def set(self, message: Message) -> None:
        self.message = message
        turns = list(message.turns())
        self.tokens = sum(map(tokens_of, turns))
        self.turns = len(turns)
        for use in _uses(message):
            if use.call.call and use.call.call.actions:
                self.turns += 2 * (len(use.call.call.actions) - 1)


class Fitter:
    """Shortens the oldest tool output first, then leaves out the oldest turns.

    It keeps the first prompt, summaries, the newest prompt and the newest turns.
    """

    def __init__(self, room: Room, losses: Losses, reference: str, keeps_first: bool) -> None:
        self._room, self._losses, self._reference, self._keeps_first = room, losses, reference, keeps_first
        self._pinned: list[_Item] = []
        self._task: _Item | None = None
        """The newest prompt, once the replies that followed it are being left out."""
        self._window: deque[_Item] = deque()
        self._prompts_in_window = 0
        self._unshortened: deque[_Item] = deque()
        self._recently_shortened: deque[_Item] = deque()
        self._tokens = self._turns = self.omitted = 0
        self._is_cut = False

    def fit(self, messages: Iterable[Message]) -> list[Message]:
        for message in messages:
            self._add(_Item(message))
            self._shrink()
        if self.omitted:
            self._restore_newest_outputs()
        self._cut_what_is_left()
        return list(self._result())

    def _add(self, item: _Item) -> None:
        self._window.append(item)
        self._tokens += item.tokens
        self._turns += item.turns
        self._prompts_in_window += isinstance(item.message, Prompt)
        if any(_is_long(use.result) for use in _uses(item.message)):
            self._unshortened.append(item)

    def _excess_tokens(self) -> float:
        return self._tokens + _NOTE_TOKENS * self._is_cut - self._room.tokens

    def _is_over(self) -> bool:
        return self._excess_tokens() > 0 or self._turns + self._is_cut > self._room.turns

    def _shrink(self) -> None:
        while self._excess_tokens() > 0 and self._unshortened:
            self._shorten_outputs(self._unshortened.popleft())
        while self._is_over() and self._leave_out_oldest():
            pass

    def _shorten_outputs(self, item: _Item) -> None:
        self._is_cut = True
        whole, is_small = item.message, item.tokens < self._room.tokens / 4
        uses = [
            ToolUse(use.call, _cut(use.result, KEPT_OUTPUT_CHARACTERS)) if _is_long(use.result) else use
            for use in _uses(whole)
        ]
        item.outputs_cut = sum(_is_long(use.result) for use in _uses(whole))
        self._change(item, replace(whole, uses=uses))
        item.whole = whole if is_small else None
        self._recently_shortened.append(item)
        if len(self._recently_shortened) > _NEWEST_OUTPUTS:
            self._recently_shortened.popleft().whole = None

    def _leave_out_oldest(self) -> bool:
        if self._task and self._prompts_in_window:
            self._omit(self._task)
            self._task = None
            return True
        if len(self._window) <= 1:
            return False
        item = self._window.popleft()
        if self._unshortened and self._unshortened[0] is item:
            self._unshortened.popleft()
        if not isinstance(item.message, Prompt):
            self._omit(item)
            return True
        self._prompts_in_window -= 1
        if item.message.turn.kind is Kind.COMPACTION or self._keeps_first:
            self._keeps_first = self._keeps_first and item.message.turn.kind not in (Kind.USER, Kind.DELEGATION)
            self._pinned.append(item)
        else:
            self._task = item
        self._cut_text(item, self._room.tokens / 3)
        return True

    def _omit(self, item: _Item) -> None:
        self._is_cut, item.whole = True, None
        self._tokens -= item.tokens
        self._turns -= item.turns
        self.omitted += sum(turn.origin != FILLER for turn in item.message.turns())

    def _restore_newest_outputs(self) -> None:
        """Once turns are left out anyway, what was just looked at is worth more than a few more old turns."""
        allowance = self._room.tokens / 4
        for item in reversed(self._recently_shortened):
            if item.whole is None or (allowance := allowance - _Item(item.whole).tokens) < 0:
                break
            self._change(item, item.whole)
            item.outputs_cut = 0
        self._shrink()

    def _cut_what_is_left(self) -> None:
        """What must stay is itself too large."""
        for item in sorted(self._kept(), key=lambda item: item.tokens, reverse=True):
            if self._excess_tokens() > 0:
                self._cut_text(item, item.tokens - self._excess_tokens() - _NOTE_TOKENS * (not self._is_cut))
        if self._is_over() and self._window and (uses := _uses(last := self._window[-1].message)):
            # A call's input cannot be cut without making it another call.
            self._is_cut, self._window[-1].outputs_cut = True, 0
            self.omitted += sum(turn.origin != FILLER for use in uses for turn in (use.call, use.result))
            self._change(self._window[-1], replace(last, uses=[]))

    def _cut_text(self, item: _Item, tokens: float) -> None:
        message = item.message
        turn = message.turn if isinstance(message, Prompt) else message.text
        if turn is None or item.tokens <= tokens or not self._excess_tokens() > 0:
            return
        text_tokens = tokens_of(replace(turn, images=()))
        wanted = text_tokens - (item.tokens - tokens) - 3 * _TOKENS_PER_TURN
        length = max(int(len(turn.text) * wanted / text_tokens * 0.9), _SHORTEST_TEXT)
        if length + 100 < len(turn.text):
            self._is_cut, item.texts_cut = True, 1
            turn = _cut(turn, length, keeps_images=True)
            self._change(item, Prompt(turn) if isinstance(message, Prompt) else replace(message, text=turn))

    def _change(self, item: _Item, message: Message) -> None:
        self._tokens, self._turns = self._tokens - item.tokens, self._turns - item.turns
        item.set(message)
        self._tokens, self._turns = self._tokens + item.tokens, self._turns + item.turns

    def _kept(self) -> list[_Item]:
        return [*self._pinned, *([self._task] if self._task else []), *self._window]

    def _result(self) -> Iterator[Message]:
        kept = [item for item in self._kept() if item.turns]
        self._losses[LossKind.TURN_OMITTED] += self.omitted
        self._losses[LossKind.OUTPUT_SHORTENED] += sum(item.outputs_cut for item in kept)
        self._losses[LossKind.TEXT_SHORTENED] += sum(item.texts_cut for item in kept)
        ahead = len(self._pinned) or (self._keeps_first and bool(kept) and isinstance(kept[0].message, Prompt))
        yield from (item.message for item in kept[:ahead])
        if self._is_cut:
            what = f"{self.omitted} turns were left out here and long" if self.omitted else "Long"
            yield note(
                f"[sessionferry: {what} texts may be shortened, to fit the context. To read them, run"
                f" `sessions show {self._reference}` (add `--turn N --context 2` for a part).]"
            )
        yield from (item.message for item in kept[ahead:])


def _uses(message: Message) -> list[ToolUse]:
    return message.uses if isinstance(message, Reply) else []


def _is_long(result: Turn) -> bool:
    return len(result.text) > 2 * KEPT_OUTPUT_CHARACTERS or bool(result.images)


def _cut(turn: Turn, length: int, keeps_images: bool = False) -> Turn:
    """Keep the start, up to the end of a line if there is one near."""
    head = start_of(turn.text, length)
    if head != turn.text and (line_end := head.rfind("\n")) > length // 3:
        head = head[:line_end]
    images = turn.images if keeps_images else ()
    what = f"{len(turn.text) - len(head)} characters" + (" and images" if images != turn.images else "")
    return replace(turn, text=f"{head}\n[sessionferry: {what} left out]", raw_text=None, images=images)
