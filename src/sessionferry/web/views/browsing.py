"""The list of conversations, and searching it."""

from __future__ import annotations

import re
from itertools import groupby
from unicodedata import east_asian_width

from msgspec.structs import replace
from starlette.responses import Response

from sessionferry.find.listing import list_sessions
from sessionferry.find.search import DEFAULT_ROLES, SearchMatch, search
from sessionferry.find.selection import Filters
from sessionferry.find.snippets import cut_around, spans
from sessionferry.web.choices import filter_choices
from sessionferry.web.context import RequestContext

ROWS_AT_A_TIME = 60
_TITLE_MATCHES = 5
_PALETTE_ROWS = 8
_SNIPPET_CHARACTERS = 100
"""About three lines of the list; half as many where characters are wide."""


def search_terms(typed: str) -> list[str]:
    """Words, and phrases in double quotes."""
    found = re.findall(r'["“]([^"”]*)["”]?|([^\s"“]+)', typed)
    return [term for phrase, word in found if (term := phrase.strip() or word)]


def start(context: RequestContext) -> Response:
    return context.render("start.html")


def browser(context: RequestContext) -> Response:
    return context.while_indexing() or context.render("browser.html", choices=filter_choices(context))


def results(context: RequestContext) -> Response:
    offset, terms = context.count("offset") or 0, search_terms(context.text("q"))
    if terms:
        return _matches(context, terms, offset)
    found = list_sessions(context.filters(), limit=offset + ROWS_AT_A_TIME, env=context.env)
    is_filtered = replace(context.filters(), include_automation=False) != Filters()
    return context.render("sessions.html", found=found, offset=offset, is_filtered=is_filtered)


def _matches(context: RequestContext, terms: list[str], offset: int) -> Response:
    filters, roles = context.filters(), context.texts("role") or DEFAULT_ROLES
    found = search(terms, filters, roles=roles, limit=ROWS_AT_A_TIME, offset=offset, env=context.env)
    by_conversation = groupby(found.matches, lambda match: (match.provider, match.session_id))
    groups = [[_shortened(match, terms) for match in matches] for _, matches in by_conversation]
    named = []
    if not offset and not context.text("role"):
        listed = {(match.provider, match.session_id) for match in found.matches}
        sessions = list_sessions(
            replace(filters, query=" ".join(terms)), limit=_TITLE_MATCHES, env=context.env
        ).sessions
        named = [each for each in sessions if (each.provider, each.session_id) not in listed]
    return context.render("matches.html", found=found, groups=groups, named=named, terms=terms, offset=offset)


def _shortened(match: SearchMatch, terms: list[str]) -> SearchMatch:
    start, end = next(iter(spans(match.text, terms)), (0, 0))
    is_wide = any(east_asian_width(character) == "W" for character in match.text)
    length = _SNIPPET_CHARACTERS // 2 if is_wide else _SNIPPET_CHARACTERS
    return replace(match, text=cut_around(match.text, start, end, length))


def palette(context: RequestContext) -> Response:
    filters = Filters(query=context.text("q").strip() or None)
    return context.while_indexing() or context.render(
        "palette_rows.html", sessions=list_sessions(filters, limit=_PALETTE_ROWS, env=context.env).sessions
    )
