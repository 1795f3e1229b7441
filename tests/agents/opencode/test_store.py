import shutil

import pytest
from msgspec.structs import replace

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.opencode import store
from tests.support.homes import restore, snapshot

from .support import FIX, IN_GIT_2X, RELEASE, add_legacy, add_v1, data_folder, database, opened, sources, sql, text


def stamps(env):
    return {name: source.stamp for name, source in sources(env).items()}


def changed_by(env, change):
    before = stamps(env)
    change()
    return [name for name, stamp in stamps(env).items() if stamp != before[name]]


def test_an_absent_agent_has_nothing(env):
    assert store.roots(env) == []
    assert sources(env) == {}


@pytest.mark.parametrize(("fixture", "count"), [("opencode", 6), ("opencode-2x", 2), ("opencode-upgraded", 6)])
def test_each_conversation_is_found_once_and_reading_changes_nothing(env, home, fixture, count):
    restore(home, fixture)
    before = snapshot(home)
    found = store.discover(env, DiscoveryCache())
    assert len(found) == count
    assert all(list(opened(env, source.id).history()) for source in found)
    assert snapshot(home) == before


def test_variables_choose_the_database(env, home):
    restore(home, "opencode")
    named, watched = data_folder(env) / "named.db", home / "watched.db"
    for copy in (named, watched):
        shutil.copy(database(env), copy)
    variables = {"OPENCODE_DB": "named.db"}
    assert store.roots(replace(env, variables=variables)) == [str(named)]
    assert store.roots(replace(env, variables=variables | {"WATCH_OPENCODE_DB": str(watched)})) == [str(watched)]
    assert store.roots(replace(env, variables={"XDG_DATA_HOME": str(home / "elsewhere")})) == []


def test_the_locations_cover_settings_state_and_a_database_elsewhere(env, home):
    variables = {"OPENCODE_DB": str(home / "o.db"), "OPENCODE_CONFIG": "~/o.json", "XDG_STATE_HOME": str(home / "s")}
    expected = (".local/share/opencode", ".config/opencode", "s/opencode", "o.db", "o.db-wal", "o.json")
    assert {str(home / name) for name in expected} <= set(store.locations(replace(env, variables=variables)))


def test_other_release_channels_are_read_too(env, home):
    restore(home, "opencode-2x")
    database(env).rename(data_folder(env) / "opencode-local.db")
    restore(home, "opencode")
    assert {FIX, IN_GIT_2X} < set(sources(env))


def test_legacy_files_count_only_where_the_database_lacks_the_id(env, home):
    restore(home, "opencode")
    add_legacy(env, FIX)
    skipped = add_legacy(env, "ses_skipped")
    assert sources(env)[FIX].path == str(database(env))
    assert sources(env)["ses_skipped"].path == str(skipped)


@pytest.mark.parametrize("damage", ["not a database", "unknown tables"])
def test_an_unusable_database_is_a_warning(env, damage):
    add_legacy(env, "ses_old")
    if damage == "unknown tables":
        sql(env, "CREATE TABLE session_v3 (id)")
    else:
        database(env).write_bytes(b"garbage" * 1000)
    cache = DiscoveryCache()
    assert [source.id for source in store.discover(env, cache)] == ["ses_old"]
    assert str(database(env)) in cache.warnings[0]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE event_sequence SET seq = seq + 1 WHERE aggregate_id = ?",
        "UPDATE session SET directory = '/elsewhere' WHERE id = ?",
        "UPDATE session SET title = 'Other' WHERE id = ?",
        """UPDATE session SET revert = '{"messageID":"msg_1"}' WHERE id = ?""",
        "DELETE FROM message WHERE session_id = ?",
    ],
)
def test_a_change_renews_that_conversations_stamp_alone(env, home, statement):
    restore(home, "opencode")
    assert changed_by(env, lambda: sql(env, statement, FIX)) == [FIX]


def test_a_part_updated_in_mid_turn_is_noticed_without_an_event_sequence(env, home):
    restore(home, "opencode")
    sql(env, "DROP TABLE event; DROP TABLE event_sequence")
    newest = add_v1(env, FIX, "assistant", [text("")])
    update = "UPDATE part SET time_updated = time_updated + 1 WHERE message_id = ?"
    assert changed_by(env, lambda: sql(env, update, newest)) == [FIX]


def test_the_stamp_of_an_upgraded_conversation_covers_its_old_copy(env, home):
    restore(home, "opencode-upgraded")
    assert changed_by(env, lambda: add_v1(env, RELEASE, "user", [text("More")])) == [RELEASE]


def test_stamps_never_read_what_was_said(env, home):
    restore(home, "opencode-upgraded")
    before = stamps(env)
    for table in ("message", "part", "session_message"):
        sql(env, f"ALTER TABLE {table} DROP COLUMN data")
    assert stamps(env) == before
