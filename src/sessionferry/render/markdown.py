"""A conversation as Markdown: what `show` prints and `export --format md` writes."""

from __future__ import annotations

from collections.abc import Iterator

from sessionferry.agents import AGENTS
from sessionferry.find.transcript import ExportedTurn
from sessionferry.index.records import Session
from sessionferry.model import Kind
from sessionferry.notices import counted
from sessionferry.render.markdown_text import as_prose, fenced, inline
from sessionferry.render.plain import local_time

_REMARKS: dict[str, str] = {
    Kind.DELEGATION: "written by the parent agent",
    Kind.COMPACTION: "summary of the earlier turns",
    Kind.REASONING: "reasoning",
    Kind.INJECTED: "injected by the agent",
}


def document(session: Session, turns: Iterator[ExportedTurn], raw: bool = False) -> Iterator[str]:
    yield header(session) + "\n"
    for turn in turns:
        yield f"\n{heading(turn)}\n"
        yield from body(turn, raw)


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


def heading(turn: ExportedTurn) -> str:
    """It starts with what `show --turn` takes. A result names its call, since parallel ones come in any order."""
    words = turn.role
    if turn.tool:
        words += f" call {inline(turn.tool.name)}"
    elif turn.answers:
        call = turn.answers
        number = inline(call.turn_id) if call.turn_index is None else call.turn_index
        words += f" result of turn {number} ({inline(call.name)})"
    elif turn.kind == Kind.TOOL_RESULT:
        words += " result"
    if turn.rewound:
        return f"## rewound turn {inline(turn.turn_id)}: {words}"
    return f"## {words}" if turn.turn_index is None else f"## turn {turn.turn_index}: {words}"


def body(turn: ExportedTurn, raw: bool = False) -> Iterator[str]:
    """In pieces that end with a line, unless that line is huge."""
    text = turn.raw_text if raw else turn.text
    if turn.kind in _REMARKS:
        yield f"\n*({_REMARKS[turn.kind]})*\n"
    if turn.role == "tool" and turn.failed:
        yield "\n**Failed**\n"
    if turn.role != "tool" and (prose := as_prose(text)) is not None:
        yield from [f"\n{prose}\n"] if prose else []
    else:
        yield from fenced(text)
    if turn.cut_characters:
        yield f"\n*({counted(turn.cut_characters, 'more character')}; --max-tool-chars 0 shows all)*\n"
    yield from (f"\n*(attachment: {inline(image.media_type)})*\n" for image in turn.images)
    if turn.subagent_id:
        yield f"\n*(subagent: {inline(turn.subagent_id)})*\n"
