from __future__ import annotations

import io
import json
import os
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout

from sessionferry import shell
from sessionferry.cli import options
from sessionferry.cli.parsing import parse
from sessionferry.cli.terminal import Terminal
from sessionferry.demo.history import build
from sessionferry.environment import HOME_VARIABLE, Environment
from sessionferry.find.search import search
from sessionferry.progress import Progress

EXAMPLES = ("sessions demo",)


def configure(parser: ArgumentParser) -> None:
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    env = build(tempfile.mkdtemp(prefix="sessions-demo-"))
    found = search("retry logic", env=env).matches[0].session_id[:8]
    tour = {
        "Find what was said, in any agent": ["search", "retry logic"],
        "Hand that conversation to a local model in OpenCode": ["open", found, "--to", "opencode"],
        "Rename its folder; every agent's history follows": ["rename", "~/work/shop", "~/work/store", "--yes"],
        "All agents, in one list": ["list"],
        "See which conversation changed a file, and what had been asked": ["blame", "~/work/store/refunds.py"],
        "See what it all cost": ["usage", "--by", "model"],
        "Keep it all in an archive, whatever the agents delete": ["backup"],
    }
    if terminal.wants_json:
        steps = [{"arguments": words, "result": _result(words, env, progress)} for words in tour.values()]
        terminal.json({"ok": True, "home": env.home, "steps": steps})
        return
    terminal.say(f"An invented history is in {env.home}; nothing of yours is read or changed.")
    for number, (purpose, words) in enumerate(tour.items(), 1):
        terminal.say(f"\n{number}. {purpose}", "bold", "green")
        terminal.say("$ sessions " + " ".join(f'"{word}"' if " " in word else word for word in words) + "\n", "bold")
        _run(words, env, progress)
    terminal.say(
        "\nExplore it further, starting with the picker. Without the variable it is your own history:", "bold", "green"
    )
    for words in ([], ["show", found], ["undo"], ["analyze", "--include-turns", "--days", "30"], ["doctor"], ["ui"]):
        command = [_program(terminal.env), *words]
        terminal.say("  " + shell.command_line(command, shell.dialect(terminal.env), {HOME_VARIABLE: env.home}), "cyan")


def _program(env: Environment) -> str:
    """As it was started, if it is not on the PATH, as in a fresh clone."""
    started_as = sys.argv[0]
    is_found = shutil.which("sessions", path=env.variables.get("PATH", ""))
    return started_as if not is_found and os.path.basename(started_as).startswith("session") else "sessions"


def _run(words: list[str], env: Environment, progress: Progress) -> None:
    parsed = parse(words)
    assert not isinstance(parsed, str)
    command, arguments = parsed
    command.load().run(arguments, Terminal(env, wants_json=arguments.format == "json"), progress)


def _result(words: list[str], env: Environment, progress: Progress) -> object:
    with redirect_stdout(io.StringIO()) as output:
        _run([*words, "--json"], env, progress)
    return json.loads(output.getvalue())
