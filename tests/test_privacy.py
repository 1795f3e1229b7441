"""What is listed under `exclude` stays out of sight, yet moves with its folder."""

import json
from pathlib import Path

import pytest

from tests.support.cli import refusal, result, sessions
from tests.support.world import WRITERS


def exclude(world, *entries):
    world.write(
        ".config/sessionferry/config.toml", f"# Mine.\nexclude = {json.dumps([str(each) for each in entries])}\n"
    )


def cached_bytes(env):
    return b"".join(path.read_bytes() for path in Path(env.cache_dir).iterdir())


def test_an_excluded_workspace_leaves_the_index_and_every_query(world, env):
    private = [world.start(agent, "xyzzy", world.folder("private/tax"), title="plugh") for agent in WRITERS]
    assert result("search", "ask xyzzy")["total"] == len(WRITERS)
    assert b"xyzzy" in cached_bytes(env)

    exclude(world, "~/private")

    assert result("search", "xyzzy", "--role", "all", "--include-automation")["total"] == 0
    assert world.conversations_in(world.home) == []
    assert [refusal("show", each) for each in private] == ["not_found"] * len(WRITERS)
    assert b"xyzzy" not in cached_bytes(env)
    assert b"plugh" not in cached_bytes(env)
    exclude(world)
    assert result("search", "ask xyzzy")["total"] == len(WRITERS)


def test_an_excluded_conversation_takes_its_subagents_and_copies_along(world):
    a = world.start("claude", "xyzzy")
    b = world.hand_off(a, "codex")
    world.hand_off(b, "opencode")
    exclude(world, a, "44444444")
    assert result("search", "xyzzy")["total"] == 0
    listed = result("claude", "list", "--include-subagents")["sessions"]
    assert [each for each in listed if each["isSubagent"] or each["sessionId"].startswith("4444")] == []


def test_it_still_moves_and_stays_private_there(world):
    private = sorted(world.start(agent, "xyzzy") for agent in WRITERS)
    exclude(world, world.shop)
    sessions("rename", "~/work", "~/office", "--yes")
    sessions("migrate", private[0], world.folder("public"))
    world.hand_off(private[1], "claude", "--cwd", "~/public")
    assert result("search", "xyzzy")["total"] == 0
    exclude(world)
    assert world.conversations_in(world.home / "office/shop") == private


@pytest.mark.parametrize("text", ["exclud = []", "exclude = 'x'", "exclude = [", "exclude = ['work/shop']"])
def test_a_mistake_in_the_file_exposes_nothing(world, text):
    world.write(".config/sessionferry/config.toml", text)
    assert refusal("search", "cart") == "bad_config"
