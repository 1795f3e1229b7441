"""Passing over the records whose turns need only be counted, which are most of a transcript."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from sessionferry.model import UNNUMBERED, Turn

if TYPE_CHECKING:
    from sessionferry.agents.interface import Conversation

P = TypeVar("P")

UNKNOWN = -1
NOTHING_PASSED = 0
"""As `until`: every turn is made."""


class Skim(Struct, frozen=True, kw_only=True):
    """What a caller can do without. A reader may pass over tool turns that are no copies and load no skill."""

    until: int = sys.maxsize
    """From this numbered turn on, none is passed over. If negative, it counts from the end, and only roughly."""
    unless: Callable[[bytes], bool] | None = None
    """Is shown the bytes that a turn's text is stored in. With it, unnumbered turns may be left out."""
    brief: bool = False
    of_context: bool = False
    """Instead of the history."""


def pass_over(
    places: Iterable[P],
    counts: Sequence[int],
    read: Callable[[P], Iterable[Turn]],
    is_wanted: Callable[[P], bool],
    skim: Skim,
) -> Iterator[Turn | int]:
    """For `Conversation.skim`. Each place's count is how many numbered turns it has, or UNKNOWN if it must be read."""
    until, is_sifting = skim.until, skim.unless is not None
    if until < 0:
        counts, until = [*counts[:until], *(UNKNOWN for _ in counts[until:])], sys.maxsize
    with_unnumbered = not (skim.brief or is_sifting)
    index = passed = 0
    for place, count in zip(places, counts, strict=True):
        if count > 0 and index < until and not (is_sifting and is_wanted(place)):
            index += count
            passed += count
        elif count or with_unnumbered:
            if passed:
                yield passed
                passed = 0
            for turn in read(place):
                index += turn.kind not in UNNUMBERED
                yield turn
    if passed:
        yield passed


def numbered(skimmed: Iterable[Turn | int]) -> Iterator[tuple[int, Turn]]:
    """The numbered turns that were read, each with its index."""
    index = 0
    for turn in skimmed:
        if isinstance(turn, int):
            index += turn
        elif turn.kind not in UNNUMBERED:
            yield index, turn
            index += 1


def history_from(conversation: Conversation, start: int, brief: bool = False) -> Iterator[Turn]:
    """From the numbered turn with this index, and the unnumbered turns just ahead of it."""
    index = 0
    for turn in conversation.skim(Skim(until=start, brief=brief)):
        if isinstance(turn, int):
            index += turn
        elif index >= start:
            yield turn
        else:
            index += turn.kind not in UNNUMBERED


def brief_turn_at(conversation: Conversation, index: int) -> Turn | None:
    return next((turn for turn in history_from(conversation, index, brief=True) if turn.kind not in UNNUMBERED), None)
