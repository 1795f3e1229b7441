import json
import shutil
import tomllib
from itertools import accumulate
from pathlib import Path

import pytest

from sessionferry.agents.codex import move, parts, program, store
from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.parts import plan_deletion
from sessionferry.engine.plan import Changes
from sessionferry.errors import Code, SessionsError
from sessionferry.paths import Relocation
from sessionferry.storage.files import blocks
from tests.support import cli
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes

from .rollouts import (
    ANOTHER,
    CART,
    CHINESE,
    FORK,
    FORK_PROMPTS,
    HEADLESS,
    LEGACY,
    OTHER,
    RECORDED,
    SHOP,
    SUBAGENT,
    compress,
    event,
    exchange,
    opened,
    prompts,
    records,
    sources,
    state,
    write_rollout,
)

NEW = "/home/dev/projects/网店 with a longer name"
IN_SHOP = [id for id in RECORDED if id != CHINESE]
SCREEN = "thread_history_1.sqlite"


def plan_rename(env, old=SHOP, new=NEW, **options):
    return move.plan_rename(env, Rename(relocation=Relocation(old, new), folder_now=old, **options))


def rename(env, old=SHOP, new=NEW, **options):
    return apply_changes(env, plan_rename(env, old, new, **options), "rename")


def plan_migration(env, thread_id, **options):
    return move.plan_migration(env, Migration(source=sources(env)[thread_id], workspace=NEW, id_seed=OTHER, **options))


def deletion(env, thread_id):
    return plan_deletion(parts.parts(env, sources(env)[thread_id]))


def workspaces(env):
    return {id: opened(env, id).info.workspace for id in sources(env)}


def check_offsets(env):
    """Each stored byte offset must be where the line with the ordinal beside it begins."""
    starts, pointers = {}, []
    for id, rollout in store.rollouts(store.home(env)).items():
        lines = b"".join(blocks(rollout.path)).splitlines(keepends=True)
        header = json.loads(lines[0])
        starts[id] = dict(enumerate(accumulate(map(len, lines), initial=0), header.get("ordinal", 0)))
        if base := header["payload"].get("history_base"):
            pointers.append((base["thread_id"], base["end_ordinal_exclusive"], base["end_byte_offset"]))
    for columns in (
        "rollout_ordinal, rollout_byte_offset FROM thread_turns",
        "rollout_end_ordinal + 1, rollout_end_byte_offset FROM thread_turns",
        "next_rollout_ordinal, next_rollout_byte_offset FROM thread_history_projection_state",
    ):
        pointers += state(env, f"SELECT thread_id, {columns}", name=SCREEN)
    assert pointers == [(id, ordinal, starts[id][ordinal]) for id, ordinal, _ in pointers]


def differences(before, after, path=""):
    if isinstance(before, dict):
        return {found for key in before for found in differences(before[key], after[key], f"{path}.{key}")}
    return set() if before == after else {path}


