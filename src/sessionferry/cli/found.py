"""What the commands that list conversations or turns have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.find.snippets import spans
from sessionferry.notices import texts
from sessionferry.render.cells import line_spans
from sessionferry.render.plain import age, counted, from_home, one_line

if TYPE_CHECKING:
    from sessionferry.find.listing import SessionList
    from sessionferry.find.selection import Filters
    from sessionferry.index.records import Session

_NARROWEST = 20


def shown_ids(terminal: Terminal, ids: Iterable[str]) -> dict[str, str]:
    """Short on a screen; whole for a script."""
    if not terminal.is_screen:
        return {each: each for each in ids}
    from sessionferry.find.short_ids import short_ids

    return short_ids(terminal.env, ids)


def highlighted(terminal: Terminal, text: str, terms: Iterable[str], indent: int) -> str:
    """To follow a label that is `indent` cells wide. On a screen it is wrapped, and hangs below its own start."""
    text = one_line(text)
    matches = spans(text, (" ".join(term.split()) for term in terms))
    width = max(terminal.width - indent, _NARROWEST) if terminal.width else None
    lines = []
    for position, line_end in line_spans(text, width) if width else [(0, len(text))]:
        parts = []
        for start, end in ((max(start, position), min(end, line_end)) for start, end in matches):
            if start < end:
                parts += [text[position:start], terminal.paint(text[start:end], "match")]
                position = end
        lines.append("".join([*parts, text[position:line_end]]).rstrip())
    return ("\n" + " " * indent).join(lines)


def show_sessions(terminal: Terminal, found: SessionList, filters: Filters, if_none: str | None = None) -> None:
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    env = terminal.env
    ids, now_ms = shown_ids(terminal, (each.session_id for each in found.sessions)), env.now_ms()
    rows = [
        [
            age(each.updated_at_ms, now_ms),
            each.provider,
            from_home(each.workspace_path, env.home) or "?",
            _mark(each) + each.heading,
            ids[each.session_id],
        ]
        for each in found.sessions
    ]
    if rows:
        terminal.show(table(terminal, _COLUMNS, rows))
    elif if_none:
        terminal.remark(if_none)
    elif filters.is_narrowing:
        terminal.remark("No conversation passes the filters.")
    else:
        terminal.remark("No conversations. `sessions doctor` shows which stores were found.")
    remark_on_rest(terminal, len(rows), found.total, found.hidden)


_COLUMNS = (
    Column("Updated", "dim"),
    Column("Agent", "magenta"),
    Column("Workspace", "blue", cut="start"),
    Column("Title", cut="end"),
    Column("ID", "cyan"),
)


def _mark(session: Session) -> str:
    marks = {"automation": session.is_automation, "subagent": session.is_subagent, "archived": session.is_archived}
    marks["only in archive"] = session.only_in_archive
    return "".join(f"[{name}] " for name, applies in marks.items() if applies)


def remark_on_rest(terminal: Terminal, shown: int, total: int, hidden: int) -> None:
    """Nearly every history has subagents, so they come up only when nothing else was found."""
    if shown < total:
        terminal.remark(f"{shown:,} of {total:,} shown; --limit 0 shows all.")
    if hidden and not total:
        left_out = counted(hidden, "subagent or automated conversation")
        terminal.remark(f"Left out: {left_out}. To look there too, add --include-automation.")


def remind_of_deletion(terminal: Terminal) -> None:
    if terminal.is_screen and not terminal.wants_json:
        from sessionferry.operations.backup.reminder import daily_reminder

        terminal.warn(texts(daily_reminder(terminal.env)))
