import json
import os
from pathlib import Path

import pytest

from sessionferry.agents.claude import move, parts
from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.parts import plan_deletion
from sessionferry.engine.plan import Changes
from sessionferry.errors import Code, SessionsError
from sessionferry.paths import Relocation
from tests.support.homes import restore, snapshot
from tests.support.plans import apply_changes, undo_changes

from .transcripts import Script, chat, opened, project, rows_of, said, sample_id, sources

SHOP, STORE = "/home/dev/work/shop_api", "/home/dev/work/store"
NEW_ID = sample_id(9)


@pytest.fixture(autouse=True)
def _samples(home):
    restore(home, "claude")


def plan(env, old=SHOP, new=STORE, **options):
    return move.plan_rename(env, Rename(relocation=Relocation(old, new), folder_now=old, **options))


def rename(env, *paths, **options):
    changes = plan(env, *paths, **options)
    apply_changes(env, changes, "rename")
    return changes


def migrate(env, conversation_id, workspace=STORE, **options):
    migration = Migration(source=sources(env)[conversation_id], workspace=workspace, id_seed=NEW_ID, **options)
    migrated = move.plan_migration(env, migration)
    apply_changes(env, migrated.changes, "migrate")
    return migrated


def remember(home, workspace, **notes):
    folder = project(home, workspace) / "memory"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in notes.items():
        (folder / f"{name}.md").write_text(text)


def memory(home, workspace):
    return {path.stem: path.read_text() for path in project(home, workspace).glob("memory/*")}


def config(home):
    return json.loads((home / ".claude.json").read_bytes())


def configure(home, **changes):
    (home / ".claude.json").write_text(json.dumps({**config(home), **changes}))


def workspace_of(env, conversation_id):
    return opened(env, conversation_id).info.workspace


def refusal(action, *arguments, **options):
    with pytest.raises(SessionsError) as raised:
        action(*arguments, **options)
    return raised.value.code


def test_a_rename_changes_locating_fields_and_no_other_byte(env, home):
    old, new = project(home, SHOP), project(home, STORE)
    before = snapshot(old)
    for path in old.glob("*.jsonl"):
        os.utime(path, (2_000_000_000, 2_000_000_000))

    changes = rename(env)

    def expected(content):
        if content == "folder":
            return content
        for key in ("cwd", "realParentDir"):
            content = content.replace(f'"{key}":"{SHOP}"'.encode(), f'"{key}":"{STORE}"'.encode())
        return content.replace(f"/projects/{old.name}/".encode(), f"/projects/{new.name}/".encode())

    assert snapshot(new) == {name: expected(content) for name, content in before.items()}
    assert not old.exists()
    assert {path.stat().st_mtime for path in new.glob("*.jsonl")} == {2_000_000_000}
    assert {item.id for item in changes.touched} == {None, *map(sample_id, (1, 3, 4, 5))}
    assert changes.warnings == []


def test_settings_prompts_and_memory_follow(env, home):
    configure(home, githubRepoPaths={"dev/shop": [SHOP, f"{SHOP}-docker"]})
    remember(home, SHOP, MEMORY="- cents\n")
    settings = config(home)["projects"][SHOP]
    rename(env)
    assert config(home)["projects"][STORE] == settings
    assert SHOP not in config(home)["projects"]
    assert config(home)["githubRepoPaths"] == {"dev/shop": [STORE, f"{SHOP}-docker"]}
    assert {SHOP, STORE} & {row["project"] for row in rows_of(home / ".claude/history.jsonl")} == {STORE}
    assert memory(home, STORE) == {"MEMORY": "- cents\n"}


def test_the_config_file_of_early_versions_follows_too(env, home):
    legacy = home / ".claude/.config.json"
    legacy.write_text(json.dumps({"projects": {SHOP: {"mcpServers": {"notes": {}}}}}))
    rename(env)
    assert json.loads(legacy.read_bytes()) == {"projects": {STORE: {"mcpServers": {"notes": {}}}}}
    assert STORE in config(home)["projects"]


def test_a_finished_rename_needs_no_more_and_can_be_reversed(env, home):
    remember(home, SHOP, MEMORY="- cents\n")
    before = snapshot(home)
    operation = apply_changes(env, plan(env), "rename")
    assert plan(env) == Changes()
    undo_changes(env, operation)
    assert snapshot(home) == before
    rename(env)
    rename(env, STORE, SHOP)
    assert snapshot(home) == before


