"""Planning changes to a database whose columns are not known in advance."""

import pytest

from sessionferry.agents.kit import sql
from sessionferry.engine.steps import DeleteRow, UpdateRow
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite
from tests.support.homes import query

SCRIPT = """
    CREATE TABLE thread (id TEXT PRIMARY KEY, cwd TEXT NOT NULL, kind NOT NULL DEFAULT '', parent REFERENCES thread);
    CREATE TABLE item (seq, thread REFERENCES thread ON DELETE CASCADE, name UNIQUE, PRIMARY KEY (thread, seq));
    CREATE TABLE "odd ""name" (item REFERENCES item (name), note);
    INSERT INTO thread VALUES ('a', '/a', '', NULL), ('b', '/b', '', 'a');
    INSERT INTO item VALUES (1, 'a', 'first'), (1, 'b', 'second');
    INSERT INTO "odd ""name" VALUES ('first', x'ff'), ('second', NULL);
"""


@pytest.fixture
def database(tmp_path):
    query(tmp_path / "state.db", SCRIPT)
    with sqlite.reading(str(tmp_path / "state.db")) as database:
        yield database


def test_dependents_come_ahead_of_what_they_refer_to(database):
    assert list(sql.with_dependents(database, "thread", "id", "a")) == [
        ('odd "name', {"item": "first", "note": b"\xff"}, {}),
        ("item", {"thread": "a", "seq": 1}, {"name": "first"}),
        ("thread", {"id": "a"}, {"cwd": "/a", "kind": "", "parent": None}),
    ]


def test_what_a_release_lacks_is_passed_over(database):
    assert list(sql.rows_with(database, "absent", "id", ["a"])) == []
    assert list(sql.rows_with(database, "thread", "absent", ["a"])) == []
    assert sql.known_columns(database, "thread", {"cwd": "/c", "absent": 1}) == {"cwd": "/c"}


def test_only_what_differs_is_changed():
    row = {"id": "a", "cwd": "/a", "kind": ""}
    assert sql.updates("thread", row, ["id"], {"cwd": "/c", "kind": "", "absent": 1}) == [
        UpdateRow("thread", {"id": "a"}, {"cwd": "/a"}, {"cwd": "/c"})
    ]
    assert sql.transaction("state.db", sql.updates("thread", row, ["id"], row)) == []
    assert sql.deletion("thread", row, ["id"]) == DeleteRow("thread", {"id": "a"}, {"cwd": "/a", "kind": ""})


@pytest.mark.parametrize(
    ("needed", "detail"), [(["id"], "needs a value for cwd"), (["id", "cwd", "title"], "has no column title")]
)
def test_a_table_that_cannot_take_our_row_is_refused(database, needed, detail):
    sql.require_writable(database, "state.db", "thread", ["id"], given=["cwd", "absent"])
    with pytest.raises(SessionsError, match=detail) as refusal:
        sql.require_writable(database, "state.db", "thread", needed)
    assert refusal.value.code is Code.UNKNOWN_SCHEMA
