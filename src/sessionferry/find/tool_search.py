"""Searching tool calls, their output and summaries, which are most of a history and stay out of the index."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from msgspec import Struct
from stringzilla import contains

from sessionferry.agents import AGENTS
from sessionferry.errors import explain
from sessionferry.find.masking import shown_body
from sessionferry.find.selection import Selection
from sessionferry.find.snippets import snippet
from sessionferry.index.chunks import fold
from sessionferry.index.records import TurnRef
from sessionferry.index.workers import in_batches
from sessionferry.model import FILLER, UNNUMBERED, Kind, Source
from sessionferry.progress import Progress

_UNINDEXED = frozenset({Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.COMPACTION})


class ToolHit(Struct, gc=False):
    row: int
    turn: TurnRef
    snippet: str


class _Query(Struct):
    terms: list[str]
    kinds: frozenset[str]
    redact: bool


def search_sources(
    selection: Selection, terms: list[str], kinds: frozenset[str], redact: bool, progress: Progress
) -> Iterator[ToolHit]:
    query = _Query(terms, kinds & _UNINDEXED, redact)
    jobs = [(row, selection.index.details(row).source) for row in selection.entries]
    total, done = sum(source.size for _, source in jobs), 0
    for batch in in_batches(partial(_search_one, query), jobs, lambda job: job[1].size):
        for (_, source), outcome in batch:
            done += source.size
            if isinstance(outcome, str):
                selection.warnings.append(f"{source.path}: its tool output was not searched ({outcome})")
            else:
                yield from outcome
        progress.update("Searching", done, total)


def _search_one(query: _Query, job: tuple[int, Source]) -> list[ToolHit] | str:
    """The hits, or why there are none to be had."""
    row, source = job
    reader = AGENTS[source.agent].reader()
    needles = [fold(term) for term in query.terms]
    hits: list[ToolHit] = []
    try:
        numbered = (turn for turn in reader.open(source).history() if turn.kind not in UNNUMBERED)
        for index, turn in enumerate(numbered):
            if turn.kind in query.kinds and turn.origin != FILLER:
                folded = fold(turn.body)
                if all(contains(folded, needle) for needle in needles):
                    ref = TurnRef(index, turn.id, turn.origin, turn.time_ms, turn.kind)
                    hits.append(ToolHit(row, ref, snippet(shown_body(turn, query.redact), query.terms)))
    except Exception as error:  # One conversation's trouble must not end the search.
        return explain(error).message
    return hits
