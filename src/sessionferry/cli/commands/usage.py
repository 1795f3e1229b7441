from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sessionferry.cli import options
from sessionferry.cli.found import shown_ids
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.progress import Progress
from sessionferry.render.plain import from_home
from sessionferry.reports.usage import GROUPINGS, UsageReport, UsageRow, in_dollars, usage

EXAMPLES = (
    "sessions usage --days 7",
    "sessions usage --by model --since 2026-03-01",
    "sessions usage --by session --repo .",
)

_NUMBERS = [Column(title, align_right=True) for title in ("Input", "Output", "Cache read", "Cache write", "Cost")]


def configure(parser: ArgumentParser) -> None:
    help_text = f"one row for each: {', '.join(GROUPINGS)} (default: day)"
    parser.add_argument("--by", choices=GROUPINGS, default="day", metavar="WHAT", help=help_text)
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    filters = options.filters_of(arguments)
    report = usage(filters, by=arguments.by, redact=arguments.redact, env=terminal.env, progress=progress)
    terminal.warn(report.warnings)
    if terminal.wants_json:
        terminal.json(report)
        return
    if report.rows:
        terminal.show(_lines(terminal, report))
    else:
        terminal.remark("No usage.")
    for note in report.notes:
        terminal.remark(note)


def _lines(terminal: Terminal, report: UsageReport) -> Iterator[str]:
    ids = shown_ids(terminal, (row.key for row in report.rows if row.title))
    labels = [
        f"{ids[row.key]}  {row.title}" if row.title else from_home(row.key, terminal.env.home) for row in report.rows
    ]
    first = Column(report.by.capitalize(), "cyan", cut="start" if report.by == "workspace" else "end")
    rows = zip([*labels, "Total"], [*report.rows, report.total], strict=True)
    return table(terminal, [first, *_NUMBERS], [[label, *_numbers(row, terminal.is_screen)] for label, row in rows])


def _numbers(row: UsageRow, is_rounded: bool) -> list[str]:
    counts = (row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens)
    return [*(_rounded(count) if is_rounded else f"{count:,}" for count in counts), _cost(row)]


def _rounded(count: int) -> str:
    units = ((10**9, "B"), (10**6, "M"), (10**3, "k"))
    return next((f"{count / unit:.1f}{name}" for unit, name in units if count >= unit * 0.99995), str(count))


def _cost(row: UsageRow) -> str:
    """`~` marks an estimate, and `>` a cost that leaves some replies out."""
    if row.cost_usd is None:
        return "unknown"
    dollars = f"${in_dollars(row.cost_usd)}"
    return ">" * bool(row.unpriced_replies) + "~" * bool(row.estimated_usd) + dollars
