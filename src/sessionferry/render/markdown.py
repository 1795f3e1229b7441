"""A conversation as Markdown: what `show` prints and `export --format md` writes."""

from __future__ import annotations

from collections.abc import Iterator

from sessionferry.agents import AGENTS
from sessionferry.find.transcript import ExportedTurn
from sessionferry.index.records import Session
from sessionferry.model import Kind
from sessionferry.render.markdown_text import as_prose, fence_for, inline
from sessionferry.render.plain import local_time, neutralised

_REMARKS: dict[str, str] = {
    Kind.DELEGATION: "written by the parent agent",
    Kind.COMPACTION: "summary of the earlier turns",
    Kind.REASONING: "reasoning",
    Kind.INJECTED: "injected by the agent",
}


def header(session: Session) -> str:
    lines = [
        f"# Session {inline(session.session_id)}",
        "",
        f"- Title: {inline(session.heading)}",
        f"- Workspace: {inline(session.workspace_path) or 'unknown'}",
        f"- Updated: {local_time(session.updated_at_ms)}",
        f"- Stored by {AGENTS[session.provider].label} in: {inline(session.file_path)}",
    ]
    return "\n".join(lines)


def heading(turn: ExportedTurn, numbered: bool) -> str:
    return f"## turn {turn.turn_index}: {turn.role}" if numbered and turn.turn_index is not None else f"## {turn.role}"


def body(turn: ExportedTurn, raw: bool = False) -> str:
    return "\n\n".join(_blocks(turn, raw))


def _blocks(turn: ExportedTurn, raw: bool) -> Iterator[str]:
    text = neutralised(turn.raw_text if raw else turn.text)
    if turn.kind in _REMARKS:
        yield f"*({_REMARKS[turn.kind]})*"
    if turn.role == "tool":
        yield from ["**Failed**"] if turn.failed else []
        yield _fenced(text)
        if turn.cut_characters:
            yield f"*({turn.cut_characters:,} more characters; --max-tool-chars 0 shows all)*"
    elif text:
        yield as_prose(text) or _fenced(text)
    yield from (f"*(attachment: {inline(image.media_type)})*" for image in turn.images)
    if turn.subagent_id:
        yield f"*(subagent: {inline(turn.subagent_id)})*"


def _fenced(text: str) -> str:
    fence = fence_for(text)
    return f"{fence}\n{text.rstrip()}\n{fence}"


def document(session: Session, turns: Iterator[ExportedTurn], raw: bool = False) -> Iterator[str]:
    yield header(session) + "\n"
    yield from (f"\n{heading(turn, numbered=False)}\n\n{body(turn, raw)}\n" for turn in turns)
