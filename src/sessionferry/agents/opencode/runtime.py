"""OpenCode as a running program. It leaves no pid file per conversation, but holds its database open."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

import psutil

from sessionferry import processes
from sessionferry.agents.opencode import config, installation, models, records, schema, store
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.agents.running import Resume
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database

_START_TIME_SLACK_MS = 2000
"""Systems report when a process started only roughly."""


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    at_risk = [each for each in touched if not each.is_new]
    for path in sorted({each.root for each in at_risk if os.path.isfile(each.root)}):
        if not (servers := processes.holding([path])):
            continue
        workspaces = {each.workspace for each in at_risk if each.root == path}
        if instances := _running_in(workspaces, servers):
            message, hint = "OpenCode is running in that workspace.", "Quit it there, or use `--wait`."
        elif _has_turn_in_flight(path, workspaces, _first_start_ms(servers)):
            instances = servers
            message, hint = "OpenCode is in the middle of a turn there.", "Let it finish or stop it, or use `--wait`."
        else:
            continue
        return SessionsError(Code.AGENT_RUNNING, message, hint, [processes.as_holder(each) for each in instances])
    return None


def _running_in(workspaces: Collection[str], servers: list[psutil.Process]) -> list[psutil.Process]:
    """A terminal of 2.x, or one attached to a 1.x server, leaves the database to that server."""
    folders = {spelling for folder in workspaces for spelling in (folder, os.path.realpath(folder))}

    def is_instance_there(process: psutil.Process) -> bool:
        is_instance = process in servers or process.name().lower().startswith("opencode")
        return is_instance and any(is_within(process.cwd(), folder) for folder in folders)

    return processes.matching(is_instance_there)


def _first_start_ms(servers: list[psutil.Process]) -> int:
    with suppress(psutil.Error):
        return int(min(server.create_time() for server in servers) * 1000) - _START_TIME_SLACK_MS
    return 0


def _has_turn_in_flight(path: str, workspaces: Collection[str], since_ms: int) -> bool:
    """An unfinished reply from before the server started is what a crash left."""
    with sqlite.reading(path) as database:
        return any(
            _is_answering(database, layout, row["id"], since_ms)
            for layout in schema.layouts(database)
            for row in schema.select(database, layout.sessions, only=("id", "directory"))
            if schema.last_message_ms(database, layout, row["id"]) >= since_ms
            and any(is_within(schema.text(row["directory"]), workspace) for workspace in workspaces)
        )


def _is_answering(database: Database, layout: Layout, session_id: str, since_ms: int) -> bool:
    # Prompts may be queued behind the reply that is being written.
    newest_first = "session_id = ? AND time_created >= ? ORDER BY time_created DESC, id DESC"
    query = (
        f"SELECT {'NULL' if layout is V1 else 'type'}, CAST(data AS BLOB) FROM {layout.messages} WHERE {newest_first}"
    )
    for kind, data in database.execute(query, (session_id, since_ms)):
        record = (records.MESSAGE_V1 if layout is V1 else records.MESSAGE_V2).decode_or(data)
        if record and getattr(record, "role", kind) == "assistant":
            return not (record.time and record.time.completed)
    return False


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if not store.is_in_database(source):
        return None
    arguments = ["opencode", "-s", source.id]
    # The terminal of 2.x has no `-m`; it takes the model that is stored with the conversation.
    if model and installation.layout_in_use(env, source.path) is V1:
        arguments += ["-m", model]
    return Resume(arguments, {} if source.path == store.agents_own_database(env) else {"OPENCODE_DB": source.path})


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    try:
        settings = config.load(env, workspace)
    except SessionsError:
        settings = {}
    return model is not None and models.is_local(settings, model)
