from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sessionferry.agents import AGENTS
from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, failure
from sessionferry.find.selection import Filters
from sessionferry.notices import counted
from sessionferry.operations.backup.request import backup
from sessionferry.progress import Progress
from sessionferry.render.plain import from_home

if TYPE_CHECKING:
    from sessionferry.operations.backup.results import Skipped

EXAMPLES = (
    "sessions backup",
    "sessions backup ~/Sync/conversations --workspace ~/work",
    "sessions backup --verify",
    "sessions backup --forget 3f2a --dry-run",
)

_MOST_SHOWN = 10
_NO_FOLDER = re.compile(
    "|".join(["verify|forget|list|all|restore|help", r"\w\w+:[\w-]+|[\da-f]{8}(-[\da-f-]{27})?", *AGENTS])
)
"""What people type there when they mean an option."""


def configure(parser: ArgumentParser) -> None:
    folder_help = "the archive (default: `archive` in config.toml, else the folder that `doctor` names)"
    parser.add_argument("folder", nargs="?", metavar="DIR", help=folder_help)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--verify", action="store_true", help="only read all of it back against its checksums")
    add("--forget", metavar="ID", help="remove a conversation from the archive for good, and keep it out")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before forgetting")
    parser.add_argument("--plan", metavar="PLAN_ID", help="forget only if the plan is the one that a dry run gave")
    parser.add_argument("--wait", action="store_true", help="has no effect: a running agent is never in the way")
    options.add_format(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    filters = options.filters_of(arguments)
    if arguments.verify or arguments.forget is not None:
        if filters != Filters():
            hint = "Leave the filters out."
            raise failure(Code.USAGE, "upkeep_with_filters", "--verify and --forget take no filters.", hint)
        return (_verify if arguments.verify else _forget)(arguments, terminal, progress)
    if _NO_FOLDER.fullmatch(name := arguments.folder or "") and not os.path.isdir(terminal.env.absolute(name)):
        template = "{name!r} would become a new folder here, with a copy of all conversations."
        hint = "If that is meant, write ./{name}. Else see --verify, --forget ID, --session-id ID and --agent AGENT."
        raise failure(Code.USAGE, "archive_name_in_doubt", template, hint, name=name)
    done = backup(arguments.folder, filters, dry_run=arguments.dry_run, env=terminal.env, progress=progress)
    terminal.warn(done.warnings)
    show_skipped(terminal, done.skipped)
    if terminal.wants_json:
        terminal.json(done)
    else:
        counts = f"{done.added:,} added, {done.updated:,} updated, {done.unchanged:,} unchanged"
        terminal.say(f"{counts} in {from_home(done.archive, terminal.env.home)}")
        if done.dry_run:
            terminal.say("Dry run: nothing was changed.", "dim")
    return 0 if done.ok else 1


def _verify(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    from sessionferry.operations.backup.upkeep import verify_archive

    found = verify_archive(arguments.folder, env=terminal.env, progress=progress)
    if terminal.wants_json:
        terminal.json(found)
    elif found.damaged:
        for each in found.damaged:
            terminal.say(each.reason)
        terminal.say(f"{len(found.damaged):,} of {counted(found.checked, 'file')} damaged.", "red", "bold")
        terminal.say(found.damaged[0].hint)
    else:
        terminal.say(f"{counted(found.checked, 'file')} checked, none damaged.", "green", "bold")
    return 0 if found.ok else 1


def _forget(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    from sessionferry.cli.outcomes import plan_then_do
    from sessionferry.operations.backup.upkeep import forget
    from sessionferry.operations.outcome import Outcome

    def act(dry_run: bool, plan_id: str | None) -> Outcome:
        env = terminal.env
        return forget(arguments.forget, arguments.folder, dry_run=dry_run, plan_id=plan_id, env=env, progress=progress)

    return plan_then_do(arguments, terminal, act, must_ask=True)


def show_skipped(terminal: Terminal, skipped: Sequence[Skipped]) -> None:
    """Those that were left out for one reason are told once."""
    by_reason: dict[str, list[Skipped]] = {}
    for each in skipped:
        by_reason.setdefault(each.reason, []).append(each)
    for first, *others in list(by_reason.values())[:_MOST_SHOWN]:
        more = f" and {len(others):,} more" if others else ""
        terminal.remark(f"{first.provider}:{first.session_id}{more}: {first.reason} {first.hint}", "Skipped:", "yellow")
    if len(by_reason) > _MOST_SHOWN:
        terminal.remark(f"{len(skipped):,} were skipped in all; --json lists them.")
