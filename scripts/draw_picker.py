"""Draw docs/picker.svg: the picker's own lines, on the demo's invented history.

Run it with the project's Python after changing either: python scripts/draw_picker.py
"""

from __future__ import annotations

import tempfile
from html import escape
from pathlib import Path

from msgspec.structs import replace

from sessionferry.demo.history import build
from sessionferry.find.candidates import Catalogue
from sessionferry.find.selection import Filters
from sessionferry.picker.screen import PROMPT, Line, Screen
from sessionferry.picker.state import Picker
from sessionferry.render.cells import cells

PICTURE = Path(__file__).parent.parent / "docs" / "picker.svg"
TYPED = "test"
COLUMNS, ROWS = 88, 17
_CELL, _LINE, _MARGIN = 8.4, 20, 16
_CSS = """
text{font:14px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;fill:#d8dee9;white-space:pre}
.prompt,.key{fill:#6fd3e0}.agent,.assistant{fill:#d49bf0}.folder{fill:#7fb0f5}.faint{fill:#8590a3}
.match{fill:#f2cd6b;text-decoration:underline}.user{fill:#8fd694}.selected{fill:#fff}
.prompt,.key,.user,.assistant,.match,.selected{font-weight:700}
"""


def _lines() -> list[Line]:
    with tempfile.TemporaryDirectory() as home:
        env = build(home)
        env = replace(env, cwd=env.absolute("~/work/shop"))
        picker = Picker(env, Catalogue(env, Filters()), TYPED, redact=True)
        picker.load()
        picker.catch_up()
        screen = Screen(picker)
        typed = f"{TYPED}▏".ljust(COLUMNS - len(PROMPT) - len(screen.tally()))
        top = [("class:prompt", PROMPT), ("", typed), ("class:faint", screen.tally())]
        return [top, *screen.lines(COLUMNS, ROWS - 1, "")]


def _drawn(line: Line, row: int) -> str:
    """Each piece is put into its cells, whatever the font's own widths."""
    parts, column, top = [], 0, _MARGIN + row * _LINE
    if any("selected" in style for style, _ in line):
        parts.append(f'<rect x="{_MARGIN}" y="{top}" width="{COLUMNS * _CELL:.0f}" height="{_LINE}" fill="#39435a"/>')
    for style, text in line:
        if words := text.strip():
            x = _MARGIN + (column + len(text) - len(text.lstrip())) * _CELL
            place = f'x="{x:.1f}" y="{top + 15}" textLength="{cells(words) * _CELL:.1f}"'
            parts.append(f'<text {place} class="{style.replace("class:", "")}">{escape(words)}</text>')
        column += cells(text)
    return "".join(parts)


def picture() -> str:
    size = f'width="{COLUMNS * _CELL + 2 * _MARGIN:.0f}" height="{ROWS * _LINE + 2 * _MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} xml:space="preserve"><style>{_CSS}</style>',
            f'<rect {size} rx="8" fill="#1b1f2a"/>',
            *(_drawn(line, row) for row, line in enumerate(_lines()) if line),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    PICTURE.write_text(picture(), encoding="utf-8", newline="\n")
