"""Writing and moving in Pi's store, in its usual layout and in one flat folder."""

import json
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.locality import is_local
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.world import story_of


def entries(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("how", [["rename"], ["rename", "--keep-source"], ["migrate", "--delete-source"]])
def test_a_flat_folder_is_written_moved_and_put_back(world, how):
    flat = world.folder("chats")
    world.write(".pi/agent/settings.json", json.dumps({"sessionDir": "~/chats"}))
    neighbour, original = world.start("pi", "two", world.folder("work/other")), world.start("pi")
    new = world.folder("new") if how[0] == "migrate" else world.home / "new"
    before = snapshot(world.home)
    sessions(*how, original if how[0] == "migrate" else world.shop, new, "--yes")
    (moved,) = world.conversations_in(new)
    assert (world.path(moved).parent, world.story(moved)) == (flat, story_of("one"))
    assert entries(world.path(moved))[0]["id"] == moved.removeprefix("pi:")
    assert world.conversations_in(world.home / "work/other") == [neighbour]
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize("is_flat_now", [True, False])
def test_a_conversation_of_a_flat_folder_is_restored_to_where_pi_looks_now(world, is_flat_now):
    settings = world.write(".pi/agent/settings.json", json.dumps({"sessionDir": str(world.folder("chats"))}))
    reference = world.start("pi")
    sessions("backup", "--agent", "pi")
    world.delete(reference)
    if not is_flat_now:
        settings.unlink()
    sessions("restore", reference, "--yes")
    assert world.story(reference) == story_of("one")
    assert world.path(reference).parent.name.endswith("chats" if is_flat_now else "-work-shop--")


def test_a_rename_takes_along_trust_and_a_forks_tie_to_its_original(world):
    trust = world.write(
        ".pi/agent/trust.json", json.dumps({"/home/dev/work/shop": True, "/home/dev/work/shop2": False})
    )
    sessions("rename", "/home/dev/work/shop", world.shop, "--history-only", "--yes")
    assert json.loads(trust.read_bytes()) == {str(world.shop): True, "/home/dev/work/shop2": False}
    original, fork = (world.path(each) for each in world.conversations_in(world.shop) if each.startswith("pi:"))
    assert Path(entries(fork)[0]["parentSession"]) == original


def test_a_copy_resumes_on_the_persons_model_and_fits_it(world, env):
    ollama = {"baseUrl": "http://localhost:11434/v1", "models": [{"id": "qwen3", "contextWindow": 10_000}]}
    world.write(".pi/agent/models.json", "// Mine.\n" + json.dumps({"providers": {"ollama": ollama}}))
    world.write(".pi/agent/settings.json", json.dumps({"defaultProvider": "ollama", "defaultModel": "qwen3"}))
    pi, shop = AGENTS["pi"], str(world.shop)
    assert pi.writer().destination(env, shop, None, "qwen3").context_tokens == 8000
    assert [is_local(pi.program().endpoint(env, "", shop, name)) for name in (None, "openai/gpt-5")] == [True, False]
    assert world.session(world.hand_off(world.start("claude"), "pi"))["model"] == "ollama/qwen3"


def test_a_provider_is_refused_only_where_pi_cannot_have_it(world):
    handing = ("open", world.start("claude"), "--to", "pi", "--new", "--model")
    assert refusal(*handing, "ollama/qwen3") == "no_model"
    assert result(*handing, "openai-codex/gpt-5")["ok"]
    world.write(".pi/agent/extensions/ollama.ts", "")
    assert result(*handing, "ollama/qwen3")["ok"]


def test_a_workspace_with_its_own_session_folder_resumes_by_path(world):
    world.write("work/shop/.pi/settings.json", json.dumps({"sessionDir": ".pi/sessions"}))
    done = result("open", world.start("claude"), "--to", "pi")
    assert any(".pi/sessions" in warning for warning in done["warnings"])
    assert world.path(done["sessionId"]).name in result("open", done["sessionId"])["resumeCommand"]


def test_a_newer_format_is_read_and_never_written(world):
    reference = world.start("pi")
    path = world.path(reference)
    path.write_bytes(path.read_bytes().replace(b'"version":3', b'"version":4'))
    assert world.story(reference) == story_of("one")
    assert refusal("rename", world.shop, world.home / "new", "--yes") == "unknown_schema"
