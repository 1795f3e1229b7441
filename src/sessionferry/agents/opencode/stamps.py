"""Telling which of a database's conversations changed, from their own small rows and from indexes."""

from __future__ import annotations

from zlib import crc32

from sessionferry.agents.opencode import schema
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database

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


def stamped_sessions(path: str) -> list[tuple[str, str, int]]:
    """The id, stamp and rough size of each conversation. A stamp covers both copies of an upgraded one."""
    found: dict[str, tuple[str, str, int]] = {}
    with sqlite.reading(path) as database:
        layouts = schema.layouts(database)
        if not layouts and sqlite.tables(database):
            raise schema.unknown_schema(path, "no table of sessions")
        for layout in layouts:
            for raw_id, count, progress, shown in database.execute(_query(database, layout)):
                name = raw_id.decode(errors="replace")
                earlier = found[name][1] + " " if name in found else ""
                stamp = f"{earlier}{count}:{crc32(progress or b''):x}:{crc32(shown):x}"
                found[name] = (name, stamp, count * _TYPICAL_MESSAGE_BYTES)
    return list(found.values())


def _query(database: Database, layout: Layout) -> str:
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
