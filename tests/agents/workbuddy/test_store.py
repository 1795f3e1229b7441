import shutil

import pytest

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.workbuddy import layout, store
from sessionferry.agents.workbuddy.editions import edition_of
from sessionferry.environment import Environment

from .support import COMPACTED, DELETED, ENVELOPED, REPORT, SUBAGENT, opened, sources, sql


def test_deleted_and_cloud_conversations_are_not_discovered(env, root):
    assert set(sources(env)) == {REPORT, COMPACTED, ENVELOPED}


def test_without_a_database_every_transcript_is_discovered(env, root):
    (root / "workbuddy.db").unlink()
    assert set(sources(env)) == {REPORT, COMPACTED, ENVELOPED, DELETED, SUBAGENT}
    assert opened(env, REPORT).info.title == "第52周周报"


def test_a_corrupt_database_costs_only_its_facts(env, root):
    (root / "workbuddy.db").write_bytes(b"not a database" * 100)
    cache = DiscoveryCache()
    assert len(list(store.discover(env, cache))) == 5
    assert "workbuddy.db" in cache.warnings[0]


def test_any_set_of_columns_is_read(env, root):
    sql(root, "ALTER TABLE sessions RENAME TO wide; CREATE TABLE sessions AS SELECT id, cwd, title FROM wide")
    sql(root, "DROP TABLE automation_runs; UPDATE sessions SET title = CAST(x'61eda080' AS TEXT)")
    assert opened(env, ENVELOPED).info.title.startswith("a\ufffd")


def test_a_changed_row_changes_that_stamp_only(env, root):
    before = sources(env)
    sql(root, "UPDATE sessions SET custom_title = 'Refunds' WHERE id = ?", ENVELOPED)
    assert [name for name, source in sources(env).items() if source.stamp != before[name].stamp] == [ENVELOPED]
    assert opened(env, ENVELOPED).info.title == "Refunds"


def test_all_editions_are_found_even_from_inside_one(home, root):
    shutil.copytree(root, home / ".workbuddy-ai")
    (home / ".codebuddy").mkdir()
    inside = dict.fromkeys(["WORKBUDDY_CONFIG_DIR", "CODEBUDDY_CONFIG_DIR"], str(home / ".workbuddy-ai"))
    env = Environment(home=str(home), variables=inside)
    assert [edition_of(env, found).label for found in store.roots(env)] == ["WorkBuddy", "WorkBuddy AI", "CodeBuddy"]


def test_variables_name_other_roots(home, root):
    root.rename(home / "data")
    env = Environment(home=str(home), variables={"WORKBUDDY_CONFIG_DIR": "~/data", "CODEBUDDY_CONFIG_DIR": "~/data"})
    assert store.roots(env) == [str(home / "data")]
    assert len(sources(env)) == 3


@pytest.mark.parametrize(
    ("workspace", "name"),
    [
        ("/home/dev/Work/AI Chat/周报", "home-dev-Work-AI Chat-周报"),
        ("/a/b--c:/d_e.f-", "a-b-c-d_e.f"),
        (r"C:\Users\me\Work\AI Chat", "c-Users-me-Work-AI Chat"),
        (r"\\?\D:\x", "d-x"),
        (r"\\nas\share\x", "nas-share-x"),
        (f"/home/dev/{'x' * 100}/{'周' * 70}", f"home-dev-{'x' * 100}-{'周' * 23}-1qwndg0"),
    ],
)
def test_project_ids(workspace, name):
    assert layout.project_id(workspace) == name


def test_a_linked_project_folder_is_listed_once_under_its_own_name(env, root, home):
    before = sorted(source.path for source in store.discover(env, DiscoveryCache()))
    (root / "projects" / "a-link").symlink_to("home-dev-code-shop-api")
    (home / ".codebuddy").mkdir()
    (home / ".codebuddy" / "projects").symlink_to(root / "projects")
    assert sorted(source.path for source in store.discover(env, DiscoveryCache())) == before


def test_locations_cover_every_edition_wherever_a_variable_points(home):
    env = Environment(home=str(home), variables={"WORKBUDDY_CONFIG_DIR": "~/data"})
    expected = ["data", ".workbuddy", ".workbuddy-ai", ".codebuddy", ".codebuddy.json"]
    assert set(store.locations(env)) == {str(home / name) for name in expected}
