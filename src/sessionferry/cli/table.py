"""Columns that line up, also with Chinese text and emoji, which take two cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from sessionferry.cli.terminal import Style, Terminal
from sessionferry.render.cells import cells, fitted
from sessionferry.render.plain import one_line

_GAP = "  "
_NARROWEST = 12


class Column(Struct, frozen=True):
    title: str
    style: Style | None = None
    cut: Literal["start", "end"] | None = None
    """Where it may be cut on a narrow screen."""
    align_right: bool = False


def table(terminal: Terminal, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    texts = [[column.title for column in columns], *([one_line(text) for text in row] for row in rows)]
    widths = _widths(columns, texts, terminal.width)
    for number, row in enumerate(texts):
        painted = []
        for column, width, text in zip(columns, widths, row, strict=True):
            text = fitted(text, width, column.cut or "end")
            padding = " " * (width - cells(text))
            style = column.style if number else "bold"
            text = terminal.paint(text, *([style] if style else []))
            painted.append(padding + text if column.align_right else text + padding)
        yield _GAP.join(painted).rstrip()


def _widths(columns: Sequence[Column], texts: list[list[str]], screen: int | None) -> list[int]:
    widths = [max(cells(row[at]) for row in texts) for at in range(len(columns))]
    while screen and sum(widths) + len(_GAP) * (len(widths) - 1) > screen:
        # A path's end says enough, so paths give way twice as fast as titles.
        flexible = [at for at, column in enumerate(columns) if column.cut and widths[at] > _NARROWEST]
        if not flexible:
            break
        widths[max(flexible, key=lambda at: widths[at] * (2 if columns[at].cut == "start" else 1))] -= 1
    return widths
