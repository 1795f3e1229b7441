import json
import os
from hashlib import sha256
from pathlib import Path

import pytest

from sessionferry.agents.moving import Rename
from sessionferry.agents.workbuddy import layout, move
from sessionferry.engine.plan import Changes
from sessionferry.errors import Code, SessionsError
from sessionferry.paths import Relocation
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes

from .support import (
    COMPACTED,
    DELETED,
    ENVELOPED,
    REPORT,
    REPORTS,
    SHOP,
    load,
    message,
    opened,
    put,
    records_in,
    register,
    said,
    save,
    sources,
    sql,
)

HELLO = [message("a", None, "user", "Hello")]


def plan(env, old, new, **options):
    return move.plan_rename(env, Rename(relocation=Relocation(old, new), folder_now=new, **options))


def rename(env, old, new, **options):
    changes = plan(env, old, new, **options)
    apply_changes(env, changes, "rename")
    if not options:
        assert not plan(env, old, new).steps
    return changes


def workspaces(env):
    return {name: opened(env, name).info.workspace for name in sources(env)}


def test_only_locating_fields_change(env, root):
    before = snapshot(root / "projects" / "home-dev-code-shop-api")
    changes = rename(env, SHOP, "/srv/商店")
    expected = {
        name: content
        if content == "folder"
        else content.replace(f'"cwd":"{SHOP}"'.encode(), '"cwd":"/srv/商店"'.encode()).replace(
            b"/projects/home-dev-code-shop-api/", "/projects/srv-商店/".encode()
        )
        for name, content in before.items()
    }
    assert snapshot(root / "projects" / "srv-商店") == expected
    assert not (root / "projects" / "home-dev-code-shop-api").exists()
    assert {row for (row,) in sql(root, "SELECT id FROM sessions WHERE cwd = '/srv/商店'")} == {
        DELETED,
        COMPACTED,
        ENVELOPED,
    }
    assert {touched.id for touched in changes.touched} == {DELETED, COMPACTED, ENVELOPED, None}
    assert "Quit WorkBuddy fully" in changes.next_steps[0].text


def test_every_store_of_the_path_follows_and_undo_restores_it(env, root):
    new = "/srv/Team/周报"
    sql(root, "INSERT INTO automation_runs VALUES ('t', 'a', 'done', 0, '', ?, '', 1, '', 1, 1)", REPORTS)
    picker = put(root / "storage/user-1/scoped/x/workspace-picker.json", {"explicit-workspaces": [{"path": REPORTS}]})
    cache = put(root / "app/sessions.json", {"sessions": [{"workDir": REPORTS}, {"workDir": SHOP}]})
    trust = put(root / "settings.json", {"trustedDirectories": [f"{REPORTS}/**"]})
    prompts = put(root / "history.jsonl", json.dumps({"display": REPORTS, "project": REPORTS}) + "\n")
    uri = "file:///home/dev/Work/AI%20Chat/%E5%91%A8%E6%8A%A5/report.md"
    artifacts = put(root / f"artifact-index/{REPORT}.json", [{"uri": uri}, {"uri": f"{REPORTS}/a"}])
    meta = put(Path(layout.meta_path(sources(env)[REPORT].path)), {"cwd": REPORTS})
    put(meta.parent / "memory/MEMORY.md", "Fridays\n")
    untouchable = [put(root / name, REPORTS) for name in ("edge-sync-mapping.db", "models.json")]
    before = snapshot(root)

    operation = apply_changes(env, plan(env, "/home/dev/Work/AI Chat", "/srv/Team"), "rename")

    for table, column in [("workspaces", "path"), ("workspace_trust_decisions", "workspace_key")]:
        assert sorted(sql(root, f"SELECT {column} FROM {table}")) == [(SHOP,), (new,)]
    assert sql(root, "SELECT cwds, source_cwd FROM automations, automation_runs") == [(f'["{new}"]', new)]
    assert load(root / "workspace-display-names.json")["workspaces"] == {
        new.lower(): {"id": new.lower(), "path": new, "displayName": "团队周报"}
    }
    assert load(picker)["explicit-workspaces"] == [{"path": new}]
    assert load(cache)["sessions"] == [{"workDir": new}, {"workDir": SHOP}]
    assert load(trust)["trustedDirectories"] == [f"{new}/**"]
    assert load(prompts) == {"display": REPORTS, "project": new}
    assert load(artifacts) == [{"uri": "file:///srv/Team/%E5%91%A8%E6%8A%A5/report.md"}, {"uri": f"{new}/a"}]
    assert load(root / "projects/srv-Team-周报" / meta.name) == {"cwd": new}
    assert (root / "projects/srv-Team-周报/memory/MEMORY.md").read_text() == "Fridays\n"
    assert (root / "file-history" / REPORT / f"{sha256(f'{new}/notes.md'.encode()).hexdigest()[:16]}@v1").exists()
    assert [path.read_text(encoding="utf-8") for path in untouchable] == [REPORTS] * 2
    assert not plan(env, "/home/dev/Work/AI Chat", "/srv/Team").steps

    undo_changes(env, operation)
    assert snapshot(root) == before


