"""The tool `show`, and which conversations a model can name: those in the index, and by id only."""

from __future__ import annotations

from itertools import islice

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.find.transcript import ExportedTurn, Transcript
from sessionferry.mcp import bounds
from sessionferry.mcp.arguments import ShowArguments
from sessionferry.model import Source
from sessionferry.progress import SILENT

_TURN_BYTES = 3_000
_LONE_TURN_BYTES = bounds.PAGE_BYTES - 1_000

_CANDIDATES_SHOWN = 8


class PagedTurn(Struct, kw_only=True, rename="camel", omit_defaults=True):
    turn_index: int | None
    """Null for a rewound turn."""
    turn_id: str
    role: str
    kind: str
    timestamp_ms: int | None = None
    failed: bool = False
    text: str
    characters: int | None = None
    """Of the whole text, if this is only a part."""
    next_offset: int | None = None
    """Where the rest of the text starts."""


class TurnPage(Struct, kw_only=True, rename="camel", omit_defaults=True):
    provider: str
    session_id: str
    workspace_path: str
    title: str
    turn_count: int
    turns: list[PagedTurn]
    next_turn: int | None = None
    """Absent on the last page."""
    warnings: list[str]


def show(env: Environment, wanted: ShowArguments) -> TurnPage:
    transcript = Transcript(env, reachable(env, wanted.id))
    session, start = transcript.session, transcript.index_of(wanted.turn)
    count = 1 if wanted.offset or wanted.turn_id else wanted.limit
    room = _LONE_TURN_BYTES if count == 1 else _TURN_BYTES
    chosen = transcript.select(wanted.turn_id) if wanted.turn_id else transcript.turns(start=start, stop=start + count)
    turns = bounds.page(_part(turn, wanted.offset, room) for turn in islice(chosen, count))
    return TurnPage(
        provider=session.provider,
        session_id=session.session_id,
        workspace_path=bounds.cut(session.workspace_path, 1_000),
        title=session.heading,
        turn_count=session.turn_count,
        turns=turns,
        next_turn=None if wanted.turn_id else bounds.next_offset(start, len(turns), session.turn_count),
        warnings=[bounds.brief(warning) for warning in transcript.warnings[:2]],
    )


def _part(turn: ExportedTurn, offset: int, room: int) -> PagedTurn:
    """The text was masked whole, so no choice of offset lays a secret bare."""
    length = len(turn.text)
    if offset and offset >= length:
        raise failure(
            Code.USAGE,
            "offset_too_large",
            "That turn has {count:character}.",
            "Give a smaller offset.",
            count=length,
        )
    text = bounds.cut(turn.text[offset : offset + room], room)
    return PagedTurn(
        turn_index=turn.turn_index,
        turn_id=turn.turn_id,
        role=turn.role,
        kind=turn.kind,
        timestamp_ms=turn.timestamp_ms,
        failed=turn.failed,
        text=text,
        characters=length if len(text) < length else None,
        next_offset=bounds.next_offset(offset, len(text), length),
    )


def reachable(env: Environment, reference: str) -> Source:
    """Unlike `find.lookup.locate` it opens no path, and an excluded conversation looks like one that never was."""

    def query(selection: Selection) -> Source:
        names = {row: (entry.id, f"{entry.agent}:{entry.id}") for row, entry in selection.entries.items()}
        rows = [row for row, (bare, full) in names.items() if reference in (bare, full)] or [
            row
            for row, (bare, full) in names.items()
            if bare.startswith(reference) or (":" in reference and full.startswith(reference))
        ]
        fitting = list(dict.fromkeys(names[row][1] for row in rows))
        if not fitting:
            hint = "Give a sessionId from `search` or `evidence`. File paths are not accepted."
            raise failure(Code.NOT_FOUND, "tool_unknown_id", "There is no conversation with that id.", hint)
        if len(fitting) > 1:
            raise failure(
                Code.AMBIGUOUS,
                "tool_ambiguous_id",
                "That id fits {count:conversation}, such as {candidates}",
                "Give more of the id, or AGENT:ID.",
                count=len(fitting),
                candidates=fitting[:_CANDIDATES_SHOWN],
            )
        return selection.index.details(rows[0]).source

    return with_selection(env, Filters(include_automation=True), query, SILENT)
