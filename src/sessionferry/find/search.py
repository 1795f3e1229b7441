"""`sessions search`: the turns that contain every term."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.asking import recent_last, without_question
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_body, shown_session
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.find.snippets import snippet
from sessionferry.index.access import start_with_tool_text
from sessionferry.index.chunks import fold
from sessionferry.index.database import Hit
from sessionferry.index.records import Shelf, shelf_of
from sessionferry.model import Kind
from sessionferry.notices import Notice, notice, texts
from sessionferry.progress import SILENT, Progress
from sessionferry.redact import without_colours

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
_FEW_MATCHES = 5


class SearchMatch(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """One turn that holds every term, with its source."""

    provider: str
    session_id: str
    workspace_path: str
    title: str
    turn_index: int | None = None
    """A rewound turn has none; `show --turn` takes its `turnId`."""
    turn_id: str
    role: str
    kind: str
    timestamp_ms: int | None = None
    text: str
    """At most 180 characters around the first term, on one line."""
    rewound: bool = False


class SearchResult(Struct, rename="camel"):
    """The turns that hold every term."""

    matches: list[SearchMatch]
    total: int
    """Before the limit."""
    hidden: int
    """Subagent and automation conversations that were not searched."""
    warnings: list[str]
    hidden_rewound: int = 0
    """Rewound turns that match, and were not asked for."""
    hints: list[str] = []
    """Where else to look."""
    notices: list[Notice] = []
    """`warnings` as codes and fields."""


def search(
    terms: str | Sequence[str],
    filters: Filters | None = None,
    *,
    roles: Collection[str] = DEFAULT_ROLES,
    limit: int = 20,
    offset: int = 0,
    redact: bool = True,
    newest_last: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> SearchResult:
    """Turns that contain every term as a caseless substring, newest conversation first. A limit of 0 means all.

    Inside an agent, the exchange that it is in is left out. With `newest_last`, the last ten minutes' turns come last.
    """
    wanted = [without_colours(term) for term in ([terms] if isinstance(terms, str) else terms)]
    if not wanted or not all(wanted):
        raise failure(Code.USAGE, "empty_term", "A search term is empty.", 'Try: sessions search "some words"')
    kinds, env, filters = _kinds(roles), env or Environment.current(), filters or Filters()
    if Kind.TOOL_CALL in kinds and _takes_most_conversations(filters):
        start_with_tool_text(env, filters.agents, progress)

    def query(selection: Selection) -> SearchResult:
        found = _hits(selection, wanted, kinds)
        if selection.period:
            found = [hit for hit in found if selection.in_period(hit.row, hit.turn.time_ms)]
        found = once_each(found, selection.entries)
        hits, rewound = without_question(env, filters, selection, found), 0
        current = len(found) - len(hits)
        if newest_last:
            hits = recent_last(env, hits, lambda hit: selection.entries[hit.row].time_of(hit.turn))
        if not selection.include_rewound:
            standing = [hit for hit in hits if not hit.turn.rewound]
            hits, rewound = standing, len(hits) - len(standing)
        matches = list(_matches(selection, limited(hits[max(offset, 0) :], limit), wanted, redact))
        hints = texts(list(_hints(selection, kinds, len(hits), rewound, current)))
        return SearchResult(matches, len(hits), selection.hidden, selection.warnings, rewound, hints, selection.notices)

    return with_selection(env, filters, query, progress)


def _kinds(roles: Collection[str]) -> frozenset[str]:
    roles = [roles] if isinstance(roles, str) else roles or DEFAULT_ROLES
    for unknown in set(roles) - set(ROLES):
        hint = "Choose from {roles}."
        raise failure(Code.USAGE, "unknown_role", "There is no role {role!r}.", hint, role=unknown, roles=ROLES)
    return frozenset(kind for kind, role in ROLE_OF_KIND.items() if role in roles or "all" in roles)


def _takes_most_conversations(filters: Filters) -> bool:
    unnarrowed = Filters(provider=filters.provider)
    return replace(filters, include_automation=False, include_subagents=False, include_rewound=False) == unnarrowed


def _hits(selection: Selection, terms: list[str], kinds: frozenset[str]) -> list[Hit]:
    """Rewound turns too."""
    wanted = [[fold(term) for term in terms]]
    # Tool text first: if it has yet to be read, the query starts again.
    shelves: list[Shelf] = [*sorted(set(map(shelf_of, kinds)), reverse=True), "rewound"]
    found = (selection.index.scan(shelf, selection.entries, wanted) for shelf in shelves)
    return [hit for hits in found for hit in hits if hit.turn.kind in kinds]


def _hints(selection: Selection, kinds: frozenset[str], total: int, rewound: int, current: int) -> Iterator[Notice]:
    if rewound:
        hint = "--include-rewound takes them in."
        yield notice("search_rewound_left_out", "Left out: {count:rewound turn} with a match.", hint, count=rewound)
    if current and total < _FEW_MATCHES:
        template = "Left out: {count:turn} of the exchange that this search was made from."
        yield notice("search_question_left_out", template, "--session-id with its id takes them in.", count=current)
    if total < _FEW_MATCHES and kinds == _kinds(DEFAULT_ROLES):
        yield notice("search_tools_left_out", "--role all searches tool calls, their output and summaries too.")
    if total < _FEW_MATCHES and selection.period:
        yield notice("search_period_only", "Only turns of that period were searched.")


def _matches(selection: Selection, hits: list[Hit], terms: list[str], redact: bool) -> Iterator[SearchMatch]:
    title = cache(lambda row: shown_session(selection.index.session(row), redact).heading)
    for hit in hits:
        entry, turn = selection.entries[hit.row], hit.turn
        yield SearchMatch(
            provider=entry.agent,
            session_id=entry.id,
            workspace_path=entry.workspace,
            title=title(hit.row),
            turn_index=turn.turn_index,
            turn_id=turn.id,
            role=ROLE_OF_KIND[turn.kind],
            kind=turn.kind,
            timestamp_ms=turn.time_ms,
            text=snippet(without_colours(shown_body(selection.index.turn(hit), redact)), terms),
            rewound=turn.rewound,
        )