def test_the_reverse_rename_restores_the_start(env, root):
    before = snapshot(root)
    rename(env, SHOP, "/srv/shop")
    rename(env, "/srv/shop", SHOP)
    assert snapshot(root) == before


def test_subfolders_move_but_neighbours_and_sharers_stay(env, root):
    for name, workspace in [("own", "/w/a/b"), ("below", "/w/a/b/src"), ("beside", "/w/a/b-x"), ("sharer", "/w/a-b")]:
        save(root, name, HELLO, workspace)
    put(root / "projects/w-a-b/memory/MEMORY.md", "Shared\n")
    changes = rename(env, "/w/a/b", "/w/c")
    moved = {"own": "/w/c", "below": "/w/c/src", "beside": "/w/a/b-x", "sharer": "/w/a-b"}
    assert moved.items() <= workspaces(env).items()
    assert all(layout.is_filed_under(sources(env)[name].path, workspace) for name, workspace in moved.items())
    assert [(root / "projects" / name / "memory/MEMORY.md").read_text() for name in ("w-a-b", "w-c")] == [
        "Shared\n"
    ] * 2
    assert "for /w/a/b and /w/a-b" in changes.warnings[0].text


def test_a_row_without_a_transcript_moves_and_is_named(env, root):
    register(root, "pending", "/w/app")
    assert [touched.id for touched in rename(env, "/w/app", "/w/new").touched] == ["pending", None]
    assert sql(root, "SELECT cwd FROM sessions WHERE id = 'pending'") == [("/w/new",)]


def test_old_and_new_may_share_their_history_folder(env, root):
    path = save(root, "s", HELLO, "/w/a-b")
    rename(env, "/w/a-b", "/w/a/b")
    assert records_in(path)[0]["cwd"] == "/w/a/b"


def test_an_empty_transcript_and_a_long_name_move_too(env, root):
    old = "/w/" + "周" * 100
    save(root, "s", HELLO, old + "/src")
    save(root, "empty", [], old)
    rename(env, old, "/w/new")
    assert [Path(sources(env)[name].path).parent.name for name in ("s", "empty")] == ["w-new-src", "w-new"]


def test_history_at_the_new_place_is_merged_and_can_be_left_there(env, root):
    save(root, "later", HELLO, "/srv/shop")
    register(root, "later", "/srv/shop")
    sql(root, "INSERT INTO workspaces VALUES ('/srv/shop', 9)")
    put(root / "projects/home-dev-code-shop-api/memory/MEMORY.md", "Old\n")
    memory = put(root / "projects/srv-shop/memory/MEMORY.md", "New\n")
    rename(env, SHOP, "/srv/shop")
    assert memory.read_text() == "New\n\nOld\n"
    assert sorted(sql(root, "SELECT path FROM workspaces")) == [(REPORTS,), ("/srv/shop",)]
    rename(env, "/srv/shop", SHOP, leave=frozenset({"later"}))
    assert workspaces(env) == {REPORT: REPORTS, COMPACTED: SHOP, ENVELOPED: SHOP, "later": "/srv/shop"}
    assert sql(root, "SELECT cwd FROM sessions WHERE id = 'later'") == [("/srv/shop",)]
    assert len(sql(root, "SELECT path FROM workspaces")) == 3


