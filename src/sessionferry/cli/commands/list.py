from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.found import remark_on_rest, shown_ids
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.find.listing import list_sessions
from sessionferry.index.records import Session
from sessionferry.progress import Progress
from sessionferry.render.plain import age, from_home

EXAMPLES = ("sessions list --workspace . --days 7", "sessions codex list --limit 0 --json")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=options.count, default=25, metavar="N", help="at most N (default 25; 0: all)")
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    env = terminal.env
    filters = options.filters_of(arguments)
    found = list_sessions(filters, limit=arguments.limit, redact=arguments.redact, env=env, progress=progress)
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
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
    return "".join(f"[{name}] " for name, applies in marks.items() if applies)
