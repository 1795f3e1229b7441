"""Writing and moving. The tests over every agent hold the rest."""

import json
import os
import shutil

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kimi.parts import hashed_key
from sessionferry.agents.kit.locality import is_local
from tests.agents.kimi.support import SHOP
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot

RECORDED = "/home/dev/work/shop"


def test_keys_are_those_of_kimi_code(world):
    assert (world.home / ".kimi-code/sessions" / hashed_key(RECORDED + "/")).is_dir()
    assert hashed_key("C:\\Work\\商店 My App").startswith("wd_my-app_")
    assert hashed_key("/work/商店").startswith("wd_workspace_")


def test_a_rename_leaves_no_trace_of_the_old_key_and_its_undo_no_trace_of_the_new(world):
    root = world.home / ".kimi-code"
    old_key, story = hashed_key(RECORDED), world.story(SHOP)
    for path in root.rglob("*.json*"):  # As if it had been recorded in this home.
        path.write_bytes(path.read_bytes().replace(b"/home/dev/.kimi-code", root.as_posix().encode()))
    before = snapshot(root)
    sessions("rename", RECORDED, world.shop, "--history-only", "--yes")
    after = snapshot(root)
    assert [name for name, content in after.items() if old_key in name + str(content)] == []
    assert json.loads(after[f"workspace-trust/{hashed_key(os.path.normcase(world.shop))}"])["root"] == str(world.shop)
    prompt = next(json.loads(line) for line in world.path(SHOP).read_bytes().splitlines() if b"profile.bind" in line)
    assert f"`{world.shop}`" in prompt["systemPrompt"]
    assert world.story(SHOP) == story
    sessions("undo", "--yes")
    assert snapshot(root) == before


def test_a_migration_takes_subagents_and_spilled_output_along(world):
    copy = "kimi:" + result("migrate", SHOP, world.shop, "--title", "Copied", "--sha256")["sessionId"]
    assert (world.story(copy), world.session(copy)["title"]) == (world.story(SHOP), "Copied")
    assert result("list", "--workspace", world.shop, "--include-subagents")["total"] == 2


def test_a_conversation_in_two_places_is_not_overwritten(world):
    folder = world.path(SHOP).parents[2]
    shutil.copytree(folder, folder.parent.with_name(hashed_key(str(world.shop))) / folder.name)
    assert refusal("rename", RECORDED, world.shop, "--history-only", "--yes") == "collision"
    assert "workspace_mismatch" in sessions("doctor", "--json").out


def test_a_newer_protocol_is_only_read(world):
    reference = world.start("kimi")
    copy = world.hand_off(reference, "claude")
    world.work(copy, "more")
    path = world.path(reference)
    path.write_bytes(path.read_bytes().replace(b'"1.5"', b'"1.10"'))
    assert (
        refusal("open", copy, "--to", "kimi") == refusal("rename", world.shop, "~/store", "--yes") == "unknown_schema"
    )


def test_nothing_is_added_behind_a_damaged_line(world):
    reference = world.start("kimi")
    copy = world.hand_off(reference, "claude")
    world.work(copy, "more")
    with world.path(reference).open("ab") as file:
        file.write(b'{"type":"context.app')
    assert world.hand_off(copy, "kimi", kind="new") != reference


def test_a_copy_that_was_only_looked_at_can_be_undone(world):
    copy = world.hand_off(world.start("claude"), "kimi")
    state = world.path(copy).parents[2] / "state.json"
    state.write_bytes(state.read_bytes().replace(b"{", b'{"lastTurnReason":"completed",', 1))
    sessions("undo", "--yes")
    assert not state.exists()


@pytest.mark.parametrize(("model", "local"), [(None, False), ("small", True), ("qwen3:8b", True)])
def test_a_model_by_its_alias_or_its_name(world, env, model, local):
    with (world.home / ".kimi-code/config.toml").open("a", encoding="utf-8") as file:
        file.write('[providers.home]\nbase_url = "http://localhost:11434/v1"\n')
        file.write('[models.small]\nprovider = "home"\nmodel = "qwen3:8b"\nmax_context_size = 10000\n')
    found = AGENTS["kimi"].writer().destination(env, str(world.shop), None, model)
    assert (found.model, found.context_tokens) == (("small", 8000) if local else ("mock", 160_000))
    assert is_local(AGENTS["kimi"].program().endpoint(env, found.root, str(world.shop), model)) == local
    assert refusal("open", world.start("claude"), "--to", "kimi", "--model", "absent") == "no_model"


def test_its_index_is_told_of_a_rename_and_of_the_undo(world):
    world.folder(".kimi-code/cache/query-store")
    session_id, marks = world.start("kimi").partition(":")[2], world.home / ".kimi-code/sessions/.index-dirty"
    for command in (["rename", world.shop, "~/store"], ["undo"]):
        shutil.rmtree(marks)  # As Kimi Code does once it has looked.
        sessions(*command, "--yes")
        assert [mark.stem for mark in marks.iterdir()] == [session_id]
