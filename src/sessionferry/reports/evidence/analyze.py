"""`sessions analyze`: the prompts that hold a term, the requests that recur, and what they name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.asking import without_question
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_text
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.database import Hit
from sessionferry.index.records import TurnRef
from sessionferry.model import Kind
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.evidence.artifacts import artifacts_of, by_type
from sessionferry.reports.evidence.matching import Citations, Term, terms_of
from sessionferry.reports.evidence.results import Analysis, Artifact, Evidence, Extraction, Match

if TYPE_CHECKING:
    from sessionferry.reports.evidence.patterns import PatternFinder

UNNARROWED = "Every conversation is scanned. --days, --workspace, --query or --turn-query narrows the scan."


class _Prompt(Struct, gc=False):
    row: int
    turn: TurnRef
    text: str
    terms: list[Term]


def analyze(
    filters: Filters | None = None,
    *,
    include_turns: bool = False,
    extract_only: bool = False,
    turn_queries: str | Sequence[str] = (),
    limit: int = 10,
    evidence_limit: int = 3,
    pattern_limit: int = 10,
    min_support: int = 2,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Analysis | Extraction:
    """The analysis of all conversations of the agent, and with `include_turns` the evidence in the filtered ones.

    `extract_only` leaves out the analysis. `limit` caps its lists, `evidence_limit` a pattern's examples; 0 means all.
    """
    env, filters = env or Environment.current(), filters or Filters()
    terms = terms_of([turn_queries] if isinstance(turn_queries, str) else turn_queries)
    if (terms or extract_only) and not include_turns:
        raise needs_turns("--turn-query" if terms else "--extract-only")

    def evidence_in(selection: Selection) -> Evidence:
        citations = Citations(selection)
        prompts = without_question(env, filters, selection, _prompts(selection, terms)) if terms else []
        matches = _matches(selection, prompts, citations, redact)
        evidence = Evidence(
            provider=filters.provider or "all",
            scanned_sessions=len(selection.entries),
            scanned_user_turns=_prompt_count(selection),
            matches=matches,
            artifacts=by_type(artifact for match in matches for artifact in match.artifacts),
        )
        if not (extract_only and terms):
            finder = _read_every_prompt(selection, evidence, redact)
            evidence.patterns = finder.patterns(citations, min_support, pattern_limit, evidence_limit)
        return evidence

    def query(selection: Selection) -> Analysis | Extraction:
        warnings = selection.warnings + ([UNNARROWED] if include_turns and not (terms or filters.is_narrowing) else [])
        if extract_only:
            evidence = evidence_in(selection)
            return Extraction(provider=evidence.provider, evidence=evidence, hidden=selection.hidden, warnings=warnings)
        from sessionferry.reports.evidence.metadata import analysis_of

        analysis = analysis_of(selection.index, filters, limit, redact)
        analysis.warnings = warnings
        if include_turns:
            analysis.evidence, analysis.hidden = evidence_in(selection), selection.hidden
        return analysis

    return with_selection(env, filters, query, progress)


def needs_turns(option: str) -> SessionsError:
    hint = "Add it. Without it, all conversations are analysed by their titles and first prompts."
    return failure(Code.USAGE, "needs_include_turns", "{option} needs --include-turns.", hint, option=option)


def _counts(selection: Selection, hit: Hit) -> bool:
    """A model's words in the user's seat, such as a plan, count only in a subagent, whose evidence is marked."""
    is_prompt = hit.turn.kind == Kind.USER or (
        hit.turn.kind == Kind.DELEGATION and selection.entries[hit.row].is_subagent
    )
    return is_prompt and selection.in_period(hit.row, hit.turn.time_ms)


def _prompt_count(selection: Selection) -> int:
    if selection.period or selection.include_rewound:
        hits = selection.index.every_turn(
            selection.entries, ["prompts", "rewound"] if selection.include_rewound else ["prompts"]
        )
        return sum(_counts(selection, hit) for hit in hits)
    return sum(entry.user_turns for entry in selection.entries.values())


def _prompts(selection: Selection, terms: list[Term]) -> list[_Prompt]:
    """Those that hold one of the terms; without terms, all."""
    prompts = []
    needles = [term.needles for term in terms] or [[]]
    hits = selection.index.scan("prompts", selection.entries, needles, selection.include_rewound)
    for hit in (hit for hit in hits if _counts(selection, hit)):
        text = selection.index.text(hit)
        held = [term for term in terms if term.occurs_in(text)]
        if held or not terms:
            prompts.append(_Prompt(hit.row, hit.turn, text, held))
    return once_each(prompts, selection.entries)


def _matches(selection: Selection, prompts: list[_Prompt], citations: Citations, redact: bool) -> list[Match]:
    def match(prompt: _Prompt) -> Match:
        entry, text = selection.entries[prompt.row], shown_text(prompt.text, redact)
        return Match(
            **citations.of(prompt),
            text=prompt.terms[0].snippet(text),
            updated_at_ms=entry.updated_ms or None,
            query=prompt.terms[0].typed,
            matched_queries=[term.typed for term in prompt.terms],
            artifacts=artifacts_of(text, entry),
        )

    return list(map(match, prompts))


def _read_every_prompt(selection: Selection, evidence: Evidence, redact: bool) -> PatternFinder:
    from sessionferry.reports.evidence.patterns import PatternFinder

    finder = PatternFinder()
    artifacts: list[Artifact] = []
    for prompt in _prompts(selection, []):
        text = shown_text(prompt.text, redact)
        named = artifacts_of(text, selection.entries[prompt.row])
        finder.add(prompt, text, named)
        artifacts += named
    evidence.artifacts = by_type(artifacts)
    evidence.skipped_user_turns, evidence.excluded_fragments = finder.skipped_turns, finder.excluded_fragments
    return finder
