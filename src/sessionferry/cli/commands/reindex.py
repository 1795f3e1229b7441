from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.find.selection import Filters
from sessionferry.progress import Progress
from sessionferry.render.plain import counted, size
from sessionferry.reports.stats import reindex

EXAMPLES = ("sessions reindex --force", "sessions codex reindex | jq .indexedSessions")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="discard the index and read everything again")
    options.add_format(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    if arguments.format is None and not terminal.is_screen:
        terminal.wants_json = True
    found = reindex(Filters(provider=arguments.provider), force=arguments.force, env=terminal.env, progress=progress)
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    terminal.say(
        f"The index is up to date: {counted(found.indexed_sessions, 'conversation')}, {size(found.index_bytes)}."
    )
    if found.problems:
        terminal.remark(f"{counted(len(found.problems), 'conversation')} not read in full; `sessions stats` says why.")
