"""The entry point, and the one place where failures become messages and exit statuses."""

from __future__ import annotations

import gc
import io
import os
import sys

from sessionferry.cli.parsing import parse, wants_json
from sessionferry.cli.progress_bar import ProgressBar
from sessionferry.cli.terminal import Terminal
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain


def run() -> None:
    gc.freeze()
    gc.set_threshold(50_000)  # Readers make millions of short-lived objects and hardly any cycles.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = main(sys.argv[1:], Environment.current())
        sys.stdout.flush()
    except BrokenPipeError:  # Whoever was reading, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)


def main(words: list[str], env: Environment) -> int:
    terminal = Terminal(env, wants_json(words))
    progress = ProgressBar(terminal)
    try:
        try:
            return _dispatch(words, terminal, progress)
        finally:
            progress.close()
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        error = SessionsError(Code.CANCELLED, "Interrupted.", "`sessions log` shows whether anything is unfinished.")
    except Exception as failure:
        if env.variables.get("SESSIONS_DEBUG"):
            raise
        error = explain(failure)
    terminal.fail(error)
    return error.exit_status


def _dispatch(words: list[str], terminal: Terminal, progress: ProgressBar) -> int:
    parsed = parse(words)
    if isinstance(parsed, str):
        terminal.say(parsed)
        return 0
    command, arguments = parsed
    terminal.wants_json = getattr(arguments, "format", None) == "json"
    return command.load().run(arguments, terminal, progress) or 0
