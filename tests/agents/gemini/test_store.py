"""Writing and moving in Gemini CLI's store, and its deletion for age."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import Read
from tests.agents.gemini.support import ID, digest, early_conversation, reply, user, write_document, write_log
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.reading import opened
from tests.support.world import story_of


def last_used(path):
    return parse_ms(re.findall(r'"lastUpdated": ?"([^"]+)"', path.read_text(encoding="utf-8"))[-1])


@pytest.mark.parametrize("text", ["/etc/hosts is wrong", " ? why", "<hook_context> is a tag", "\u200b/already"])
def test_a_prompt_that_the_agent_would_drop_is_shielded_and_comes_back_as_it_was(world, text):
    say = world.composer()
    copy = world.hand_off(world.start("codex", [say.prompt(text), say.reply("Yes.")]), "gemini")
    assert world.story(copy)[0] == text
    records = map(json.loads, world.path(copy).read_bytes().splitlines())
    assert f"\u200b{text}" in [each["content"][0]["text"] for each in records if each.get("type") == "user"]


def test_lines_are_named_as_the_agent_names_them(world, env):
    say = world.composer()
    reference = world.start("gemini", [say.prompt("Look."), say.reply(None, (Read("a.py", 3, 2), "x"))])
    (call,) = (turn.call for turn in opened(env, reference).history() if turn.call)
    assert call.input == {"file_path": "a.py", "start_line": 3, "end_line": 4}


def test_a_new_id_never_shares_eight_characters_with_a_neighbour(world):
    write_log(world.home, user("u1", "Old."), workspace=world.shop)
    chances = iter([b"\xaa" * 16, *(bytes([number]) * 16 for number in range(1, 20))])
    world._agents_env = Environment(
        home=world.home, variables=world._agents_env.variables, random_bytes=lambda size: next(chances)[:size]
    )
    assert world.start("gemini").startswith("gemini:01010101")
    seed = "aaaaaaaa-2222-4222-8222-000000000002"
    assert refusal("migrate", world.start("gemini"), world.shop, "--session-id", seed) == "exists"


def test_two_workspaces_of_one_name_get_two_folders_and_an_undo_leaves_the_others_marker(world):
    first = world.hand_off(world.start("codex"), "gemini")
    second, namesake = world.start("gemini", "two"), world.start("gemini", "three", world.folder("other/shop"))
    assert [world.path(each).parts[-3] for each in (first, second, namesake)] == ["shop", "shop", "shop-1"]
    sessions("undo", "--yes")
    assert Path(world.session(second)["workspacePath"]) == world.shop


def test_an_append_to_an_early_conversation_makes_a_log_and_leaves_no_expired_namesake(world, env):
    document = early_conversation(world.home, world.shop)
    copy = world.hand_off(f"gemini:{ID}", "codex")
    world.work(copy, "two")
    before = snapshot(world.home)
    assert world.hand_off(copy, "gemini", kind="chain") == f"gemini:{ID}"
    log = world.path(f"gemini:{ID}")
    assert (log, world.story(f"gemini:{ID}")[4:]) == (document.with_suffix(".jsonl"), story_of("two"))
    assert env.now_ms() - 60_000 < last_used(document) < last_used(log)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def test_a_rename_changes_markers_registry_and_trust_and_no_log(world):
    old, new = "/home/dev/work/shop-api", world.folder("shop-api v2")
    trust = world.write(".gemini/trustedFolders.json", json.dumps({old: "TRUST_FOLDER", f"{old}2": "DO_NOT_TRUST"}))
    before = snapshot(world.home / ".gemini")
    sessions("rename", old, new, "--history-only", "--yes")
    after = snapshot(world.home / ".gemini")
    markers = {"tmp/shop-api/.project_root", "history/shop-api/.project_root"}
    assert {name for name in after if after[name] != before[name]} == {*markers, "projects.json", trust.name}
    assert {after[name] for name in markers} == {os.path.normcase(new).encode()}
    assert json.loads(after["projects.json"])["projects"][os.path.normcase(new)] == "shop-api"
    assert json.loads(after[trust.name]) == {str(new): "TRUST_FOLDER", f"{old}2": "DO_NOT_TRUST"}


@pytest.mark.parametrize("has_marker", [True, False])
def test_a_rename_into_a_registered_workspace_merges_the_folders(world, has_marker):
    new = world.folder("new")
    world.write(".gemini/projects.json", json.dumps({"projects": {str(new): "theirs"}}))
    theirs = [world.start("gemini", "two", new)] if has_marker else []
    ours = world.start("gemini")
    world.write(".gemini/tmp/shop/memory/MEMORY.md", "Ours.\n")
    before = snapshot(world.home)
    sessions("rename", world.shop, new, "--history-only", "--yes")
    assert world.conversations_in(new) == sorted([ours, *theirs])
    assert world.path(ours).parts[-3] == "theirs"
    assert (world.home / ".gemini/tmp/theirs/memory/MEMORY.md").read_bytes() == b"Ours.\n"
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize("has_slug", [False, True])
@pytest.mark.parametrize("how", [["rename"], ["rename", "--keep-source"], ["migrate", "--delete-source"]])
def test_an_early_conversation_moves_and_is_put_back(world, how, has_slug):
    document = early_conversation(world.home, world.shop)
    if has_slug:
        write_log(world.home, *json.loads(document.read_bytes())["messages"], workspace=world.shop)
    new = world.folder("new") if how[0] == "migrate" else world.home / "new"
    before = snapshot(world.home)
    titled = ["--title", "Moved"] if how[0] == "migrate" else []
    sessions(*how, ID if how[0] == "migrate" else world.shop, new, *titled, "--yes")
    (moved,) = world.conversations_in(new)
    assert world.story(moved)[0] == "Early question."
    assert not titled or world.session(moved)["title"] == "Moved"
    assert len(world.conversations_in(world.shop)) == ("--keep-source" in how)
    assert has_slug or how != ["rename"] or world.path(moved).parts[-3] == digest(new)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def test_a_copy_is_fresh_and_has_subagents_of_its_own(world, env):
    copy = result("migrate", "gemini:2d3668c1", world.shop)["sessionId"]
    (started,) = (turn for turn in opened(env, f"gemini:{copy}").history() if turn.call)
    info = opened(env, f"gemini:{started.subagent_id}").info
    assert (info.parent_id, Path(info.workspace)) == (copy, world.shop)
    assert abs(last_used(world.path(f"gemini:{copy}")) - env.now_ms()) < 60_000


@pytest.mark.parametrize(
    ("setting", "days"),
    [({}, 30), ({"maxAge": "2w"}, 14), ({"maxAge": "48h"}, 2), ({"maxAge": "soon"}, None), ({"enabled": False}, None)],
)
@pytest.mark.parametrize("is_early", [False, True])
def test_deletion_for_age_goes_by_the_recorded_time(home, env, setting, days, is_early):
    messages = [user("u1", "Old."), reply("g1", "Yes.")]
    write_document(home, "/w/app", messages) if is_early else write_log(home, *messages)
    (home / ".gemini/settings.json").write_bytes(json.dumps({"general": {"sessionRetention": setting}}).encode())
    program = AGENTS["gemini"].program()
    assert program.retention(env, str(home / ".gemini")).days == days
    expiring = [each.examples for each in program.findings(env) if each.code == "expiring"]
    assert expiring == ([[ID]] if days else [])


def test_a_restored_conversation_is_fresh_and_has_the_workspace_that_only_the_registry_knew(home, env):
    write_document(home, home / "app", [user("u1", "Old.")])
    (home / ".gemini/projects.json").write_bytes(json.dumps({"projects": {str(home / "app"): "app"}}).encode())
    sessions("backup")
    shutil.rmtree(home / ".gemini")
    sessions("restore", "--yes")
    (session,) = result("list")["sessions"]
    assert (Path(session["workspacePath"]), session.get("onlyInArchive")) == (home / "app", None)
    assert abs(last_used(Path(session["filePath"])) - env.now_ms()) < 60_000
