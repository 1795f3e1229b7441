import errno
import json
import os
import shutil
import stat
import subprocess
from contextlib import closing

import apsw
import pytest

import sessionferry
from sessionferry.engine import tree_copy
from sessionferry.storage import sqlite
from tests.engine.faults import KILLED, run_with_fault
from tests.handoff.test_safety import live_claude
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore, snapshot
from tests.support.world import WRITERS, story_of

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX links, modes or fork")


def in_every_agent(world, folder, word="one"):
    return sorted(world.start(agent, word, folder) for agent in WRITERS)


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_the_folder_and_its_subfolders_move_and_its_neighbours_do_not(world):
    top, below = in_every_agent(world, world.shop), in_every_agent(world, world.folder("work/shop/api"))
    neighbours = in_every_agent(world, world.folder("work/shop-docker"))
    inode, before = world.shop.stat().st_ino, snapshot(world.home)

    done = result("rename", world.shop, "~/新/store", "--yes")

    new = world.home / "新/store"
    assert done.keys() >= {"ok", "operationId", "steps", "warnings", "nextSteps"}
    assert new.stat().st_ino == inode
    assert world.conversations_in(new) == sorted(top + below)
    assert world.conversations_in(new / "api") == below
    assert world.conversations_in(world.home / "work") == neighbours
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize(("ours", "theirs"), [("a/b-c", "a/b/c"), ("项目", "商店")])
def test_workspaces_that_share_a_history_folder_are_told_apart(world, ours, theirs):
    moving, staying = (in_every_agent(world, world.folder(name)) for name in (ours, theirs))
    done = result("rename", world.home / ours, world.home / "moved", "--yes")
    assert any(str(world.home / theirs) in warning for warning in done["warnings"])
    assert world.conversations_in(world.home / "moved") == moving
    assert world.conversations_in(world.home / theirs) == staying


def test_what_was_said_keeps_its_old_paths(world):
    references = in_every_agent(world, world.shop, f"{world.shop}/a.py")
    sessions("rename", world.shop, world.home / "store", "--yes")
    assert [world.story(each) for each in references] == [story_of(f"{world.shop}/a.py")] * len(WRITERS)


def test_a_dry_run_and_a_missing_yes_change_nothing(world):
    in_every_agent(world, world.shop)
    before = snapshot(world.home)
    plan = result("rename", world.shop, world.home / "store", "--dry-run")
    assert (plan["dryRun"], len(plan["steps"]) > len(WRITERS)) == (True, True)
    assert refusal("rename", world.shop, world.home / "store", status=2) == "confirmation_needed"
    assert snapshot(world.home) == before
    assert result("log")["operations"] == []


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("~/work/shop", "~/work", "exists"),
        ("~/work/shop", "~/work/shop/", "exists"),
        ("~/work/shop", "~/work/shop/inner", "unsafe_path"),
        ("~", "~/../other", "unsafe_path"),
        ("~/..", "/elsewhere", "unsafe_path"),
        ("~/.claude", "~/claude", "unsafe_path"),
        ("~/.local/share", "~/share", "unsafe_path"),
        ("~/.claude/projects", "~/projects", "unsafe_path"),
        ("~/AppData/Local" if os.name == "nt" else "~/.local/state", "~/state", "unsafe_path"),
        ("~/.claude.json", "~/other.json", "unsafe_path"),
        ("~/work/shop", "~/.claude.json/shop", "unsafe_path"),
        ("~/work/nothing", "~/work/store", "folder_missing"),
    ],
)
def test_refusals(world, old, new, code):
    before = snapshot(world.home)
    assert refusal("rename", old, new, "--yes") == code
    assert snapshot(world.home) == before


def test_a_root_is_refused(env):
    with pytest.raises(sessionferry.SessionsError, match="is a root"):
        sessionferry.rename(os.path.abspath(os.sep), "~/x", dry_run=True, env=env)


