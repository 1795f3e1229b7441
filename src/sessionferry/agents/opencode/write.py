"""Writing a conversation into the tables that the installed release reads.

One missing key makes the terminal show an empty conversation, so each record here has all of them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from msgspec import Struct

from sessionferry.agents.kit import locality, provenance, sql
from sessionferry.agents.kit.tools import ToolTable
from sessionferry.agents.opencode import projects, schema, settings, store
from sessionferry.agents.opencode.parts import require_database
from sessionferry.agents.opencode.program import layout_in_use
from sessionferry.agents.opencode.read import OpenCodeConversation
from sessionferry.agents.opencode.records import TOOLS, TOOLS_V2, Origin, encode
from sessionferry.agents.opencode.schema import V1, Ids, Layout
from sessionferry.agents.opencode.stored import InDatabase
from sessionferry.agents.writing import Destination, Draft, ImageLimits, Message, Prompt, Reply, ToolUse, Written
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import InsertRow, RowChange, UpdateRow
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import FILLER, INJECTED, UNNUMBERED, Edit, Image, Shell, Source, Todo, ToolCall, Turn, Write
from sessionferry.notices import Notice, notice
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import number_at, text_at
from sessionferry.storage.sqlite import Database, Row

Json = dict[str, Any]

_AGENT = "build"
_DEFAULT_CONTEXT_TOKENS = 100_000
_DEFAULT_LOCAL_CONTEXT_TOKENS = 16_000
"""What a window of 32,000 tokens leaves for history."""
# Any more tokens, and the agent may compact the conversation as soon as it is resumed.
_NO_USAGE: Json = {"cost": 0, "tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}}
_TODO_KEY = ("session_id", "position")
_TODO_COLUMNS = {*_TODO_KEY, "content", "status", "priority", "time_created", "time_updated"}
# The terminal draws these from their input and metadata, and shows a call of another shape as still running.
_SPECIALLY_DRAWN = frozenset(
    {"bash", "shell", "read", "write", "edit", "apply_patch", "patch", "todowrite", "question"}
)


class Target(Struct, kw_only=True):
    """The conversation that is written to, and where it stands so far."""

    id: str
    ids: Ids
    directory: str
    root: str
    provider: str
    model: str
    earliest_ms: int = 0
    last_prompt_id: str | None = None
    last_seq: int = 0

    def time_of(self, message: Message) -> int:
        return max(next(message.turns()).time_ms or 0, self.earliest_ms)

    def row(self, table: str, row_id: str, time_ms: int, data: Json, **columns: object) -> InsertRow:
        values = {"session_id": self.id, "time_created": time_ms, "time_updated": time_ms, "data": encode(data)}
        return InsertRow(table, {"id": row_id}, values | columns, watched=())


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    path = _database(env, store)
    layout = layout_in_use(env, path)
    with sqlite.reading(path) as database:
        schema.require_known_schema(database, path, [layout])
    config = settings.load(env, workspace)
    model, guesses = settings.default_model(env, config, path, layout) if model is None else (_checked(model), [])
    if model:
        is_local = locality.is_local(settings.endpoint(config, model))
        return Destination(
            root=path,
            model=model,
            context_tokens=settings.room_for_history(env, config, model),
            default_context_tokens=_DEFAULT_LOCAL_CONTEXT_TOKENS if is_local else _DEFAULT_CONTEXT_TOKENS,
            images=ImageLimits() if settings.takes_images(config, model) else ImageLimits(count=0),
            takes_todo_call=layout is V1,
            warnings=[*guesses],
        )
    if layout is V1:  # It resumes on the model that the conversation names, and never on a default.
        hint = "Name one with `--model PROVIDER/MODEL`, or set `model` in opencode.json."
        raise failure(Code.NO_MODEL, "opencode_no_model", "OpenCode has no model to resume the copy on.", hint)
    hint = "Choose with `--model`."
    warning = notice("opencode_picks_model", "OpenCode's configuration names no model, so it will pick one.", hint)
    return Destination(
        root=path, default_context_tokens=_DEFAULT_CONTEXT_TOKENS, takes_todo_call=False, warnings=[warning]
    )


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    settings.require_available(env, settings.load(env, workspace), root, layout_in_use(env, root), model)


def _checked(model: str) -> str:
    if not all(settings.split_model(model)):
        hint = "Write it as `--model ollama/qwen3`; `opencode models` lists them."
        raise failure(
            Code.USAGE, "opencode_bad_model", "'{model}' is not of the form PROVIDER/MODEL.", hint, model=model
        )
    return model


def _database(env: Environment, chosen: str | None) -> str:
    """`chosen` is a database, or a folder that holds one. The legacy folder stands for no choice."""
    if chosen and (path := env.absolute(chosen)) != store.legacy_folder(env):
        found = [os.path.join(path, store.DEFAULT_DATABASE) if os.path.isdir(path) else path]
    else:
        found = store.databases(env) or [store.main_database(env)]
    path = max(found, key=_last_written_ns)
    if not os.path.isfile(path) or not os.path.getsize(path):
        hint = "Start `opencode` once, so that it creates its database."
        raise failure(Code.STORE_MISSING, "opencode_no_database", "OpenCode has no database at {path}", hint, path=path)
    return path


def _last_written_ns(path: str) -> int:
    existing = (os.stat(each) for each in (path, path + "-wal") if os.path.exists(each))
    return max((status.st_mtime_ns for status in existing if status.st_size), default=0)


def todo_call(todos: list[Todo]) -> ToolCall:
    items = [{"content": each.text, "status": each.status, "priority": "medium"} for each in todos]
    return ToolCall("todowrite", {"todos": items})


def _todo_rows(path: str, layout: Layout, session_id: str, todos: list[Todo] | None, now_ms: int) -> list[RowChange]:
    """The list that 1.x shows beside the conversation. 2.x has none."""
    if todos is None or layout is not V1:
        return []
    with sqlite.reading(path) as database:
        if set(sqlite.columns(database, "todo")) != _TODO_COLUMNS:
            return []
        stored = {row["position"]: row for row in sql.rows_with(database, "todo", "session_id", [session_id])}
    rows: list[RowChange] = []
    for position, item in enumerate(todo_call(todos).input["todos"]):
        if old := stored.pop(position, None):
            rows += sql.updates("todo", old, _TODO_KEY, item)
        else:
            times = {"time_created": now_ms, "time_updated": now_ms}
            rows.append(InsertRow("todo", {"session_id": session_id, "position": position}, item | times, watched=()))
    return rows + [sql.deletion("todo", row, _TODO_KEY) for row in stored.values()]


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    path, ids, now_ms = destination.root, Ids(env), env.now_ms()
    layout = layout_in_use(env, path)
    project = projects.project_of(env, draft.workspace, layout)
    target = _target(ids.session(), ids, destination, draft.workspace, project.root)
    times = [turn.time_ms or now_ms for message in draft.messages for turn in message.turns()]
    session: Row = {
        "project_id": project.id,
        "slug": target.id.removeprefix("ses_")[-14:].lower(),
        "directory": projects.as_in_columns(draft.workspace),
        "path": project.path_of(draft.workspace),
        "title": draft.title,
        "version": provenance.KEY,
        "metadata": encode({provenance.KEY: Origin(target.id, lineage=target.id, copied_from=draft.copied_from)}),
        "model": _model_column(destination),
        "time_created": min(times, default=now_ms),
        "time_updated": max(times, default=now_ms),
    }
    with sqlite.reading(path) as database:
        session = sql.known_columns(database, layout.sessions, session)
    rows: list[RowChange] = [project.row(now_ms), InsertRow(layout.sessions, {"id": target.id}, session, watched=())]
    rows += _message_rows(layout, target, draft, stored_seq=None)
    rows += _todo_rows(path, layout, target.id, draft.todos, now_ms)
    summary = notice("opencode_add", 'OpenCode: add the conversation "{title}"', title=draft.title)
    return _written(path, target, rows, summary, is_new=True)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    require_database(target)
    path, layout = target.path, layout_in_use(env, target.path)
    with sqlite.reading(path) as database:
        schema.require_known_schema(database, path, [layout])
        row = _row_to_continue(database, target, layout)
        directory = text_at(row, "directory")
        place = _target(target.id, Ids(env), destination, directory, projects.repository_root(directory) or "/")
        place.earliest_ms = schema.last_message_ms(database, layout, target.id) + 1
        stored_seq = None
        if layout is V1:
            place.last_prompt_id = _last_prompt_id(database, target.id)
        else:
            stored_seq = database.execute("SELECT seq FROM event_sequence WHERE aggregate_id = ?", (target.id,)).get
            highest = database.execute("SELECT max(seq) FROM session_message WHERE session_id = ?", (target.id,)).get
            place.last_seq = max(number_at(stored_seq), number_at(highest))
    new: Row = {"time_updated": max(env.now_ms(), number_at(row, "time_updated") + 1)}
    if destination.model:
        new["model"] = _model_column(destination)
    rows = _message_rows(layout, place, draft, stored_seq)
    rows += _todo_rows(path, layout, target.id, draft.todos, env.now_ms())
    rows += sql.updates(layout.sessions, row, ["id"], new)
    summary = notice(
        "opencode_append", "OpenCode: add {count:message} to {id}", count=len(draft.messages), id=target.id
    )
    written = _written(path, place, rows, summary, is_new=False)
    earlier = InDatabase(path, target.id).session.model
    if destination.model and earlier not in (None, destination.model):
        warning = notice(
            "opencode_model_changes",
            "This conversation last ran on {earlier} and now resumes on {model}.",
            "Pick the model in OpenCode to go back.",
            earlier=earlier,
            model=destination.model,
        )
        written.changes.warnings.append(warning)
    return written


def _row_to_continue(database: Database, target: Source, layout: Layout) -> Row:
    copies = schema.session_rows(database, target.id)
    live = schema.live_layout(database, copies)
    if layout not in copies or (live is not layout and _turn_ids(target, live) != _turn_ids(target, layout)):
        raise failure(
            Code.UNSUPPORTED,
            "opencode_other_line",
            "{id} is as OpenCode {line}.x left it, which the installed {installed}.x does not see.",
            "Use `--new` to hand off into a new conversation.",
            id=target.id,
            line=live.line,
            installed=layout.line,
        )
    if copies[layout].get("revert"):
        raise failure(
            Code.UNSUPPORTED,
            "opencode_has_undone_turns",
            "{id} has undone turns, and OpenCode would delete the new ones with them.",
            "Redo them or send a prompt there first. Use `--new` to hand off into a new conversation.",
            id=target.id,
        )
    return copies[layout]


def _turn_ids(source: Source, layout: Layout) -> list[str]:
    conversation = OpenCodeConversation(InDatabase(source.path, source.id, layout), store.Facts())
    return [turn.id for turn in conversation.history() if turn.kind not in UNNUMBERED]


def _last_prompt_id(database: Database, session_id: str) -> str | None:
    is_prompt = "session_id = ? AND iif(json_valid(data), data ->> 'role', '') = 'user'"
    rows = sqlite.select(database, "message", f"{is_prompt} ORDER BY time_created DESC, id DESC LIMIT 1", session_id)
    return rows[0]["id"] if rows else None


def _target(session_id: str, ids: Ids, destination: Destination, directory: str, root: str) -> Target:
    # Messages name the person's own model: nothing of the source's provider comes along.
    provider, model = settings.split_model(destination.model or f"{provenance.KEY}/imported")
    return Target(id=session_id, ids=ids, directory=directory, root=root, provider=provider, model=model)


def _model_column(destination: Destination) -> str | None:
    if not destination.model:
        return None
    provider, model = settings.split_model(destination.model)
    return encode({"id": model, "providerID": provider})


def _message_rows(layout: Layout, target: Target, draft: Draft, stored_seq: int | None) -> list[RowChange]:
    if layout is V1:
        return list(_v1_rows(target, draft.messages))
    rows: list[RowChange] = list(_v2_rows(target, draft.messages))
    # 2.x numbers its next message from this row, and hangs where that number is taken.
    key, sequence = {"aggregate_id": target.id}, {"seq": target.last_seq}
    if stored_seq is None:
        return [*rows, InsertRow("event_sequence", key, sequence, watched=())]
    return [*rows, UpdateRow("event_sequence", key, {"seq": stored_seq}, sequence)]


def _written(path: str, target: Target, rows: list[RowChange], summary: Notice, is_new: bool) -> Written:
    touched = Touched(agent=store.NAME, root=path, id=target.id, workspace=target.directory, is_new=is_new)
    changes = Changes(steps=sql.transaction(path, rows), touched=[touched], summary=[summary])
    return Written(id=target.id, path=path, changes=changes)


def _v1_rows(target: Target, messages: list[Message]) -> Iterator[InsertRow]:
    for message in messages:
        message_id, time_ms = target.ids.message(), target.time_of(message)
        if isinstance(message, Prompt):
            target.last_prompt_id = message_id
            model = {"providerID": target.provider, "modelID": target.model}
            data = {"role": "user", "time": {"created": time_ms}, "agent": _AGENT, "model": model}
            parts = _v1_prompt_parts(message.turn)
        else:
            data = _v1_reply(target, message, message_id, time_ms)
            parts = [_v1_text(message.text)] if message.text else []
            parts += [_v1_tool(target, use, message_id) for use in message.uses]
        yield target.row("message", message_id, time_ms, data)
        for part in parts:
            yield target.row("part", target.ids.part(), time_ms, part, message_id=message_id)


def _v1_prompt_parts(turn: Turn) -> list[Json]:
    # Without words the part only carries the mark, and the model is not sent it.
    words = _v1_text(turn) | ({} if turn.text.strip() else {"ignored": True})
    if turn.kind is INJECTED:  # The model gets it, and the screen does not.
        words["synthetic"] = True
    return [words, *map(_v1_file, turn.images)]


def _v1_reply(target: Target, reply: Reply, message_id: str, time_ms: int) -> Json:
    return {
        "role": "assistant",
        "time": _reply_times(reply, time_ms),
        "parentID": target.last_prompt_id or message_id,
        "providerID": target.provider,
        "modelID": target.model,
        "mode": _AGENT,
        "agent": _AGENT,
        "path": {"cwd": target.directory, "root": target.root},
        "finish": _finish(reply),
        **_NO_USAGE,
    }


def _v1_text(turn: Turn) -> Json:
    return {"type": "text", "text": turn.text} | _text_metadata(turn)


def _v1_file(image: Image) -> Json:
    return {"type": "file", "mime": image.media_type, "url": _data_url(image)}


def _v1_tool(target: Target, use: ToolUse, message_id: str) -> Json:
    call, result = _call(use), use.result
    name, given = _name_and_input(call, TOOLS)
    metadata = _tool_metadata(use)
    if use.call.origin == FILLER:  # Our own `todo_call`, which the terminal draws from its metadata.
        name, metadata = call.name, metadata | given
    match call.actions:
        case (Shell(),):
            metadata["output"] = result.text  # The terminal draws only this copy.
        case (Edit() as edit,):
            metadata["diff"] = _diff(edit)
        case (Write(),):
            metadata["diagnostics"] = {}  # Without it the terminal leaves out the content.
    state: Json = {"input": given, "metadata": metadata, "time": {"start": use.call.time_ms, "end": result.time_ms}}
    if _is_error(use):
        state |= {"status": "error", "error": result.text}
    else:
        state |= {"status": "completed", "output": result.text, "title": ""}
    if result.images:
        owner = {"sessionID": target.id, "messageID": message_id}
        state["attachments"] = [_v1_file(image) | owner | {"id": target.ids.part()} for image in result.images]
    return {"type": "tool", "callID": use.call.call_id, "tool": name, "state": state}


def _v2_rows(target: Target, messages: list[Message]) -> Iterator[InsertRow]:
    for message in messages:
        time_ms = target.time_of(message)
        if isinstance(message, Prompt) and message.turn.kind is INJECTED and not message.turn.images:
            kind, data = (
                "synthetic",
                {"time": {"created": time_ms}, "text": message.turn.text} | _text_metadata(message.turn),
            )
        elif isinstance(message, Prompt):
            kind, data = "user", _v2_prompt(message.turn, time_ms)
        else:
            kind, data = "assistant", _v2_reply(target, message, time_ms)
        yield _v2_row(target, kind, time_ms, data)
        # Without this row the terminal counts the next turn's duration from the start of the conversation.
        if message is messages[-1] or data.get("finish") == "stop":
            yield _v2_row(target, "idle", time_ms, {"time": {"created": time_ms}, "outcome": "succeeded"})


def _v2_row(target: Target, kind: str, time_ms: int, data: Json) -> InsertRow:
    target.last_seq += 1
    return target.row("session_message", target.ids.message(), time_ms, data, type=kind, seq=target.last_seq)


def _v2_prompt(turn: Turn, time_ms: int) -> Json:
    files = [{"data": _padded(image), "mime": image.media_type, "source": {"type": "inline"}} for image in turn.images]
    return {"time": {"created": time_ms}, "text": turn.text, "files": files} | _text_metadata(turn)


def _v2_reply(target: Target, reply: Reply, time_ms: int) -> Json:
    content = [{"type": "text", "text": reply.text.text}] if reply.text else []
    return {
        "time": _reply_times(reply, time_ms),
        "agent": _AGENT,
        "model": {"id": target.model, "providerID": target.provider},
        "content": [*content, *map(_v2_tool, reply.uses)],
        "finish": _finish(reply),
        **_NO_USAGE,
        **(_text_metadata(reply.text) if reply.text else {}),
    }


def _v2_tool(use: ToolUse) -> Json:
    call, result = _call(use), use.result
    name, given = _name_and_input(call, TOOLS_V2)
    metadata = _tool_metadata(use)
    match call.actions:
        case (Edit() as edit,):
            counts = {"additions": len(edit.new.splitlines()), "deletions": len(edit.old.splitlines())}
            metadata["files"] = [{"file": edit.path, "patch": _diff(edit), "status": "modified", **counts}]
    state: Json = {"input": given, "metadata": metadata}
    if _is_error(use):
        state |= {"status": "error", "error": {"type": "tool.execution", "message": result.text}}
    else:
        files = [{"type": "file", "uri": _data_url(image), "mime": image.media_type} for image in result.images]
        state |= {"status": "completed", "content": [{"type": "text", "text": result.text}, *files]}
    times = {"created": use.call.time_ms, "completed": result.time_ms}
    return {"type": "tool", "id": use.call.call_id, "name": name, "state": state, "time": times}


def _call(use: ToolUse) -> ToolCall:
    assert use.call.call
    return use.call.call


def _name_and_input(call: ToolCall, tools: ToolTable) -> tuple[str, Json]:
    foreign_name = f"imported_{call.name}" if call.name in _SPECIALLY_DRAWN else call.name
    return tools.encode(call, workspace="") or (foreign_name, call.input)


def _is_error(use: ToolUse) -> bool:
    """A failing command counts as completed, with an exit status. So must a result with images: an error has none."""
    is_command = any(isinstance(action, Shell) for action in _call(use).actions)
    return use.result.failed and not (is_command or use.result.images)


def _text_metadata(turn: Turn) -> Json:
    marks = _marks(text=provenance.mark(turn), skill=turn.origin and turn.skill)
    return {"metadata": marks} if marks else {}


def _tool_metadata(use: ToolUse) -> Json:
    metadata = _marks(call=provenance.mark(use.call), result=provenance.mark(use.result))
    return metadata | ({"exit": 1} if use.result.failed and not _is_error(use) else {})


def _marks(**marks: str | None) -> Json:
    """Nested, because 1.x passes a text's metadata to the provider as options, and fails on a flat one."""
    present = {slot: mark for slot, mark in marks.items() if mark}
    return {provenance.KEY: present} if present else {}


def _reply_times(reply: Reply, time_ms: int) -> Json:
    return {"created": time_ms, "completed": max(time_ms, *(turn.time_ms or 0 for turn in reply.turns()))}


def _finish(reply: Reply) -> str:
    return "tool-calls" if reply.uses else "stop"


def _diff(edit: Edit) -> str:
    lines = unified_diff(edit.old.splitlines(), edit.new.splitlines(), edit.path, edit.path, lineterm="")
    return "".join(line + "\n" for line in lines)


def _data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def _padded(image: Image) -> str:
    """2.x refuses a whole conversation over base64 that has line breaks or lacks its padding."""
    data = "".join(image.base64.split())
    return data + "=" * (-len(data) % 4)
