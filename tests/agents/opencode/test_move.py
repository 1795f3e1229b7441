import json
import subprocess

import pytest

from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.opencode import move, parts
from sessionferry.agents.opencode.projects import digest
from sessionferry.agents.parts import plan_deletion
from sessionferry.errors import Code, SessionsError
from sessionferry.notices import texts
from sessionferry.paths import Relocation
from tests.support.homes import restore, snapshot
from tests.support.plans import apply_changes, undo_changes

from .support import (
    CHILD,
    FIX,
    IN_GIT_2X,
    NOTES,
    PARENT,
    PLAIN_2X,
    RELEASE,
    SHOP_PROJECT,
    UNDONE,
    add_legacy,
    data_folder,
    database,
    identities,
    opened,
    outline,
    sources,
    sql,
    write_json,
)

SHOP, STORE = "/home/dev/work/shop", "/home/dev/work/store"
SEED = "11111111-2222-4333-8444-555555555555"


def planned(env, old, new, **options):
    return move.plan_rename(env, Rename(relocation=Relocation(old, new), folder_now=old, **options))


def rename(env, old, new, **options):
    return apply_changes(env, planned(env, old, new, **options), "rename")


def migrate(env, session_id, workspace, **options):
    migration = Migration(source=sources(env)[session_id], workspace=str(workspace), id_seed=SEED, **options)
    migrated = move.plan_migration(env, migration)
    return migrated.id, apply_changes(env, migrated.changes, "migrate")


def place(env, session_id, table="session"):
    return sql(env, f"SELECT project_id, directory, path FROM {table} WHERE id = ?", session_id)[0]


def changed_files(env, session_id):
    rows = sql(env, "SELECT data ->> 'files' FROM part WHERE session_id = ? AND data ->> 'type' = 'patch'", session_id)
    return [name for (listed,) in rows for name in json.loads(listed)]


def snapshot_store(env, root, create=False):
    folder = data_folder(env) / "snapshot" / SHOP_PROJECT / digest(root)
    if create:
        (folder / "objects/info").mkdir(parents=True)
        (folder / "config").write_text(f"[core]\n\tbare = false\n\tworktree = {root}\n")
        (folder / "objects/info/alternates").write_text(f"{root}/.git/objects\n")
    return folder


def rows_of(home):
    return snapshot(home)[".local/share/opencode/opencode.db"]


def test_a_repository_takes_its_conversations_project_and_undo_history_along(env, home):
    restore(home, "opencode")
    snapshot_store(env, SHOP, create=True)
    new, before = "/home/dev/店 #2", rows_of(home)
    assert texts(planned(env, SHOP, new).summary) == ["OpenCode: move 3 conversations"]
    rename(env, SHOP, new)
    assert {place(env, name) for name in (FIX, PARENT, CHILD)} == {(SHOP_PROJECT, new, "")}
    assert changed_files(env, FIX) == [f"{new}/app.py"]
    assert (snapshot_store(env, new) / "config").read_text("utf-8").endswith(f'\tworktree = "{new}"\n')
    assert (snapshot_store(env, new) / "objects/info/alternates").read_text("utf-8") == f"{new}/.git/objects\n"
    changed = {table: set(rows) - set(before[table]) for table, rows in rows_of(home).items()}
    counts = {table: len(rows) for table, rows in changed.items() if rows}
    assert counts == {"session": 3, "project": 1, "project_directory": 1, "part": 1}
    for table, rows in changed.items():
        as_before = {tuple(cell.replace(new, SHOP) if isinstance(cell, str) else cell for cell in row) for row in rows}
        assert as_before <= set(before[table])


