"""The completion scripts, in the real shells."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from sessionferry.agents import AGENTS
from sessionferry.cli.commands import COMMANDS
from sessionferry.cli.parsing import is_per_agent
from tests.support.cli import refusal, result, sessions

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX shells")

# What bash does on Tab: set these two variables, and call the function that is registered for the command.
BASH_TAB = """
source ./script
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
registered=$(complete -p sessions); registered=${registered##*-F }
${registered%% *}
printf '%s\\n' "${COMPREPLY[@]}"
"""

# zsh completes only on a terminal, so this types the line and a Tab into one, and sees what is then run.
ZSH_TAB = r"""
mkdir functions; cp script functions/_sessions
zmodload zsh/zpty; zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD/functions $fpath); autoload -U compinit; compinit -u -D'
zpty -w shell 'ran() { print "ran $*" > result; exit }'
zpty -w shell 'sessions() { if [[ $1 = completion ]]; then command sessions "$@"; else ran "$@"; fi }'
zpty -w shell 'print ready$((6 * 7))'
zpty -r shell screen '*ready42*'
zpty -w shell "sessions $1"$'\t'
zpty -r shell > /dev/null; cat result
"""

CASES = {
    "sessions re": {command.name for command in COMMANDS if command.name.startswith("re")},
    "sessions ": {*AGENTS, *(name for command in COMMANDS for name in (command.name, *command.aliases))},
    "sessions codex ": {command.name for command in COMMANDS if is_per_agent(command)},
    "sessions codex show --tu": {"--turn"},
    "sessions open 3f2a --to c": {"claude", "codex", "copilot", "cursor"},
    "sessions search --role a": {"all", "assistant"},
    "sessions mv sho": {"shop"},
    "sessions rename shop sho": {"shop"},
    "sessions list --workspace sho": {"shop"},
    "sessions export 3f2a -o sho": {"shop", "shopping.txt"},
    "sessions skills ": {"install"},
}


def run_in(shell, home, *arguments):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (home / "script").write_text(sessions("completion", shell).out, encoding="utf-8")
    (home / "shop").mkdir()
    (home / "shopping.txt").touch()
    ran = subprocess.run([shell, *arguments], cwd=home, capture_output=True, text=True, check=True, timeout=60)
    assert ran.stderr == ""
    return {line.partition("\t")[0].removesuffix("/") for line in ran.stdout.splitlines()}


@pytest.mark.parametrize("line", CASES)
def test_bash(home, line):
    assert run_in("bash", home, "-c", BASH_TAB, "bash", *line.split(" ")) == CASES[line]


@pytest.mark.parametrize("line", CASES)
def test_fish(home, line):
    assert run_in("fish", home, "-c", f"source ./script; complete -C {shlex.quote(line)}") >= CASES[line]


@pytest.mark.parametrize(
    ("typed", "completed"), [("ren", "rename"), ("codex show 3f2a --tu", "codex show 3f2a --turn")]
)
def test_zsh(home, typed, completed):
    assert f"ran {completed}" in run_in("zsh", home, "-f", "-c", ZSH_TAB, "zsh", typed)


@pytest.fixture
def ids(world, monkeypatch):
    """Of a conversation and of an operation, with this checkout's `sessions` on the PATH."""
    program = world.write("bin/sessions", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sessionferry "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    conversation = world.start("claude", title="Mend: $(touch ran) `touch ran`").partition(":")[2]
    return conversation, result("open", conversation, "--to", "codex")["operationId"]


@pytest.mark.parametrize("command", ["show", "search x --session-id", "undo"])
@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_ids_complete(home, ids, shell, command):
    id = ids[command == "undo"]
    line = f"sessions {command} {id[:6]}"
    arguments = {
        "bash": ["-c", BASH_TAB, "bash", *line.split(" ")],
        "fish": ["-c", f"source ./script; complete -C {shlex.quote(line)}"],
        "zsh": ["-f", "-c", ZSH_TAB, "zsh", line.removeprefix("sessions ")],
    }
    assert run_in(shell, home, *arguments[shell]) == {f"ran {command} {id}" if shell == "zsh" else id}
    assert not (home / "ran").exists()


def test_an_id_that_a_shell_would_expand_is_not_offered(world):
    path = world.path(world.start("claude"))
    path.rename(path.with_name("$(touch ran).jsonl"))
    assert "$(touch ran)" in sessions("list", "--limit", "0").out
    assert "touch" not in sessions("completion", "bash", "--ids", "conversations").out


def test_another_shell_is_refused():
    assert refusal("completion", "ksh", status=2) == "usage"
