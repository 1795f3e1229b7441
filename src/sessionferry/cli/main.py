"""The entry point, and the one place where failures become messages and exit statuses."""

from __future__ import annotations

import io
import os
import sys

from sessionferry.cli import startup

TYPE_CHECKING = False  # Spares importing `typing`.
if TYPE_CHECKING:  # The rest of the package is imported after `startup.begin`.
    from sessionferry.cli.progress_bar import ProgressBar
    from sessionferry.cli.terminal import Terminal
    from sessionferry.environment import Environment


def run() -> None:
    startup.begin()
    from sessionferry.cli.terminal import is_closed_pipe
    from sessionferry.environment import Environment

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = main(sys.argv[1:], Environment.current())
        sys.stdout.flush()
    except OSError as error:
        if not is_closed_pipe(error):  # If it is, whoever was reading, such as `head`, has seen enough.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    startup.end(status)


def main(words: list[str], env: Environment) -> int:
    from sessionferry.cli.parsing import wants_json
    from sessionferry.cli.progress_bar import ProgressBar
    from sessionferry.cli.terminal import Terminal, is_closed_pipe
    from sessionferry.errors import Code, explain, failure

    terminal = Terminal(env, wants_json(words))
    progress = ProgressBar(terminal)
    try:
        try:
            return _dispatch(words, terminal, progress)
        finally:
            progress.close()
    except KeyboardInterrupt:
        error = failure(
            Code.CANCELLED, "interrupted", "Interrupted.", "`sessions log` shows whether anything is unfinished."
        )
    except Exception as raised:
        if is_closed_pipe(raised) or env.variables.get("SESSIONS_DEBUG"):
            raise
        error = explain(raised)
    terminal.fail(error)
    return error.exit_status


def _dispatch(words: list[str], terminal: Terminal, progress: ProgressBar) -> int:
    from sessionferry.cli.parsing import parse

    parsed = parse(words, terminal.can_pick)
    if isinstance(parsed, str):
        terminal.say(parsed)
        return 0
    command, arguments = parsed
    terminal.wants_json = getattr(arguments, "format", None) == "json"
    return command.load().run(arguments, terminal, progress) or 0