@pytest.mark.parametrize(
    ("fixture", "old"), [("opencode", "/home/dev"), ("opencode-upgraded", "/home/dev"), ("opencode-2x", "/home/dev/n")]
)
def test_a_sweep_finds_nothing_and_both_ways_back_restore_everything(env, home, fixture, old):
    restore(home, fixture)
    snapshot_store(env, SHOP, create=True)
    before = snapshot(home)
    operation = rename(env, old, "/srv/new")
    assert snapshot(home) != before
    assert planned(env, old, "/srv/new").steps == []
    undo_changes(env, operation)
    assert snapshot(home) == before
    rename(env, old, "/srv/new")
    rename(env, "/srv/new", old)
    assert snapshot(home) == before


def test_a_folder_whose_name_only_starts_alike_is_not_concerned(env, home):
    restore(home, "opencode")
    sql(env, "ALTER TABLE part RENAME COLUMN data TO payload")
    changes = planned(env, "/home/dev/work/sho", STORE)
    assert (changes.steps, changes.touched, changes.summary) == ([], [], [])


def test_an_unfamiliar_schema_is_not_written(env, home):
    restore(home, "opencode")
    sql(env, "CREATE TABLE session_v3 (id)")
    with pytest.raises(SessionsError) as refusal:
        planned(env, SHOP, STORE)
    assert refusal.value.code is Code.UNKNOWN_SCHEMA


def test_a_damaged_database_does_not_stop_a_rename(env):
    data_folder(env).mkdir(parents=True)
    database(env).write_bytes(b"garbage" * 1000)
    assert "stay with the old folder" in planned(env, SHOP, STORE).warnings[0].text


def test_outside_git_each_line_files_the_folder_its_own_way(env, home):
    restore(home, "opencode-upgraded")
    rename(env, "/home/dev/文档", "/home/dev/docs")
    new = "/home/dev/docs/笔记 项目"
    assert place(env, NOTES) == ("global", new, new[1:])
    assert place(env, NOTES, "session_v2") == (digest(f"directory:{new}"), new, "")
    assert sql(env, "SELECT worktree FROM project WHERE vcs IS NULL ORDER BY 1") == [("/",), (new,)]


def test_a_subfolder_moves_within_out_of_and_into_a_repository(env, home):
    restore(home, "opencode")
    library = place(env, UNDONE)[0]
    rename(env, "/home/dev/work/lib/docs", "/home/dev/work/lib/manual/en")
    assert place(env, UNDONE) == (library, "/home/dev/work/lib/manual/en", "manual/en")
    rename(env, "/home/dev/work/lib/manual", "/home/dev/manual")
    assert place(env, UNDONE) == ("global", "/home/dev/manual/en", "home/dev/manual/en")
    for arguments in (["init"], ["remote", "add", "origin", "git@example.com:acme/shop.git"]):
        subprocess.run(["git", *arguments], cwd=home, check=True, capture_output=True)
    rename(env, "/home/dev/manual", f"{home}/manual")
    assert place(env, UNDONE) == (SHOP_PROJECT, f"{home}/manual/en", "manual/en")
    assert place(env, RELEASE) == (library, "/home/dev/work/lib", "")


def test_undo_is_never_pointed_at_files_that_its_snapshot_lacks(env, home):
    restore(home, "opencode")
    sql(env, "UPDATE session SET directory = ?, path = 'src' WHERE id = ?", f"{SHOP}/src", FIX)
    sql(env, "UPDATE part SET data = replace(data, 'shop/app.py', 'shop/src/app.py')")
    rename(env, f"{SHOP}/src", f"{SHOP}/lib")
    assert changed_files(env, FIX) == [f"{SHOP}/src/app.py"]
    assert changed_files(env, migrate(env, FIX, home)[0]) == []


def test_the_agent_has_run_in_the_new_folder_already(env, home):
    restore(home, "opencode")
    old, new = (snapshot_store(env, root, create=True) for root in (SHOP, STORE))
    sql(env, "INSERT INTO project_directory VALUES (?, ?, NULL, NULL, 1)", SHOP_PROJECT, STORE)
    rename(env, SHOP, STORE, leave=frozenset({PARENT}))
    assert sql(env, "SELECT directory FROM project_directory WHERE project_id = ?", SHOP_PROJECT) == [(STORE,)]
    assert (new / "objects/info/alternates").read_text().splitlines() == [f"{STORE}/.git/objects", str(old / "objects")]
    assert (place(env, FIX)[1], place(env, PARENT)[1]) == (STORE, SHOP)