def test_a_locked_database_or_a_live_agent_changes_nothing(world, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_MS", 20)
    claude, *_ = in_every_agent(world, world.shop)
    arguments = ("rename", world.shop, world.home / "store")
    with closing(apsw.Connection(str(world.home / ".local/share/opencode/opencode.db"))) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert refusal(*arguments, "--yes") == "store_locked"
    with live_claude(world, claude):
        assert result(*arguments, "--dry-run", status=1)["blocked"]["code"] == "agent_running"
        assert refusal(*arguments, "--yes") == "agent_running"
    assert len(world.conversations_in(world.shop)) == len(WRITERS)
    assert result("log")["operations"] == []


def test_a_folder_that_was_moved_by_hand(world):
    old, new = in_every_agent(world, world.shop), world.home / "store"
    world.shop.rename(new)
    since = in_every_agent(world, new)
    assert "--history-only" in result("rename", world.shop, new, "--yes", status=1)["hint"]
    sessions("rename", world.shop, new, "--history-only", "--yes")
    assert world.conversations_in(new) == sorted(old + since)
    world.work(old[0], "two")
    sessions("undo", "--yes")
    assert (world.conversations_in(world.shop), world.conversations_in(new)) == (old, since)
    assert new.is_dir()


def test_undo_moves_newer_work_back_too(world):
    old, new = in_every_agent(world, world.shop), world.home / "store"
    sessions("rename", world.shop, new, "--yes")
    for reference in old:
        world.work(reference, "two")
    newer = in_every_agent(world, new)
    (new / "draft.txt").write_text("new")
    sessions("undo", "--yes")
    assert world.conversations_in(world.shop) == sorted(old + newer)
    assert [world.story(each) for each in old] == [story_of("one", "two")] * len(WRITERS)
    assert (world.shop / "draft.txt").exists()
    assert refusal("undo", "--yes") == "empty"


def test_keep_source_and_what_its_undo_refuses(world):
    old, new = in_every_agent(world, world.shop), world.home / "copy"
    world.write("work/shop/a.txt", "a")
    before = snapshot(world.home)
    sessions("rename", world.shop, new, "--keep-source", "--sha256", "--yes")
    copies = world.conversations_in(new)
    assert (world.conversations_in(world.shop), len({*old, *copies})) == (old, 2 * len(WRITERS))
    assert result("search", "ask one")["total"] == len(WRITERS)
    for name, spoil, mend in [
        ("edited", lambda: (new / "a.txt").write_text("b"), lambda: (new / "a.txt").write_text("a")),
        ("emptied", lambda: (world.shop / "a.txt").write_text(""), lambda: (world.shop / "a.txt").write_text("a")),
        ("only copy", (world.shop / "a.txt").unlink, lambda: (world.shop / "a.txt").write_text("a")),
    ]:
        spoil()
        assert refusal("undo", "--yes") == "would_lose_work", name
        mend()
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@pytest.mark.parametrize("agent", WRITERS)
def test_a_copy_that_was_worked_in_is_never_deleted(world, agent):
    world.start(agent)
    sessions("rename", world.shop, world.home / "copy", "--keep-source", "--yes")
    world.work(*world.conversations_in(world.home / "copy"), "two")
    assert refusal("undo", "--yes") == "would_lose_work"


def test_warnings_for_no_history_a_virtual_environment_and_cursor(world):
    restore(world.home, "cursor")
    world.write("work/shop/.venv/pyvenv.cfg", "")
    warnings = " ".join(result("rename", world.shop, "~/store", "--yes")["warnings"])
    assert "No history" in warnings
    assert ".venv is a virtual environment" in warnings
    warnings = result("rename", "/home/dev/code/team blog", "~/store", "--history-only", "--dry-run")["warnings"]
    assert any(warning.startswith("2 Cursor chats stay behind") for warning in warnings)


@pytest.mark.parametrize("moved", ["work/shop", "trees/outside", "work"])
def test_linked_git_worktrees_keep_working(world, moved):
    git(world.shop, "init")
    git(world.shop, "commit", "--allow-empty", "-m", "Start")
    trees = ["work/shop", "work/shop/.claude/worktrees/inside", "trees/outside"]
    for tree in trees[1:]:
        git(world.shop, "worktree", "add", world.home / tree)
    before = snapshot(world.home)
    sessions("rename", world.home / moved, world.home / "elsewhere", "--yes")
    folders = [world.home / (f"elsewhere{tree[len(moved) :]}" if tree.startswith(moved) else tree) for tree in trees]
    for folder in folders:
        listed = git(folder, "--no-optional-locks", "worktree", "list", "--porcelain")
        assert "prunable" not in listed
        assert all(f"worktree {each.as_posix()}\n" in listed for each in folders)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


@posix_only
def test_across_disks_everything_arrives_as_it_was(world, other_disk):
    references = in_every_agent(world, world.shop)
    script = world.write("work/shop/bin/run", "#!/bin/sh\n")
    script.chmod(0o750)
    os.utime(script, ns=(1, 1_600_000_000_123_456_789))
    world.folder("work/shop/empty")
    (world.shop / "link").symlink_to("bin/run")
    (world.shop / "dangling").symlink_to("nowhere")
    (world.shop / "outside").symlink_to(world.home / ".claude")
    (world.shop / os.fsdecode(b"not-utf8-\xff")).write_bytes(os.urandom(3 << 20))
    os.mkfifo(world.shop / "pipe")
    (world.shop / "bin").chmod(0o555)
    files, before, new = snapshot(world.shop), snapshot(world.home), other_disk / "shop"
    tasks = set()

    class Watcher(sessionferry.Progress):
        def update(self, task, done, total):
            tasks.add(task)

    sessionferry.rename(world.shop, new, progress=Watcher())

    assert tasks >= {"Copying", "Verifying"}
    assert (snapshot(new), world.shop.exists()) == (files, False)
    status = (new / "bin/run").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_mtime_ns) == (0o750, 1_600_000_000_123_456_789)
    assert (new / "pipe").is_fifo()
    assert world.conversations_in(new) == references
    sessions("undo", "--yes")
    assert (snapshot(world.home), list(other_disk.iterdir())) == (before, [])


