"""Untrusted text as HTML. Nothing in it becomes markup of its own, a script or a request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import pygments
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from sessionferry.find.snippets import spans
from sessionferry.render.plain import neutralised

# Parsers and lexers can take minutes over a pasted log, which reads as well without them.
_LONGEST_MARKDOWN = 100_000
_LONGEST_HIGHLIGHTED = 10_000
_FOLLOWABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_MASK = re.compile(r"\[masked:(?P<kind>[\w-]+?)(?:--(?P<number>[0-9]+))?\]")
_TAG_OR_MASK = re.compile(f"<[^>]*>|{_MASK.pattern}")


def plain(text: str) -> Markup:
    return _with_masks_marked(escape(neutralised(text)))


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_MARKDOWN:
        return Markup("<pre>{}</pre>").format(plain(text))
    return _with_masks_marked(_MARKDOWN.render(neutralised(text)))


def highlighted(text: str, terms: Sequence[str]) -> Markup:
    """With `<mark>` around each search term."""
    pieces, done = [], 0
    for start, end in spans(text, terms):
        pieces += [plain(text[done:start]), Markup("<mark>{}</mark>").format(plain(text[start:end]))]
        done = end
    return Markup().join([*pieces, plain(text[done:])])


def as_read(text: str) -> str:
    """What a person sees of `plain(text)`."""
    return _MASK.sub(r"[masked:\g<kind>]", neutralised(text))


def _with_masks_marked(html: str) -> Markup:
    return Markup(_TAG_OR_MASK.sub(_marked, html) if "[masked:" in html else html)


def _marked(found: re.Match[str]) -> str:
    if not found["kind"]:
        return found[0]
    number = f' data-secret="{found["number"]}"' if found["number"] else ""
    return f'<span class="masked"{number}>[masked:{found["kind"]}]</span>'


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None


def _fence(_: RendererHTML, tokens: Sequence[Token], at: int, *__: object) -> str:
    code, language = tokens[at].content, next(iter(tokens[at].info.split()), "")
    # A lexer would tear a mask apart, and it could then not be marked.
    lexer = _lexer(language) if len(code) <= _LONGEST_HIGHLIGHTED and "[masked:" not in code else None
    html = pygments.highlight(code, lexer, HtmlFormatter(nowrap=True)) if lexer else escape(code)
    return f'<pre class="code"><code>{html}</code></pre>\n'


def _anchor(address: object) -> str:
    """A path or any other scheme stays text: it would point into the desktop, or at another program."""
    if not _FOLLOWABLE.match(str(address)):
        return f'<a title="{escape(address)}">'
    return f'<a href="{escape(address)}" title="{escape(address)}" target="_blank" rel="noopener noreferrer">'


def _link(_: RendererHTML, tokens: Sequence[Token], at: int, *__: object) -> str:
    return _anchor(tokens[at].attrs["href"])


def _image(_: RendererHTML, tokens: Sequence[Token], at: int, *__: object) -> str:
    """Loading it would tell its server that the conversation was read, and whatever its address spells."""
    address = str(tokens[at].attrs["src"])
    return f'<span class="unloaded">{_anchor(address)}{escape(tokens[at].content or address[:80])}</a></span>'


def _cell(_: RendererHTML, tokens: Sequence[Token], at: int, *__: object) -> str:
    """The default is a `style` attribute, which the desktop's content security policy forbids."""
    alignment = str(tokens[at].attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="to-{alignment}">'


_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
for _name, _rule in {"fence": _fence, "link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}.items():
    _MARKDOWN.add_render_rule(_name, _rule)
