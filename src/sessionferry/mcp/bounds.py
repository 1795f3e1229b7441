"""Keeping an answer small enough for a model, whatever the history holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from sessionferry.redact import mask
from sessionferry.render.json import encoded

T = TypeVar("T")

ANSWER_BYTES = 24_000
"""No answer is longer. Agents cut or refuse tool output from about 10,000 tokens."""

PAGE_BYTES = 20_000
"""The part of an answer that its list may take."""


def weight(value: object) -> int:
    return len(encoded(value).encode())


def cut(text: str, most_bytes: int) -> str:
    """The start of a text, short enough also as JSON, where a character takes up to six bytes."""
    text = text[:most_bytes]
    while (size := weight(text)) > most_bytes:
        text = text[: len(text) * most_bytes // size]
    return text


def brief(text: str, most_bytes: int = 500) -> str:
    """A title, a remark or the like: masked, and marked if it was cut."""
    text = mask(text)
    start = cut(text, most_bytes)
    return text if start == text else start + "…"


def page(items: Iterable[T], most_bytes: int = PAGE_BYTES) -> list[T]:
    """The first items that fit. Always one, so that paging gets on."""
    taken: list[T] = []
    for item in items:
        most_bytes -= weight(item) + 1
        if taken and most_bytes < 0:
            break
        taken.append(item)
    return taken


def next_offset(offset: int, count: int, total: int) -> int | None:
    return offset + count if offset + count < total else None


def indexing_warnings(warnings: Sequence[str]) -> list[str]:
    """Not the warnings themselves: they name files that could not be read, and so may be private."""
    return ["Some history could not be read or indexed as usual; `sessions doctor` says more."] if warnings else []