def test_a_file_that_changed_meanwhile_stops_the_deletion(world, other_disk, monkeypatch):
    references, notes = in_every_agent(world, world.shop), world.write("work/shop/notes.md", "old")
    verify = tree_copy.TreeCopy.verify
    with monkeypatch.context() as patch:
        patch.setattr(tree_copy.TreeCopy, "verify", lambda *each: (verify(*each), notes.write_text("new")))
        failure = result("rename", world.shop, other_disk / "shop", "--yes", status=1)
    assert (failure["code"], notes.read_text()) == ("changed", "new")
    assert world.conversations_in(other_disk) == references
    assert result("log")["operations"][0]["status"] == "unfinished"
    assert refusal("rename", other_disk / "shop", other_disk / "again", "--yes") == "busy"
    shutil.copy(notes, other_disk / "shop")
    assert result("rename", world.shop, other_disk / "shop", "--yes")["resumed"]
    assert not world.shop.exists()


def test_a_bad_copy_or_too_little_space_deletes_nothing(world, other_disk, monkeypatch):
    world.write("work/shop/notes.md", "x" * 3_000_000)
    before, copy = snapshot(world.home), tree_copy.TreeCopy.copy

    def corrupting(self):
        copy(self)
        next(other_disk.rglob("notes.md")).write_text("y" * 3_000_000)

    monkeypatch.setattr(tree_copy.TreeCopy, "copy", corrupting)
    assert refusal("rename", world.shop, other_disk / "shop", "--yes") == "verify_failed"
    usage = shutil.disk_usage(other_disk)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2_000_000))
    assert refusal("rename", world.shop, other_disk / "shop", "--yes") == "disk_full"
    assert (snapshot(world.home), list(other_disk.iterdir())) == (before, [])


