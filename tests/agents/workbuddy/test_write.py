import json
import os
import shutil
from pathlib import Path

import pytest

from sessionferry.agents.workbuddy import write
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Kind, Shell
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes

from .support import ENVELOPED, SHOP, USER_ID, opened, records_in, register, said, sources, sql


def hand_off(env, draft, store=None, model=None):
    written = write.plan_new(env, write.destination(env, draft.workspace, store, model), draft)
    return written, apply_changes(env, written.changes)


def essence(turns):
    return [(t.kind, t.origin, t.text, t.images, t.failed, t.call_id, t.call and t.call.actions) for t in turns]


def test_a_draft_reads_back_as_it_was(env, root):
    draft = rich_draft("/w/商店")
    written, _ = hand_off(env, draft)
    conversation = opened(env, written.id)
    expected = essence(turn for message in draft.messages for turn in message.turns())
    assert essence(conversation.history()) == essence(conversation.context()) == expected
    info = conversation.info
    assert (info.workspace, info.title, info.copied_from) == ("/w/商店", "Refund rounding", "other:s1")


def test_records_are_what_the_engine_loads(env, root):
    written, _ = hand_off(env, rich_draft(SHOP))
    assert Path(written.path).read_bytes().endswith(b"}\n")
    *chain, title = records_in(written.path)
    assert [record.get("parentId") for record in chain] == [None] + [record["id"] for record in chain[:-1]]
    assert {record["sessionId"] for record in chain} == {written.id}
    assert json.loads(chain[2]["arguments"]) == {"command": "pytest -q tests/test_refund.py"}
    assert title["type"] == "custom-title"
    assert b"base64" not in Path(written.path).read_bytes()


def test_marked_text_is_taken_as_it_stands_and_a_summary_cuts_nothing(env, root):
    say = Composer()
    messages = [say.prompt("<system-reminder>mine</system-reminder>"), say.prompt("So far", Kind.COMPACTION)]
    written, _ = hand_off(env, draft_of(messages, SHOP))
    assert said(opened(env, written.id).context()) == said(message.turn for message in messages)


def test_a_results_image_is_told_from_text_that_looks_like_one(env, root):
    say, lookalike = Composer(), '[{"type":"image_blob_ref"}]'
    reply = say.reply(None, (Shell("shot"), "Saved", {"images": (PIXEL,)}), (Shell("cat"), lookalike))
    written, _ = hand_off(env, draft_of([say.prompt("Look"), reply], SHOP))
    assert essence(opened(env, written.id).history())[1:] == essence(reply.turns())


def test_a_command_keeps_the_folder_that_it_ran_in(env, root):
    say = Composer()
    reply = say.reply(None, (Shell("ls", f"{SHOP}/a b"), ""), (Shell("ls", SHOP), ""))
    written, _ = hand_off(env, draft_of([say.prompt("Look"), reply], SHOP))
    commands = [turn.call.input["command"] for turn in opened(env, written.id).history() if turn.call]
    assert commands == [f"cd '{SHOP}/a b' && ls", "ls"]


def test_the_app_gets_its_rows_but_no_permissions(env, root):
    written, _ = hand_off(env, rich_draft("/w/new"), model="glm-5")
    row = sql(root, "SELECT cwd, user_id, title, model, status, permission_mode FROM sessions WHERE id = ?", written.id)
    assert row == [("/w/new", USER_ID, "Refund rounding", "glm-5", "completed", None)]
    assert ("/w/new",) in sql(root, "SELECT path FROM workspaces")


def test_windows_paths_are_spelled_as_each_store_does(env, root):
    written, _ = hand_off(env, rich_draft("D:/Work/AI Chat"))
    assert Path(written.path).parent.name == "d-Work-AI Chat"
    assert {record["cwd"] for record in records_in(written.path)} == {r"d:\Work\AI Chat"}
    assert sql(root, "SELECT cwd FROM sessions WHERE id = ?", written.id) == [(r"D:\Work\AI Chat",)]


