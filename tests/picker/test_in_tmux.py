"""The picker in a real terminal of 80 columns, with stand-ins for the agents."""

import os
import shlex
import subprocess
import sys
import tempfile
import time

import pytest

from sessionferry.demo.history import build
from tests.conformance.harness.prerequisites import require_program
from tests.support.cli import result

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="tmux")]


class Tmux:
    def __init__(self, socket):
        self.command = ["tmux", "-u", "-f", os.devnull, "-S", socket]

    def __call__(self, *arguments):
        return subprocess.run([*self.command, *arguments], capture_output=True, encoding="utf-8", check=True).stdout

    def start(self, folder, *words, variables=()):
        command = shlex.join(["env", *variables, sys.executable, "-m", "sessionferry", *words])
        script = f'{command}; echo "status $?"; read line'
        options = ["set", "-g", "set-clipboard", "on", ";"]
        self(*options, "new-session", "-d", "-x", "80", "-y", "24", "-c", folder, "sh", "-c", script)
        return self.press(until="Esc quit")

    def press(self, *keys, until):
        self("send-keys", *keys)
        deadline = time.monotonic() + 60
        while until not in (screen := self("capture-pane", "-p", "-J")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return screen


@pytest.fixture
def tmux(home, monkeypatch):
    require_program("tmux", "tmux")
    build(str(home))
    (home / "bin").mkdir()
    for agent in ("claude", "codex"):
        (home / "bin" / agent).write_text(f'#!/bin/sh\necho "{agent} got $* in $PWD"\n')
        (home / "bin" / agent).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        terminal = Tmux(f"{folder}/tmux")
        yield terminal
        terminal("kill-server")


def id_of(words):
    return result("resume", words)["sessions"][0]["sessionId"]


def test_a_mistyped_word_and_enter_resume_it_in_its_folder(tmux, home):
    assert "~/work/site" in tmux.start(home / "work/site").splitlines()[1]
    screen = tmux.press("idempotnecy", until="An idempotency key")
    assert ("close matches" in screen, "> Retry failed card charges" in screen) == (True, True)
    screen = tmux.press("Enter", until="status 0")
    assert f"claude got --resume {id_of('idempotency')} in {home}/work/shop" in screen


def test_a_hand_off_shows_its_check_before_it_writes(tmux, home):
    tmux.start(home, "resume")
    tmux.press("两千万", until="> 订单数据迁移方案")
    tmux.press("C-t", until="> Claude Code")
    tmux.press("Down", "Enter", until="Would write a new Codex conversation of 2 turns")
    assert result("log")["operations"] == []
    assert "codex got resume" in tmux.press("Enter", until="status 0")
    assert len(result("log")["operations"]) == 1


def test_copying_the_command_without_colour(tmux, home):
    tmux.start(home, "resume", "refunds", variables=["NO_COLOR=1"])
    tmux.press(until="> Refunds are a cent short")
    assert "\x1b[3" not in tmux("capture-pane", "-p", "-e").replace("\x1b[39m", "")
    tmux.press("C-y", until="status 0")
    assert tmux("show-buffer") == f"cd {home}/work/shop && codex resume {id_of('refunds')}"


def test_what_cannot_be_resumed_says_why_and_the_picker_goes_on(tmux, home):
    tmux.start(home, "resume", "navbar")
    assert "> Claude Code" in tmux.press("Enter", until="Cursor has no command")
    tmux.press("Escape", until="Esc quit")
    tmux.press("C-u", "gift card", "Enter", until="--history-only")
    tmux.press("Escape", until="status 0")