@pytest.mark.parametrize("new", [NEW, "/w"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_rename_moves_files_rows_trust_and_every_offset(env, recorded, new, is_compressed):
    for path in list(recorded.rglob("rollout-*")) * is_compressed:
        compress(path)
    before = {id: list(opened(env, id).history()) for id in RECORDED}
    rename(env, new=new)
    expected = dict.fromkeys(IN_SHOP, new) | {CHINESE: "/home/dev/work/商店 demo"}
    assert workspaces(env) == dict(state(env, "SELECT id, cwd FROM threads")) == expected
    assert {id: list(opened(env, id).history()) for id in RECORDED} == before
    assert set(tomllib.loads((recorded / "config.toml").read_text("utf-8"))["projects"]) == set(expected.values())
    check_offsets(env)
    assert plan_rename(env, new=new) == Changes()


def test_only_locating_fields_change(env, home, recorded):
    start = snapshot(home)
    before = {path: records(path) for path in recorded.rglob("rollout-*")}
    rename(env)
    pairs = [pair for path, lines in before.items() for pair in zip(lines, records(path), strict=True)]
    assert {(old["type"], found) for old, new in pairs for found in differences(old, new)} == {
        ("session_meta", ".payload.cwd"),
        ("session_meta", ".payload.runtime_workspace_roots"),
        ("session_meta", ".payload.history_base.end_byte_offset"),
        ("turn_context", ".payload.cwd"),
        ("event_msg", ".payload.thread_settings.cwd"),
        ("event_msg", ".payload.thread_settings.runtime_workspace_roots"),
    }
    rename(env, NEW, SHOP)
    assert snapshot(home) == start


@pytest.mark.parametrize("keep_source", [False, True])
def test_undo_restores_everything(env, home, recorded, keep_source):
    before = snapshot(home)
    undo_changes(env, rename(env, keep_source=keep_source))
    assert snapshot(home) == before


def test_forks_in_other_folders_stay_attached_and_are_locked(env, recorded):
    base = {"thread_id": CART, "end_ordinal_exclusive": 43, "end_byte_offset": 27336}
    path = write_rollout(env, exchange("Elsewhere", "Ok"), first_ordinal=43, history_base=base)
    grandchild = {"thread_id": OTHER, "end_ordinal_exclusive": 48, "end_byte_offset": path.stat().st_size}
    write_rollout(env, [], ANOTHER, first_ordinal=48, history_base=grandchild)
    changes = plan_rename(env, new="/" + "long" * 9000)  # So long that the offset gains a digit.
    apply_changes(env, changes)
    check_offsets(env)
    assert workspaces(env)[OTHER] == "/w/app"
    assert {Path(lock).stem for lock in changes.locks} == {*IN_SHOP, OTHER, ANOTHER}


def test_a_thread_whose_header_is_damaged_moves_by_its_row(env, recorded):
    path = Path(sources(env)[LEGACY].path)
    path.write_bytes(path.read_bytes()[40:])
    rename(env)
    assert workspaces(env)[LEGACY] == NEW


def test_a_folder_may_have_more_threads_than_files_may_be_open(env):
    resource = pytest.importorskip("resource")
    for number in range(80):
        write_rollout(env, [], f"{OTHER[:-2]}{number:02}")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        rename(env, "/w/app", "/w/shop")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert set(workspaces(env).values()) == {"/w/shop"}


def test_threads_can_be_left_where_they_are(env, recorded):
    rename(env, leave=frozenset({FORK}))
    assert (workspaces(env)[CART], workspaces(env)[FORK]) == (NEW, SHOP)
    check_offsets(env)


def test_subfolders_move_and_look_alikes_do_not(env):
    write_rollout(env, [], cwd="/w/app-docker")
    write_rollout(env, [event("thread_settings_applied", thread_settings={"cwd": "/w/app/src"})], ANOTHER, cwd="/w")
    rename(env, "/w/app", "/w/shop")
    assert workspaces(env) == {OTHER: "/w/app-docker", ANOTHER: "/w/shop/src"}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("\\\\?\\D:\\Work\\App", "\\\\?\\E:\\新\\shop"),
        ("d:/work/app/src", "e:/新/shop/src"),
        ("/mnt/d/work/app", "/mnt/e/新/shop"),
    ],
)
def test_windows_paths_keep_their_spelling(env, stored, expected):
    path = write_rollout(env, [], cwd=stored)
    rename(env, "D:\\work\\app", "E:\\新\\shop")
    assert records(path)[0]["payload"]["cwd"] == expected