def test_subfolders_move_and_look_alikes_stay(env, home):
    chat(home, f"{SHOP}/b/c", "below")
    docker, twin = chat(home, f"{SHOP}-docker", "docker"), chat(home, f"{SHOP}-b/c", "twin")
    remember(home, f"{SHOP}-docker", note="Docker's")
    before = docker.read_bytes(), twin.read_bytes()
    rename(env)
    assert sources(env)["below"].path == str(project(home, f"{STORE}/b/c") / "below.jsonl")
    assert (docker.read_bytes(), twin.read_bytes()) == before
    assert memory(home, f"{SHOP}-docker") == {"note": "Docker's"}


def test_the_memory_of_a_git_root_that_was_never_a_workspace(env, home):
    chat(home, "/w/all/repo/src", "inner")
    remember(home, "/w/all/repo", note="Root's")
    rename(env, "/w/all", "/w/every")
    assert memory(home, "/w/every/repo") == {"note": "Root's"}


def test_a_relocated_conversation_belongs_to_its_last_folder(env):
    rename(env, "/home/dev/work/draft/blog", "/home/dev/blog")
    assert workspace_of(env, sample_id(6)) == "/home/dev/blog"


def test_a_shared_history_folder_is_split_by_conversation(env, home):
    chat(home, "/w/项目", "ours")
    theirs = chat(home, "/w/商店", "theirs")
    remember(home, "/w/项目", note="Both")
    changes = rename(env, "/w/项目", "/w/project")
    assert (workspace_of(env, "ours"), sources(env)["theirs"].path) == ("/w/project", str(theirs))
    assert memory(home, "/w/project") == memory(home, "/w/商店") == {"note": "Both"}
    assert "/w/商店" in changes.warnings[0].text
    assert plan(env, "/w/项目", "/w/project") == Changes()


def test_old_and_new_share_their_history_folder(env, home):
    path = chat(home, "/w/项目", "ours")
    remember(home, "/w/项目", note="Ours")
    rename(env, "/w/项目", "/w/商店")
    assert (workspace_of(env, "ours"), sources(env)["ours"].path) == ("/w/商店", str(path))
    assert memory(home, "/w/商店") == {"note": "Ours"}


def test_a_project_folder_that_was_renamed_by_hand(env, home):
    project(home, SHOP).rename(project(home, STORE))
    rename(env)
    assert workspace_of(env, sample_id(1)) == STORE


def test_a_new_folder_that_was_worked_in_loses_nothing(env, home):
    chat(home, STORE, "newer")
    remember(home, SHOP, MEMORY="- both\n- old\n", style="Old", same="Same")
    remember(home, STORE, MEMORY="- both\n- new", style="New", same="Same")
    configure(
        home, projects={SHOP: {"allowedTools": ["ls"], "lastCost": 1}, STORE: {"allowedTools": [], "lastCost": 2}}
    )

    rename(env)

    assert memory(home, STORE) == {"MEMORY": "- both\n- new\n- old\n", "style": "New", "style-2": "Old", "same": "Same"}
    assert config(home)["projects"][STORE] == {"allowedTools": ["ls"], "lastCost": 2}
    assert plan(env) == Changes()

    rename(env, STORE, SHOP, leave=frozenset({"newer"}))

    assert (workspace_of(env, "newer"), workspace_of(env, sample_id(1))) == (STORE, SHOP)
    assert memory(home, STORE)["style"] == "New"
    assert STORE in config(home)["projects"]


def test_what_cannot_be_kept_apart_is_refused(env, home):
    chat(home, STORE, sample_id(1))
    assert refusal(plan, env) is Code.COLLISION
    for workspace in ("/w/a", "/w/a/b"):
        chat(home, workspace, "talk")
        remember(home, workspace, note=workspace)
    assert refusal(plan, env, "/w/a", "/w/a-b") is Code.COLLISION


@pytest.mark.parametrize(
    ("recorded", "new", "moved"),
    [
        (r"c:\Work\app", r"D:\店", r"d:\店"),
        ("C:/work/app/src", r"C:\work\shop", "C:/work/shop/src"),
        (r"C:\work\app", r"C:\work\App", r"C:\work\App"),
        (r"\\?\C:\work\app", r"C:\work\shop", r"\\?\C:\work\shop"),
        ("/mnt/c/work/app", r"C:\work\shop", "/mnt/c/work/shop"),
    ],
)
def test_windows_paths_keep_their_spelling(env, home, recorded, new, moved):
    chat(home, recorded, "talk")
    rename(env, r"C:\work\app", new)
    assert (workspace_of(env, "talk"), Path(sources(env)["talk"].path).parent) == (moved, project(home, moved))
    assert plan(env, r"C:\work\app", new) == Changes()


