"""Measuring, cutting and wrapping text for a terminal, where a Chinese character or an emoji takes two cells."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

_WITHOUT_WIDTH = ("Mn", "Me", "Cf")  # Accents and joiners.


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    return sum(
        2 if east_asian_width(each) in ("W", "F") else 1 for each in text if category(each) not in _WITHOUT_WIDTH
    )


def fitted(text: str, width: int, cut: Literal["start", "end"] = "end") -> str:
    if cells(text) <= width:
        return text
    if cut == "end":
        return text[: _fitting(text, width - 1)] + "…"
    return "…" + text[len(text) - _fitting(text[::-1], width - 1) :]


def line_spans(text: str, width: int) -> Iterator[tuple[int, int]]:
    """Where to break it into lines. Not textwrap, which counts a Chinese character as one cell."""
    start = 0
    while start < len(text):
        end = start + max(_fitting(text[start : start + width], width), 1)
        if end < len(text) and (space := text.rfind(" ", start, end)) > (start + end) // 2:
            end = space + 1
        yield start, end
        start = end


def _fitting(text: str, width: int) -> int:
    """How many of its first characters fit."""
    for count, character in enumerate("" if text.isascii() else text):
        if (width := width - cells(character)) < 0:
            return count
    return max(min(len(text), width), 0) if text.isascii() else len(text)
