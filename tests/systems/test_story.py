"""A day on Windows, with real drive letters. `scripts/check --windows` runs it under Wine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.model import Write
from tests.support.cli import result
from tests.support.homes import snapshot
from tests.support.world import story_of

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

TARGETS = [name for name, agent in AGENTS.items() if agent.can_write]
MOVERS = [name for name in TARGETS if AGENTS[name].can_move]


@pytest.fixture
def weekly(world):
    folder = world.folder("工作/周报 (Q3)")
    (folder / "总结.md").write_text("完成", encoding="utf-8")
    return folder


def undo():
    result("undo", "--yes")


def test_the_installed_command_finds_a_conversation(world, weekly):
    started = world.start("workbuddy", "退款", weekly)
    as_typed = str(weekly).lower().replace("\\", "/")

    printed = subprocess.check_output(["sessions", "search", "退款", "--workspace", as_typed, "--json"])

    found = json.loads(printed.decode("cp936"))
    assert {f"{each['provider']}:{each['sessionId']}" for each in found["matches"]} == {started}
    assert "ask 退款" in json.dumps(found, ensure_ascii=False)


@pytest.mark.parametrize("target", TARGETS)
def test_a_hand_off(world, weekly, target):
    source = world.start("claude" if target == "workbuddy" else "workbuddy", "退款", weekly)
    before = snapshot(world.home)

    copy = world.hand_off(source, target, kind="new")

    assert [text for text in world.story(copy) if text in story_of("退款")] == story_of("退款")
    assert world.conversations_in(weekly) == sorted([source, copy])
    undo()
    assert snapshot(world.home) == before


def test_a_migration_with_files_and_memory(world, weekly, other_disk):
    say = world.composer()
    turns = [say.prompt("写总结"), say.reply("好", (Write(str(weekly / "总结.md"), "完成"), "Wrote it"))]
    source = world.start("claude", turns, weekly)
    (memory := world.path(source).parent / "memory").mkdir()
    (memory / "MEMORY.md").write_bytes(b"- Be brief\r\n")
    before = snapshot(world.home)
    assert result("migrate", source, "--list-files")["files"] == [{"path": "总结.md", "size": 6, "touched": True}]

    done = result("migrate", source, other_disk, "--files", "总结.md", "--copy-memory", "--delete-source", "--yes")

    assert world.conversations_in(other_disk) == [f"claude:{done['sessionId']}"]
    assert world.conversations_in(weekly) == []
    assert (other_disk / "总结.md").read_text(encoding="utf-8") == "完成"
    assert (Path(done["filePath"]).parent / "memory/MEMORY.md").read_bytes() == b"- Be brief\r\n"
    undo()
    assert (snapshot(world.home), os.listdir(other_disk)) == (before, [])


@pytest.mark.parametrize("is_copy", [False, True], ids=["rename", "copy"])
def test_a_folder_goes_to_another_drive_with_every_agents_history(world, weekly, other_disk, is_copy):
    started = sorted(world.start(agent, agent, weekly) for agent in MOVERS)
    stories = [world.story(each) for each in started]
    before, new = snapshot(world.home), other_disk / "weekly"
    assert weekly.drive != new.drive

    done = result("rename", weekly.drive.lower() + str(weekly)[2:], new, *["--keep-source"] * is_copy, "--yes")

    arrived = world.conversations_in(new)
    assert done["warnings"] == []
    assert [world.story(each) for each in arrived] == stories
    assert set(arrived).isdisjoint(started) if is_copy else arrived == started
    assert (weekly.exists(), world.conversations_in(weekly)) == (is_copy, started * is_copy)
    assert (new / "总结.md").read_text(encoding="utf-8") == "完成"
    undo()
    assert (snapshot(world.home), os.listdir(other_disk)) == (before, [])
    assert world.conversations_in(weekly) == started


def test_a_backup_on_another_drive_brings_conversations_back(world, weekly, other_disk):
    stories = {each: world.story(each) for each in [world.start(agent, agent, weekly) for agent in MOVERS]}
    assert result("backup", other_disk, "--workspace", weekly)["added"] == len(MOVERS)
    for started in stories:
        world.delete(started)

    assert result("restore", "--from", other_disk, "--yes")["restored"] == len(MOVERS)

    assert {each: world.story(each) for each in world.conversations_in(weekly)} == stories
    undo()
    assert world.conversations_in(weekly) == []
