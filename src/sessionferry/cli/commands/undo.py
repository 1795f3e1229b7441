from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.outcomes import add_plan, plan_then_do
from sessionferry.cli.terminal import Terminal
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.undo import abandon, undo
from sessionferry.progress import Progress

EXAMPLES = ("sessions undo", "sessions undo 20261225-101500-007 --yes")


def configure(parser: ArgumentParser) -> None:
    operation_help = "an id from `sessions log` (default: the last that is not undone)"
    parser.add_argument("operation", nargs="?", metavar="OPERATION", help=operation_help)
    abandon_help = "close an unfinished operation as it stands, if it can be neither finished nor undone"
    parser.add_argument("--abandon", action="store_true", help=abandon_help)
    options.add_consent(parser)
    add_plan(parser)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    env, chosen = terminal.env, arguments.operation
    if os.name == "nt":  # Windows does not rename a folder that a process stands in.
        os.chdir(env.home)

    def act(dry_run: bool, plan_id: str | None) -> Outcome:
        if arguments.abandon:
            return abandon(chosen, dry_run, plan_id, env)
        return undo(chosen, dry_run=dry_run, wait=arguments.wait, plan_id=plan_id, env=env, progress=progress)

    return plan_then_do(arguments, terminal, act, must_ask=True)
