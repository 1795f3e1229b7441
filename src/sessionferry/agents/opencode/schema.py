"""The two layouts that share one database file: which holds a conversation, what changed, and what may be written."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple
from zlib import crc32

from sessionferry.agents.kit import sql
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import number_at
from sessionferry.storage.sqlite import Database, Row


class Layout(NamedTuple):
    line: int
    """The major version of the releases that use it."""
    sessions: str
    messages: str
    order: str


V1 = Layout(1, "session", "message", "time_created, id")
V2 = Layout(2, "session_v2", "session_message", "seq")

_TIMES = {"time_created", "time_updated"}
_PROJECT = {"id", "worktree", "vcs", "sandboxes", *_TIMES}
_SESSION = {"id", "project_id", "directory", "slug", "title", "version", *_TIMES}
_MESSAGE = {"id", "session_id", "data", *_TIMES}
_WRITTEN_COLUMNS = {
    V1: {"project": _PROJECT, "session": _SESSION, "message": _MESSAGE, "part": _MESSAGE | {"message_id"}},
    V2: {
        "project": _PROJECT,
        "session_v2": _SESSION,
        "session_message": _MESSAGE | {"type", "seq"},
        "event_sequence": {"aggregate_id", "seq"},
    },
}

_SHOWN_COLUMNS = ("directory", "title", "parent_id", "revert", "metadata", "model", "time_updated", "time_archived")
_TYPICAL_MESSAGE_BYTES = 8000

# Every update, also in mid-turn, raises the conversation's event sequence.
_SEQUENCE = "(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)"
# Early 1.x releases keep no sequence. They update only the newest message in place, so its times stand in.
_NEWEST_MESSAGE = """(
    SELECT m.time_updated || ' ' || (SELECT count(*) || ' ' || total(time_updated) FROM part WHERE message_id = m.id)
    FROM message AS m WHERE m.id = (
        SELECT id FROM message WHERE session_id = s.id ORDER BY time_created DESC, id DESC LIMIT 1
    )
)"""

_CLOCK_MASK = (1 << 48) - 1
_BASE62 = ((string.digits + string.ascii_letters) * 5)[:256].encode()


def layouts(database: Database) -> list[Layout]:
    """Both, once 2.x has upgraded the database. 1.x has a `session_message` table too, but leaves it empty."""
    tables = sqlite.tables(database)
    return [layout for layout in (V1, V2) if layout.sessions in tables]


def require_known_schema(database: Database, path: str, written: Iterable[Layout] = ()) -> None:
    """Before writing in some layouts, by default in all that it has."""
    if newer := sorted(name for name in sqlite.tables(database) if re.fullmatch(r"session_v(?!2$)\d+", name)):
        raise sqlite.unfamiliar(path, f"a table {newer[0]}")
    for layout in written or layouts(database):
        for table, columns in _WRITTEN_COLUMNS[layout].items():
            sql.require_writable(database, path, table, columns)


def sessions(database: Database) -> list[tuple[Layout, Row]]:
    """Where each conversation is filed. One that was upgraded has a row in both layouts."""
    columns = ("id", "parent_id", "project_id", "directory", "path")
    return [(each, row) for each in layouts(database) for row in sqlite.select(database, each.sessions, only=columns)]


def family(database: Database, session_id: str) -> list[tuple[Layout, Row]]:
    """The `sessions` of a conversation and then of its subagents, however deep."""
    every, members = sessions(database), {session_id}
    if not any(row["id"] == session_id for _, row in every):
        raise missing_conversation(database, session_id)
    while children := {row["id"] for _, row in every if row.get("parent_id") in members} - members:
        members |= children
    return sorted((each for each in every if each[1]["id"] in members), key=lambda each: each[1]["id"] != session_id)


def session_rows(database: Database, session_id: str) -> dict[Layout, Row]:
    found = {
        layout: row
        for layout in layouts(database)
        for row in sqlite.select(database, layout.sessions, "id = ?", session_id)
    }
    if not found:
        raise missing_conversation(database, session_id)
    return found


def missing_conversation(database: Database, session_id: str) -> SessionsError:
    return failure(
        Code.NOT_FOUND,
        "opencode_conversation_gone",
        "{path} no longer holds {id}",
        "`sessions list` shows what is there.",
        path=database.filename,
        id=session_id,
    )


def live_layout(database: Database, copies: dict[Layout, Row]) -> Layout:
    """The upgrade copies each conversation once. The 2.x copy counts, unless 1.x has had the last word since."""
    if len(copies) == 1:
        return next(iter(copies))
    touched_later = number_at(copies[V1], "time_updated") > number_at(copies[V2], "time_updated")
    session_id = copies[V1]["id"]
    if touched_later and last_message_ms(database, V1, session_id) > last_message_ms(database, V2, session_id):
        return V1
    return V2


def last_message_ms(database: Database, layout: Layout, session_id: str) -> int:
    query = f"SELECT max(time_created) FROM {layout.messages} WHERE session_id = ?"
    return number_at(database.execute(query, (session_id,)).get)


def stamped_sessions(path: str) -> list[tuple[str, str, int]]:
    """The id, stamp and rough size of each conversation, from its own rows and indexes. No message is read."""
    found: dict[str, tuple[str, str, int]] = {}
    with sqlite.reading(path) as database:
        if not layouts(database) and sqlite.tables(database):
            raise sqlite.unfamiliar(path, "no table of sessions")
        for layout in layouts(database):
            for raw_id, messages, progress, shown in database.execute(_stamp_query(database, layout)):
                name = raw_id.decode(errors="replace")
                earlier = found[name][1] + " " if name in found else ""
                stamp = f"{earlier}{messages}:{crc32(progress or b''):x}:{crc32(shown):x}"
                found[name] = (name, stamp, messages * _TYPICAL_MESSAGE_BYTES)
    return list(found.values())


def _stamp_query(database: Database, layout: Layout) -> str:
    present = sqlite.columns(database, layout.sessions)
    shown = ", ".join(name for name in ("id", *_SHOWN_COLUMNS) if name in present)
    sequence = _SEQUENCE if "event_sequence" in sqlite.tables(database) else "NULL"
    return f"""
        SELECT
            CAST(id AS BLOB),
            (SELECT count(*) FROM {layout.messages} WHERE session_id = s.id),
            CAST(coalesce({sequence}, {_NEWEST_MESSAGE if layout is V1 else "NULL"}) AS BLOB),
            CAST(concat_ws('|', {shown}) AS BLOB)
        FROM {layout.sessions} AS s WHERE id IS NOT NULL
    """


class Ids:
    """New ids in OpenCode's form: a prefix, twelve hex digits of the clock, and fourteen random characters.

    Always from the current clock: older releases never answer a prompt whose id sorts before another's.
    """

    def __init__(self, env: Environment) -> None:
        self._ticks = count(env.now_ms() * 4096 + 1)
        self._random_bytes = env.random_bytes

    def session(self) -> str:
        return self._id("ses", ~next(self._ticks))

    def message(self) -> str:
        return self._id("msg", next(self._ticks))

    def part(self) -> str:
        return self._id("prt", next(self._ticks))

    def _id(self, prefix: str, tick: int) -> str:
        return f"{prefix}_{tick & _CLOCK_MASK:012x}{self._random_bytes(14).translate(_BASE62).decode()}"