def test_sandbox_roots_and_projects_follow_in_every_database(env, recorded):
    def policy(folder):
        entries = [{"path": {"type": "path", "path": f"{folder}/.git"}}]
        return {"writable_roots": [folder, f"{SHOP}-docker"], "file_system": {"entries": entries}}

    settings = event("thread_settings_applied", thread_settings={"permission_profile": policy(SHOP)})
    path = write_rollout(env, [settings], cwd=SHOP)
    state(env, "UPDATE threads SET sandbox_policy = ? WHERE id = ?", (json.dumps(policy(SHOP)), CART))
    state(
        env,
        "INSERT INTO projects VALUES ('p', 'Shop', '{}', 0, 0, 0); INSERT INTO project_roots VALUES ('p', 0, ?)",
        (SHOP,),
    )
    (recorded / "sqlite").mkdir()
    shutil.copy(recorded / "state_5.sqlite", recorded / "sqlite")
    rename(env, new="/w")
    assert records(path)[1]["payload"]["thread_settings"]["permission_profile"] == policy("/w")
    for name in ("state_5.sqlite", "sqlite/state_5.sqlite"):
        assert state(env, "SELECT sandbox_policy FROM threads WHERE id = ?", (CART,), name) == [
            (json.dumps(policy("/w")),)
        ]
        assert state(env, "SELECT path FROM project_roots", name=name) == [("/w",)]


def test_the_apps_own_state_follows(env, recorded):
    def app_state(folder):
        return {
            "electron-saved-workspace-roots": [folder, f"{SHOP}-docker"],
            "electron-workspace-root-labels": {folder: "Shop"},
            "project-order": [folder],
            "local-projects": {"p": {"rootPaths": [f"{folder}/api"]}},
            "thread-workspace-root-hints": {CART: folder, FORK: SHOP},
            "thread-project-assignments": {CART: {"projectKind": "local", "projectId": folder, "cwd": folder}},
            "prompt-history": [SHOP],
        }

    path, database = recorded / ".codex-global-state.json", "sqlite/codex-dev.db"
    path.write_text(json.dumps(app_state(SHOP)))
    (recorded / "sqlite").mkdir()
    table = "CREATE TABLE automations (id TEXT PRIMARY KEY, cwds TEXT); INSERT INTO automations VALUES ('a', ?)"
    state(env, table, (json.dumps([SHOP]),), database)
    changes = plan_rename(env, new="/w", leave=frozenset({FORK}))
    apply_changes(env, changes)
    assert path.read_text() == json.dumps(app_state("/w"))
    assert state(env, "SELECT cwds FROM automations", name=database) == [('["/w"]',)]
    assert None in [touched.id for touched in changes.touched]


def test_a_new_folder_keeps_the_trust_it_was_given(env, recorded):
    config = recorded / "config.toml"
    content = config.read_bytes() + b'[projects."/w"]\ntrust_level = "untrusted"\n'
    config.write_bytes(content)
    rename(env, new="/w")
    assert config.read_bytes() == content
    assert plan_rename(env, new="/w") == Changes()


def test_a_damaged_store_is_refused_only_where_it_is_affected(env, recorded):
    (recorded / "state_5.sqlite").write_bytes(b"garbage" * 99)
    (recorded / "config.toml").write_text("model = ")
    assert plan_rename(env, "/home/dev/work/other") == Changes()
    with pytest.raises(SessionsError) as refusal:
        plan_rename(env)
    assert refusal.value.code == Code.UNREADABLE


def test_keeping_the_source_gives_copies_that_need_no_original(env, recorded):
    originals = {path: path.read_bytes() for path in recorded.rglob("rollout-*")}
    histories = sorted([turn.id for turn in opened(env, id).history()] for id in IN_SHOP)
    rename(env, keep_source=True)
    check_offsets(env)
    assert {path: path.read_bytes() for path in originals} == originals
    assert {SHOP, NEW} <= set(tomllib.loads((recorded / "config.toml").read_text("utf-8"))["projects"])
    for path in originals:
        path.unlink()
    copies = [opened(env, id) for id in sources(env)]
    assert sorted([turn.id for turn in copy.history()] for copy in copies) == histories
    assert {copy.info.workspace for copy in copies} == {NEW}
    assert [copy.info.parent_id in sources(env) for copy in copies if copy.info.is_subagent] == [True]
    assert state(env, "SELECT count(*), sum(archived) FROM threads WHERE cwd = ?", (NEW,)) == [(5, 1)]