def test_a_2x_folder_joins_the_project_that_its_new_path_has_already(env, home):
    restore(home, "opencode-2x")
    taken = digest("directory:/home/dev/m")
    columns = "id, worktree, sandboxes, time_created, time_updated"
    sql(env, f"INSERT INTO project ({columns}) VALUES (?, '/home/dev/m', '[]', 1, 1)", taken)
    rename(env, "/home/dev/n", "/home/dev/m")
    assert place(env, PLAIN_2X, "session_v2") == (taken, "/home/dev/m", "")
    assert planned(env, "/home/dev/n", "/home/dev/m").steps == []


@pytest.mark.parametrize(("new", "stored"), [("E:\\Store", "E:/Store"), ("D:\\work\\SHOP", "D:/work/SHOP")])
def test_windows_paths_keep_each_places_spelling(env, home, new, stored):
    restore(home, "opencode")
    sql(env, "UPDATE session SET directory = 'D:/Work/shop' WHERE directory = ?", SHOP)
    sql(env, "UPDATE part SET data = replace(data, ?, ?)", f"{SHOP}/", "D:\\\\Work\\\\shop\\\\")
    rename(env, "\\\\?\\d:\\work\\shop", new)
    assert place(env, FIX) == (SHOP_PROJECT, stored, "")
    assert changed_files(env, FIX) == [f"{new}\\app.py"]


def test_legacy_files_follow_their_folder(env):
    path = add_legacy(env, "ses_old")
    before = path.read_text()
    assert planned(env, "/home/dev/old", "/home/dev/new", keep_source=True).steps == []
    rename(env, "/home/dev/old", "/home/dev/new")
    assert path.read_text() == before.replace("/home/dev/old", "/home/dev/new")


def test_the_settings_follow_the_folder_and_keep_their_comments(env, home):
    content = """{ // "HOME/app" in a comment stays
      "permission": {"read": {"~/APP/secrets/**": "deny", "$HOME/APP/*": "ask", "HOME/app-docker/*": "allow"}},
      "instructions": ["HOME/APP/RULES.md", "app/relative.md"],
      "plugin": ["file://HOME/URL/plugin.js"],
      "mcp": {"notes": {"command": ["node", "HOME/APP/server.js"], "environment": {"KEY": "{file:~/APP/key}"}}},
    }""".replace('"HOME', f'"{home}').replace("//HOME", f"//{home}")
    config = write_json(home / "dotfiles/opencode.jsonc", {})
    config.write_text(content.replace("APP", "app").replace("URL", "app"))
    (home / ".config").mkdir()
    (home / ".config/opencode").symlink_to(config.parent)
    before, old, new = snapshot(home), f"{home}/app", f"{home}/my shop"
    assert planned(env, old, new, keep_source=True).steps == []
    operation = rename(env, old, new)
    assert config.read_text() == content.replace("APP", "my shop").replace("URL", "my%20shop")
    assert planned(env, old, new).steps == []
    undo_changes(env, operation)
    assert snapshot(home) == before


def test_what_the_terminal_remembers_follows_the_folder(env, home):
    def state(folder):
        return {
            "frecency.jsonl": {"path": f"{folder}/app.py", "frequency": 3},
            "latest/tui/tabs.json": {"global": {}, "cwd": {folder: {"tabs": [{"sessionID": FIX}]}}},
            "latest/tui/directory-recents.json": {"projects": {"p": [{"directory": f"{folder}/src"}]}},
        }

    root = home / ".local/state/opencode"
    for name, value in state(SHOP).items():
        write_json(root / name, {}).write_text(json.dumps(value))
    rename(env, SHOP, STORE)
    assert {name: json.loads((root / name).read_text()) for name in state(SHOP)} == state(STORE)


