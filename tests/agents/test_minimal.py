"""An agent works with its package and one line in the registry."""

import json
import shutil

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from tests.agents import minimal
from tests.support.cli import result, sessions
from tests.support.homes import snapshot
from tests.support.world import WRITERS, story_of


@pytest.fixture(autouse=True)
def _registered(monkeypatch, world):
    monkeypatch.setitem(AGENTS, "minimal", minimal.AGENT)
    world.folder(".minimal")


def test_it_is_searched_with_true_authors_and_examined(world):
    records = [
        {"type": "prompt", "id": "1", "cwd": str(world.shop), "time": 5000, "text": "<reminder>ibis</reminder>heron"},
        {"type": "call", "id": "2", "tool": "view", "input": {"file": "skills/birds/SKILL.md"}},
    ]
    world.write(".minimal/projects/shop/first.jsonl", "".join(json.dumps(each) + "\n" for each in records))
    assert [result("search", word, "--provider", "minimal")["total"] for word in ("heron", "ibis")] == [1, 0]
    assert "birds" in sessions("audit", "--provider", "minimal").out
    assert [each["conversations"] for each in result("doctor")["agents"] if each["provider"] == "minimal"] == [1]


@pytest.mark.parametrize("other", WRITERS)
def test_it_takes_a_hand_off_and_gives_it_back(world, other):
    original = world.start(other)
    copy = world.hand_off(original, "minimal", kind="new")
    world.work(copy, "two")
    assert world.hand_off(copy, other, kind="chain") == original
    world.work(original, "three")
    assert world.hand_off(original, "minimal", kind="chain") == copy
    assert world.story(copy) == world.story(original) == story_of("one", "two", "three")


@pytest.mark.parametrize("how", [["rename"], ["rename", "--keep-source"], ["migrate", "--delete-source"]])
def test_it_is_moved_and_put_back(world, how):
    original = world.start("minimal")
    new = world.folder("new") if how[0] == "migrate" else world.home / "new"
    before = snapshot(world.home)
    sessions(*how, original if how[0] == "migrate" else world.shop, new, "--yes")
    (moved,) = world.conversations_in(new)
    assert world.story(moved) == story_of("one")
    assert world.conversations_in(world.shop) == [original] * ("--keep-source" in how)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize("lacking", ["", "keep"])
def test_it_outlives_its_store(world, monkeypatch, lacking):
    has_module = Agent.has_module
    monkeypatch.setattr(Agent, "has_module", lambda agent, name: name != lacking and has_module(agent, name))
    original = world.start("minimal")
    assert result("backup", "--agent", "minimal")["added"] == 1
    shutil.rmtree(world.home / ".minimal")
    assert result("restore", "--agent", "minimal")["restored"] == 1
    assert world.conversations_in(world.shop) == [original]
    assert world.story(original) == story_of("one")