def test_a_migrated_fork_outlives_its_source(env, home, recorded):
    before, migrated = snapshot(home), plan_migration(env, FORK, title="Rounding")
    migrated.changes.extend(deletion(env, FORK))
    operation = apply_changes(env, migrated.changes)
    check_offsets(env)
    assert FORK not in sources(env)
    assert state(env, "SELECT rollout_path, cwd FROM threads WHERE id IN (?, ?)", (FORK, OTHER)) == [
        (migrated.path, NEW)
    ]
    assert (prompts(env), opened(env).info.title, workspaces(env)[OTHER]) == (FORK_PROMPTS, "Rounding", NEW)
    assert state(env, "SELECT count(*) FROM thread_turns WHERE thread_id = ?", (OTHER,), SCREEN) == [(2,)]
    undo_changes(env, operation)
    assert snapshot(home) == before


def test_a_migration_takes_subagents_along_and_a_deletion_does_too(env, recorded):
    apply_changes(env, plan_migration(env, HEADLESS).changes)
    apply_changes(env, deletion(env, HEADLESS))
    (child,) = (turn.subagent_id for turn in opened(env).history() if turn.subagent_id)
    assert (opened(env, child).info.parent_id, workspaces(env)[child]) == (OTHER, NEW)
    assert state(env, "SELECT parent_thread_id, child_thread_id FROM thread_spawn_edges") == [(OTHER, child)]
    assert not {HEADLESS, SUBAGENT} & set(sources(env))
    assert HEADLESS.encode() not in Path(sources(env)[child].path).read_bytes()


def test_a_migrated_archived_or_unregistered_thread_is_listed(env, recorded):
    state(env, "DELETE FROM threads WHERE id = ?", (LEGACY,))
    with open(sources(env)[LEGACY].path, "ab") as file:
        file.write(b'{"type":"turn_context","payload":{"cwd":"/home/dev/work/shop"')
    apply_changes(env, plan_migration(env, LEGACY).changes)
    listed = "SELECT archived, cwd, preview, history_mode FROM threads WHERE id = ?"
    assert state(env, listed, (OTHER,)) == [(0, NEW, "How to list the files here?", "legacy")]
    assert (opened(env).info.is_archived, opened(env).damage.notes) == (False, [])


def test_a_taken_id_is_refused(env, recorded):
    write_rollout(env, [])
    with pytest.raises(SessionsError) as refusal:
        plan_migration(env, CART)
    assert refusal.value.code == Code.EXISTS


def test_a_thread_that_a_fork_depends_on_is_not_deleted(env, recorded):
    with pytest.raises(SessionsError, match=FORK) as refusal:
        deletion(env, CART)
    assert refusal.value.code == Code.HAS_DEPENDENTS


def test_the_parts_of_a_fork_and_the_threads_of_a_folder(env, recorded):
    fork, base = (parts.parts(env, sources(env)[id]) for id in (FORK, CART))
    assert (fork.depends_on, fork.needed_by, base.depends_on, base.needed_by) == ([CART], [], [], [FORK])
    assert (len(fork.files), fork.absolute(fork.files[0])) == (2, sources(env)[FORK].path)
    assert {row.database for row in fork.rows} == {"state_5.sqlite", SCREEN}
    assert [each.id for each in parts.conversations_in(env, SHOP)] == IN_SHOP


def test_each_copy_names_its_original_and_a_repeat_writes_nothing(env, recorded):
    changes = plan_rename(env, keep_source=True)
    assert sorted(each.copy_of for each in changes.touched) == IN_SHOP
    apply_changes(env, changes)
    assert plan_rename(env, keep_source=True, leave=frozenset(IN_SHOP)) == Changes()
    assert [each.copy_of for each in plan_migration(env, HEADLESS).changes.touched] == [HEADLESS, SUBAGENT]


