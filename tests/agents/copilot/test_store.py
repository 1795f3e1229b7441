"""Writing and moving in Copilot's store, and its guard."""

import json
import os
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.copilot import metadata, todos
from sessionferry.engine.plan import Changes
from sessionferry.find.lookup import locate
from sessionferry.model import Todo
from tests.support.cli import refusal, sessions
from tests.support.homes import query, snapshot
from tests.support.plans import apply_changes
from tests.support.world import story_of

SEARCHABLE_COPY = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, cwd TEXT);
CREATE TABLE turns (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT REFERENCES sessions(id), user_message TEXT);
CREATE VIRTUAL TABLE search_index USING fts5(content, session_id UNINDEXED, source_type UNINDEXED, source_id UNINDEXED);
INSERT INTO sessions VALUES (:id, :cwd);
INSERT INTO turns VALUES (1, :id, 'ask one');
INSERT INTO search_index VALUES ('ask one', :id, 'turn', '0');
"""


@pytest.fixture
def original(world):
    return world.start("copilot")


@pytest.fixture
def database(world, original):
    with closing(apsw.Connection(str(path := world.home / ".copilot/session-store.db"))) as connection:
        connection.execute(SEARCHABLE_COPY, {"id": original.removeprefix("copilot:"), "cwd": str(world.shop)})
    return path


@pytest.mark.parametrize("name", ["新 shop", "a #b", "it's", "null"])
def test_a_rename_takes_along_the_row_trust_and_approvals(world, original, database, name):
    old, new = str(world.shop), str(world.home / name)
    config = world.write(".copilot/config.json", "// Managed.\n" + json.dumps({"trustedFolders": [old, old + "2"]}))
    approvals = {"locations": {old: {"allowed_directories": [old]}}}
    permissions = world.write(".copilot/permissions-config.json", json.dumps(approvals))
    before = snapshot(world.home)
    sessions("rename", old, new, "--yes")
    assert metadata.read(str(world.path(original)))["cwd"] == new
    assert query(database, "SELECT cwd FROM sessions") == [(new,)]
    assert json.loads(config.read_bytes().splitlines()[1]) == {"trustedFolders": [new, old + "2"]}
    assert json.loads(permissions.read_bytes()) == {"locations": {new: {"allowed_directories": [new]}}}
    sessions("undo", "--yes")
    assert snapshot(world.home) == before


def test_after_a_rename_a_rewind_finds_its_files(world, original):
    def index(folder):
        path = str(folder / "a.py")
        image = {"resolvedPath": path, "encodedPath": {"encoding": "unix-bytes", "data": path.encode().hex()}}
        return {"snapshots": [{"files": {"5014": {"path": path, "preimage": image, "postimage": image}}}]}

    path = world.write(world.path(original).parent / "rewind-file-snapshots/index.json", json.dumps(index(world.shop)))
    sessions("rename", world.shop, world.home / "new", "--yes")
    assert json.loads(path.read_bytes()) == index(world.home / "new")


def test_a_copy_has_the_plan_and_nothing_that_ties_it_to_the_original(world, original):
    folder = world.path(original).parent
    for name in ("plan.md", "inuse.0.lock", "rewind-file-snapshots/index.json"):
        world.write(folder / name, "x")
    world.write(folder / "workspace.yaml", f"cwd: {world.shop}\nname: |-\n  two\n  lines\nmc_task_id: 7\n")
    sessions("migrate", original, world.folder("new"))
    (copy,) = world.conversations_in(world.home / "new")
    assert sorted(os.listdir(world.path(copy).parent)) == ["events.jsonl", "plan.md", "workspace.yaml"]
    values = metadata.read(str(world.path(copy)))
    assert (values["id"], values["name"], "mc_task_id" in values) == (
        copy.removeprefix("copilot:"),
        "two\nlines",
        False,
    )


def test_deleting_the_source_deletes_its_searchable_copy(world, original, database):
    count = "SELECT (SELECT count(*) FROM turns), (SELECT count(*) FROM search_index('one'))"
    sessions("migrate", original, world.folder("new"), "--delete-source", "--yes")
    assert query(database, count) == [(0, 0)]
    sessions("undo", "--yes")
    assert query(database, count) == [(1, 1)]


def test_a_conversation_without_its_metadata_is_read_and_moved_by_its_events(world, original):
    world.path(original).with_name("workspace.yaml").write_bytes(b"cwd: [")
    assert "workspace.yaml" in sessions("doctor").out
    sessions("rename", world.shop, world.home / "new", "--yes")
    assert (world.conversations_in(world.home / "new"), world.story(original)) == ([original], story_of("one"))


def test_todos_are_written_to_a_new_table_and_replace_those_of_an_old_one(world, env, original):
    for reference in (original, "copilot:14e7be12"):
        wanted = [Todo("Ship it", "in_progress"), Todo("写文档")]
        apply_changes(env, Changes(steps=todos.plan(str(world.path(reference).parent), wanted, "batch")))
        assert AGENTS["copilot"].reader().open(locate(env, reference)).todos() == wanted


def test_a_lock_blocks_only_while_its_process_lives(world, original):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        lock = world.write(world.path(original).with_name(f"inuse.{process.pid}.lock"), "")
        assert refusal("rename", world.shop, world.home / "new", "--yes") == "agent_running"
        os.utime(lock, (0, 0))  # Older than the process, whose pid was therefore another's.
        sessions("rename", world.shop, world.home / "new", "--yes")
        process.communicate(b"\n")
