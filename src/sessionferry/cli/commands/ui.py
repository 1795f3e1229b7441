from __future__ import annotations

import tempfile
import threading
import webbrowser
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.environment import Environment
from sessionferry.progress import Progress

EXAMPLES = ("sessions ui", "sessions ui --demo", "sessions ui --port 8800 --no-browser")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=_port, metavar="N", help="on 127.0.0.1 (default: 7317, or a free one if that is taken; 0: any)")
    add("--no-browser", action="store_true", help="only print the address")
    add("--demo", action="store_true", help="show an invented history; touches nothing of yours")


def _port(text: str) -> int:
    if options.count(text) > 65535:
        raise ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    from sessionferry.web.server import Server

    with _history(terminal.env, arguments.demo) as env:
        server = Server(env, arguments.port, arguments.demo)
        print(server.url, flush=True)
        terminal.remark("Whoever has this address can read your conversations until you stop it with Ctrl-C.")
        if not arguments.no_browser:  # A browser that runs in the terminal would not return.
            threading.Thread(target=webbrowser.open, args=[server.one_time_url()], daemon=True).start()
        server.run()


@contextmanager
def _history(env: Environment, is_demo: bool) -> Iterator[Environment]:
    if not is_demo:
        yield env
        return
    from sessionferry.demo.history import build
    from sessionferry.web.terminals import VARIABLE

    with tempfile.TemporaryDirectory(prefix="sessions-demo-", ignore_cleanup_errors=True) as folder:
        demo = build(folder)
        yield replace(demo, variables={**demo.variables, VARIABLE: env.variables.get(VARIABLE, "")})
