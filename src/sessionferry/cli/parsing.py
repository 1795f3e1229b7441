"""From the words on the command line to a command and its arguments."""

from __future__ import annotations

import argparse
import os
import re
import sys
from itertools import groupby, pairwise, takewhile
from typing import Any, NoReturn

from sessionferry import __version__
from sessionferry.agents import AGENTS
from sessionferry.cli.commands import COMMANDS, Command, command_named
from sessionferry.cli.terminal import is_terminal
from sessionferry.errors import Code, SessionsError, failure

_OTHER_WORDS = {
    "open FILE --to AGENT": ("import", "load"),
    "open ID --to AGENT": ("handoff", "hand-off", "convert", "transfer", "switch"),
    "resume": ("continue", "pick", "fzf", "tui"),
    "list": ("ls", "recent"),
    "search WORDS": ("find", "grep", "query"),
    "show ID": ("cat", "view", "read", "print"),
    "rename OLD NEW": ("move",),
    "migrate ID DEST": ("copy", "cp"),
    "undo": ("revert", "rollback"),
    "usage": ("cost", "costs", "tokens"),
    "backup": ("archive", "save", "sync"),
    "doctor": ("status", "check"),
    "reindex": ("index", "refresh"),
    "ui": ("web", "serve", "desktop"),
    "--version": ("version",),
}
"""What people type who know the job but not our name for it. By spelling alone, `import` would lead to `export`."""


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # With a width of its own argparse does not import shutil, which every query would pay for.
        columns = os.get_terminal_size(sys.stdout.fileno()).columns if is_terminal(sys.stdout) else 0
        super().__init__(prog, max_help_position=28, width=min(columns - 1, 100) if columns else 100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **settings})

    def error(self, message: str) -> NoReturn:
        raise failure(
            Code.USAGE,
            "bad_arguments",
            "{cause}",
            "See `{command} --help`.",
            cause=message[:1].upper() + message[1:],
            command=self.prog,
        )


def configured(command: Command, parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    module = command.load()
    parser.description = command.summary + "."
    parser.epilog = "examples:\n" + "\n".join(f"  {example}" for example in module.EXAMPLES)
    module.configure(parser)
    return parser


def is_per_agent(command: Command) -> bool:
    """Whatever takes `--provider AGENT` is also `sessions AGENT COMMAND`."""
    return "--provider" in configured(command, Parser()).format_usage()


def parse(words: list[str], can_pick: bool = False) -> tuple[Command, argparse.Namespace] | str:
    """The command to run, or the text to print instead. Only that one command's code is imported."""
    agent = words[0] if words and words[0] in AGENTS else None
    name, *rest = words[bool(agent) :] or ["resume" if can_pick else "--help"]
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("help", "-h", "--help"):
        return overview()
    if name in ("-V", "--version"):
        return f"sessionferry {__version__}"
    command = command_named(name)
    if command is None:
        raise _unknown(name)
    if agent and not is_per_agent(command):
        template, hint = "`{name}` has no per-agent form.", "See `sessions {name} --help`."
        raise failure(Code.USAGE, "no_per_agent_form", template, hint, name=name)
    parser = configured(command, Parser(prog=" ".join(filter(None, ["sessions", agent, command.name]))))
    if agent:
        parser.set_defaults(provider=agent)
    rest = _with_ranges_attached(rest)
    arguments, left_over = parser.parse_known_args(rest)
    if left_over:
        # Options may stand between the positional words. That is slower to parse, and loses track of `--`.
        arguments = parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest)
    if agent and arguments.provider != agent:
        parser.error(f"`sessions {agent}` cannot go with --provider {arguments.provider}")
    return command, arguments


def _with_ranges_attached(words: list[str]) -> list[str]:
    """`--turn -3..` as `--turn=-3..`, since argparse takes all but a number for an option if it starts with a dash."""
    attached: list[str] = []
    for word in words:
        if attached[-1:] == ["--turn"] and "--" not in attached and re.match(r"-\d", word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def wants_json(words: list[str]) -> bool:
    """Known even when the rest cannot be parsed."""
    options = list(takewhile(lambda word: word != "--", words))
    return "--json" in options or "--format=json" in options or ("--format", "json") in pairwise(options)


def overview() -> str:
    lines = [
        "Find, hand off, move and keep the conversations of your coding agents.",
        "",
        "usage: sessions                    pick a conversation and resume it",
        "       sessions COMMAND [options]",
    ]
    for group, commands in groupby(COMMANDS, lambda command: command.group):
        lines += ["", f"{group}:", *(f"  {command.name:<12}{command.summary}" for command in commands)]
    return "\n".join(
        [
            *lines,
            "",
            "For one agent, put its name first, as in `sessions AGENT search`:",
            "  " + ", ".join(AGENTS),
            "",
            "examples:",
            '  sessions search "retry logic"',
            "  sessions open 3f2a --to opencode",
            "  sessions rename ~/work/shop ~/work/store",
            "",
            "`sessions COMMAND --help` says more.",
        ]
    )


def _unknown(name: str) -> SessionsError:
    from difflib import get_close_matches

    template = "There is no command {name!r}."
    meant = {word: command for command, words in _OTHER_WORDS.items() for word in words}
    meant |= {each: each for each in (*(command.name for command in COMMANDS), *AGENTS)}
    if close := get_close_matches(name.lower(), meant, n=1, cutoff=0.7):
        hint = "Did you mean `sessions {close}`?"
        return failure(Code.USAGE, "misspelled_command", template, hint, name=name, close=meant[close[0]])
    if name.startswith("-"):
        hint = "`sessions --help` lists them; options go after the command."
        return failure(Code.USAGE, "no_such_command", template, hint, name=name)
    hint = "`sessions --help` lists them. To look for a conversation: sessions resume WORDS"
    return failure(Code.USAGE, "words_without_command", template, hint, name=name)
