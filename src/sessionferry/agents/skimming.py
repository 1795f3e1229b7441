"""Passing over the records whose turns need only be counted, which are most of a transcript."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from sessionferry.model import UNNUMBERED, Turn

if TYPE_CHECKING:
    from sessionferry.agents.interface import Conversation

P = TypeVar("P")

UNKNOWN = -1


def skim(
    places: Iterable[P], counts: Iterable[int], read: Callable[[P], Iterable[Turn]], until: int
) -> Iterator[Turn | int]:
    """For `Conversation.skim`. Each place's count is how many numbered turns it has, or UNKNOWN if it must be read."""
    index = passed = 0
    for place, count in zip(places, counts, strict=True):
        if count != UNKNOWN and index < until:
            index += count
            passed += count
            continue
        if passed:
            yield passed
            passed = 0
        for turn in read(place):
            index += turn.kind not in UNNUMBERED
            yield turn
    if passed:
        yield passed


def history_from(conversation: Conversation, start: int, brief: bool = False) -> Iterator[Turn]:
    """From the numbered turn with this index, and the unnumbered turns just ahead of it."""
    index = 0
    for turn in conversation.skim(start, brief):
        if isinstance(turn, int):
            index += turn
        elif index >= start:
            yield turn
        else:
            index += turn.kind not in UNNUMBERED


def brief_turn_at(conversation: Conversation, index: int) -> Turn | None:
    return next((turn for turn in history_from(conversation, index, brief=True) if turn.kind not in UNNUMBERED), None)
