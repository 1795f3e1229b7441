"""The tool `show`."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.transcript import ExportedTurn, Transcript
from sessionferry.mcp import bounds
from sessionferry.mcp.arguments import ShowArguments
from sessionferry.mcp.reach import reachable

_TURN_BYTES = 3_000
_LONE_TURN_BYTES = bounds.PAGE_BYTES - 1_000


class PagedTurn(Struct, kw_only=True, rename="camel", omit_defaults=True):
    turn_index: int | None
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
    count = 1 if wanted.offset else wanted.limit
    room = _LONE_TURN_BYTES if count == 1 else _TURN_BYTES
    turns = bounds.page(_part(turn, wanted.offset, room) for turn in transcript.turns(start=start, stop=start + count))
    return TurnPage(
        provider=session.provider,
        session_id=session.session_id,
        workspace_path=bounds.cut(session.workspace_path, 1_000),
        title=session.heading,
        turn_count=session.turn_count,
        turns=turns,
        next_turn=bounds.next_offset(start, len(turns), session.turn_count),
        warnings=[bounds.brief(warning) for warning in transcript.warnings[:2]],
    )


def _part(turn: ExportedTurn, offset: int, room: int) -> PagedTurn:
    """The text was masked whole, so no choice of offset lays a secret bare."""
    length = len(turn.text)
    if offset and offset >= length:
        raise SessionsError(Code.USAGE, f"Turn {turn.turn_index} has {length} characters.", "Give a smaller offset.")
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
