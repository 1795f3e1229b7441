from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sessionferry.cli import options
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.find.selection import Filters
from sessionferry.progress import Progress
from sessionferry.render.plain import counted, from_home, one_line, size
from sessionferry.reports.stats import Counts, Stats, stats

EXAMPLES = ("sessions stats", "sessions codex stats --json")

_NUMBERS = ("Indexed", "Subagent", "Automated", "Workspaces", "Turns", "Skipped")
_COLUMNS = (
    Column("Agent", "magenta"),
    *(Column(title, align_right=True) for title in _NUMBERS),
    Column("Newest", "dim"),
)


def configure(parser: ArgumentParser) -> None:
    options.add_format(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    found = stats(Filters(provider=arguments.provider), env=terminal.env, progress=progress)
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
    else:
        terminal.show(_lines(terminal, found))


def _lines(terminal: Terminal, found: Stats) -> Iterator[str]:
    rows = [*found.agents, found] if len(found.agents) > 1 else found.agents
    yield from table(terminal, _COLUMNS, [_row(counts) for counts in rows])
    yield ""
    if found.index_path:
        yield terminal.paint(f"Index: {size(found.index_bytes)} in {from_home(found.index_path, terminal.env.home)}")
    if found.skipped:
        empty = found.skipped - found.skipped_unparseable - found.excluded
        reasons = {"unreadable": found.skipped_unparseable, "excluded": found.excluded, "empty": empty}
        yield "Skipped conversations: " + ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    if found.problems:
        yield ""
        yield terminal.paint(f"{counted(len(found.problems), 'conversation')} not read in full", "bold")
        yield from (one_line(f"  {note}") for problem in found.problems for note in problem.notes)


def _row(counts: Counts) -> list[str]:
    numbers = (
        counts.indexed_sessions,
        counts.subagent_sessions,
        counts.automation_sessions,
        counts.workspaces,
        counts.turns,
        counts.skipped,
    )
    return [
        counts.provider,
        *(f"{number:,}" for number in numbers),
        (counts.newest_session_at or "-").partition("T")[0],
    ]