def test_undo_works_after_the_app_has_opened_the_task(env, root):
    before = snapshot(root)
    written, operation = hand_off(env, rich_draft("/w/new"))
    sql(root, "UPDATE sessions SET updated_at = 9, status = 'active' WHERE id = ?", written.id)
    undo_changes(env, operation)
    assert snapshot(root) == before


def test_undo_keeps_an_image_that_a_later_conversation_shares(env, root):
    _, operation = hand_off(env, rich_draft(SHOP))
    later, _ = hand_off(env, rich_draft(SHOP))
    undo_changes(env, operation)
    assert [bool(image.base64) for turn in opened(env, later.id).history() for image in turn.images] == [True]


@pytest.mark.parametrize("ending", [b"\n", b"", b'\n{"type":"mess'])
def test_an_append_goes_on_from_the_live_branch(env, root, ending):
    path = Path(sources(env)[ENVELOPED].path)
    path.write_bytes(before := path.read_bytes().rstrip() + ending)
    earlier, say = said(opened(env, ENVELOPED).history()), Composer(start_ms=1_800_000_000_000)
    draft = draft_of([say.reply("Done there."), say.prompt("Thanks")], SHOP)
    destination = write.destination(env, SHOP, str(root), None)
    apply_changes(env, write.plan_append(env, destination, sources(env)[ENVELOPED], draft).changes)
    assert path.read_bytes().startswith(before)
    assert said(opened(env, ENVELOPED).history()) == [*earlier, ("assistant", "Done there."), ("user", "Thanks")]
    assert sql(root, "SELECT updated_at FROM sessions WHERE id = ?", ENVELOPED) == [(1_800_000_002_000,)]


def test_the_root_used_last_is_the_default(env, root, home):
    other = shutil.copytree(root, home / ".workbuddy-ai")
    os.utime(next(other.glob("projects/*/*.jsonl")), (4e9, 4e9))
    destination = write.destination(env, SHOP, None, None)
    assert (destination.root, destination.model) == (str(other), "mock-model")
    assert destination.max_turns < 1000
    assert write.destination(env, SHOP, "~/.workbuddy/", None).root == str(root)


def test_the_standalone_engine_needs_no_database(env, home):
    (home / ".codebuddy").mkdir()
    assert not write.destination(env, SHOP, None, None).warnings
    written, _ = hand_off(env, rich_draft(SHOP))
    assert list(sources(env)) == [written.id]


def test_an_old_database_gets_the_columns_it_has(env, root):
    columns = "id TEXT PRIMARY KEY, cwd, user_id, title, created_at, updated_at"
    sql(root, f"DROP TABLE sessions; CREATE TABLE sessions ({columns})")
    register(root, "first", SHOP)
    written, _ = hand_off(env, rich_draft(SHOP))
    assert sql(root, "SELECT title FROM sessions WHERE id = ?", written.id) == [("Refund rounding",)]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("DELETE FROM sessions", Code.STORE_MISSING),
        ("ALTER TABLE sessions RENAME cwd TO folder", Code.UNKNOWN_SCHEMA),
        ("DROP TABLE workspaces; CREATE TABLE workspaces (path, last_opened_at, kind NOT NULL)", Code.UNKNOWN_SCHEMA),
    ],
)
def test_a_database_that_cannot_list_it_is_refused(env, root, change, code):
    sql(root, change)
    with pytest.raises(SessionsError) as refusal:
        hand_off(env, rich_draft(SHOP))
    assert refusal.value.code is code


@pytest.mark.parametrize("store", [None, "/nowhere"])
def test_a_missing_store_is_refused(env, home, store):
    if store:
        (home / ".workbuddy").mkdir()
    with pytest.raises(SessionsError) as refusal:
        write.destination(env, SHOP, store, None)
    assert refusal.value.code is Code.STORE_MISSING
