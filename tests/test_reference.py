"""docs/commands.md says what the code does."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import msgspec
import pytest

import sessionferry
from scripts.write_reference import REFERENCE, RESULTS, UNTYPED_RESULTS, reference
from sessionferry.cli.commands import COMMANDS
from sessionferry.cli.parsing import Parser, configured, parse
from sessionferry.demo.history import build
from tests.support.cli import result

each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)


def test_the_reference_is_fresh():
    is_fresh = REFERENCE.read_text(encoding="utf-8") == reference()
    assert is_fresh, "docs/commands.md is stale. Renew it with: python scripts/write_reference.py"


@each_command
def test_a_commands_examples_parse(command):
    assert command.load().EXAMPLES
    for example in command.load().EXAMPLES:
        program, *words = takewhile(lambda word: word not in ("|", ">"), shlex.split(example))
        assert (program, parse(words)[0]) == ("sessions", command)


@each_command
def test_a_command_explains_each_argument_and_its_json(command):
    actions = configured(command, Parser())._actions
    assert all(action.help for action in actions)
    assert any("--json" in action.option_strings for action in actions) == (command.name in RESULTS | UNTYPED_RESULTS)


def test_each_command_prints_the_type_that_the_reference_names(home):
    env = build(home)
    id = result("claude", "list", env=env)["sessions"][0]["sessionId"]
    arguments = {
        "search": ["retry"],
        "blame": [home],
        "show": [id],
        "export": [id],
        "analyze": ["--include-turns"],
        "open": [id, "--to", "codex"],
        "migrate": [id, home],
        "rename": ["~/work/site", "~/work/www", "--yes"],
        "undo": ["--yes"],
        "skills": ["install"],
        "backup --forget": [id, "--yes"],
        "doctor --fix": ["--yes"],
    }
    for name, types in RESULTS.items():
        for option, declared in types.items():
            words = [*arguments.get(name, []), *option.split(), *arguments.get(f"{name} {option}", [])]
            printed = result(name, *words, env=env)
            assert msgspec.json.decode(msgspec.json.encode(msgspec.convert(printed, declared))) == printed, name


def test_each_of_our_own_variables_is_documented():
    sources = (path.read_text(encoding="utf-8") for path in Path(sessionferry.__file__).parent.rglob("*.py"))
    read = {name for source in sources for name in re.findall(r'"(SESSIONS_[A-Z_]+)"', source)}
    assert read == set(re.findall(r"`(SESSIONS_[A-Z_]+)`", reference()))
