"""Where a command's words go: results to stdout, everything else to stderr, decoration to a terminal only."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Literal, TextIO

from sessionferry import windows
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.render import json
from sessionferry.render.plain import neutralised

Style = Literal["bold", "dim", "red", "green", "yellow", "blue", "magenta", "cyan", "match"]

_CODES: dict[Style, str] = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
    "match": "1;33",
}


def is_terminal(stream: TextIO | None) -> bool:
    if stream is None or not stream.isatty():
        return False
    return sys.platform != "win32" or windows.console_mode(stream) is not None  # There NUL is a tty too.


def is_closed_pipe(error: BaseException) -> bool:
    """On Windows, writing to a pipe whose reader has gone is an invalid argument, with nothing more to it."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not (error.filename or error.winerror)
    return isinstance(error, BrokenPipeError)


def _takes_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and (sys.platform != "win32" or windows.allow_escape_codes(stream))


def _as_escapes(found: re.Match[str]) -> str:
    return "\\u" + found[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")


class Terminal:
    def __init__(self, env: Environment, wants_json: bool) -> None:
        self.env = env
        self.wants_json = wants_json
        self.is_screen = is_terminal(sys.stdout)
        self.can_ask = is_terminal(sys.stdin) and is_terminal(sys.stderr)
        self.can_pick = self.is_screen and self.can_ask and env.variables.get("TERM") != "dumb"
        self._likes_colour = not env.variables.get("NO_COLOR") and env.variables.get("TERM") != "dumb"

    @property
    def width(self) -> int | None:
        """None when piped: then nothing is cut."""
        return (os.get_terminal_size(sys.stdout.fileno()).columns or 80) if self.is_screen else None

    def paint(self, text: str, *styles: Style, stream: TextIO | None = None) -> str:
        """The one way in which text gets escape codes; any that it had are neutralised."""
        if not (styles and text and self._likes_colour and _takes_colour(stream or sys.stdout)):
            return neutralised(text)
        return f"\x1b[{';'.join(_CODES[style] for style in styles)}m{neutralised(text)}\x1b[0m"

    def say(self, text: str = "", *styles: Style) -> None:
        print(self.paint(text, *styles))

    def show(self, painted: Iterable[str]) -> None:
        """Lines that have been through `paint`."""
        sys.stdout.writelines(line + "\n" for line in painted)

    def page(self, painted: Iterable[str]) -> None:
        if self.is_screen:
            from sessionferry.cli.pager import page

            page(self.env, painted)
        else:
            self.show(painted)

    def json(self, value: object) -> None:
        self.write([json.indented(value), "\n"], is_json=True)

    def write(self, pieces: Iterable[str], is_json: bool) -> None:
        """On Windows a pipe is read in some code page, so JSON keeps to ASCII there, which is the same in all."""
        if is_json and self.env.platform == "win32" and not self.is_screen:
            pieces = (re.sub(r"[^\x00-\x7f]+", _as_escapes, piece) for piece in pieces)
        sys.stdout.writelines(pieces)

    def remark(self, text: str, label: str = "", *styles: Style) -> None:
        sys.stdout.flush()
        lead = self.paint(label, "bold", *styles, stream=sys.stderr) + " " if label else ""
        print(lead + self.paint(text, *(() if label else ("dim",)), stream=sys.stderr), file=sys.stderr)

    def warn(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.remark(warning, "Warning:", "yellow")

    def fail(self, error: SessionsError) -> None:
        if self.wants_json:
            said = {"error": error.message, "code": error.code.value, "hint": error.hint, "notice": error.notice}
            self.json({"ok": False} | said | ({"holders": error.holders} if error.holders else {}))
        holders = "".join(f"\n  {holder.command} (pid {holder.pid})" for holder in error.holders)
        self.remark(error.message + holders, "Error:", "red")
        self.remark(error.hint, "Hint:", "cyan")

    def ask(self, question: str) -> str:
        sys.stdout.flush()
        print(self.paint(question, "bold", stream=sys.stderr), end=" ", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            raise KeyboardInterrupt
        return answer.strip()

    def confirm(self, question: str) -> None:
        if not self.can_ask:
            template = "This needs your confirmation, and there is no terminal to ask on."
            raise failure(
                Code.CONFIRMATION_NEEDED, "no_terminal", template, "See the plan with --dry-run, then add --yes."
            )
        if self.ask(f"{question} [y/N]").lower() not in ("y", "yes"):
            raise failure(Code.CANCELLED, "cancelled", "Cancelled.", "Nothing was changed.")
