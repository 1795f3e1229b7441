"""What all conversations of the chosen agents are like, judged by their facts and first prompts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, cast

import msgspec
from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters, limited
from sessionferry.find.snippets import snippet
from sessionferry.index.database import Hit, Index
from sessionferry.index.records import Entry, Session, attribute_of
from sessionferry.reports.evidence.keywords import NOISE, PREFERENCE, keywords_in
from sessionferry.reports.evidence.matching import normalised
from sessionferry.reports.evidence.results import Analysis, Diagnostics, MetadataGap, PhraseCount, Sample, Samples, Tops
from sessionferry.reports.evidence.wording import CJK, FILLER_WORDS

_PREFIX_CHARACTERS = 60
_WORD = re.compile(rf"[^\W{CJK}]{{3,}}(?:'[a-z]+)?")
_CJK_PAIR = re.compile(f"(?=([{CJK}]{{2}}))")


class _Opening(Struct):
    """A conversation, and what its first prompt holds: nothing, if that is a copy."""

    session: Session
    prefix: list[str] = []
    words: set[str] = set()
    preferences: list[str] = []
    noise: list[str] = []


def analysis_of(index: Index, filters: Filters, limit: int, redact: bool) -> Analysis:
    entries = {entry.row: entry for entry in index.entries(filters.agents)}
    originals = _rows_with_own_first_prompt(index, entries)
    openings = [_opening(shown_session(index.session(row), redact), row in originals) for row in entries]
    sessions = [each.session for each in openings]
    classes = {
        "all": _tops(openings, limit),
        "realUser": _tops([each for each in openings if not each.session.is_automation], limit),
        "automation": _tops([each for each in openings if each.session.is_automation], limit),
        "subagent": _tops([each for each in openings if each.session.is_subagent], limit),
    }
    fields: dict[str, Any] = {
        **msgspec.structs.asdict(classes["all"]),
        "provider": filters.provider or "all",
        "missing": {
            "title": sum(not each.title for each in sessions),
            "firstUserQuery": sum(not each.first_user_query for each in sessions),
            "updatedAtMs": sum(not each.updated_at_ms for each in sessions),
        },
        "classifications": {name: classes[name].total_sessions for name in ("automation", "subagent", "realUser")},
        "workspace_path_confidence": _tally(
            ("explicit", "decoded"), [each.workspace_path_confidence for each in sessions]
        ),
        "workspace_path_source": _tally(
            ("transcript", "store-db", "project-key"), [each.workspace_path_source for each in sessions]
        ),
        "class_breakdown": classes,
        "hidden": 0,
        "warnings": [],
    }
    if len(filters.agents) > 1:
        return Analysis(**fields)
    diagnostics = _diagnostics(openings, limit)
    gaps = _gaps(diagnostics)
    return _keyed_by(filters.agents[0])(**fields, diagnostics=diagnostics, index_improvement_candidates=gaps)


@cache
def _keyed_by(agent: str) -> type[Analysis]:
    """An `Analysis` whose `diagnostics` are written under the agent's name."""
    renamed = ("diagnostics", Diagnostics | None, msgspec.field(default=None, name=agent))
    return cast(type[Analysis], msgspec.defstruct("Analysis", [renamed], bases=(Analysis,), kw_only=True))


def _rows_with_own_first_prompt(index: Index, entries: dict[int, Entry]) -> set[int]:
    first: dict[int, Hit] = {}
    for hit in index.scan("prompts", entries, [[]]):
        if hit.row not in first or hit.turn.index < first[hit.row].turn.index:
            first[hit.row] = hit
    return {hit.row for hit in once_each(first.values(), entries)}


def _opening(session: Session, is_original: bool) -> _Opening:
    text = normalised(session.first_user_query or "")
    if not (text and is_original):
        return _Opening(session)
    pairs = [] if text.isascii() else [pair for pair in _CJK_PAIR.findall(text) if FILLER_WORDS.isdisjoint(pair)]
    words = {word for word in _WORD.findall(text) if not word.isdigit()}.union(pairs) - FILLER_WORDS
    keywords = keywords_in(text)
    prefix = text[:_PREFIX_CHARACTERS].rstrip()
    return _Opening(session, [prefix], words, keywords.get(PREFERENCE, []), keywords.get(NOISE, []))


def _tally(names: tuple[str, ...], values: list[str | None]) -> dict[str, int]:
    return {name: values.count(name) for name in names}


def _tops(openings: list[_Opening], limit: int) -> Tops:
    def commonest(phrases: Iterable[Iterable[str]]) -> list[PhraseCount]:
        counts = Counter(phrase for each in phrases for phrase in each)
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return [PhraseCount(*item) for item in limited(ranked, limit)]

    return Tops(
        total_sessions=len(openings),
        top_first_query_prefixes=commonest(each.prefix for each in openings),
        top_first_query_words=commonest(each.words for each in openings),
        candidate_preference_markers=commonest(each.preferences for each in openings),
        candidate_noise_markers=commonest(each.noise for each in openings),
    )


def _diagnostics(openings: list[_Opening], limit: int) -> Diagnostics:
    def samples(applies: Callable[[_Opening], object], reason: str) -> Samples:
        found = list(filter(applies, openings))
        return Samples(len(found), [_sample(each, reason) for each in limited(found, limit)])

    return Diagnostics(
        suspicious_automation=samples(
            lambda each: each.noise and not each.session.is_automation, "not declared automation, but says: {noise}"
        ),
        decoded_workspace_paths=samples(
            lambda each: each.session.workspace_path_confidence == "decoded", "workspace inferred from a folder's name"
        ),
        missing_display_titles=samples(lambda each: not each.session.title, "no title"),
        missing_store_db_metadata=samples(lambda each: not _has_database(each.session), "no facts from a database"),
        preference_markers=samples(lambda each: each.preferences, "says: {preferences}"),
        noise_markers=samples(lambda each: each.noise, "says: {noise}"),
    )


def _has_database(session: Session) -> bool:
    keys = (key for key in AGENTS[session.provider].session_keys if key.endswith("DbPath"))
    sources = (session.workspace_path_source, session.title_source)
    return "store-db" in sources or any(getattr(session, attribute_of(key)) for key in keys)


def _sample(opening: _Opening, reason: str) -> Sample:
    session = opening.session
    return Sample(
        session_id=session.session_id,
        workspace_path=session.workspace_path,
        title=session.title,
        first_user_query=session.first_user_query and snippet(session.first_user_query, []),
        reason=reason.format(noise=", ".join(opening.noise), preferences=", ".join(opening.preferences)),
    )


def _gaps(found: Diagnostics) -> list[MetadataGap]:
    gaps = (
        ("suspicious-automation", "medium", found.suspicious_automation, "read like automation, but do not say so"),
        ("decoded-workspace-paths", "medium", found.decoded_workspace_paths, "have an inferred workspace"),
        ("missing-display-titles", "low", found.missing_display_titles, "have no title"),
    )
    return [
        MetadataGap(id_, severity, samples.total, f"Conversations that {fact}.")
        for id_, severity, samples, fact in gaps
        if samples.total
    ]
