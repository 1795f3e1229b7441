"""Writing a conversation into the tables that the installed release reads."""

from __future__ import annotations

import os

from sessionferry.agents.kit import provenance
from sessionferry.agents.opencode import config, encode, installation, models, projects, schema, store, writable
from sessionferry.agents.opencode.encode import Target, encoded
from sessionferry.agents.opencode.ids import Ids
from sessionferry.agents.opencode.read import OpenCodeConversation
from sessionferry.agents.opencode.records import Origin
from sessionferry.agents.opencode.rows import InDatabase
from sessionferry.agents.opencode.schema import V1, V2, Layout, number
from sessionferry.agents.writing import Destination, Draft, Written
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import ChangeRows, InsertRow, RowChange, UpdateRow
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import UNNUMBERED, Source
from sessionferry.storage import sqlite
from sessionferry.storage.sqlite import Database, Row

_DEFAULT_CONTEXT_TOKENS = 100_000
_DEFAULT_LOCAL_CONTEXT_TOKENS = 16_000
"""What a window of 32,000 tokens leaves for history."""
_NEW_COPY_HINT = "Use `--new` to hand off into a new conversation."


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    path = _database(env, store)
    layout = installation.layout_in_use(env, path)
    with sqlite.reading(path) as database:
        writable.require_known_schema(database, path, [layout])
    settings = config.load(env, workspace)
    model, guessed_from = models.choose(env, settings, path, layout, model)
    if not model:
        if layout is V1:  # It resumes on the model that the conversation names, and never on a default.
            hint = "Name one with `--model PROVIDER/MODEL`, or set `model` in opencode.json."
            raise SessionsError(Code.NO_MODEL, "OpenCode has no model to resume the copy on.", hint)
        warning = "OpenCode's configuration names no model, so it will pick one. Choose with `--model`."
        return Destination(root=path, default_context_tokens=_DEFAULT_CONTEXT_TOKENS, warnings=[warning])
    is_local = models.is_local(settings, model)
    guess = f"The model {model} is a guess: it is {guessed_from}. Choose another with `--model`."
    return Destination(
        root=path,
        model=model,
        model_is_local=is_local,
        context_tokens=models.room_for_history(env, settings, model),
        default_context_tokens=_DEFAULT_LOCAL_CONTEXT_TOKENS if is_local else _DEFAULT_CONTEXT_TOKENS,
        warnings=[guess] if guessed_from else [],
    )


def _database(env: Environment, chosen: str | None) -> str:
    """`chosen` is a database, or a folder that holds one. The legacy folder stands for no choice."""
    if chosen and (path := env.absolute(chosen)) != store.legacy_folder(env):
        found = [os.path.join(path, store.DEFAULT_DATABASE) if os.path.isdir(path) else path]
    else:
        found = store.databases(env) or [store.main_database(env)]
    path = max(found, key=_last_written_ns)
    if not os.path.isfile(path) or not os.path.getsize(path):
        hint = "Start `opencode` once, so that it creates its database."
        raise SessionsError(Code.STORE_MISSING, f"OpenCode has no database at {path}", hint)
    return path


