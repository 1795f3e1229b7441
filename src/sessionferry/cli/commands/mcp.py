from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from sessionferry import shell
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, failure
from sessionferry.progress import Progress

EXAMPLES = ("sessions mcp",)

_SDK = "mcp>=2.4,<3"


def configure(parser: ArgumentParser) -> None:
    parser.description = (
        f"{parser.description}\nThe agent starts it and talks over stdin and stdout. To register it, for example:\n"
        "  claude mcp add --scope user sessions -- sessions mcp"
    )


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    try:
        from sessionferry.mcp.server import serve
    except ImportError as error:
        if (error.name or "").startswith("sessionferry"):
            raise
        command = shell.command_line([sys.executable, "-m", "pip", "install", _SDK], shell.dialect(terminal.env))
        hint = "Install sessionferry again with its extra, as sessionferry[mcp], or run: {command}"
        raise failure(
            Code.LAUNCH_FAILED,
            "mcp_missing",
            "The MCP server needs the `mcp` package ({cause}).",
            hint,
            cause=error,
            command=command,
        ) from None
    if terminal.can_ask:
        terminal.remark(
            "Waiting for an MCP client on stdin; `sessions mcp --help` says how to connect. Ctrl-D ends it."
        )
    serve(terminal.env)
