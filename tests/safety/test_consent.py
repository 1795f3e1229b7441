"""What was confirmed is what runs."""

import shutil

import pytest

from sessionferry.cli.terminal import Terminal
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.world import WRITERS


def hand_off(world, agent):
    original = world.start(agent)
    command = ["open", original, "--to", "codex" if agent == "claude" else "claude"]
    sessions(*command)
    return command, lambda: world.work(original, "two")


def migration(world, agent):
    original = world.start(agent)
    return ["migrate", original, world.folder("new"), "--delete-source"], lambda: world.work(original, "two")


def rename(world, agent):
    world.start(agent)
    return ["rename", world.shop, "~/new"], lambda: world.start(agent, "two")


def undo(world, agent):
    sessions("migrate", world.start(agent), world.folder("new"))
    return ["undo"], lambda: sessions("migrate", world.start(agent), world.folder("new"))


@pytest.mark.parametrize("prepare", [hand_off, migration, rename, undo])
@pytest.mark.parametrize("agent", WRITERS)
def test_a_plan_runs_only_while_it_fits(world, agent, prepare):
    command, change = prepare(world, agent)
    look = "--check" if command[0] == "open" else "--dry-run"
    agreed = result(*command, look)["planId"]
    change()
    before = snapshot(world.home)
    assert refusal(*command, "--plan", agreed) == "plan_changed"
    assert snapshot(world.home) == before
    assert result(*command, "--plan", result(*command, look)["planId"])["operationId"]


def test_another_project_at_the_same_path_is_another_plan(world):
    world.write("work/shop/shop.py", "")
    agreed = result("rename", world.shop, "~/new", "--dry-run")["planId"]
    shutil.rmtree(world.shop)
    world.write("work/shop/blog.py", "")
    assert refusal("rename", world.shop, "~/new", "--plan", agreed) == "plan_changed"


@pytest.fixture
def answers(monkeypatch):
    """What happens at each question of the terminal: a function that returns the answer."""
    script, real = [], Terminal.__init__

    def watched(terminal, *arguments):
        real(terminal, *arguments)
        terminal.can_ask = bool(script)

    monkeypatch.setattr(Terminal, "__init__", watched)
    monkeypatch.setattr(Terminal, "ask", lambda terminal, question: script.pop(0)())
    return script


def test_the_terminal_shows_the_new_plan_and_asks_again(world, answers):
    world.start("claude")
    answers += [lambda: world.start("claude") and "y", lambda: "n"]
    shown = sessions("rename", world.shop, "~/new", status=1).out
    assert shown.index("move 1 conversation") < shown.index("move 2 conversations")
    assert (world.shop.exists(), answers) == (True, [])


def test_the_terminal_asks_before_local_turns_go_to_the_cloud(world, answers):
    local = world.start("opencode")
    before = snapshot(world.home)
    answers.append(lambda: "n")
    assert "local model" in sessions("open", local, "--to", "codex", status=1).err
    assert snapshot(world.home) == before
    answers += [lambda: world.work(local, "two") or "y", lambda: "y"]
    assert "of 8 turns" in sessions("open", local, "--to", "codex").out
    assert answers == []
