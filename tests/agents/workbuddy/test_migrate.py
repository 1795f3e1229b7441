from pathlib import Path

import pytest

from sessionferry.agents.moving import Migration
from sessionferry.agents.parts import plan_deletion
from sessionferry.agents.workbuddy import layout, move, parts
from sessionferry.errors import Code, SessionsError
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes

from .support import (
    DELETED,
    ENVELOPED,
    REPORT,
    SUBAGENT,
    USER_ID,
    load,
    message,
    opened,
    put,
    records_in,
    said,
    save,
    sources,
    sql,
)

NEW = "99999999-0000-4000-8000-999999999999"


def migrate(env, session_id, workspace="/w/new", id_seed=NEW, **options):
    migration = Migration(source=sources(env)[session_id], workspace=str(workspace), id_seed=id_seed, **options)
    return apply_changes(env, move.plan_migration(env, migration).changes, "migrate")


def test_the_copy_has_its_own_id_row_and_side_files(env, root):
    sql(root, "UPDATE sessions SET status = 'working', is_playground = 1, unread = 1, agent_dirty = 1, expert_id = 'x'")
    put(root / f"artifact-index/{REPORT}.json", {"artifacts": [{"uri": "a", "_meta": {"ownerConversationId": REPORT}}]})
    before = snapshot(root)
    operation = migrate(env, REPORT, title="Moved")

    copy = opened(env, NEW)
    assert list(copy.history()) == list(opened(env, REPORT).history())
    assert (copy.info.workspace, copy.info.title) == ("/w/new", "Moved")
    assert REPORT.encode() not in Path(sources(env)[NEW].path).read_bytes()
    columns = "cwd, user_id, expert_id, status, is_playground, unread, agent_dirty"
    assert sql(root, f"SELECT {columns} FROM sessions WHERE id = ?", NEW) == [
        ("/w/new", USER_ID, "x", "completed", 0, 0, None)
    ]
    assert ("/w/new",) in sql(root, "SELECT path FROM workspaces")
    assert snapshot(root / "tasks" / NEW) == snapshot(root / "tasks" / REPORT)
    assert len(snapshot(root / "file-history" / NEW)) == 6
    assert load(root / f"artifact-index/{NEW}.json")["artifacts"][0]["_meta"] == {"ownerConversationId": NEW}

    undo_changes(env, operation)
    assert snapshot(root) == before


def test_the_copy_outlives_its_deleted_source(env, root):
    sql(root, "UPDATE sessions SET deleted_at = NULL")
    source, turns = sources(env)[DELETED], said(opened(env, DELETED).history())
    migrate(env, DELETED)
    before = snapshot(root)
    operation = apply_changes(env, plan_deletion(parts.parts(env, source)), "migrate")

    assert DELETED not in repr(snapshot(root))
    assert said(opened(env, NEW).history()) == turns
    assert (opened(env, SUBAGENT).info.parent_id, opened(env, SUBAGENT).info.workspace) == (NEW, "/w/new")
    undo_changes(env, operation)
    assert snapshot(root) == before


@pytest.mark.parametrize("ending", [b"", b'\n{"type":"message","cwd":"/w/app","con'])
def test_a_live_transcript_is_copied_up_to_its_last_whole_record(env, root, ending):
    path = save(root, "unlisted", [message("a", None, "user", "Hello")])
    path.write_bytes(path.read_bytes().rstrip() + ending)
    migrate(env, "unlisted", title="Hi")
    assert [record["type"] for record in records_in(sources(env)[NEW].path)] == ["message", "custom-title"]
    assert sql(root, "SELECT user_id FROM sessions WHERE id = ?", NEW) == [(USER_ID,)]


def test_a_windows_destination_is_spelled_as_the_sidebar_has_it(env, root):
    save(root, "s", [message("a", None, "user", "Hello")], r"c:\old")
    sql(root, "INSERT INTO workspaces VALUES ('D:/Work/New', 1)")
    migrate(env, "s", r"D:\Work\New")
    assert records_in(root / f"projects/d-Work-New/{NEW}.jsonl")[0]["cwd"] == r"d:\Work\New"
    assert sql(root, "SELECT cwd FROM sessions WHERE id = ?", NEW) == [("D:/Work/New",)]
    assert sql(root, "SELECT count(*) FROM workspaces") == [(3,)]


def test_memory_is_merged_without_loss_and_only_once(env, root, home):
    old, new = home / "old", home / "new"
    path = save(root, "s", [message("a", None, "user", "Hello")], str(old))
    put(path.parent / "memory/MEMORY.md", "Engine\n")
    for name, text in {"1.md": "Only here\n", "2.md": "Ours\n", "3.md": "Same\nMore\n", "4.json": "1"}.items():
        put(old / ".workbuddy/memory" / name, text)
    for name, text in {"2.md": "Theirs", "3.md": "Same\n", "4.json": "2"}.items():
        put(new / ".workbuddy/memory" / name, text)
    for id_seed in (NEW, env.new_uuid()):
        migrate(env, "s", new, id_seed, copy_memory=True)
        assert snapshot(new / ".workbuddy/memory") == {
            "1.md": b"Only here\n",
            "2.md": b"Theirs\n\nOurs\n",
            "3.md": b"Same\nMore\n",
            "4.json": b"2",
            "4-2.json": b"1",
        }
    assert Path(layout.project_folder(str(root), str(new)), "memory/MEMORY.md").read_text() == "Engine\n"


@pytest.mark.parametrize("taken", [ENVELOPED, DELETED, "cccccccc-0000-4000-8000-000000000001"])
def test_a_taken_id_is_refused(env, root, taken):
    with pytest.raises(SessionsError) as refusal:
        migrate(env, REPORT, id_seed=taken)
    assert refusal.value.code is Code.EXISTS


def test_a_subagent_is_not_moved_alone(env, root):
    (root / "workbuddy.db").unlink()
    with pytest.raises(SessionsError) as refusal:
        migrate(env, SUBAGENT)
    assert (refusal.value.code, DELETED in refusal.value.hint) == (Code.UNSUPPORTED, True)
