"""Making sure that a database is one whose rows we know how to write."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sessionferry.agents.opencode import schema
from sessionferry.agents.opencode.schema import V1, V2, Layout
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database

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


def require_known_schema(database: Database, path: str, layouts: Iterable[Layout]) -> None:
    """Further columns are fine as long as a row can do without them."""
    if newer := sorted(name for name in sqlite.tables(database) if re.fullmatch(r"session_v(?!2$)\d+", name)):
        raise schema.unknown_schema(path, f"a table {newer[0]}")
    required = 'SELECT name FROM pragma_table_info(?) WHERE "notnull" AND dflt_value IS NULL'
    for layout in layouts:
        for table, written in _WRITTEN_COLUMNS[layout].items():
            if missing := written - set(sqlite.columns(database, table)):
                raise schema.unknown_schema(path, f"{table} has no column {min(missing)}")
            if unknown := {name for (name,) in database.execute(required, (table,))} - written:
                raise schema.unknown_schema(path, f"{table} needs a value for {min(unknown)}")


def known_columns(database: Database, table: str, values: sqlite.Row) -> sqlite.Row:
    """Early releases lack optional columns such as `path`, `model` and `metadata`."""
    present = sqlite.columns(database, table)
    return {name: value for name, value in values.items() if name in present}
