"""What the commands that list conversations or turns have in common."""

from __future__ import annotations

from collections.abc import Iterable

from sessionferry.cli.terminal import Terminal
from sessionferry.find.snippets import spans
from sessionferry.render.plain import counted, one_line


def shown_ids(terminal: Terminal, ids: Iterable[str]) -> dict[str, str]:
    """Short on a screen; whole for a script."""
    if not terminal.is_screen:
        return {each: each for each in ids}
    from sessionferry.find.short_ids import short_ids

    return short_ids(terminal.env, ids)


def highlighted(terminal: Terminal, text: str, terms: Iterable[str]) -> str:
    text, parts, position = one_line(text), [], 0
    for start, end in spans(text, (" ".join(term.split()) for term in terms)):
        parts += [text[position:start], terminal.paint(text[start:end], "match")]
        position = end
    return "".join([*parts, text[position:]])


def remark_on_rest(terminal: Terminal, shown: int, total: int, hidden: int) -> None:
    if shown < total:
        terminal.remark(f"{shown:,} of {total:,} shown; --limit 0 shows all.")
    if hidden:
        left_out = counted(hidden, "subagent or automated conversation")
        terminal.remark(f"{left_out} left out; --include-automation takes them in.")
