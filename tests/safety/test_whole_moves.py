"""A move ends whole, or is refused before it starts."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.model import Shell, ToolCall, Write
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.untidy import OTHER_USER, as_user, give, mounted, needs_root
from tests.support.world import WRITERS


def assert_refused(world, code, *arguments):
    before = snapshot(world.home)
    plan = result(*arguments, "--dry-run", status=1)
    assert plan.get("blocked", plan)["code"] == code
    assert refusal(*arguments, "--yes") == code
    assert (snapshot(world.home), result("log")["operations"]) == (before, [])


@needs_root
@pytest.mark.parametrize("is_bind", [False, True])
def test_a_mounted_volume_is_neither_copied_nor_emptied(world, other_disk, is_bind):
    with mounted(world.shop / "deep/data volume", world.folder("data") if is_bind else None):
        world.write("work/shop/deep/data volume/table", "rows")
        assert_refused(world, "unsafe_path", "rename", world.shop, other_disk / "shop")
        assert_refused(world, "unsafe_path", "rename", world.shop, "~/copy", "--keep-source")
        assert_refused(world, "unsafe_path", "rename", world.shop / "deep/data volume", "~/new")


@needs_root
def test_nor_is_one_that_was_mounted_in_a_copy_since(world):
    world.write("work/shop/data/table", "rows")
    sessions("rename", world.shop, "~/copy", "--keep-source", "--yes")
    world.write("data/table", "rows")
    with mounted(world.home / "copy/data", world.home / "data"):
        assert refusal("undo", "--yes") == "would_lose_work"
    assert (world.home / "data/table").exists()


@needs_root
@pytest.mark.parametrize("mode", [0o755, 0o700, 0o1777])
def test_another_users_subfolder_stops_a_move_to_another_disk_but_not_a_rename(world, other_disk, mode):
    world.start("claude")
    give(world.write("work/shop/db/data", "rows").parent, OTHER_USER)
    (world.shop / "db").chmod(mode)
    with as_user(world.home, other_disk):
        assert (
            result("rename", world.shop, other_disk / "shop", "--dry-run", status=1)["blocked"]["code"] == "read_only"
        )
        assert refusal("rename", world.shop, other_disk / "shop", "--yes") == "read_only"
        assert (os.listdir(other_disk), result("log")["operations"]) == ([], [])
        sessions("rename", world.shop, "~/work/store", "--yes")


@pytest.mark.parametrize("name", ["n" * 256, "名" * 86, "/".join(["n" * 200] * 21)], ids=["ascii", "chinese", "path"])
def test_a_name_that_the_disk_cannot_hold(world, name):
    if os.name == "nt" and name != "n" * 256:
        pytest.skip("Windows counts characters, and takes long paths")
    assert_refused(world, "unsafe_path", "rename", world.shop, world.home / name)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, "-C", folder, *arguments], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("across_disks", [False, True])
def test_every_worktree_stays_linked_however_many_folders_there_are(world, other_disk, across_disks):
    for number in range(600):
        world.folder(f"work/shop/a{number}")
    names = ["z/one/two/three/four/deep", "zz"]
    for name in names:
        git(world.folder(f"work/shop/{name}"), "init")
        git(world.shop / name, "commit", "--allow-empty", "-m", "Start")
        git(world.shop / name, "worktree", "add", world.home / "trees" / name)
        git(world.shop / name, "worktree", "add", world.shop / "trees" / name, "-b", "inside")
    before, new = snapshot(world.home), (other_disk if across_disks else world.home) / "store"
    sessions("rename", world.shop, new, "--yes")
    for name in names:
        assert all("Start" in git(top / "trees" / name, "log") for top in (world.home, new))
        assert "prunable" not in git(new / name, "worktree", "list")
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def settings_files(env):
    places = [Path(place) for agent in AGENTS.values() for place in agent.store.locations(env)]
    return {
        file
        for place in places
        for file in [place, *place.glob("*")]
        if file.suffix in (".json", ".toml") and file.is_file()
    }


@pytest.mark.parametrize("is_relative", [False, True])
@pytest.mark.parametrize("has_moved", [False, True])
def test_settings_that_are_linked_into_the_folder_follow_it(world, env, has_moved, is_relative):
    world.write(".claude.json", json.dumps({"projects": {str(world.shop): {"hasTrustDialogAccepted": True}}}))
    world.write(".codex/config.toml", f'[projects."{world.shop}"]\ntrust_level = "trusted"\n')
    config = world.configure("exclude = []\n")
    links = sorted({*settings_files(env), config})
    for number, link in enumerate(links):
        kept = link.rename(world.shop / f"dotfile{number}")
        link.symlink_to(os.path.relpath(kept, link.parent) if is_relative else kept)
    before, new = snapshot(world.home), world.folder("deeper/place") / "store"
    if has_moved:
        world.shop.rename(new)
    sessions("rename", world.shop, new, "--yes", *["--history-only"] * has_moved)
    assert all(link.is_symlink() and paths.is_within(str(link.resolve(strict=True)), str(new)) for link in links)
    assert list(json.loads((world.home / ".claude.json").read_text())["projects"]) == [str(new)]
    assert str(new) in (world.home / ".codex/config.toml").read_text()
    sessions("undo", "--yes")
    if has_moved:
        new.rename(world.shop)
    assert {name: each for name, each in snapshot(world.home).items() if "deeper" not in name} == before


@pytest.mark.parametrize("kept_in", ["workspace", "store"])
@pytest.mark.parametrize("agent", ["claude", "workbuddy"])
def test_memory_that_is_linked_with_the_workspace_stays_reachable_from_both(world, agent, kept_in):
    original = world.start(agent)
    real, link = world.shop / "notes", world.path(original).parent / "memory"
    if kept_in == "store":
        real, link = link, real
    real.mkdir()
    (real / "note.md").write_text("remember")
    link.symlink_to(real)
    before = snapshot(world.home)
    sessions("rename", world.shop, "~/store", "--yes")
    for place in (world.home / "store/notes", world.path(original).parent / "memory"):
        assert (place / "note.md").read_text() == "remember"
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def test_the_folders_own_links_stay_as_they_are_with_a_warning(world):
    (world.shop / "up").symlink_to("../../.claude")
    (world.shop / "inside").symlink_to("up")
    done = result("rename", world.shop, "~/store", "--yes")
    assert os.readlink(world.home / "store/up") == "../../.claude"
    assert any(warning.startswith("1 link ") for warning in done["warnings"])


@pytest.mark.parametrize("agent", WRITERS)
def test_copying_the_history_again_copies_only_what_is_new(world, agent):
    world.start(agent)
    command = ["rename", world.shop, world.folder("copy"), "--keep-source", "--history-only", "--yes"]
    sessions(*command)
    before = snapshot(world.home)
    assert "operationId" not in result(*command)
    assert snapshot(world.home) == before
    world.start(agent, "two")
    sessions(*command)
    assert len(world.conversations_in(world.home / "copy")) == 2


@pytest.mark.parametrize("forget", [False, True])
@pytest.mark.parametrize("agent", WRITERS)
def test_a_conversation_knows_its_files_after_a_rename(world, agent, forget):
    say = world.composer()
    written = Write(str(world.write("work/shop/docs/a.md", "a\n")), "a\n")
    world.write("work/shop/other.md", "")
    original = world.start(agent, [say.prompt("Write."), say.reply(None, (written, "Wrote"))])
    sessions("rename", world.shop, "~/store", "--yes")
    sessions("rename", "~/store", "~/mall", "--yes")
    if forget:
        sessions("log", "--prune", "0")
    files = result("migrate", original, "--list-files")["files"]
    assert {each["path"]: each["touched"] for each in files} == {"docs/a.md": True, "other.md": False}


def test_and_those_of_a_patch_that_also_deleted_a_file(world):
    say = world.composer()
    patch = "*** Begin Patch\n*** Add File: a.md\n+a\n*** Delete File: b.md\n*** End Patch\n"
    world.write("work/shop/a.md", "a\n")
    original = world.start(
        "codex", [say.prompt("Go."), say.reply(None, (ToolCall("apply_patch", {"input": patch}), "Done"))]
    )
    assert result("migrate", original, "--list-files")["files"][0]["touched"]
    done = result("open", original, "--to", "claude")
    assert [turn["tool"]["name"] for turn in world.turns(done["sessionId"]) if "tool" in turn] == [
        "Write",
        "mcp__codex__delete_file",
    ]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no names of plain bytes")
@pytest.mark.parametrize("given", ["caf\udce9/r\udce9sum\udce9.txt", "caf?/r?sum?.txt", "caf\udce9"])
def test_a_name_that_is_not_utf8_goes_along_and_back(world, given):
    world.write("work/shop/caf\udce9/r\udce9sum\udce9.txt", "text")
    original, new = world.start("claude"), world.folder("new")
    assert result("migrate", original, "--list-files")["files"][0]["path"] == "caf?/r?sum?.txt"
    before = snapshot(world.home)
    assert result("migrate", original, new, "--files", given)["ok"]
    assert (new / "caf\udce9/r\udce9sum\udce9.txt").read_text() == "text"
    assert result("log")["operations"]
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def test_planning_many_files_compares_each_a_few_times(world, monkeypatch):
    names = [world.write(f"work/shop/{number}.txt", "").name for number in range(200)]
    original, calls, real = world.start("claude"), [], paths.parts_below
    monkeypatch.setattr(paths, "parts_below", lambda *pair: calls.append(pair) or real(*pair))
    sessions("migrate", original, world.folder("new"), "--files", ",".join(names), "--dry-run")
    assert len(calls) < 5 * len(names)


def test_a_link_that_was_made_after_a_rename_follows_its_undo(world):
    world.start("claude")
    sessions("rename", world.shop, new := world.home / "store", "--yes")
    (link := world.folder(".claude/commands") / "deploy.md").symlink_to(world.write(new / "deploy.md", "Deploy."))
    sessions("undo", "--yes")
    assert (link.read_text(), new.exists()) == ("Deploy.", False)


def kept_in(env):
    files = (path for path in Path(env.state_dir).rglob("*") if path.is_file() and "databases" not in path.parts)
    return b"".join(path.read_bytes() for path in files)


@pytest.mark.parametrize("agent", WRITERS)
def test_a_finished_operation_keeps_no_copy_of_what_was_said(world, env, agent):
    world.write(".claude.json", json.dumps({"apiKey": "quokka", "projects": {str(world.shop): {}}}))
    say, other = world.composer(), "codex" if agent == "claude" else "claude"
    original = world.start(other, [say.prompt("quokka"), say.reply("quokka", (Shell("quokka"), "quokka " * 20_000))])
    start = snapshot(world.home)
    copy = world.hand_off(original, agent, "--max-tokens", "0")
    sessions("migrate", copy, world.folder("work/shop/new"))
    sessions("rename", world.shop, "~/store", "--yes")
    assert b"quokka" not in kept_in(env)
    assert len(kept_in(env)) < 40_000
    for _ in range(3):
        sessions("undo", "--yes")
    assert {name: each for name, each in snapshot(world.home).items() if name != "work/shop/new"} == start
    world.hand_off(original, agent)
    world.work(original, "quokka")
    world.hand_off(original, agent, kind="chain")
    assert b"quokka" not in kept_in(env)
    sessions("undo", "--yes")
