from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.found import remind_of_deletion, show_sessions
from sessionferry.cli.terminal import Terminal
from sessionferry.find.listing import list_sessions
from sessionferry.progress import Progress

EXAMPLES = ("sessions list --workspace . --days 7", "sessions codex list --limit 0 --json")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=options.count, default=25, metavar="N", help="at most N (default 25; 0: all)")
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    filters = options.filters_of(arguments)
    found = list_sessions(filters, limit=arguments.limit, redact=arguments.redact, env=terminal.env, progress=progress)
    show_sessions(terminal, found, filters)
    remind_of_deletion(terminal)