@pytest.mark.parametrize("fixture", ["opencode", "opencode-2x", "opencode-upgraded"])
def test_copies_name_their_originals_and_a_repeat_writes_nothing(env, home, fixture):
    restore(home, fixture)
    snapshot_store(env, SHOP, create=True)
    originals = frozenset(each.id for each in parts.conversations_in(env, "/home/dev"))
    assert originals == set(sources(env))
    changes = planned(env, "/home/dev", "/srv", keep_source=True)
    apply_changes(env, changes, "rename")
    assert {each.copy_of for each in changes.touched} == originals
    for each in changes.touched:
        copy, original = ([turn.id for turn in opened(env, name).history()] for name in (each.id, each.copy_of))
        assert copy == original
    assert planned(env, "/home/dev", "/srv", keep_source=True, leave=originals).steps == []


def test_a_subagents_copy_keeps_its_identities_in_a_release_without_metadata(env, home):
    restore(home, "opencode")
    sql(env, "ALTER TABLE session DROP COLUMN metadata")
    new_id, _ = migrate(env, PARENT, home)
    (child,) = {turn.subagent_id for turn in opened(env, new_id).history()} - {None}
    assert identities(opened(env, child)) == identities(opened(env, CHILD))
    assert opened(env, child).info.copied_from == f"opencode:{CHILD}"


def test_keeping_the_source_gives_the_new_folder_copies(env, home):
    restore(home, "opencode")
    snapshot_store(env, SHOP, create=True)
    before, originals = snapshot(home), set(sources(env))
    operation = rename(env, SHOP, STORE, keep_source=True)
    copies = {
        opened(env, name).info.copied_from.removeprefix("opencode:"): name for name in set(sources(env)) - originals
    }
    assert set(copies) == {FIX, PARENT, CHILD}
    assert all(identities(opened(env, copy)) == identities(opened(env, name)) for name, copy in copies.items())
    assert (changed_files(env, FIX), changed_files(env, copies[FIX])) == ([f"{SHOP}/app.py"], [f"{STORE}/app.py"])
    assert all(root in (snapshot_store(env, root) / "config").read_text() for root in (SHOP, STORE))
    undo_changes(env, operation)
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("fixture", "session_id"),
    [("opencode", RELEASE), ("opencode", UNDONE), ("opencode-upgraded", FIX), ("opencode-2x", IN_GIT_2X)],
)
def test_a_migrated_copy_reads_like_its_original(env, home, fixture, session_id):
    restore(home, fixture)
    before = snapshot(home)
    new_id, operation = migrate(env, session_id, home, title="Moved")
    copy, original = opened(env, new_id), opened(env, session_id)
    assert (copy.info.title, copy.info.workspace) == ("Moved", home.as_posix())
    assert identities(copy) == identities(original)
    assert outline(copy.context()) == outline(original.context())
    with pytest.raises(SessionsError) as refusal:
        migrate(env, session_id, home)
    assert refusal.value.code is Code.EXISTS
    undo_changes(env, operation)
    assert snapshot(home) == before


@pytest.mark.parametrize("fixture", ["opencode", "opencode-upgraded"])
def test_subagents_are_migrated_and_deleted_with_their_parent(env, home, fixture):
    restore(home, fixture)
    add_legacy(env, PARENT)
    new_id, _ = migrate(env, PARENT, home)
    (child,) = {turn.subagent_id for turn in opened(env, new_id).history()} - {None}
    assert (opened(env, child).info.parent_id, opened(env, child).info.workspace) == (new_id, home.as_posix())
    before = snapshot(home)
    operation = apply_changes(env, plan_deletion(parts.parts(env, sources(env)[PARENT])), "migrate")
    assert not {PARENT, CHILD} & set(sources(env))
    assert not any(cell in (PARENT, CHILD) for rows in rows_of(home).values() for row in rows for cell in row)
    undo_changes(env, operation)
    assert snapshot(home) == before
