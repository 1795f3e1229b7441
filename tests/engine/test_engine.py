import json
import os
import sys
import tomllib

import pytest

from sessionferry.engine import journal, shared_edits, steps
from sessionferry.engine.plan import Changes
from sessionferry.errors import SessionsError
from sessionferry.storage.patches import Patch, Patches
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query
from tests.support.plans import apply_changes, undo_changes


def apply(env, *all_steps):
    return apply_changes(env, Changes(steps=list(all_steps)))


@pytest.mark.skipif(sys.platform != "linux", reason="names descriptors through /proc")
def test_every_write_is_durable_and_comes_after_its_receipt(env, home, monkeypatch):
    """A killed process cannot show a missing fsync, so this reads the order of the calls."""
    (home / "old").write_text("abc")
    calls = []

    def record(name, path_of):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *each: (calls.append((name, *path_of(*each))), real(*each))[1])

    for name in ("write", "fsync"):
        record(name, lambda descriptor, *_: [os.readlink(f"/proc/self/fd/{descriptor}")])
    for name in ("rename", "replace"):
        record(name, lambda source, target: [source, target])

    apply(
        env,
        steps.CreateFile(str(home / "a/new"), b"x"),
        steps.PatchFile(str(home / "old"), Patches.of([Patch(1, b"b", b"BB")])),
        steps.AppendToFile(str(home / "old"), 4, b"d"),
    )

    unsynced, receipts, first_change = set(), 0, None
    for at, (name, path, *target) in enumerate(calls):
        is_ours = path.startswith(env.state_dir)
        if name == "fsync":
            unsynced.discard(path)
            receipts += path.endswith("receipts.jsonl")
            continue
        assert not unsynced - {path if name == "write" else None}, f"{calls[at]} came before a sync"
        unsynced.add(os.path.dirname(target[0]) if target else path)
        first_change = first_change or (not is_ours and at)
    assert not unsynced
    assert receipts == 1 + 3
    before = [call[-1] for call in calls[:first_change]]
    assert all(
        any(path.endswith(name) for path in before) for name in ("plan.msgpack", "operation.json", "receipts.jsonl")
    )


def test_a_patched_file_keeps_its_mode_and_time_and_needs_no_backup(env, home):
    path = home / "t.jsonl"
    path.write_text("abc")
    os.utime(path, ns=(1, 1_700_000_000_000_000_000))
    mode = path.stat().st_mode
    operation = apply(env, steps.PatchFile(str(path), Patches.of([Patch(1, b"b", b"BB")])))
    assert (path.read_text(), path.stat().st_mtime_ns, path.stat().st_mode) == ("aBBc", 1_700_000_000_000_000_000, mode)
    assert list((home / journal.operations_folder(env) / operation / "backups").iterdir()) == []
    undo_changes(env, operation)
    assert path.read_text() == "abc"


def test_a_stale_plan_and_a_taken_path_overwrite_nothing(env, home):
    (home / "a").write_text("mine")
    for step in (
        steps.PatchFile(str(home / "a"), Patches.of([Patch(0, b"x", b"y")])),
        steps.AppendToFile(str(home / "a"), 2, b"z"),
        steps.CreateFile(str(home / "a"), b"z"),
        steps.MovePath(str(home / "b"), str(home / "a")),
    ):
        with pytest.raises(SessionsError):
            apply(env, steps.CreateFile(str(home / "b"), b"b"), step)
        assert ((home / "a").read_text(), (home / "b").exists()) == ("mine", False)


@pytest.fixture
def settings_file(home):
    path = home / "settings.json"
    path.write_text('{\n  "n": 1.50,\n  "projects": {\n    "/old": {"trusted": true, "tools": ["a"]}\n  }\n}\n')
    return path


def rename_key(path, syntax="json", **options):
    return steps.EditSharedFile(str(path), syntax, (steps.RenameKey(("projects",), "/old", "/new", **options),))


