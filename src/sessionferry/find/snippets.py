"""Cutting a text down to the part around a match, and finding matches to highlight."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

SNIPPET_CHARACTERS = 180
_CUT = "..."


def spans(text: str, terms: Iterable[str], most: int = 200) -> list[tuple[int, int]]:
    """Where the terms occur, ignoring case: in order, and without overlaps."""
    folded = text.casefold()
    found: list[tuple[int, int]] = []
    for needle in filter(None, map(str.casefold, terms)):
        start, room = folded.find(needle), most
        while start >= 0 and room:
            found.append((start, start + len(needle)))
            start, room = folded.find(needle, start + len(needle)), room - 1
    if found and len(folded) != len(text):  # Folding has made some characters longer, as ß to ss.
        from bisect import bisect_left, bisect_right

        ends = list(accumulate(len(character.casefold()) for character in text[: max(end for _, end in found)]))
        found = [(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in found]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def cut_around(text: str, start: int, end: int, length: int = SNIPPET_CHARACTERS) -> str:
    """At most `length` characters centred on a span, with `...` at each end that was cut."""
    if len(text) <= length:
        return text
    room = length - 2 * len(_CUT)
    first = min(start, (start + end - room) // 2)
    if first <= len(_CUT):
        return text[: length - len(_CUT)] + _CUT
    if first + room >= len(text) - len(_CUT):
        return _CUT + text[len(_CUT) - length :]
    return _CUT + text[first : first + room] + _CUT


def snippet(text: str, terms: list[str]) -> str:
    """One line around the first term. Mask first: a cut could leave half a secret unrecognised."""
    line = " ".join(text.split())
    places = (spans(line, [" ".join(term.split())], most=1) for term in terms)
    return cut_around(line, *next((found[0] for found in places if found), (0, 0)))
