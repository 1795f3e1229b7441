"""What a conversation consists of: its rows in both layouts, with its subagents' and all that cascades from them."""

from __future__ import annotations

import os

from sessionferry.agents.kit import sql
from sessionferry.agents.opencode import schema, store
from sessionferry.agents.opencode.stored import legacy_directory
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import text_at


def parts(env: Environment, source: Source) -> Parts:
    require_database(source)
    base, name = os.path.split(source.path)
    rows: dict[str, StoredRow] = {}
    with sqlite.reading(source.path) as database:
        schema.require_known_schema(database, source.path)
        members = schema.family(database, source.id)
        for layout, row in members:
            for owner, column in ((layout.sessions, "id"), ("event_sequence", "aggregate_id")):
                for table, key, values in sql.with_dependents(database, owner, column, row["id"]):
                    rows.setdefault(f"{table} {key}", StoredRow(name, table, key, values))
    workspaces = {row["id"]: text_at(row, "directory") for _, row in members}
    # A file that the import into the database left behind would bring the conversation back.
    legacy = store.legacy_sessions(env)
    return Parts(
        base=base,
        conversations=[
            Touched(agent=store.NAME, root=source.root, id=each, workspace=workspace)
            for each, workspace in workspaces.items()
        ],
        files=[os.path.relpath(path, base) for session_id, path in legacy if session_id in workspaces],
        rows=list(rows.values()),
    )


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    found: list[tuple[str, str, str]] = []
    for path in store.databases(env):
        try:
            with sqlite.reading(path) as database:
                found += [(path, row["id"], text_at(row, "directory")) for _, row in schema.sessions(database)]
        except SessionsError as error:
            if error.code is not Code.UNREADABLE:  # A rename passes over a damaged database, with a warning.
                raise
    imported, storage = {session_id for _, session_id, _ in found}, store.legacy_folder(env)
    legacy = store.legacy_sessions(env)
    found += [(storage, each, legacy_directory(path)) for each, path in legacy if each not in imported]
    return [
        Touched(agent=store.NAME, root=root, id=session_id, workspace=workspace)
        for root, session_id, workspace in dict.fromkeys(found)
        if is_within(workspace, folder)
    ]


def require_database(source: Source) -> None:
    if not store.is_in_database(source):
        raise failure(
            Code.UNSUPPORTED,
            "opencode_not_in_database",
            "{id} is not in OpenCode's database, so OpenCode cannot go on with it.",
            "Make a copy that it can resume: sessions open {id} --to opencode --new",
            id=source.id,
        )
