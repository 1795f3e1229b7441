"""For `Skimmable.skim`: passing over the records whose turns need only be counted, which are most of a transcript."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sessionferry.model import Turn

P = TypeVar("P")

MUST_READ = -1


def skim(places: Iterable[P], counts: Iterable[int], read: Callable[[P], Iterable[Turn]]) -> Iterator[Turn | int]:
    """A record's count is how many plain tool turns it has, or MUST_READ."""
    passed = 0
    for place, count in zip(places, counts, strict=True):
        if count != MUST_READ:
            passed += count
            continue
        if passed:
            yield passed
            passed = 0
        yield from read(place)
    if passed:
        yield passed