def _last_written_ns(path: str) -> int:
    existing = (os.stat(each) for each in (path, path + "-wal") if os.path.exists(each))
    return max((status.st_mtime_ns for status in existing if status.st_size), default=0)


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    path, ids, now_ms = destination.root, Ids(env), env.now_ms()
    layout = installation.layout_in_use(env, path)
    project = projects.project_of(env, draft.workspace, layout)
    target = _target(ids.session(), ids, destination, draft.workspace, project.root)
    times = [turn.time_ms or now_ms for message in draft.messages for turn in message.turns()]
    session: Row = {
        "project_id": project.id,
        "slug": target.id.removeprefix("ses_")[-14:].lower(),
        "directory": projects.column_spelling(draft.workspace),
        "path": project.path_of(draft.workspace),
        "title": draft.title,
        "version": provenance.KEY,
        "metadata": encoded({provenance.KEY: Origin(target.id, lineage=target.id, copied_from=draft.copied_from)}),
        "model": _model_column(destination),
        "time_created": min(times, default=now_ms),
        "time_updated": max(times, default=now_ms),
    }
    with sqlite.reading(path) as database:
        session = writable.known_columns(database, layout.sessions, session)
    rows: list[RowChange] = [project.row(now_ms), InsertRow(layout.sessions, {"id": target.id}, session, watched=())]
    rows += _message_rows(layout, target, draft, stored_seq=None)
    return _written(path, target, rows, f'OpenCode: add the conversation "{draft.title}"', is_new=True)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    if not store.is_in_database(target):
        message = f"{target.id} is not in OpenCode's database, so OpenCode cannot go on with it."
        raise SessionsError(Code.UNSUPPORTED, message, _NEW_COPY_HINT)
    path, layout = target.path, installation.layout_in_use(env, target.path)
    with sqlite.reading(path) as database:
        writable.require_known_schema(database, path, [layout])
        row = _row_to_continue(database, target, layout)
        directory = schema.text(row["directory"])
        place = _target(target.id, Ids(env), destination, directory, projects.repository_root(directory) or "/")
        place.earliest_ms = schema.last_message_ms(database, layout, target.id) + 1
        stored_seq = None
        if layout is V1:
            place.last_prompt_id = _last_prompt_id(database, target.id)
        else:
            stored_seq = database.execute("SELECT seq FROM event_sequence WHERE aggregate_id = ?", (target.id,)).get
            highest = database.execute("SELECT max(seq) FROM session_message WHERE session_id = ?", (target.id,)).get
            place.last_seq = max(number(stored_seq), number(highest))
    new: Row = {"time_updated": max(env.now_ms(), number(row["time_updated"]) + 1)}
    if destination.model and "model" in row:
        new["model"] = _model_column(destination)
    rows = _message_rows(layout, place, draft, stored_seq)
    rows.append(UpdateRow(layout.sessions, {"id": target.id}, {name: row[name] for name in new}, new))
    written = _written(path, place, rows, f"OpenCode: add {len(draft.messages)} messages to {target.id}", is_new=False)
    earlier_model = InDatabase(path, target.id).session.model
    if destination.model and earlier_model not in (None, destination.model):
        warning = f"This conversation last ran on {earlier_model} and now resumes on {destination.model}."
        written.changes.warnings.append(f"{warning} Pick the model in OpenCode to go back.")
    return written


def _row_to_continue(database: Database, target: Source, layout: Layout) -> Row:
    copies = schema.session_rows(database, target.id)
    if not copies:
        raise schema.missing_conversation(target.path, target.id)
    live = schema.live_layout(database, copies)
    if layout not in copies or (live is not layout and _turn_ids(target, live) != _turn_ids(target, layout)):
        message = f"{target.id} is as OpenCode {live.line}.x left it, which the installed {layout.line}.x does not see."
        raise SessionsError(Code.UNSUPPORTED, message, _NEW_COPY_HINT)
    if copies[layout].get("revert"):
        message = f"{target.id} has undone turns, and OpenCode would delete the new ones with them."
        raise SessionsError(Code.UNSUPPORTED, message, f"Redo them or send a prompt there first. {_NEW_COPY_HINT}")
    return copies[layout]


def _turn_ids(source: Source, layout: Layout) -> list[str]:
    conversation = OpenCodeConversation(InDatabase(source.path, source.id, layout), os.path.dirname(source.path))
    return [turn.id for turn in conversation.history(brief=True) if turn.kind not in UNNUMBERED]


def _last_prompt_id(database: Database, session_id: str) -> str | None:
    is_prompt = "session_id = ? AND iif(json_valid(data), data ->> 'role', '') = 'user'"
    rows = schema.select(database, "message", f"{is_prompt} ORDER BY time_created DESC, id DESC LIMIT 1", session_id)
    return rows[0]["id"] if rows else None


def _target(session_id: str, ids: Ids, destination: Destination, directory: str, root: str) -> Target:
    # Messages name the person's own model: nothing of the source's provider comes along.
    provider, model = models.split(destination.model or f"{provenance.KEY}/imported")
    return Target(id=session_id, ids=ids, directory=directory, root=root, provider=provider, model=model)


def _model_column(destination: Destination) -> str | None:
    if not destination.model:
        return None
    provider, model = models.split(destination.model)
    return encoded({"id": model, "providerID": provider})


def _message_rows(layout: Layout, target: Target, draft: Draft, stored_seq: int | None) -> list[RowChange]:
    if layout is not V2:
        return list(encode.v1_rows(target, draft.messages))
    rows: list[RowChange] = list(encode.v2_rows(target, draft.messages))
    # 2.x numbers its next message from this row, and hangs where that number is taken.
    key, sequence = {"aggregate_id": target.id}, {"seq": target.last_seq}
    if stored_seq is None:
        return [*rows, InsertRow("event_sequence", key, sequence, watched=())]
    return [*rows, UpdateRow("event_sequence", key, {"seq": stored_seq}, sequence)]


def _written(path: str, target: Target, rows: list[RowChange], summary: str, is_new: bool) -> Written:
    touched = Touched(agent=store.NAME, root=path, id=target.id, workspace=target.directory, is_new=is_new)
    changes = Changes(steps=[ChangeRows(path, tuple(rows))], touched=[touched], summary=[summary])
    return Written(id=target.id, path=path, changes=changes)
