from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.find.lookup import locate
from sessionferry.find.transcript import Transcript
from sessionferry.notices import counted
from sessionferry.progress import Progress
from sessionferry.render.exports import FORMATS, exported

EXAMPLES = ("sessions export 3f2a --format md", "sessions export 3f2a -o refunds.html")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=options.ID_HELP)
    parser.add_argument("--format", choices=FORMATS, help="default: by FILE's ending, else json")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")
    parser.add_argument("--raw", action="store_true", help="also injected context and reasoning")
    parser.add_argument("--include-rewound", action="store_true", help="also turns that were rewound or undone")
    options.add_redaction(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    masked, warnings = (_to_stdout if arguments.output in (None, "-") else _to_file)(arguments, terminal)
    terminal.warn(warnings)
    if masked:
        terminal.remark(f"Masked {counted(masked, 'secret')}; --no-redact masks nothing.")


def _to_stdout(arguments: Namespace, terminal: Terminal) -> tuple[int, list[str]]:
    transcript = Transcript(terminal.env, locate(terminal.env, arguments.id, arguments.provider), arguments.redact)
    turns = transcript.select(raw=arguments.raw, include_rewound=arguments.include_rewound)
    chosen = arguments.format or "json"
    terminal.write(exported(transcript, turns, chosen, arguments.raw), is_json=chosen.startswith("json"))
    return transcript.masked, transcript.warnings


def _to_file(arguments: Namespace, terminal: Terminal) -> tuple[int, list[str]]:
    from sessionferry.render.export_file import export_file

    written = export_file(
        arguments.id,
        arguments.output,
        format=arguments.format,
        raw=arguments.raw,
        include_rewound=arguments.include_rewound,
        redact=arguments.redact,
        provider=arguments.provider,
        env=terminal.env,
    )
    terminal.remark(f"Wrote {written.file_path}")
    if terminal.wants_json:
        terminal.json({"ok": True, "filePath": written.file_path, "masked": written.masked})
    return written.masked, written.warnings
