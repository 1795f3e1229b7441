"""What the commands that list conversations or turns have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sessionferry.cli.table import cells
from sessionferry.cli.terminal import Terminal
from sessionferry.find.snippets import spans
from sessionferry.render.plain import counted, one_line

_NARROWEST = 20


def shown_ids(terminal: Terminal, ids: Iterable[str]) -> dict[str, str]:
    """Short on a screen; whole for a script."""
    if not terminal.is_screen:
        return {each: each for each in ids}
    from sessionferry.find.short_ids import short_ids

    return short_ids(terminal.env, ids)


def highlighted(terminal: Terminal, text: str, terms: Iterable[str], indent: int) -> str:
    """To follow a label that is `indent` cells wide. On a screen it is wrapped, and hangs below its own start."""
    text = one_line(text)
    matches = spans(text, (" ".join(term.split()) for term in terms))
    width = max(terminal.width - indent, _NARROWEST) if terminal.width else None
    lines = []
    for position, line_end in _line_spans(text, width) if width else [(0, len(text))]:
        parts = []
        for start, end in ((max(start, position), min(end, line_end)) for start, end in matches):
            if start < end:
                parts += [text[position:start], terminal.paint(text[start:end], "match")]
                position = end
        lines.append("".join([*parts, text[position:line_end]]).rstrip())
    return ("\n" + " " * indent).join(lines)


def _line_spans(text: str, width: int) -> Iterator[tuple[int, int]]:
    """Not textwrap, which counts a Chinese character as one cell."""
    start = 0
    while start < len(text):
        end = min(start + width, len(text))
        while cells(text[start:end]) > width:
            end -= 1
        if end < len(text) and (space := text.rfind(" ", start, end)) > (start + end) // 2:
            end = space + 1
        yield start, end
        start = end


def remark_on_rest(terminal: Terminal, shown: int, total: int, hidden: int) -> None:
    if shown < total:
        terminal.remark(f"{shown:,} of {total:,} shown; --limit 0 shows all.")
    if hidden:
        left_out = counted(hidden, "subagent or automated conversation")
        terminal.remark(f"{left_out} left out; --include-automation takes them in.")
