"""What a conversation consists of: its folder, and the rows in which Copilot keeps a searchable copy of it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry import paths
from sessionferry.agents.copilot import AGENT, metadata, read, store
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.parts import Parts, StoredRow, newer_format
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import number_at

DATABASE = "session-store.db"
VERSION = 1


def workspace_of(source: Source) -> str:
    return metadata.read(source.path).get("cwd") or read.open(source).info.workspace


def touched(source: Source, workspace: str) -> Touched:
    return Touched(agent=AGENT.name, root=source.root, id=source.id, workspace=workspace)


def sources_in(env: Environment, folder: str) -> list[tuple[Source, str]]:
    """With their workspaces. No name says where a conversation was held, so each is asked."""
    found = ((source, workspace_of(source)) for source in store.discover(env, DiscoveryCache()))
    return sorted((each for each in found if paths.is_within(each[1], folder)), key=lambda each: each[0].id)


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return [touched(*each) for each in sources_in(env, folder)]


def files_of(source: Source) -> Parts:
    sessions, own = os.path.join(source.root, store.SESSIONS), store.folder_of(source.path) or source.path
    if os.path.dirname(own) != sessions:
        raise failure(
            Code.UNSUPPORTED,
            "copilot_outside_store",
            "{path} is not in Copilot CLI's store.",
            "Bring it in with `sessions open FILE --to copilot --cwd FOLDER`.",
            path=source.path,
        )
    # An early version's file stays when Copilot converts it, and would be found again without the folder.
    files = dict.fromkeys(filter(os.path.lexists, (own, os.path.join(sessions, source.id + store.SUFFIX))))
    return Parts(
        base=source.root,
        conversations=[touched(source, workspace_of(source))],
        files=[os.path.relpath(path, source.root) for path in files],
    )


def parts(env: Environment, source: Source) -> Parts:
    found = files_of(source)
    if os.path.isfile(path := os.path.join(source.root, DATABASE)):
        with sqlite.reading(path) as database:
            found.rows = list(_rows(database, source.id))
    return found


def _rows(database: sqlite.Database, session_id: str) -> Iterator[StoredRow]:
    for row in sql.rows_with(database, "search_index", "session_id", [session_id]):
        yield StoredRow(DATABASE, "search_index", row, {})
    for table, key, values in sql.with_dependents(database, "sessions", "id", session_id):
        yield StoredRow(DATABASE, table, key, values)


def require_known_version(path: str) -> None:
    if (version := number_at(read.start_of(path), "version")) > VERSION:
        raise newer_format(AGENT, path, version)
