from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.agents import AGENTS
from sessionferry.cli import options
from sessionferry.cli.outcomes import plan_then_do
from sessionferry.cli.terminal import Terminal
from sessionferry.operations.skills.install import install_skills
from sessionferry.progress import Progress

EXAMPLES = ("sessions skills install", "sessions skills install --agent codex --dry-run")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=("install",), help="add or upgrade the skills; one that you edited is left alone")
    agent_help = f"{', '.join(AGENTS)}; repeatable (default: all that are installed)"
    add("--agent", action="append", choices=list(AGENTS), metavar="AGENT", help=agent_help)
    add("--dry-run", action="store_true", help="print the plan and change nothing")
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    return plan_then_do(
        arguments,
        terminal,
        lambda dry_run, _: install_skills(arguments.agent or (), dry_run=dry_run, env=terminal.env, progress=progress),
        must_ask=False,
    )