def test_older_layouts_go_along(env, home):
    subagent = Script(SHOP, "agent-1f")
    subagent.user("Look", isSidechain=True, sessionId=sample_id(1))
    subagent.save(home)
    (project(home, SHOP) / "empty.jsonl").touch()
    (project(home, SHOP) / "sessions-index.json").write_text(json.dumps({"originalPath": SHOP}))
    rename(env)
    assert not project(home, SHOP).exists()
    assert rows_of(project(home, STORE) / "sessions-index.json") == [{"originalPath": STORE}]
    migrate(env, sample_id(1), "/w/copy")
    assert rows_of(project(home, "/w/copy") / NEW_ID / "subagents/agent-1f.jsonl")[0]["sessionId"] == NEW_ID


def test_a_warning_for_what_is_about_to_be_deleted(env):
    os.utime(sources(env)[sample_id(1)].path, (1, 1))
    (warning,) = plan(env).warnings
    assert "1 conversation for age" in warning.text
    assert "cleanupPeriodDays" in warning.hint


def test_a_warning_on_leaving_a_repository(env, home):
    (home / "repo/.git").mkdir(parents=True)
    chat(home, home / "repo/part", "talk")
    (warning,) = plan(env, str(home / "repo/part"), str(home / "part")).warnings
    assert "per git repository" in warning.text


def test_nothing_to_move(env):
    assert plan(env, "/home/dev/work/shop", "/home/dev/other") == Changes()


def test_keeping_the_source_gives_both_folders_a_history(env, home):
    remember(home, SHOP, note="Cents")
    before = snapshot(project(home, SHOP))
    changes = rename(env, keep_source=True)
    copies = {opened(env, item.id).info.title: item.id for item in changes.touched}
    assert snapshot(project(home, SHOP)) == before
    assert [workspace_of(env, id) for id in copies.values()] == [STORE] * 4
    assert said(opened(env, copies[None]).history()) == said(opened(env, sample_id(5)).history())
    backups = home / ".claude/file-history"
    assert snapshot(backups / copies["Fix cart total"]) == snapshot(backups / sample_id(1))
    assert {SHOP, STORE} <= config(home)["projects"].keys()
    recalled = {row["sessionId"] for row in rows_of(home / ".claude/history.jsonl") if row["project"] == STORE}
    assert recalled == set(copies.values()) - {copies[None]}
    assert memory(home, STORE) == {"note": "Cents"}


def test_a_migration_copies_up_to_the_last_whole_record(env, home):
    source = Path(sources(env)[sample_id(5)].path)
    source.write_bytes(source.read_bytes() + b'{"type":"assis')
    os.utime(source, (1, 1))
    path = Path(migrate(env, sample_id(5), title="Orders").path)
    copy = opened(env, NEW_ID)
    assert (copy.info.title, copy.info.workspace, copy.damage.notes) == ("Orders", STORE, [])
    assert said(copy.history()) == said(opened(env, sample_id(5)).history())
    assert {row["sessionId"] for row in rows_of(path) if "sessionId" in row} == {NEW_ID}
    assert f"{path.parent.name}/{NEW_ID}/tool-results/" in path.read_text(encoding="utf-8")
    assert (path.parent / NEW_ID / "tool-results/bf2ua6hw8.txt").is_file()
    assert path.stat().st_mtime > 1
    assert refusal(migrate, env, sample_id(1), "/w/other") is Code.EXISTS


def test_a_migration_takes_the_repositorys_memory(env, home):
    (home / "repo/.git/worktrees/tree").mkdir(parents=True)
    (home / "repo/.git/worktrees/tree/commondir").write_text("../..\n")
    (home / "tree").mkdir()
    (home / "tree/.git").write_text(f"gitdir: {home}/repo/.git/worktrees/tree\n")
    remember(home, SHOP, note="Cents")
    migrate(env, sample_id(4), str(home / "tree"), copy_memory=True)
    assert memory(home, (home / "repo").resolve()) == memory(home, SHOP) == {"note": "Cents"}
    assert len(list(project(home, home / "tree").glob(f"{NEW_ID}/subagents/agent-*"))) == 2


def test_a_subagent_moves_only_with_its_parent(env):
    assert refusal(migrate, env, "agent-a27878e25f020d237") is Code.UNSUPPORTED


@pytest.mark.parametrize("digit", [1, 4])
def test_a_deletion_takes_all_side_files_and_nothing_else(env, home, digit):
    before = snapshot(home)
    apply_changes(env, plan_deletion(parts.parts(env, sources(env)[sample_id(digit)])), "migrate")
    assert snapshot(home) == {name: content for name, content in before.items() if sample_id(digit) not in name}
