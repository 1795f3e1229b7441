from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from sessionferry.cli import options
from sessionferry.cli.commands.backup import show_skipped
from sessionferry.cli.outcomes import add_plan, plan_then_do
from sessionferry.cli.terminal import Terminal
from sessionferry.operations.restore.request import restore
from sessionferry.operations.restore.results import RestoreResult
from sessionferry.progress import Progress

EXAMPLES = (
    "sessions restore --dry-run",
    "sessions restore 3f2a",
    "sessions restore --from /media/stick/conversations --map 'D:\\code=~/work'",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", metavar="ID", help="conversations (default: all that are missing or behind)")
    add("--from", dest="folder", metavar="DIR", help="the archive (default: the one that `backup` uses)")
    map_help = "what was in the folder OLD is now in NEW; the old home maps to this one by itself"
    add("--map", type=_pair, action="append", default=[], metavar="OLD=NEW", help=map_help)
    options.add_consent(parser)
    add_plan(parser)
    options.add_format(parser)
    options.add_filters(parser)


def _pair(text: str) -> tuple[str, str]:
    """A folder's name may have a `=` too, so NEW starts where a path does, if that is clear."""
    starts = [at for at, letter in enumerate(text) if letter == "="]
    at = next((at for at in starts if text[at + 1 : at + 2] in "/~\\." or text[at + 2 : at + 3] == ":"), None)
    old, new = (text[:at], text[at + 1 :]) if at is not None else text.partition("=")[::2]
    if not (old and new):
        raise ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    results: list[RestoreResult] = []

    def act(dry_run: bool, plan_id: str | None) -> RestoreResult:
        result = restore(
            arguments.ids,
            options.filters_of(arguments),
            folder=arguments.folder,
            maps=dict(arguments.map),
            dry_run=dry_run,
            wait=arguments.wait,
            plan_id=plan_id,
            env=terminal.env,
            progress=progress,
        )
        if not results or results[-1].skipped != result.skipped:
            show_skipped(terminal, result.skipped)
        results.append(result)
        return result

    # It loses no turn and can be undone, so a script need not confirm it.
    status = plan_then_do(arguments, terminal, act, must_ask=terminal.can_ask)
    return status or int(not results[-1].ok)
