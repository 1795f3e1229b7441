"""What the archive takes in, keeps and leaves out."""

import io
import json
import os
import re
import shutil
import tarfile
import time
from contextlib import closing
from itertools import count

import apsw
import pytest

from sessionferry.agents import AGENTS
from sessionferry.operations.backup.reminder import daily_reminder
from sessionferry.storage.compression import zstd
from tests.engine.faults import BROKEN, NEVER_REACHED, run_with_fault
from tests.keep.machines import archive_folder, at, configure, counts, listed, other_world, remove_store, snapshots_of
from tests.support.cli import refusal, result
from tests.support.homes import query, snapshot
from tests.support.world import WRITERS, story_of

pytestmark = pytest.mark.slow


def all_bytes(archive):
    return b"".join(zstd.decompress(path.read_bytes()) for path in archive.rglob("*.tar.zst"))


def test_no_settings_or_credentials_are_taken(world, env):
    canary = "canary-credential"
    for agent in WRITERS:
        world.start(agent)
        for root in filter(os.path.isdir, AGENTS[agent].store.locations(env)):
            for name in ("auth.json", ".credentials.json", "oauth_creds.json", "settings.local.json"):
                world.write(os.path.join(root, name), json.dumps({"key": canary}))
    database = world.home / ".local/share/opencode/opencode.db"
    query(database, "INSERT INTO session_share SELECT id, 's', ?, 'u', 0, 0 FROM session", (canary,))
    query(database, "UPDATE project SET commands = ?", (canary,))
    assert result("backup")["added"] > len(WRITERS)
    assert canary.encode() not in all_bytes(archive_folder())


@pytest.mark.parametrize("agent", WRITERS)
def test_what_is_excluded_stays_out_and_what_is_excluded_later_stays_hidden(world, agent):
    early, late = (world.start(agent, word, world.folder(word)) for word in ("early", "late"))
    copy = world.hand_off(late, next(each for each in WRITERS if each != agent), "--cwd", world.shop)
    configure(world.home, "exclude = ['~/early']")
    result("backup", "--workspace", world.home)
    assert (snapshots_of(early), b"ask early" in all_bytes(archive_folder())) == ([], False)
    world.delete(late), world.delete(copy)
    assert result("search", "ask late")["total"] == 1

    configure(world.home, "exclude = ['~/late']")
    assert result("search", "ask late")["total"] == 0
    assert {refusal(command, each) for command in ("show", "restore") for each in (late, copy)} == {"not_found"}
    assert counts(result("restore")) == {}
    result("backup", "--forget", late, "--yes")
    assert snapshots_of(late) == []


def test_an_exclusion_holds_on_another_machine_for_a_copy_of_what_it_names(world, tmp_path):
    original = world.start("claude", "secret", world.folder("private"))
    copy = result("migrate", original, world.shop)["sessionId"]
    result("backup", tmp_path / "stick", "--session-id", copy)
    (other := tmp_path / "bo").mkdir()
    with at(other):
        configure(other, f"archive = '{tmp_path / 'stick'}'")
        assert list(listed()) == [f"claude:{copy}"]
        configure(other, f"archive = '{tmp_path / 'stick'}'\nexclude = ['~/private']")
        assert listed() == {}


def test_an_excluded_subagent_stays_out_of_its_parents_snapshot(world):
    for reference in (name for name, each in listed().items() if each["isSubagent"]):
        agent, _, session_id = reference.partition(":")
        configure(world.home, f"exclude = ['{reference}']")
        result("backup", stick := world.home / f"stick-{session_id}", "--agent", agent)
        with at(world.folder(f"other-{session_id}")):
            result("restore", "--from", stick)
            assert listed()
            assert reference not in listed()


