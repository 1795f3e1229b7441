from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import shtab

from sessionferry.agents import AGENTS
from sessionferry.cli.commands import COMMANDS, Command
from sessionferry.cli.parsing import Parser, configured
from sessionferry.cli.terminal import Terminal
from sessionferry.progress import Progress

if TYPE_CHECKING:
    from argparse import _SubParsersAction

EXAMPLES = (
    "sessions completion bash > ~/.local/share/bash-completion/completions/sessions",
    "sessions completion zsh > ~/.zfunc/_sessions",
    "sessions completion fish > ~/.config/fish/completions/sessions.fish",
)

_PATHS_BY_METAVAR = {"FILE": shtab.FILE} | dict.fromkeys(("DIR", "PATH", "OLD", "NEW", "DEST"), shtab.DIRECTORY)


def configure(parser: ArgumentParser) -> None:
    shells = ("bash", "zsh", "fish")
    parser.add_argument("shell", choices=shells, metavar="SHELL", help=", ".join(shells))


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    print(shtab.complete(_whole_parser(), arguments.shell))


def _whole_parser() -> ArgumentParser:
    """Every command in one tree. Only shtab needs that: a real run builds the one parser that it uses."""
    root = Parser(prog="sessions")
    root.add_argument("-V", "--version", action="store_true", help="print the version")
    first_word = _add_commands(root, COMMANDS)
    for agent in AGENTS.values():
        parser = first_word.add_parser(agent.name, help=f"Only {agent.label}", description=f"Only {agent.label}")
        _add_commands(parser, [command for command in COMMANDS if command.per_agent])
    return root


def _add_commands(parent: Parser, commands: Sequence[Command]) -> _SubParsersAction[Parser]:
    choices = parent.add_subparsers(dest="command")
    for command in commands:
        for name in (command.name, *command.aliases):
            for action in configured(command, choices.add_parser(name, help=command.summary))._actions:
                if action.metavar in _PATHS_BY_METAVAR:
                    vars(action)["complete"] = _PATHS_BY_METAVAR[str(action.metavar)]
    return choices
