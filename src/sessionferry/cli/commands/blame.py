from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby

from sessionferry import paths
from sessionferry.cli import options
from sessionferry.cli.found import highlighted, remark_on_rest, shown_ids
from sessionferry.cli.terminal import Terminal
from sessionferry.progress import Progress
from sessionferry.render.cells import fitted
from sessionferry.render.plain import from_home, local_time, one_line
from sessionferry.reports.blame import Change, blame

EXAMPLES = ("sessions blame src/refund.py", "sessions blame . --since yesterday")

_SHOWN_CHARACTERS = 220
_NARROWEST = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, or a folder for all below it; it need not exist any more")
    parser.add_argument("--limit", type=options.count, default=0, metavar="N", help="at most N (default: all)")
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    filters, env = options.filters_of(arguments), terminal.env
    found = blame(arguments.path, filters, limit=arguments.limit, redact=arguments.redact, env=env, progress=progress)
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    if found.changes:
        terminal.page(_lines(terminal, found.changes))
    else:
        terminal.remark(f"No conversation changed {one_line(arguments.path)}.")
    for note in found.notes:
        terminal.remark(note)
    remark_on_rest(terminal, len(found.changes), found.total, 0)


def _lines(terminal: Terminal, changes: list[Change]) -> Iterator[str]:
    paint, ids = terminal.paint, shown_ids(terminal, (change.session_id for change in changes))
    for (provider, session_id, prompt), group in groupby(changes, lambda c: (c.provider, c.session_id, c.prompt)):
        first, *others = group
        facts = (
            paint(local_time(first.timestamp_ms), "dim"),
            paint(provider, "magenta"),
            paint(ids[session_id], "cyan"),
        )
        yield "  ".join([*facts, *([paint("subagent", "dim")] if first.parent_session_id else [])])
        if words := " ".join((prompt or "").split()):
            words = words if len(words) <= _SHOWN_CHARACTERS else words[:_SHOWN_CHARACTERS] + "…"
            yield paint("  > ", "dim") + highlighted(terminal, words, [], 4)
        for change in (first, *others):
            files = filter(None, (change.moved_from or change.path, change.moved_to))
            label = f"  {'rewound' if change.rewound else f'turn {change.turn_index}':<9} {change.action:<6} "
            names = " → ".join(_short(terminal, each) for each in files)
            room = max(terminal.width - len(label), _NARROWEST) if terminal.width else None
            yield paint(label, "dim") + paint(fitted(names, room, "start") if room else names, "blue")
        yield ""
    if terminal.is_screen:
        first = changes[0]
        turn = one_line(first.turn_id) if first.rewound else first.turn_index
        yield paint(f"See a change: sessions show {ids[first.session_id]} --turn {turn}", "dim")


def _short(terminal: Terminal, path: str) -> str:
    below = paths.parts_below(path, terminal.env.cwd)
    return one_line(os.sep.join(below) if below else from_home(path, terminal.env.home))
