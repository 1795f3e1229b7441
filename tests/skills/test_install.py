import os
import shutil
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.demo.history import build
from sessionferry.engine import disk
from sessionferry.operations.skills import install
from tests.agents.claude.transcripts import chat
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore_absent, snapshot

NAMES = ["session-evidence", "session-handoff", "session-workspace"]

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")


@pytest.fixture
def skill(home):
    chat(home, home, "talk")
    return home / ".claude/skills/session-handoff/SKILL.md"


@pytest.fixture
def older_release(skill):
    older = {name: content + b"\nOlder advice.\n" for name, content in install.shipped_skills().items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(install, "shipped_skills", lambda: older)
        sessions("skills", "install")


def test_every_installed_agent_gets_them_once_and_undo_takes_them_away(home):
    env = build(home)
    restore_absent(home, env)
    before = snapshot(home)
    plan = result("skills", "install", "--dry-run", env=env)
    assert snapshot(home) == before

    assert result("skills", "install", env=env)["steps"] == plan["steps"]
    for agent in AGENTS.values():
        (folder,) = agent.program().skill_install_folders(env)
        assert folder in agent.program().skill_folders(env, None)
        for name in NAMES:
            assert Path(folder, name, "SKILL.md").read_bytes().startswith(install.shipped_skills()[name])
    assert "Nothing to do." in sessions("skills", "install", env=env).out

    sessions("undo", "--yes", env=env)
    assert snapshot(home) == before


def test_one_agent_can_be_chosen(home):
    sessions("skills", "install", "--agent", "codex", env=build(home))
    assert sorted(os.listdir(home / ".codex/skills")) == NAMES
    assert not list(home.glob(".claude/skills/session-*"))


def test_an_agent_that_never_ran_gets_no_folder(home):
    assert refusal("skills", "install") == "store_missing"
    chat(home, home, "talk")
    assert refusal("skills", "install", "--agent", "codex") == "store_missing"
    assert refusal("skills", "install", "--agent", "vim", status=2) == "usage"
    assert not (home / ".codex").exists()


def test_an_upgrade_needs_no_journal_and_can_be_undone(env, home, skill, older_release):
    shutil.rmtree(env.state_dir)
    before = snapshot(home)
    (step,) = result("skills", "install")["steps"]
    assert step.startswith("Upgrade")
    assert b"Older advice" not in skill.read_bytes()
    sessions("undo", "--yes")
    assert snapshot(home) == before


@pytest.mark.parametrize("way_out", [("skills", "install"), ("undo", "--yes")])
def test_an_upgrade_that_was_cut_off_can_be_finished_or_undone(skill, older_release, way_out):
    move = disk.move

    def die_before_the_new_file(source, path):
        if path == str(skill):
            raise SystemExit(9)
        move(source, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "move", die_before_the_new_file)
        sessions("skills", "install", status=9)
    assert not skill.exists()
    sessions(*way_out)
    assert os.listdir(skill.parent) == ["SKILL.md"]
    assert (b"Older advice" in skill.read_bytes()) == ("undo" in way_out)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"Check first", b"Ask me first"),
        lambda text: text + b"My own rule.\n",
        lambda text: b"A skill of the same name from elsewhere.\n",
        lambda text: b"",
    ],
)
def test_an_edited_skill_is_never_replaced_and_the_others_still_are(skill, older_release, edit):
    skill.write_bytes(edited := edit(skill.read_bytes()))
    outcome = result("skills", "install")
    assert skill.read_bytes() == edited
    assert any(str(skill) in warning for warning in outcome["warnings"])
    assert outcome["steps"][0].startswith("Upgrade session-evidence, session-workspace for")


def test_undo_keeps_a_skill_that_was_edited_since(skill):
    sessions("skills", "install")
    skill.write_text("Mine now.")
    assert refusal("undo", "--yes") == "would_lose_work"
    assert skill.read_text() == "Mine now."


def test_a_file_in_the_place_of_a_skills_folder_is_left_alone(skill):
    skill.parent.parent.mkdir()
    skill.parent.write_text("Mine.")
    assert any(str(skill.parent) in warning for warning in result("skills", "install")["warnings"])
    assert skill.parent.read_text() == "Mine."


@needs_links
def test_a_link_into_the_persons_dotfiles_stays_a_link(home, skill, older_release):
    skill.symlink_to(skill.rename(home / "dotfile.md"))
    sessions("skills", "install")
    assert skill.is_symlink()
    assert b"Older advice" in skill.read_bytes()


@needs_links
def test_a_folder_that_two_agents_share_is_written_once(home):
    env = build(home)
    (home / ".claude/skills").mkdir(exist_ok=True)
    (home / ".codex/skills").symlink_to(home / ".claude/skills")
    assert len(result("skills", "install", "--agent", "claude", "--agent", "codex", env=env)["steps"]) == 1
    assert (home / ".codex/skills/session-handoff/SKILL.md").is_file()


def test_a_command_that_agents_would_not_find_gets_a_warning(skill, monkeypatch, home):
    monkeypatch.setenv("PATH", str(home))
    assert "not on your PATH" in sessions("skills", "install").err
