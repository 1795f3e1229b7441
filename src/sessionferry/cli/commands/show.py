from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sessionferry.cli import options
from sessionferry.cli.terminal import Style, Terminal
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate
from sessionferry.find.transcript import ExportedTurn, Transcript
from sessionferry.progress import Progress
from sessionferry.render import markdown
from sessionferry.render.exports import exported

EXAMPLES = ("sessions show 3f2a", "sessions show 3f2a --turn 12 --context 2", "sessions codex show 01a2acf2-5c --raw")

_COLOURS: dict[str, Style] = {"user": "green", "assistant": "magenta", "tool": "blue", "system": "yellow"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    parser.add_argument("--turn", metavar="N", help="only this turn, by its index or its id")
    parser.add_argument("--context", type=options.count, metavar="N", help="with N turns on each side of --turn")
    cut_help = "cut tool text after N characters (default 2000, and no cut in JSON; 0: never)"
    parser.add_argument("--max-tool-chars", type=options.count, metavar="N", help=cut_help)
    parser.add_argument("--raw", action="store_true", help="keep wrappers, injected context and reasoning")
    options.add_format(parser, ("md", "json"))
    options.add_redaction(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    if arguments.context is not None and arguments.turn is None:
        raise failure(Code.USAGE, "context_needs_turn", "--context needs --turn.", "For example: --turn 12 --context 2")
    transcript = Transcript(terminal.env, locate(terminal.env, arguments.id, arguments.provider), arguments.redact)
    turns = transcript.around(arguments.turn, arguments.context or 0, arguments.raw)
    if terminal.wants_json:
        cut = (turn.shortened(arguments.max_tool_chars or 0) for turn in turns)
        sys.stdout.writelines(exported(transcript, cut, "json"))
    else:
        terminal.page(_lines(terminal, transcript, turns, arguments))
    terminal.warn(transcript.warnings)


def _lines(
    terminal: Terminal, transcript: Transcript, turns: Iterator[ExportedTurn], arguments: Namespace
) -> Iterator[str]:
    title, _, facts = markdown.header(transcript.session).partition("\n")
    yield terminal.paint(title, "bold") + "\n" + terminal.paint(facts)
    limit = 2000 if arguments.max_tool_chars is None else arguments.max_tool_chars
    for turn in turns:
        heading = markdown.heading(turn, numbered=arguments.turn is not None or terminal.is_screen)
        yield "\n" + terminal.paint(heading, "bold", "red" if turn.failed else _COLOURS[turn.role]) + "\n"
        yield markdown.body(turn.shortened(limit), arguments.raw)