def test_two_mounts_of_one_disk_fall_back_to_copying(world, monkeypatch):
    reference, rename = world.start("claude"), os.rename

    def as_across_mounts(source, target):
        if (source, target) == (str(world.shop), str(world.home / "store")):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(os, "rename", as_across_mounts)
    sessions("rename", world.shop, world.home / "store", "--yes")
    assert (world.conversations_in(world.home / "store"), world.shop.exists()) == ([reference], False)


@posix_only
@pytest.mark.parametrize("way_out", ["finish", "undo"])
def test_work_done_between_a_crash_and_its_repair_is_kept(world, env, way_out):
    references, new = in_every_agent(world, world.shop), world.home / "store"
    arguments = ["rename", world.shop, new, "--yes"]
    assert run_with_fault(arguments, env, "kill", 45) == KILLED
    assert (new.exists(), world.conversations_in(world.shop) != []) == (True, True)
    for reference in references:
        world.work(reference, "two")
    sessions(*(arguments if way_out == "finish" else ["undo", "--yes"]))
    assert world.conversations_in(new if way_out == "finish" else world.shop) == references
    assert [world.story(each) for each in references] == [story_of("one", "two")] * len(WRITERS)


def test_the_last_few_databases_are_backed_up_whole_and_prune_frees_them(world, env):
    world.start("opencode", workspace=world.folder("0"))
    for number in range(5):
        sessions("rename", f"~/{number}", f"~/{number + 1}", "--yes")
    backups = sorted((world.home / env.state_dir).rglob("*-opencode.db"))
    assert len(backups) == 3
    assert (world.home / "4").as_posix() in json.dumps(snapshot(backups[-1].parent)[backups[-1].name]["session"])
    assert result("log", "--prune", "1")["backupBytes"] > 3 * backups[0].stat().st_size
    assert result("log", "--prune", "0") | {"folder": ""} == {
        "operations": [],
        "backupBytes": 0,
        "pruned": 5,
        "folder": "",
    }


def test_undo_never_takes_another_folder_that_has_come_to_the_same_place(world):
    world.start("claude")
    world.start("codex", workspace=world.folder("other"))
    first = result("rename", world.shop, "~/tmp", "--yes")["operationId"]
    sessions("rename", "~/tmp", "~/final", "--yes")
    last = result("rename", "~/other", "~/tmp", "--yes")["operationId"]
    assert last in result("undo", first, "--yes", status=1)["hint"]
    world.folder("other/.idea")
    assert refusal("undo", "--yes") == "exists"


@posix_only
def test_history_from_before_a_parent_became_a_link(world):
    older = in_every_agent(world, world.shop)
    (world.home / "work").rename(world.home / "data")
    (world.home / "work").symlink_to("data")
    assert "--history-only" in result("rename", world.shop, "~/work/store", "--yes")["warnings"][0]
    sessions("rename", world.shop, "~/work/store", "--history-only", "--yes")
    assert world.conversations_in(world.home / "data/store") == older


def test_undo_leaves_the_new_place_its_own_prompt_history(world):
    new, history = world.folder("store"), world.home / ".claude/history.jsonl"
    lines = [json.dumps({"display": folder.name, "project": str(folder)}) + "\n" for folder in (world.shop, new)]
    history.write_text("".join(lines))
    sessions("rename", world.shop, new, "--history-only", "--yes")
    history.write_text(history.read_text() + "{}\n")
    sessions("undo", "--yes")
    assert history.read_text() == "".join(lines) + "{}\n"


@pytest.mark.parametrize("flags", [[], ["--keep-source"]])
def test_a_repeated_relink_does_not_take_its_own_work_for_another_project(world, flags):
    def is_doubted():
        plan = result("rename", world.shop, new, "--history-only", *flags, "--dry-run")
        return "relink_to_other_project" in [each["code"] for each in plan["notices"]["warnings"]]

    new = world.folder("work/store")
    for agent in WRITERS:
        world.start(agent, agent)
    result("rename", world.shop, new, "--history-only", *flags, "--yes")
    assert not is_doubted()
    world.start("claude", "later")
    assert is_doubted() == (not flags)
    world.start("claude", "other", workspace=new)
    assert is_doubted()
