from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, SessionsError
from sessionferry.find.lookup import locate
from sessionferry.find.transcript import Transcript
from sessionferry.progress import Progress
from sessionferry.render.exports import FORMATS, exported
from sessionferry.render.plain import counted

EXAMPLES = ("sessions export 3f2a --format md", "sessions export 3f2a -o refunds.html")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    parser.add_argument("--format", choices=FORMATS, help="default: by FILE's ending, else json")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")
    parser.add_argument("--raw", action="store_true", help="also injected context and reasoning")
    options.add_redaction(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    env = terminal.env
    ending = os.path.splitext(arguments.output or "")[1].lstrip(".").lower()
    format = arguments.format or (ending if ending in FORMATS else "json")
    source = locate(env, arguments.id, arguments.provider)
    transcript = Transcript(env, source, arguments.redact)
    pieces = exported(transcript, transcript.turns(arguments.raw), format, arguments.raw)
    if arguments.output in (None, "-"):
        sys.stdout.writelines(pieces)
    else:
        path = env.absolute(arguments.output)
        _require_outside_stores(terminal, path, source.path)
        with open(
            path, "w", encoding="utf-8", newline="", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.writelines(pieces)
        terminal.remark(f"Wrote {path}")
        if terminal.wants_json:
            terminal.json({"ok": True, "filePath": path, "masked": transcript.masked})
    terminal.warn(transcript.warnings)
    if transcript.masked:
        terminal.remark(f"Masked {counted(transcript.masked, 'secret')}; --no-redact keeps them.")


def _require_outside_stores(terminal: Terminal, path: str, transcript: str) -> None:
    from sessionferry.index.access import all_sources

    if os.path.isfile(path):
        stored = {transcript, *(source.path for source in all_sources(terminal.env))}
        if any(os.path.exists(each) and os.path.samefile(path, each) for each in stored):
            raise SessionsError(Code.UNSAFE_PATH, f"{path} holds an agent's conversations.", "Choose another FILE.")
