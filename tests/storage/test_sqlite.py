"""Reading agents' databases, also where nothing may be written."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing

import apsw
import pytest

from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite
from tests.support.homes import FIXTURES, query, restore

WITH_DATABASES = sorted({dump.relative_to(FIXTURES).parts[0] for dump in FIXTURES.rglob("*.sql")})
STATES = ["rollback journal", "no log", "log and index", "log alone", "index alone", "held open"]
READ_ONLY = {
    "mount": ["unshare", "-rm", "sh", "-ec", 'mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; exec "$@"'],
    # In a user namespace of its own, even root is held to a folder's mode.
    "folder": ["unshare", "-U", "sh", "-c", 'exec "$@"'],
}
READ_EVERYTHING = """
import json, sys
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment

for home in sys.argv[1:]:
    cache, found = DiscoveryCache(), {}
    for agent in AGENTS.values():
        for source in agent.store.discover(Environment(home=home), cache):
            conversation = agent.reader().open(source)
            found[source.reference] = [conversation.info.title, *(turn.body for turn in conversation.history())]
    print(json.dumps([found, cache.warnings]))
"""
READ_TWICE = """
import sys
from sessionferry.storage import sqlite

with sqlite.reading(sys.argv[1]) as database:
    print(database.execute("SELECT count(*) FROM note").get, flush=True)
    input()
    print(database.execute("SELECT count(*) FROM note").get)
"""


def confined(way, folder):
    """The start of a command for which `folder` is read-only."""
    command = [*READ_ONLY[way], str(folder)]
    if sys.platform != "linux" or subprocess.run([*command, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip)("unshare is not permitted")
    return command


def put_in_state(path, state, held):
    """Where the state has a log, all that the database holds is in the log alone."""
    if state in ("rollback journal", "no log", "index alone"):
        query(path, f"PRAGMA journal_mode = {'DELETE' if state == 'rollback journal' else 'WAL'}")
        if state == "index alone":
            path.with_name(f"{path.name}-shm").write_bytes(bytes(32768))
        return
    with closing(apsw.Connection("")) as content:
        content.deserialize("main", path.read_bytes()[:18] + b"\1\1" + path.read_bytes()[20:])
        path.unlink()
        database = held.enter_context(closing(apsw.Connection(str(path))))
        database.execute(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0"
        ).fetchall()
        with database.backup("main", content, "main") as backup:
            backup.step()
    assert path.stat().st_size == 4096
    if state != "held open":
        database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        database.close()
    if state == "log alone":
        path.with_name(f"{path.name}-shm").unlink()


def statuses(folder):
    # Not by content: closing a file would drop the locks that this process holds on it.
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces")
@pytest.mark.parametrize("way", READ_ONLY)
@pytest.mark.parametrize("fixture", WITH_DATABASES)
def test_a_read_only_store_reads_like_any_other_and_stays_as_it_is(home, tmp_path, fixture, way):
    stores = tmp_path / "odd ?#%41 名"
    stores.mkdir()
    command = [*confined(way, stores), sys.executable, "-c", READ_EVERYTHING, home]
    restore(home, fixture)
    databases = [dump.relative_to(FIXTURES / fixture).with_suffix("") for dump in (FIXTURES / fixture).rglob("*.sql")]
    with ExitStack() as held:
        for state in STATES:
            restore(stores / state, fixture)
            for name in databases:
                put_in_state(stores / state / name, state, held)
        for folder in {(stores / state / name).parent for state in STATES for name in databases if way == "folder"}:
            folder.chmod(0o555)
            held.callback(folder.chmod, 0o755)
        before = statuses(stores)
        done = subprocess.run([*command, *(stores / state for state in STATES)], capture_output=True, text=True)
        assert done.stderr == ""
        assert statuses(stores) == before
    expected, *found = map(json.loads, done.stdout.splitlines())
    assert expected[0]
    assert dict(zip(STATES, found, strict=True)) == dict.fromkeys(STATES, expected)


@pytest.mark.parametrize("state", ["no log", "log alone", "log and index", "held open"])
def test_a_writer_outside_the_mount_never_tears_the_view(home, state):
    path = home / "notes.db"
    query(path, "CREATE TABLE note (text); INSERT INTO note VALUES ('one')")
    command = [*confined("mount", home), sys.executable, "-c", READ_TWICE, path]
    with ExitStack() as held:
        put_in_state(path, state, held)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        reader = held.enter_context(subprocess.Popen(command, text=True, **pipes))
        assert reader.stdout.readline() == "1\n"
        query(path, "INSERT INTO note VALUES (zeroblob(9000)); PRAGMA wal_checkpoint")
        count, errors = reader.communicate("\n")
    if state in ("no log", "log alone"):
        assert "changed while it was read" in errors
    else:
        assert (count, errors) == ("1\n", "")


def test_half_a_transaction_that_cannot_be_rolled_back_is_not_read(home):
    path = home / "notes.db"
    query(path, "CREATE TABLE note (text)")
    crash = "PRAGMA cache_size = 1; BEGIN; INSERT INTO note VALUES (zeroblob(900000))"
    script = "import apsw, os, sys; held = apsw.Connection(sys.argv[1]); held.execute(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, path, crash], check=True)
    command = [*confined("mount", home), sys.executable, "-c", READ_TWICE, path]
    done = subprocess.run(command, input="\n", capture_output=True, text=True)
    assert done.stdout == ""
    assert "is read-only" in done.stderr


@pytest.mark.parametrize(
    ("content", "code"), [(None, Code.STORE_MISSING), (b"garbage" * 1000, Code.UNREADABLE), (b"", Code.UNKNOWN_SCHEMA)]
)
def test_each_failure_has_its_code(home, content, code):
    if content is not None:
        (home / "state.db").write_bytes(content)
    with pytest.raises(SessionsError) as refusal, sqlite.reading(str(home / "state.db")) as database:
        sqlite.select(database, "thread")
    assert refusal.value.code is code


def test_a_selection_has_the_columns_that_exist_and_mends_bad_text(home):
    query(home / "state.db", "CREATE TABLE t (id, title, other); INSERT INTO t VALUES (1, CAST(x'61ff' AS TEXT), 2)")
    with sqlite.reading(str(home / "state.db")) as database:
        assert sqlite.select(database, "t", "id = ?", 1, only=("id", "title", "new")) == [{"id": 1, "title": "a\ufffd"}]