AUTOMATION = """\
version = 1\r
# It's for "{old}"
name = "{old}"
prompt = '''
cwds = ["{old}"]
'''
cwds = [ "{folder}",  # the app
  '{folder}/api', "{old}-docker"]
"""
SETTINGS = """\
developer_instructions = "{old}/docs has the rules"
model_instructions_file = "{folder}/instructions.md"
sandbox_workspace_write.writable_roots = ["{folder}"]
[projects."{folder}"]
trust_level = "trusted"
[hooks.state."{folder}/.codex/hooks.json:stop:0:0"]
trusted_hash = "sha256:00"
[permissions.dev.filesystem]
"{folder}/secrets" = "deny"
[mcp_servers.notes]
cwd = "{folder}"
args = ["--root", "{folder}/notes", "{old}-docker"]
[[skills.config]]
path = "{folder}/.agents/skills/tidy/SKILL.md"
"""


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("automations/nightly/automation.toml", AUTOMATION),
        ("config.toml", SETTINGS),
        ("work.config.toml", SETTINGS),
        ("agents/reviewer.toml", SETTINGS),
    ],
    ids=["automation", "main", "profile", "role"],
)
def test_paths_in_settings_follow_and_every_other_byte_stays(env, home, name, template):
    path = home / ".codex" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(before := template.format(folder=SHOP, old=SHOP).encode())
    operation = rename(env)
    assert path.read_bytes() == template.format(folder=NEW, old=SHOP).encode()
    assert plan_rename(env) == Changes()
    undo_changes(env, operation)
    assert path.read_bytes() == before


def test_settings_linked_into_the_folder_follow_and_come_back(home):
    old, new = home / "app", home / "shop"
    for folder in (old, home / ".codex"):
        folder.mkdir()
    (old / "codex.toml").write_text(SETTINGS.format(folder=old, old=old))
    (link := home / ".codex/config.toml").symlink_to(old / "codex.toml")
    cli.result("rename", str(old), str(new), "--yes")
    assert link.read_text() == (new / "codex.toml").read_text() == SETTINGS.format(folder=new, old=old)
    cli.result("undo", "--yes")
    assert link.read_text() == SETTINGS.format(folder=old, old=old)


def test_a_copy_of_the_folder_gains_its_settings_and_takes_none_away(env, recorded):
    (recorded / "config.toml").write_text(SETTINGS.format(folder=SHOP, old=SHOP))
    rename(env, new="/w", keep_source=True)
    settings = tomllib.loads((recorded / "config.toml").read_text())
    assert settings["permissions"]["dev"]["filesystem"] == {f"{SHOP}/secrets": "deny", "/w/secrets": "deny"}
    assert settings["mcp_servers"]["notes"]["cwd"] == SHOP


@pytest.mark.parametrize("old_home_remains", [False, True])
@pytest.mark.parametrize("renamed", ["workspace", "home"])
def test_rows_that_lead_into_the_old_home_are_found_and_mended(env, home, recorded, old_home_remains, renamed):
    old_home, registered = home / "before", r"SELECT id, replace(rollout_path, '\', '/') FROM threads ORDER BY id"
    expected = state(env, registered)
    state(env, "UPDATE threads SET rollout_path = replace(rollout_path, ?, ?)", (str(home), str(old_home)))
    if old_home_remains:
        shutil.copytree(recorded, old_home / ".codex")
    (finding,) = program.findings(env)
    assert (finding.code, finding.examples) == ("rollouts_left_behind", RECORDED)
    assert finding.hint.replace("'", "").endswith(f"sessions rename {old_home} {home} --history-only")
    assert plan_rename(env, "/w/unrelated") == Changes()
    rename(env, *((SHOP, NEW) if renamed == "workspace" else (str(old_home), str(home))))
    assert (state(env, registered), program.findings(env)) == (expected, [])


def test_a_row_that_reaches_its_rollout_through_a_link_is_sound(env, home, recorded):
    (home / "link").symlink_to(recorded)
    state(env, "UPDATE threads SET rollout_path = replace(rollout_path, '/.codex/', '/link/')")
    assert program.findings(env) == []
