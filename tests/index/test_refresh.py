import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import sessionferry
from sessionferry.agents.claude import read
from sessionferry.index import database, digest, intake
from sessionferry.model import Shell
from tests.support.cli import result, sessions
from tests.support.homes import query, restore, snapshot
from tests.support.world import WRITERS

EVERYTHING = sessionferry.Filters(include_automation=True, include_rewound=True)


def everything_in(env):
    listed = sessionferry.list_sessions(EVERYTHING, limit=0, env=env)
    found = sessionferry.search(" ", EVERYTHING, roles=["all"], limit=0, env=env)
    return msgspec.to_builtins([listed.sessions, found.matches])


def index_file(env):
    return Path(env.cache_dir, database.FILE_NAME)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_refreshed_index_equals_a_rebuilt_one(world, env, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(digest, "BOOKMARK_FROM_BYTES", 0)
    monkeypatch.setattr(digest, "CHECKED_AT_ONCE_BYTES", 30_000 * seed)
    monkeypatch.setattr(intake, "STREAMED_FROM_BYTES", 20_000 * seed)
    chance = random.Random(seed)
    whole = {path: path.read_bytes() for path in sorted(world.home.rglob("*.jsonl")) if path.stat().st_size > 5000}
    ours = [world.start(agent) for agent in WRITERS]
    for path, content in whole.items():
        path.write_bytes(content[: len(content) // 2])

    def append(path):
        with path.open("ab") as file:
            file.write(whole[path][file.tell() :][: chance.randrange(1, 9000)])

    def rewrite(path):
        path.write_bytes(whole[path][: path.stat().st_size if path.exists() else 0].replace(b" the ", b" one "))

    def truncate(path):
        path.write_bytes(whole[path][: chance.randrange(len(whole[path]))])

    def delete(path):
        path.unlink(missing_ok=True)

    for round_number in range(25):
        for path in chance.sample(list(whole), 6):
            chance.choice([append] * 7 + [rewrite, truncate, delete])(path)
        world.work(chance.choice(ours), f"round {round_number}")
        afresh = msgspec.structs.replace(env, variables={"SESSIONS_CACHE_DIR": str(tmp_path / str(round_number))})
        assert everything_in(env) == everything_in(afresh), round_number


def test_an_interrupted_refresh_does_not_leave_a_store_marked_as_indexed(world, env):
    class Impatient(sessionferry.Progress):
        def update(self, task, done, total):
            raise KeyboardInterrupt

    before = everything_in(env)
    transcript = next(world.home.glob(".claude/projects/*/11111111-*.jsonl"))
    visitor = Path(shutil.copy(transcript, transcript.with_stem("visitor")))
    with pytest.raises(KeyboardInterrupt):
        sessionferry.list_sessions(env=env, progress=Impatient())
    visitor.unlink()

    assert everything_in(env) == before


def test_the_index_of_an_older_release_is_deleted(world, env):
    older = Path(env.cache_dir, "index-1.sqlite")
    older.parent.mkdir(parents=True)
    older.write_text("with text that may be excluded later")
    result("list")
    assert not older.exists()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_conversation_that_is_busy_with_tools_is_the_folders_latest(world, monkeypatch, agent):
    early, middle, late = world.composer(), world.composer(), world.composer()
    busy = world.start(agent, [early.prompt("Go on until it works"), late.reply(None, (Shell("make"), "ok"))])
    world.start(agent, [middle.prompt("A question"), middle.reply("An answer")])
    monkeypatch.chdir(world.shop)
    assert f"{agent}:{result('open')['sessionId']}" == busy


def test_reading_changes_no_store(world):
    restore(world.home, "cursor")
    before = snapshot(world.home)
    for command in (["list"], ["search", "e", "--role", "all"], ["show", "c0000001"], ["doctor"], ["audit"]):
        sessions(*command)
    assert snapshot(world.home) == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b"not a database" * 1000),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: path.write_bytes(b""),
        lambda path: query(path, "DROP TABLE prompts"),
        lambda path: query(path, "UPDATE details SET packed = x'c1'"),
        lambda path: query(path, "UPDATE replies SET texts = x'00'"),
        lambda path: query(path, "UPDATE tools SET texts = x'00'"),
        lambda path: shutil.rmtree(path.parent),
    ],
)
def test_a_damaged_index_rebuilds_itself(world, env, spoil):
    expected = everything_in(env)
    spoil(index_file(env))
    assert everything_in(env) == expected


def test_without_a_usable_cache_folder_it_still_answers(world, monkeypatch):
    expected = result("list")["sessions"]
    monkeypatch.setenv("SESSIONS_CACHE_DIR", str(world.write("a-file", "") / "cache"))
    found = result("list")
    assert found["sessions"] == expected
    assert "cannot be used" in found["warnings"][0]


def test_several_commands_at_once_share_a_new_index(world):
    command = [sys.executable, "-m", "sessionferry", "search", "the", "--json", "--limit", "0"]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(6)]
    outputs = {process.communicate() for process in running}
    assert outputs == {(sessions(*command[3:]).out.encode().replace(b"\n", os.linesep.encode()), b"")}


def test_a_file_that_vanishes_or_cannot_be_read_costs_itself_only(world, monkeypatch):
    def failing(source, really=read.open):
        if source.id.startswith("1111"):
            os.unlink(source.path)
        if source.id.startswith("3333"):
            raise PermissionError(13, "Permission denied", source.path)
        return really(source)

    (world.home / ".claude/projects/-home-dev-work-shop-api/77777777-0000-4000-8000-777777777777.jsonl").touch()
    with monkeypatch.context() as patch:
        patch.setattr(read, "open", failing)
        found = result("claude", "list")
        assert (found["total"], "sessions stats" in found["warnings"][0]) == (4, True)
        assert "Permission denied" in sessions("stats").out
    assert (result("claude", "list")["total"], result("claude", "list")["warnings"]) == (5, [])


def test_a_torn_line_is_reported_and_the_rest_is_read(world):
    a = world.start("codex", [*world.exchange(1), *world.exchange(2)])
    lines = world.path(a).read_bytes().splitlines(keepends=True)
    world.path(a).write_bytes(b"".join([*lines[:5], lines[5][:40] + b"\n", *lines[5:]]))
    ran = sessions("search", "say 2")
    assert "say 2" in ran.out
    assert "skipped a record that is not JSON" in ran.err
