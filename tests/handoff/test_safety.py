import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import apsw
import pytest

from sessionferry import processes
from sessionferry.engine import locks
from sessionferry.operations import guard
from sessionferry.storage import sqlite
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query, snapshot
from tests.support.world import WRITERS, story_of

DATABASES = {
    "codex": ".codex/state_5.sqlite",
    "opencode": ".local/share/opencode/opencode.db",
    "workbuddy": ".workbuddy/workbuddy.db",
}
MAIN_TABLES = {"codex": "threads", "opencode": "session", "workbuddy": "sessions"}


def assert_predicted_and_refused(world, code, *arguments):
    before = snapshot(world.home)
    check = result("open", *arguments, "--check", status=1)
    assert (check["ok"], check["writable"], check["blocked"]["code"]) == (True, False, code)
    assert check["blocked"]["hint"]
    assert refusal("open", *arguments) == code
    assert snapshot(world.home) == before
    return check


@contextmanager
def live_claude(world, reference):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as process:
        record = {"pid": process.pid, "sessionId": reference.partition(":")[2], "cwd": str(world.shop)}
        world.write(f".claude/sessions/{process.pid}.json", json.dumps(record))
        yield process


@pytest.mark.parametrize("target", DATABASES)
def test_a_locked_database(world, target, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_MS", 20)
    a = world.start("claude")
    with closing(apsw.Connection(str(world.home / DATABASES[target]))) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert_predicted_and_refused(world, "store_locked", a, "--to", target)


@pytest.mark.parametrize("target", DATABASES)
def test_a_read_only_database(world, target):
    a = world.start("claude")
    (world.home / DATABASES[target]).chmod(0o444)
    assert_predicted_and_refused(world, "read_only", a, "--to", target)


@pytest.mark.parametrize("target", DATABASES)
def test_an_unknown_schema(world, target):
    a = world.start("claude")
    query(world.home / DATABASES[target], f"ALTER TABLE {MAIN_TABLES[target]} RENAME COLUMN id TO identifier")
    assert_predicted_and_refused(world, "unknown_schema", a, "--to", target)


@pytest.mark.parametrize("target", DATABASES)
def test_an_agent_that_never_ran_here(world, target):
    a = world.start("claude")
    shutil.rmtree((world.home / DATABASES[target]).parent)
    assert assert_predicted_and_refused(world, "store_missing", a, "--to", target)["plan"]["turnCount"] == 4


def test_a_full_disk(world, monkeypatch):
    a = world.start("claude")
    usage = shutil.disk_usage(world.home)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    assert_predicted_and_refused(world, "disk_full", a, "--to", "opencode")


def test_a_missing_folder(world):
    check = assert_predicted_and_refused(world, "folder_missing", "claude:1111", "--to", "codex")
    assert "--cwd" in check["blocked"]["hint"]


def test_a_live_counterpart_blocks_until_it_quits(world, monkeypatch):
    a = world.start("claude", "1")
    with live_claude(world, a) as process:
        b = world.hand_off(a, "codex")
        world.work(b, "2")
        check = assert_predicted_and_refused(world, "agent_running", b, "--to", "claude")
        assert [holder["pid"] for holder in check["blocked"]["holders"]] == [process.pid]
        assert "--new" in check["blocked"]["hint"]
        monkeypatch.setattr(guard.time, "sleep", lambda _: process.stdin.closed or process.communicate())
        assert f"(pid {process.pid})" in sessions("open", b, "--to", "claude", "--wait").err
    assert processes.running(process.pid) is None
    assert world.story(a) == story_of(1, 2)


def test_cursor_is_a_source_only(world):
    failure = result("open", world.start("claude"), "--to", "cursor", status=1)
    assert failure["code"] == "unsupported"
    assert "--format md" in failure["hint"]


def test_one_operation_at_a_time(world, env):
    a = world.start("claude")
    with locks.exclusive(env):
        assert refusal("open", a, "--to", "codex") == "busy"
        assert result("open", a)["plan"]["kind"] == "resume"


def test_a_failing_row_rolls_everything_back(world):
    a = world.start("claude")
    trigger = "CREATE TRIGGER no BEFORE INSERT ON threads BEGIN SELECT RAISE(ABORT, 'no'); END"
    query(world.home / DATABASES["codex"], trigger)
    before = snapshot(world.home)
    assert "Nothing was changed" in result("open", a, "--to", "codex", status=1)["hint"]
    assert snapshot(world.home) == before


def test_a_write_that_does_not_read_back_is_rolled_back(world):
    a = world.start("claude")
    trigger = "CREATE TRIGGER lose BEFORE INSERT ON part WHEN NEW.data LIKE '%say one%' BEGIN SELECT RAISE(IGNORE); END"
    query(world.home / DATABASES["opencode"], trigger)
    before = snapshot(world.home)
    assert refusal("open", a, "--to", "opencode") == "verify_failed"
    assert snapshot(world.home) == before


@pytest.mark.parametrize("target", WRITERS)
def test_undo_removes_a_hand_off_and_an_append_unless_work_was_added(world, target):
    a = world.start("codex" if target == "claude" else "claude", "1")
    before = snapshot(world.home)
    world.hand_off(a, target)
    sessions("undo", "--yes")
    assert snapshot(world.home) == before

    b = world.hand_off(a, target, kind="new")
    world.work(a, "2")
    before = snapshot(world.home)
    world.hand_off(a, target, kind="chain")
    sessions("undo", "--yes")
    assert snapshot(world.home) == before

    world.hand_off(a, target, kind="chain")
    world.work(b, "3")
    for operation in result("log")["operations"]:
        if operation["canUndo"]:
            assert refusal("undo", operation["operationId"], "--yes") == "would_lose_work"
    assert world.story(b) == story_of(1, 2, 3)


def test_undo_keeps_a_copy_whose_source_is_rewound_or_gone(world):
    a = world.start("claude")
    world.hand_off(a, "codex")
    world.rewind_claude(a, "ask one")
    assert "only copy" in result("undo", "--yes", status=1)["error"]
    world.path(a).unlink()
    assert "only copy" in result("undo", "--yes", status=1)["error"]


def test_undo_names_the_later_operation_that_is_in_the_way(world):
    first = result("open", world.start("claude"), "--to", "codex")["operationId"]
    later = result("rename", world.shop, world.home / "store", "--yes")["operationId"]
    assert later in result("undo", first, "--yes", status=1)["hint"]
    sessions("undo", "--yes")
    assert result("undo", "--yes")["operationId"] == first
    assert refusal("undo", "--yes") == "empty"


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_command_and_launch_start_the_agent_in_a_folder_of_any_name(world, monkeypatch):
    folder = world.folder('it\'s $(touch pwned) `x` "项目"; a\nb')
    stand_in = world.write("bin/codex", '#!/bin/sh\npwd > "$HOME/ran"; echo "$@" >> "$HOME/ran"\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent}:/usr/bin:/bin")
    a = world.start("claude", workspace=folder)
    done = result("open", a, "--to", "codex")
    for command in (
        ["sh", "-c", done["command"]],
        [sys.executable, "-m", "sessionferry", "open", a, "--to", "codex", "--launch"],
    ):
        subprocess.run(command, check=True, capture_output=True)
        assert (world.home / "ran").read_text().startswith(f"{folder}\nresume {done['sessionId']}")
        (world.home / "ran").unlink()
    assert not list(world.home.rglob("pwned"))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_what_we_store_is_private(world, env):
    world.hand_off(world.start("claude"), "opencode")
    sessions("rename", world.shop, world.home / "store", "--yes")
    for top in (env.state_dir, env.cache_dir):
        for folder, _, files in os.walk(top):
            assert os.stat(folder).st_mode & 0o777 == 0o700
            assert {os.stat(os.path.join(folder, name)).st_mode & 0o077 for name in files} <= {0}, folder