@pytest.mark.parametrize("spoil", [lambda old: old[: len(old) // 2], lambda old: b"", lambda old: bytes(len(old))])
def test_one_that_shrank_or_was_damaged_displaces_nothing_and_is_mended(world, spoil):
    world.work(reference := world.start("claude"), "two")
    result("backup", "--session-id", reference)
    (whole,), path = snapshots_of(reference), world.path(reference)
    content = path.read_bytes()
    path.write_bytes(spoil(content))
    result("backup", "--agent", "claude")
    assert whole in snapshots_of(reference)
    assert result("restore")["updated"] == 1
    assert path.read_bytes() == content


def test_text_that_was_overwritten_in_place_displaces_nothing(world):
    path = world.path(reference := world.start("claude"))
    result("backup", "--session-id", reference)
    path.write_bytes(path.read_bytes().replace(b"out one", b"out"))
    result("backup", "--session-id", reference)
    world.delete(reference)
    assert world.story(reference) == story_of("one")


def test_side_files_that_the_agent_deleted_stay_in_the_one_copy(world):
    path = world.path(reference := world.start("claude"))
    side = world.write(path.with_suffix("") / "tool-results/a.txt", "long output")
    result("backup", "--session-id", reference)
    side.unlink()
    for word in ("two", "three"):
        world.work(reference, word)
        result("backup", "--session-id", reference)
    (only,) = snapshots_of(reference)
    with tarfile.open(fileobj=io.BytesIO(zstd.decompress(only.read_bytes()))) as tar:
        assert [name.rpartition("/")[2] for name in tar.getnames()] == ["manifest.json", path.name, "a.txt"]


def test_notes_and_links_come_along_and_times_are_fresh(world, tmp_path):
    path = world.path(reference := world.start("claude"))
    copy = world.hand_off(reference, "codex")
    note = world.write(path.parent / "memory/MEMORY.md", "- one\n")
    os.utime(path, (1e9, 1e9))
    result("backup", stick := tmp_path / "stick", "--workspace", world.shop)
    note.write_bytes(b"- one\n- two\n")
    assert counts(result("backup", stick, "--workspace", world.shop)) == {"unchanged": 2}
    assert len(list((stick / "claude/memory").iterdir())) == 1
    other = other_world(world.home)
    with at(other.home):
        result("restore", "--from", stick)
        assert (other.path(reference).parent / "memory/MEMORY.md").read_bytes() == b"- one\n- two\n"
        assert other.path(reference).stat().st_mtime > time.time() - 3600
        other.composer(), other.work(reference, "two")
        assert other.hand_off(reference, "codex", kind="chain") == copy


def test_an_archived_conversation_follows_a_rename_of_its_folder(world):
    reference = world.start("claude")
    result("backup", "--session-id", reference)
    world.delete(reference)
    assert world.conversations_in(world.shop) == [reference]
    result("rename", world.shop, new := world.home / "store", "--yes")
    assert world.conversations_in(new) == [reference]
    assert result("open", reference)["cwd"] == str(new)


def test_forgetting_is_for_good_and_leaves_the_store_alone(world):
    kept, deleted = world.start("claude", "kept"), world.start("claude", "deleted")
    result("backup", "--workspace", world.shop)
    world.delete(deleted)
    assert refusal("backup", "--forget", kept, status=2) == "confirmation_needed"
    for reference in (kept, deleted):
        result("backup", "--forget", reference, "--yes")
    world.work(kept, "more")
    assert counts(result("backup", "--workspace", world.shop)) == {}
    assert all_bytes(archive_folder()) == b""
    assert world.conversations_in(world.shop) == [kept]


def test_a_lost_cache_writes_nothing_and_a_damaged_file_is_made_good(world, env):
    added = result("backup")["added"]
    before = snapshot(archive_folder())
    shutil.rmtree(env.cache_dir)
    assert counts(result("backup")) == {"unchanged": added}
    assert snapshot(archive_folder()) == before
    path = next(archive_folder().glob("codex/*.tar.zst"))
    path.write_bytes(bytes(path.stat().st_size))
    result("backup", "--verify", status=1)
    assert result("backup")["updated"] == 1
    assert result("backup", "--verify")["damaged"] == []


def test_filters_choose_what_is_restored_and_a_dry_run_writes_nothing(world):
    here, _ = world.start("claude"), world.start("claude", "two", world.folder("elsewhere"))
    assert result("backup", "--dry-run", "--workspace", world.home)["added"] == 2
    assert not archive_folder().exists()
    result("backup", "--workspace", world.home)
    remove_store("claude")
    plan = result("restore", "--workspace", world.shop, "--dry-run")
    assert not (world.home / ".claude").exists()
    assert refusal("restore", "--plan", plan["planId"]) == "plan_changed"
    done = result("restore", "--workspace", world.shop, "--plan", plan["planId"])
    assert [f"claude:{each['sessionId']}" for each in done["conversations"]] == [here]


def test_an_unknown_schema_is_refused(world):
    reference = world.start("opencode")
    result("backup", "--session-id", reference)
    world.delete(reference)
    query(world.home / ".local/share/opencode/opencode.db", "CREATE TABLE session_v3 (id)")
    before = snapshot(world.home)
    assert refusal("restore", reference) == "unknown_schema"
    assert snapshot(world.home) == before


def test_unusable_folders_are_refused(world, tmp_path):
    assert refusal("backup", world.home / ".claude/archive") == "unsafe_path"
    assert refusal("restore", "--from", tmp_path / "nothing") == "not_found"
    result("backup", tmp_path / "disk/archive", "--agent", "claude")
    shutil.rmtree(tmp_path / "disk")
    assert refusal("backup", tmp_path / "disk/archive") == "folder_missing"


def test_the_reminder_comes_once_a_day_and_only_for_what_is_not_archived(world, env):
    old, archived = world.start("claude"), world.start("claude", "two")
    assert daily_reminder(env) == []
    for reference in (old, archived):
        os.utime(world.path(reference), (time.time() - 25 * 86400,) * 2)
    result("backup", "--session-id", archived)
    assert [each.fields["count"] for each in daily_reminder(env)] == [1]
    assert daily_reminder(env) == []


@pytest.mark.skipif(os.name == "nt", reason="Needs fork")
@pytest.mark.parametrize("fault", ["kill", pytest.param("full", marks=pytest.mark.matrix)])
def test_after_a_fault_at_any_write_the_archive_is_whole(home, env, fault, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    row = {"type": "user", "cwd": str(home), "sessionId": "a", "message": {"role": "user", "content": "hello"}}
    (path := home / ".claude/projects/p/a.jsonl").parent.mkdir(parents=True)
    for point in count():
        with path.open("a", encoding="utf-8") as file:
            chain = {"uuid": f"u{point}", "parentUuid": f"u{point - 1}" if point else None}
            file.write(json.dumps(row | chain) + "\n")
        status = run_with_fault(["backup"], env, fault, point) if point else 0
        assert status != BROKEN
        assert not point or result("backup", "--verify")["checked"] >= 1
        result("backup")
        assert [each.name.partition(".")[0] for each in (archive_folder() / "claude").iterdir()] == ["a"]
        if status == NEVER_REACHED:
            break
    assert point > 8


def test_subagents_that_outlive_their_conversation_are_not_archived_again(world):
    result("backup", "--agent", "claude")
    for folder in (world.home / ".claude/projects").glob("*/*/subagents"):
        folder.parent.with_suffix(".jsonl").unlink()
    assert counts(result("backup", "--agent", "claude")).keys() == {"unchanged"}
    assert result("restore")["skipped"] == []


def test_usage_and_blame_count_what_only_the_archive_has(world):
    def reports():
        return result("usage", "--agent", "claude")["total"], result("blame", "/home/dev", "--agent", "claude")["total"]

    before = reports()
    assert before[0]["outputTokens"] * before[1] > 0
    result("backup", "--agent", "claude")
    remove_store("claude")
    assert reports() == before


def test_the_log_of_a_deleted_database_does_not_spoil_the_new_one(world):
    reference, path = world.start("opencode"), world.home / ".local/share/opencode/opencode.db"
    result("backup", "--session-id", reference)
    with closing(apsw.Connection(str(path))) as database:
        database.execute("DELETE FROM part")
        log = path.with_name("opencode.db-wal").read_bytes()
    remove_store("opencode")
    path.with_name("opencode.db-wal").write_bytes(log)
    result("restore")
    assert world.story(reference) == story_of("one")
    assert query(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.skipif(os.name == "nt", reason="The recordings have POSIX paths")
@pytest.mark.parametrize("agent", ["claude", "workbuddy"])
def test_the_model_is_told_where_long_output_lies_now(world, tmp_path, agent):
    for path in (world.home / f".{agent}/projects").rglob("*.jsonl"):
        old, here = (json.dumps(os.path.join(each, f".{agent}"))[1:-1].encode() for each in ("/home/dev", world.home))
        path.write_bytes(path.read_bytes().replace(old, here))
    query(world.home / ".workbuddy/workbuddy.db", "UPDATE sessions SET deleted_at = NULL")
    result("backup", tmp_path / "stick", "--agent", agent)
    with at(other := world.folder("other")):
        result("restore", "--from", tmp_path / "stick", "--map", "/home/dev=~")
    texts = (path.read_text(encoding="utf-8") for path in other.rglob("*.jsonl"))
    pointers = [json.loads(f'"{path}"') for text in texts for path in re.findall(r'saved to: ([^"]*?\.txt)', text)]
    assert pointers
    assert [path for path in pointers if not (path.startswith(str(other)) and os.path.isfile(path))] == []
