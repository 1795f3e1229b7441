"""The options that several commands share."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from sessionferry.agents import AGENTS

if TYPE_CHECKING:
    from sessionferry.find.selection import Filters

ID_HELP = "a conversation: its id, a unique start of it, AGENT:ID, or a transcript's path"


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def days(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a number of days")
    return value


def add_format(
    parser: ArgumentParser, choices: tuple[str, ...] = ("table", "json"), default: str | None = None
) -> None:
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="print one JSON object")
    parser.add_argument("--format", choices=choices, help="`--format json` is the same as --json")
    parser.set_defaults(format=default)


def add_redaction(parser: ArgumentParser) -> None:
    parser.add_argument("--no-redact", dest="redact", action="store_false", help="do not mask secrets")


def add_provider(parser: ArgumentParser) -> None:
    help_text = f"one agent only: {', '.join(AGENTS)}"
    parser.add_argument("--provider", "--agent", choices=[*AGENTS, "all"], metavar="AGENT", help=help_text)


def add_filters(parser: ArgumentParser) -> None:
    add_provider(parser)
    group = parser.add_argument_group("filters")
    group.add_argument("--days", type=days, metavar="N", help="the same as --since Nd")
    when = "an ISO date or time, today, yesterday, or an age such as 12h, 3d or 2w"
    group.add_argument("--since", metavar="WHEN", help=f"turns from then on: {when}")
    group.add_argument("--until", metavar="WHEN", help="turns before then")
    group.add_argument("--workspace", metavar="PATH", help="in this folder or below it (`.` works), or a workspace key")
    group.add_argument("--repo", metavar="PATH", help="in this git repository, in any of its worktrees")
    group.add_argument("--branch", metavar="NAME", help="conversations that recorded this git branch")
    group.add_argument("--query", metavar="TEXT", help="with TEXT in the title, id, workspace or first prompt")
    group.add_argument("--session-id", metavar="ID", help="only this conversation, named as for ID in `show`")
    group.add_argument("--include-automation", action="store_true", help="also automated runs and subagents")
    group.add_argument("--include-subagents", action="store_true", help="also subagents")
    group.add_argument("--include-rewound", action="store_true", help="also turns that were rewound or undone")


def filters_of(arguments: Namespace) -> Filters:
    from sessionferry.find.selection import Filters

    return Filters(**{name: getattr(arguments, name) for name in Filters.__struct_fields__})


def add_wait(parser: ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="if a running agent is in the way, wait until it quits")


def add_consent(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the plan and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_wait(parser)
