from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sessionferry.cli import options
from sessionferry.cli.terminal import Style, Terminal
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate
from sessionferry.find.transcript import ROLES, ExportedTurn, Transcript
from sessionferry.index.records import Session
from sessionferry.progress import Progress
from sessionferry.render import markdown
from sessionferry.render.exports import exported

EXAMPLES = (
    "sessions show 3f2a",
    "sessions show 3f2a --turn 12 --context 2",
    "sessions show 3f2a --turn -10.. --role user --role assistant",
    "sessions codex show 01a2acf2-5c --raw",
)

_TOOL_CHARACTERS = 2000
_COLOURS: dict[str, Style] = {"user": "green", "assistant": "magenta", "tool": "blue", "system": "yellow"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    turn_help = "only this turn, by its index or its id, or the turns A..B; negative ones count from the end"
    parser.add_argument("--turn", metavar="N", help=turn_help)
    parser.add_argument("--context", type=options.count, metavar="N", help="with N turns on each side of --turn")
    role_help = f"only turns of this role; repeatable: {', '.join(ROLES)}"
    parser.add_argument("--role", action="append", choices=ROLES, metavar="ROLE", help=role_help)
    cut_help = f"cut tool text after N characters (default {_TOOL_CHARACTERS}, and no cut in JSON; 0: never)"
    parser.add_argument("--max-tool-chars", type=options.count, metavar="N", help=cut_help)
    page_help = "stop at about N bytes of text, and say where to go on"
    parser.add_argument("--max-bytes", type=options.count, default=0, metavar="N", help=page_help)
    parser.add_argument("--raw", action="store_true", help="keep wrappers, injected context and reasoning")
    parser.add_argument("--include-rewound", action="store_true", help="also turns that were rewound or undone")
    options.add_format(parser, ("md", "json"))
    options.add_redaction(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    if arguments.context is not None and arguments.turn is None:
        raise failure(Code.USAGE, "context_needs_turn", "--context needs --turn.", "For example: --turn 12 --context 2")
    transcript = Transcript(terminal.env, locate(terminal.env, arguments.id, arguments.provider), arguments.redact)
    limit = arguments.max_tool_chars
    if limit is None:
        limit = 0 if terminal.wants_json else _TOOL_CHARACTERS
    turns = transcript.select(
        arguments.turn,
        context=arguments.context or 0,
        roles=arguments.role or (),
        raw=arguments.raw,
        include_rewound=arguments.include_rewound,
        max_tool_chars=limit,
        max_bytes=arguments.max_bytes,
    )
    if terminal.is_screen and not terminal.wants_json:
        terminal.page(_painted(terminal, transcript.session, turns, arguments.raw))
    else:
        chosen = arguments.format or "md"
        terminal.write(exported(transcript, turns, chosen, arguments.raw), is_json=chosen.startswith("json"))
    terminal.warn(transcript.warnings)


def _painted(terminal: Terminal, session: Session, turns: Iterator[ExportedTurn], raw: bool) -> Iterator[str]:
    title, _, facts = markdown.header(session).partition("\n")
    yield terminal.paint(title, "bold") + "\n" + terminal.paint(facts)
    for turn in turns:
        weight: Style = "dim" if turn.rewound else "bold"
        yield "\n" + terminal.paint(markdown.heading(turn), weight, "red" if turn.failed else _COLOURS[turn.role])
        yield from (piece.removesuffix("\n") for piece in markdown.body(turn, raw))
