"""`sessions search`: the turns that contain every term."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_session, shown_text
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.find.snippets import snippet
from sessionferry.index.chunks import fold
from sessionferry.index.database import Hit
from sessionferry.model import Kind
from sessionferry.progress import SILENT, Progress

if TYPE_CHECKING:
    from sessionferry.find.tool_search import ToolHit

ROLE_OF_KIND: dict[str, str] = {
    Kind.USER: "user",
    Kind.DELEGATION: "assistant",  # A model wrote it, so it is never found as the person's words.
    Kind.ASSISTANT: "assistant",
    Kind.TOOL_CALL: "tool",
    Kind.TOOL_RESULT: "tool",
    Kind.COMPACTION: "system",
}
ROLES = ("user", "assistant", "tool", "all")
DEFAULT_ROLES = ("user", "assistant")


class SearchMatch(Struct, kw_only=True, rename="camel", omit_defaults=True):
    provider: str
    session_id: str
    workspace_path: str
    title: str
    turn_index: int
    turn_id: str
    role: str
    kind: str
    timestamp_ms: int | None = None
    text: str
    """At most 180 characters around the first term, on one line."""


class SearchResult(Struct, rename="camel"):
    matches: list[SearchMatch]
    total: int
    """Before the limit."""
    hidden: int
    """Subagent and automation conversations that were not searched."""
    warnings: list[str]


def search(
    terms: str | Sequence[str],
    filters: Filters | None = None,
    *,
    roles: Collection[str] = DEFAULT_ROLES,
    limit: int = 20,
    offset: int = 0,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> SearchResult:
    """Turns that contain every term as a caseless substring, newest conversation first. A limit of 0 means all."""
    wanted = [terms] if isinstance(terms, str) else list(terms)
    if not wanted or not all(wanted):
        raise SessionsError(Code.USAGE, "A search term is empty.", 'Try: sessions search "some words"')
    kinds = _kinds(roles)

    def query(selection: Selection) -> SearchResult:
        hits: list[Hit | ToolHit] = list(_in_index(selection, wanted, kinds))
        if Kind.TOOL_CALL in kinds:
            from sessionferry.find.tool_search import search_sources

            hits += search_sources(selection, wanted, kinds, redact, progress)
        hits = once_each(hits, selection.entries)
        matches = _matches(selection, limited(hits[max(offset, 0) :], limit), wanted, redact)
        return SearchResult(list(matches), len(hits), selection.hidden, selection.warnings)

    return with_selection(env or Environment.current(), filters or Filters(), query, progress)


def _kinds(roles: Collection[str]) -> frozenset[str]:
    roles = [roles] if isinstance(roles, str) else roles or DEFAULT_ROLES
    for unknown in set(roles) - set(ROLES):
        raise SessionsError(Code.USAGE, f"There is no role {unknown!r}.", f"Choose from {', '.join(ROLES)}.")
    return frozenset(kind for kind, role in ROLE_OF_KIND.items() if role in roles or "all" in roles)


def _in_index(selection: Selection, terms: list[str], kinds: frozenset[str]) -> Iterator[Hit]:
    needles = [[fold(term) for term in terms]]
    if Kind.USER in kinds or Kind.DELEGATION in kinds:
        yield from (
            hit for hit in selection.index.scan("prompts", selection.entries, needles) if hit.turn.kind in kinds
        )
    if Kind.ASSISTANT in kinds:
        yield from selection.index.scan("replies", selection.entries, needles)


def _matches(selection: Selection, hits: list[Hit | ToolHit], terms: list[str], redact: bool) -> Iterator[SearchMatch]:
    title = cache(lambda row: shown_session(selection.index.session(row), redact).heading)
    for hit in hits:
        entry, turn = selection.entries[hit.row], hit.turn
        text = snippet(shown_text(selection.index.text(hit), redact), terms) if isinstance(hit, Hit) else hit.snippet
        yield SearchMatch(
            provider=entry.agent,
            session_id=entry.id,
            workspace_path=entry.workspace,
            title=title(hit.row),
            turn_index=turn.index,
            turn_id=turn.id,
            role=ROLE_OF_KIND[turn.kind],
            kind=turn.kind,
            timestamp_ms=turn.time_ms,
            text=text,
        )
