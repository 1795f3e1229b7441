from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby

from sessionferry.cli import options
from sessionferry.cli.found import highlighted, remark_on_rest, remind_of_deletion, shown_ids
from sessionferry.cli.terminal import Terminal
from sessionferry.find.search import DEFAULT_ROLES, ROLES, SearchMatch, search
from sessionferry.progress import Progress
from sessionferry.render.plain import age, from_home, one_line

EXAMPLES = (
    'sessions search "retry logic" --days 30',
    "sessions search ECONNRESET --role tool --workspace .",
    "sessions search --role user -- --force",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("terms", nargs="+", metavar="TERM", help="literal text in any case; quote a phrase")
    role_help = "whose text; repeatable (default: user and assistant). `tool` is calls and their output"
    parser.add_argument(
        "--role", action="append", choices=ROLES, metavar="ROLE", help=f"{', '.join(ROLES)}: {role_help}"
    )
    parser.add_argument("--limit", type=options.count, default=20, metavar="N", help="at most N (default 20; 0: all)")
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    found = search(
        arguments.terms,
        options.filters_of(arguments),
        roles=arguments.role or DEFAULT_ROLES,
        limit=arguments.limit,
        redact=arguments.redact,
        env=terminal.env,
        progress=progress,
    )
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    terminal.show(lines(terminal, found.matches, arguments.terms))
    if not found.total:
        terminal.remark("No matches.")
    for hint in found.hints:
        terminal.remark(hint)
    remark_on_rest(terminal, len(found.matches), found.total, found.hidden)
    remind_of_deletion(terminal)


def lines(terminal: Terminal, matches: list[SearchMatch], terms: list[str]) -> Iterator[str]:
    paint, env = terminal.paint, terminal.env
    ids = shown_ids(terminal, (match.session_id for match in matches))
    for _, group in groupby(matches, lambda match: (match.provider, match.session_id)):
        first, *others = group
        place = one_line(from_home(first.workspace_path, env.home))
        when = age(max(each.timestamp_ms or 0 for each in (first, *others)), env.now_ms())
        yield paint(one_line(first.title), "bold")
        facts = (
            paint(first.provider, "magenta"),
            paint(ids[first.session_id], "cyan"),
            paint(place, "blue"),
            paint(when, "dim"),
        )
        yield "  ".join(filter(None, facts))
        for match in (first, *others):
            label = f"  {'rewound' if match.rewound else f'turn {match.turn_index}':<8} {match.role:<9} "
            yield paint(label, "dim") + highlighted(terminal, match.text, terms, len(label))
            if match.rewound:
                yield paint(f"{' ' * len(label)}--turn {one_line(match.turn_id)}", "dim")
        yield ""
    if matches and terminal.is_screen:
        first = matches[0]
        turn = one_line(first.turn_id) if first.rewound else first.turn_index
        yield paint(f"Read on: sessions show {ids[first.session_id]} --turn {turn} --context 2", "dim")