def test_a_shared_file_keeps_what_others_write_meanwhile_and_afterwards(env, settings_file, monkeypatch):
    before, edited = settings_file.read_text(), shared_edits.edited_reversibly

    def while_an_agent_writes(step, content):
        settings_file.write_text(before.replace("1.50", "2.50"))
        return edited(step, content)

    monkeypatch.setattr(shared_edits, "edited_reversibly", while_an_agent_writes)
    operation = apply(env, rename_key(settings_file))
    assert settings_file.read_text() == before.replace("1.50", "2.50").replace("/old", "/new")
    settings_file.write_text(settings_file.read_text().replace("2.50", "3.50"))
    undo_changes(env, operation)
    assert settings_file.read_text() == before.replace("1.50", "3.50")


def test_a_key_that_exists_already_gains_only_what_it_lacks(env, settings_file):
    settings_file.write_text(
        settings_file.read_text().replace('"/old"', '"/new": {"trusted": false, "tools": []}, "/old"')
    )
    apply(env, rename_key(settings_file))
    assert json.loads(settings_file.read_text())["projects"]["/new"] == {"trusted": False, "tools": ["a"]}


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_toml_key_is_respelled_where_it_stands_also_behind_a_link(env, home):
    text = 'roots = ["/old"] # "/old" = 1\n[projects."/old"] # mine\ntrust = 1\n[other."/old"]\n[projects."/old".x]\n'
    (home / "real.toml").write_text(text)
    (home / "config.toml").symlink_to("real.toml")
    apply(env, rename_key(home / "config.toml", "toml"))
    assert (home / "real.toml").read_text() == text.replace('projects."/old"', 'projects."/new"')
    assert "/old" in tomllib.loads((home / "config.toml").read_text())["other"]


def test_undo_takes_out_our_rows_only(env, home):
    path = home / "a.db"
    query(path, "CREATE TABLE p (id PRIMARY KEY); CREATE TABLE s (id PRIMARY KEY, p REFERENCES p ON DELETE CASCADE)")
    changes = (steps.InsertRow("p", {"id": 1}, {}, shared=True), steps.InsertRow("s", {"id": "ours"}, {"p": 1}))
    operation = apply(env, steps.ChangeRows(str(path), changes))
    query(path, "INSERT INTO s VALUES ('theirs', 1)")
    undo_changes(env, operation)
    assert query(path, "SELECT * FROM s") == [("theirs", 1)]
    with pytest.raises(SessionsError):
        apply(env, steps.ChangeRows(str(path), (steps.DeleteRow("p", {"id": 1}, {}),)))
    assert query(path, "SELECT * FROM s") == [("theirs", 1)]


def test_state_from_a_newer_release_is_not_touched(env, home):
    operation = apply(env, steps.CreateFile(str(home / "a"), b""))
    record = home / journal.operations_folder(env) / operation / "operation.json"
    record.write_text(json.dumps({"format": journal.FORMAT + 1}))
    assert refusal("undo", "--yes") == "newer_state"


def test_an_unfinished_operation_can_be_abandoned(env, home):
    apply(env, steps.CreateFile(str(home / "a"), b""))
    journal.Journal(env, journal.operations(env)[0]).set_status("running")
    sessions("undo", "--abandon", "--yes")
    assert [each["status"] for each in result("log")["operations"]] == ["abandoned"]
    assert (home / "a").exists()


@pytest.mark.parametrize(("old", "new"), [(b"/w/shop", b"/w/shop v2"), (b"/w/shop v2", b"/w/shop")])
def test_a_patch_that_only_lengthens_or_shortens_a_file_is_applied_and_undone(env, home, old, new):
    (home / "marker").write_bytes(old)
    operation_id = apply(env, steps.PatchFile(str(home / "marker"), Patches.of([Patch(0, old, new)]), len(old)))
    assert (home / "marker").read_bytes() == new
    undo_changes(env, operation_id)
    assert (home / "marker").read_bytes() == old


@pytest.mark.parametrize("is_in_use", [False, True])
def test_undo_keeps_a_marker_while_its_folder_is_in_use(env, home, is_in_use):
    marker = steps.CreateFile(str(home / "project/marker"), b"/w/shop", marks_folder=True)
    operation_id = apply(env, marker, steps.CreateFile(str(home / "project/chats/ours"), b"x"))
    if is_in_use:
        (home / "project/chats/theirs").write_bytes(b"y")
    undo_changes(env, operation_id)
    assert (home / "project/marker").exists() == is_in_use
