"""The tools `list`, `search` and `evidence`."""

from __future__ import annotations

from msgspec import UNSET, Struct
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find import search as searching
from sessionferry.find.asking import named_conversations, recent_last
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters
from sessionferry.index.records import Session
from sessionferry.mcp import bounds
from sessionferry.mcp.arguments import EvidenceArguments, QueryArguments, SearchArguments
from sessionferry.mcp.reading import reachable
from sessionferry.reports.evidence.analyze import UNNARROWED, analyze
from sessionferry.reports.evidence.results import Artifact, Example, Extraction, Match, Pattern

_MOST_ARTIFACTS = 10


class _Page(Struct, kw_only=True, rename="camel", omit_defaults=True):
    total: int
    """On all pages."""
    next_offset: int | None = None
    """Absent on the last page."""
    hidden: int
    """Subagent and automation conversations that were left out."""
    warnings: list[str]


class ListedSession(Struct, kw_only=True, rename="camel", omit_defaults=True):
    provider: str
    session_id: str
    workspace_path: str
    title: str
    """Or else the start of the first prompt."""
    created_at_ms: int | None = None
    updated_at_ms: int | None = None
    turn_count: int
    model: str | None = None
    branch: str | None = None


class ListPage(_Page, kw_only=True):
    sessions: list[ListedSession]


class SearchPage(_Page, kw_only=True):
    matches: list[searching.SearchMatch]
    hidden_rewound: int = 0
    """Rewound turns that match; `includeRewound` takes them in."""


class Citation(Struct, kw_only=True, rename="camel", omit_defaults=True):
    provider: str
    session_id: str
    workspace_path: str
    turn_index: int | None = None
    turn_id: str | None = None
    """Only for a rewound turn, which has no index."""
    rewound: bool = False
    timestamp_ms: int | None = None
    text: str
    """At most 180 characters, on one line."""
    matched_queries: list[str] = []
    artifacts: dict[str, list[str]] = {}
    """The first ten, by type."""


class Recurrence(Struct, rename="camel"):
    label: str
    bucket: str
    support: int
    """In how many conversations it was said."""
    examples: list[Citation]


class EvidencePage(_Page, kw_only=True):
    matches: list[Citation]
    """With terms."""
    patterns: list[Recurrence]
    """Without terms."""


def list_(env: Environment, wanted: QueryArguments) -> ListPage:
    found = list_sessions(filters_of(env, wanted), limit=wanted.offset + wanted.limit, env=env)
    sessions = bounds.page(map(_listed, found.sessions[wanted.offset :]))
    return ListPage(
        sessions=sessions,
        total=found.total,
        next_offset=bounds.next_offset(wanted.offset, len(sessions), found.total),
        hidden=found.hidden,
        warnings=bounds.indexing_warnings(found.warnings),
    )


def search(env: Environment, wanted: SearchArguments) -> SearchPage:
    found = searching.search(
        wanted.terms,
        filters_of(env, wanted),
        roles=wanted.roles,
        limit=wanted.limit,
        offset=wanted.offset,
        newest_last=True,
        env=_as_asked_now(env),
    )
    matches = bounds.page(found.matches)
    return SearchPage(
        matches=matches,
        total=found.total,
        next_offset=bounds.next_offset(wanted.offset, len(matches), found.total),
        hidden=found.hidden,
        hidden_rewound=found.hidden_rewound,
        warnings=bounds.indexing_warnings(found.warnings),
    )


def evidence(env: Environment, wanted: EvidenceArguments) -> EvidencePage:
    found = analyze(
        filters_of(env, wanted),
        include_turns=True,
        extract_only=True,
        turn_queries=wanted.terms,
        pattern_limit=0,
        env=_as_asked_now(env),
    )
    assert isinstance(found, Extraction)
    window = slice(wanted.offset, wanted.offset + wanted.limit)
    ordered = recent_last(env, found.evidence.matches, lambda each: each.timestamp_ms or each.updated_at_ms)
    matches = bounds.page(map(_citation, ordered[window]))
    patterns = bounds.page(map(_recurrence, found.evidence.patterns[window]))
    total = len(found.evidence.matches or found.evidence.patterns)
    return EvidencePage(
        matches=matches,
        patterns=patterns,
        total=total,
        next_offset=bounds.next_offset(wanted.offset, len(matches or patterns), total),
        hidden=found.hidden,
        warnings=bounds.indexing_warnings([warning for warning in found.warnings if warning != UNNARROWED]),
    )


def _as_asked_now(env: Environment) -> Environment:
    """A server outlives the conversation that started it, so its variables hold only while that is the newest."""
    variables = dict(env.variables)
    for variable, (agent, id_) in named_conversations(env).items():
        newest = list_sessions(Filters(provider=agent), limit=1, env=env).sessions
        if [each.session_id for each in newest] != [id_]:
            del variables[variable]
    return replace(env, variables=variables)


def filters_of(env: Environment, wanted: QueryArguments) -> Filters:
    if wanted.provider and wanted.agent and wanted.provider != wanted.agent:
        raise failure(Code.USAGE, "two_agents", "`provider` and `agent` differ.", "Give one of them.")
    return Filters(
        provider=wanted.provider or wanted.agent or None,
        workspace=wanted.workspace or None,
        repo=wanted.repo or None,
        branch=wanted.branch or None,
        session_id=None if wanted.session_id is UNSET else reachable(env, wanted.session_id).reference,
        query=wanted.query or None,
        days=None if wanted.days is UNSET else wanted.days,
        since=wanted.since or None,
        until=wanted.until or None,
        include_automation=wanted.include_automation,
        include_rewound=wanted.include_rewound,
    )


def _listed(session: Session) -> ListedSession:
    return ListedSession(
        provider=session.provider,
        session_id=session.session_id,
        workspace_path=bounds.cut(session.workspace_path, 1_000),
        title=session.heading,
        created_at_ms=session.created_at_ms,
        updated_at_ms=session.updated_at_ms,
        turn_count=session.turn_count,
        model=session.model,
        branch=session.branch,
    )


def _citation(example: Example) -> Citation:
    return Citation(
        provider=example.provider,
        session_id=example.session_id,
        workspace_path=example.workspace_path,
        turn_index=example.turn_index,
        turn_id=example.turn_id if example.rewound else None,
        rewound=example.rewound,
        timestamp_ms=example.timestamp_ms,
        text=example.text,
        matched_queries=example.matched_queries if isinstance(example, Match) else [],
        artifacts=_by_type(example.artifacts) if isinstance(example, Match) else {},
    )


def _by_type(artifacts: list[Artifact]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for artifact in artifacts[:_MOST_ARTIFACTS]:
        values.setdefault(artifact.type, []).append(bounds.brief(artifact.value))
    return values


def _recurrence(pattern: Pattern) -> Recurrence:
    return Recurrence(pattern.label, pattern.bucket, pattern.support, [_citation(each) for each in pattern.examples])
