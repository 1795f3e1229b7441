from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.outcomes import add_plan, plan_then_do
from sessionferry.cli.terminal import Terminal
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.rename.planning import rename
from sessionferry.progress import Progress

EXAMPLES = (
    "sessions rename ~/work/shop ~/work/store --dry-run",
    "sessions rename ~/work/shop ~/work/store",
    "sessions rename ~/old/place ~/new/place --history-only",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="the folder")
    add("new", metavar="NEW", help="its whole new path")
    add("--keep-source", action="store_true", help="copy instead: both folders end with working history")
    add("--history-only", action="store_true", help="the folder was moved already; mend the history")
    add("--sha256", action="store_true", help="compare copies by content even where nothing is deleted")
    options.add_consent(parser)
    add_plan(parser)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    if os.name == "nt":  # Windows does not rename a folder that a process stands in.
        os.chdir(terminal.env.home)

    def act(dry_run: bool, plan_id: str | None) -> Outcome:
        return rename(
            arguments.old,
            arguments.new,
            keep_source=arguments.keep_source,
            history_only=arguments.history_only,
            sha256=arguments.sha256,
            dry_run=dry_run,
            wait=arguments.wait,
            plan_id=plan_id,
            env=terminal.env,
            progress=progress,
        )

    return plan_then_do(arguments, terminal, act, must_ask=True)