def test_a_history_folder_that_was_renamed_by_hand_is_mended(env, root):
    (root / "projects/home-dev-code-shop-api").rename(root / "projects/srv-shop")
    rename(env, SHOP, "/srv/shop")
    assert records_in(sources(env)[ENVELOPED].path)[2]["cwd"] == "/srv/shop"


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(
    ("new", "folder", "recorded", "listed"),
    [
        (r"D:\新 项目", "d-新 项目", r"d:\新 项目", [r"D:\新 项目", "D:/新 项目", r"\\?\D:\新 项目"]),
        (r"C:\WORK\周报", "c-WORK-周报", r"c:\WORK\周报", [r"C:\WORK\周报", "C:/WORK/周报", r"\\?\C:\WORK\周报"]),
        (r"\\nas\s\x", "nas-s-x", r"\\nas\s\x", [r"\\nas\s\x", "//nas/s/x", r"\\?\UNC\nas\s\x"]),
    ],
)
def test_windows_paths_keep_each_stores_spelling(env, root, escaped, new, folder, recorded, listed):
    for number, spelling in enumerate([r"C:\Work\周报", "C:/work/周报", r"\\?\C:\Work\周报"]):
        save(root, f"w{number}", HELLO, r"c:\Work\周报", ensure_ascii=escaped)
        register(root, f"w{number}", spelling)
    sql(root, "INSERT INTO workspaces VALUES (?, 1)", r"C:\Work\周报")
    sql(root, "UPDATE automations SET cwds = ?", json.dumps([r"C:\Work\周报"]))
    rename(env, r"C:\Work\周报", new)
    content = (root / "projects" / folder / "w0.jsonl").read_bytes()
    assert json.dumps(recorded, ensure_ascii=escaped).encode() in content
    assert [cwd for (cwd,) in sql(root, "SELECT cwd FROM sessions WHERE id LIKE 'w%' ORDER BY id")] == listed
    assert sql(root, "SELECT path FROM workspaces WHERE path NOT LIKE '/home/%'") == [(new,)]
    assert json.loads(sql(root, "SELECT cwds FROM automations")[0][0]) == [new]


def test_keeping_the_source_copies_under_new_ids(env, root):
    before = snapshot(root / "projects/home-dev-code-shop-api")
    rename(env, "/home/dev", "/srv", keep_source=True)
    assert snapshot(root / "projects/home-dev-code-shop-api") == before
    copies = {name: opened(env, name) for name, workspace in workspaces(env).items() if workspace.startswith("/srv")}
    assert sorted(said(copy.history()) for copy in copies.values()) == sorted(
        said(opened(env, name).history()) for name in (REPORT, COMPACTED, ENVELOPED)
    )
    assert {name for (name,) in sql(root, "SELECT id FROM sessions WHERE cwd LIKE '/srv/%'")} == set(copies)
    assert sum(copy.info.is_archived for copy in copies.values()) == 1
    assert sql(root, "SELECT count(*) FROM workspaces") == [(4,)]
    assert sql(root, "SELECT cwds FROM automations") == [(f'["{REPORTS}"]',)]


def test_a_conversation_stored_twice_is_refused(env, root):
    save(root, ENVELOPED, HELLO, "/srv/shop")
    with pytest.raises(SessionsError) as refusal:
        plan(env, SHOP, "/srv/shop")
    assert refusal.value.code is Code.COLLISION


@pytest.mark.parametrize("code", [Code.UNREADABLE, Code.UNKNOWN_SCHEMA])
def test_a_bad_database_refuses_only_folders_with_history(env, root, code):
    sql(root, "ALTER TABLE sessions RENAME cwd TO folder")
    if code is Code.UNREADABLE:
        (root / "workbuddy.db").write_bytes(b"not a database" * 100)
    assert not plan(env, "/w/other", "/w/new").steps
    with pytest.raises(SessionsError) as refusal:
        plan(env, SHOP, "/w/new")
    assert refusal.value.code is code


def test_nothing_is_planned_for_an_absent_agent(env):
    assert plan(env, SHOP, "/w/new") == Changes()


def test_the_standalone_engines_old_transcripts_get_a_warning(env, home):
    os.utime(save(home / ".codebuddy", "s", HELLO), (1e9, 1e9))
    changes = rename(env, "/w/app", "/w/new")
    assert "cleanupPeriodDays" in changes.warnings[0].hint
    assert os.path.getmtime(sources(env)["s"].path) == 1e9
    assert not changes.next_steps
