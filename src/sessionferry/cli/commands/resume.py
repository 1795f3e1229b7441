from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from sessionferry.cli import options
from sessionferry.cli.found import remind_of_deletion, show_sessions
from sessionferry.cli.parsing import parse
from sessionferry.cli.terminal import Terminal
from sessionferry.find.candidates import Catalogue, resume_candidates
from sessionferry.find.listing import SessionList
from sessionferry.progress import Progress

EXAMPLES = ("sessions resume", "sessions resume retry logic", "sessions resume --agent codex --days 7 --json")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="to start with; each may be anywhere in a conversation"
    )
    limit_help = "without a terminal, list at most N (default 25; 0: all)"
    parser.add_argument("--limit", type=options.count, default=25, metavar="N", help=limit_help)
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int | None:
    env, filters = terminal.env, options.filters_of(arguments)
    if terminal.can_pick and arguments.format is None:
        catalogue = Catalogue(env, filters, progress)
        progress.update("", 0, 0)  # Takes any bar off the screen.
        if catalogue.all:
            terminal.warn(catalogue.warnings)
            return _pick(catalogue, arguments, terminal, progress)
        show_sessions(terminal, SessionList([], 0, catalogue.hidden, catalogue.warnings), filters)
        return 0
    found = resume_candidates(
        arguments.words, filters, limit=arguments.limit, redact=arguments.redact, env=env, progress=progress
    )
    show_sessions(terminal, found, filters, "Nothing matches." if arguments.words else None)
    if found.approximate and not terminal.wants_json:
        terminal.remark("Nothing has those words as they were typed; these are close matches.")
    return 0


def _pick(catalogue: Catalogue, arguments: Namespace, terminal: Terminal, progress: Progress) -> int | None:
    from sessionferry.picker.app import pick
    from sessionferry.picker.state import Copy, HandOff, Picker, Resume

    choice = pick(Picker(terminal.env, catalogue, " ".join(arguments.words), arguments.redact))
    if choice is None:  # An agent's screen would cover it.
        remind_of_deletion(terminal)
    match choice:
        case Resume(result):
            from sessionferry.operations.handoff.resuming import launch

            for note in result.notes:
                terminal.remark(note)
            terminal.warn(result.warnings)
            terminal.remark(result.command)
            return launch(result, env=terminal.env)
        case HandOff(check):
            parsed = parse(["open", check.source, "--to", check.provider, "--plan", check.plan_id or "", "--launch"])
            assert not isinstance(parsed, str)
            return parsed[0].load().run(parsed[1], terminal, progress)
        case Copy(command):
            terminal.say(command)
            terminal.remark(_copy(command))
    return 0


def _copy(text: str) -> str:
    """The terminal is asked too, since over SSH the clipboard that counts is at its end. Returns what to tell."""
    from base64 import b64encode

    import pyperclip

    print(f"\x1b]52;c;{b64encode(text.encode(errors='replace')).decode()}\a", end="")
    with suppress(pyperclip.PyperclipException):
        pyperclip.copy(text)
        return "Copied."
    return "Copied, if your terminal lets programs do that."
