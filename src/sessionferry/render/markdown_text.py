"""Untrusted text inside a Markdown document. It cannot reach out of its place, and nothing in it is live."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from sessionferry.render.plain import neutralised, one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LONGEST_PARSED = 50_000
"""A parser can take minutes over a pasted log, which reads as well in a fence."""
_PIECE = 1 << 20
_DEEPEST = 12
"""Parsers stop looking at some depth, and each at its own."""
_ANY_MARKUP = r"(?m)[<\[]|```|~~~|#(?!\S)|^[^\w\n]*[=-]\s*$"
_LIVE = r"<[A-Za-z/!?]|!\[|\[\^[^\]\n]{0,100}\]:"  # HTML, an image, a footnote.
_LIKE_OUR_HEADINGS = r"(?i)\W*(?:turn \d|rewound|session |(?:user|assistant|tool|system)\W*$)"
_NEXT_HEADING = "\n\n# next\n"


def inline(text: str) -> str:
    """On one line, and as code if any of it could be taken for markup."""
    text = one_line(text).strip()
    if not re.search(r"[<\[\\`*~]|&#?\w+;|(?<![^\W_])_|_(?![^\W_])|#$", text):
        return text
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str) -> Iterator[str]:
    """As a code block after a blank line, in pieces, so that a huge text is not copied whole."""
    fence = "`" * max(3, _longest_ticks(text) + 1)
    yield f"\n{fence}\n"
    start = 0
    while len(text) - start > _PIECE:
        end = text.rfind("\n", start, start + _PIECE) + 1 or start + _PIECE
        yield neutralised(text[start:end])
        start = end
    yield f"{neutralised(text[start:]).rstrip()}\n{fence}\n"


def _longest_ticks(text: str) -> int:
    """Those with only colour codes between them come together once the colours are gone."""
    return max((run[0].count("`") for run in re.finditer(r"`(?:`|\x1b\[[0-9;:]*[mK])*+", text)), default=0)


def as_prose(text: str) -> str | None:
    """The text with its headings put below those of the turns. None if only a fence can hold it."""
    if len(text) > _LONGEST_PARSED:
        return None
    text = neutralised(text)
    if not re.search(_ANY_MARKUP, text):
        return text
    lines = text.split("\n")
    # Renderers differ on tables, and a cell's border cuts through a code span.
    for with_tables in (True, False) if "|" in text else (True,):
        definitions: dict[str, Any] = {}
        tokens = _parser(with_tables).parse(text + _NEXT_HEADING, definitions)
        is_closed = tokens[-1].type == "heading_close" and tokens[-1].level == 0
        if not is_closed or definitions.get("references") or _is_live(text, tokens):
            return None
        for heading, content in pairwise(tokens[:-3]):
            if heading.type == "heading_open" and heading.map:
                if heading.markup[0] != "#" or re.match(_LIKE_OUR_HEADINGS, content.content):
                    return None
                lines[heading.map[0]] = re.sub("^([^#]*)#{1,2}(?!#)", r"\1###", lines[heading.map[0]])
    return "\n".join(lines)


def _is_live(text: str, tokens: list[Token]) -> bool:
    everything = [*tokens, *(child for token in tokens for child in token.children or ())]
    code = (token.content for token in everything if token.type in ("fence", "code_block", "code_inline"))
    links = (str(token.attrs["href"]) for token in everything if token.type == "link_open")
    return (
        len(re.findall(_LIVE, text)) > sum(len(re.findall(_LIVE, each)) for each in code)
        or any(re.match(r"(?i)(?:%\w\w)*(?:javascript|vbscript|data):", link) for link in links)
        or any(token.level > _DEEPEST for token in everything)
    )


@cache
def _parser(with_tables: bool) -> MarkdownIt:
    from markdown_it import MarkdownIt

    class Trusting(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            """Other renderers follow any link, so all must be seen."""
            return True

    return Trusting("commonmark").enable(["table"] if with_tables else [])
