"""Planning a hand-off: the event log, as Kimi Code's own steps, then the state by which it is listed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from sessionferry.agents.kimi import parts, records, settings
from sessionferry.agents.kimi.records import TOOLS
from sessionferry.agents.kimi.store import AGENTS, MAIN, STATE, WIRE, folder_of_wire, root_of, roots
from sessionferry.agents.kit import provenance
from sessionferry.agents.writing import Destination, Draft, ImageLimits, Prompt, Reply, Written, appended, room_in
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import INJECTED, USER, Source, Todo, ToolCall, Turn
from sessionferry.notices import Notice, notice
from sessionferry.storage.decoding import ANY, Damage, list_at, number_at, table_at
from sessionferry.storage.jsonl import encode_lines, lines

Json = dict[str, Any]


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    if not os.path.isdir(root := root_of(env)):
        hint = "Start Kimi Code once, then try again."
        raise failure(Code.STORE_MISSING, "kimi_never_ran", "Kimi Code has never run here.", hint)
    if store and os.path.realpath(env.absolute(store)) not in map(os.path.realpath, roots(env)):
        template, hint = "{store} is not Kimi Code's store.", "That is {root}"
        raise failure(Code.STORE_MISSING, "kimi_unknown_store", template, hint, store=store, root=root)
    config = settings.load(root)
    alias = None if settings.model_from_variables(env, model) else settings.alias_of(config, model)
    described = table_at(config, "models", alias or "")
    window, abilities = number_at(described, "max_context_size"), list_at(described, "capabilities")
    return Destination(
        root=root,
        model=alias or model,
        context_tokens=room_in(window) if window > 0 else None,
        default_context_tokens=room_in(262_144),
        images=ImageLimits(count=0) if abilities and "image_in" not in abilities else ImageLimits(),
    )


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    if not (settings.model_from_variables(env, model) or settings.alias_of(settings.load(root), model)):
        template, hint = "Kimi Code has no model {model!r}.", "Add it to {path}, or choose one that is there."
        path = os.path.join(root, settings.CONFIG)
        raise failure(Code.NO_MODEL, "kimi_unknown_model", template, hint, model=model, path=path)


def todo_call(todos: list[Todo]) -> ToolCall:
    return TOOLS.call("TodoList", {"todos": _todo_items(todos)})


def _todo_items(todos: list[Todo]) -> list[Json]:
    return [{"title": each.text, "status": each.status.replace("completed", "done")} for each in todos]


def reason_to_leave(target: Source) -> Notice | None:
    if not folder_of_wire(target.path):
        return notice("kimi_is_retired", "it is in the retired Kimi CLI's store")
    if any(line.strip() and ANY.decode_or(line) is None for _, line in lines(target.path, Damage())):
        return notice("kimi_damaged_log", "it has a damaged line, and Kimi Code would drop all that follows that")
    return None


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    # Kimi Code files a conversation under its folder's real path.
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    root, session_id, turns = destination.root, f"session_{env.new_uuid()}", [*_turns(draft)]
    folder = os.path.join(parts.history_folder(root, workspace), session_id)
    wire = os.path.join(folder, AGENTS, MAIN, WIRE)
    header = {"type": "metadata", "protocol_version": records.PROTOCOL, "created_at": turns[0].time_ms}
    state = {
        "id": session_id,
        "version": 2,
        "cwd": workspace,
        "archived": False,
        "agents": {MAIN: {"homedir": os.path.dirname(wire), "type": "main"}},
        "custom": {records.COPIED_FROM: draft.copied_from} if draft.copied_from else {},
        **({"title": draft.title, "titleKind": "custom"} if draft.title else {}),
        "lastPrompt": next((turn.text[:200] for turn in reversed(turns) if turn.kind is USER), ""),
        "createdAt": turns[0].time_ms,
        "updatedAt": env.now_ms(),
        "isCustomTitle": bool(draft.title),
    }
    changes = Changes(
        steps=[
            CreateFile(wire, encode_lines([header, *_records(env, draft)])),
            CreateFile(os.path.join(folder, STATE), msgspec.json.encode(state)),
            parts.index_mark(root, session_id),
        ],
        touched=[msgspec.structs.replace(parts.touched(root, session_id, workspace), is_new=True)],
        summary=[notice("kimi_create", "Kimi Code: create a conversation in {folder}", folder=workspace)],
    )
    return Written(id=session_id, path=wire, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    workspace = records.workspace_of(parts.own_folder(target)) or draft.workspace
    parts.require_known_protocol(target.path)
    changes = Changes(
        steps=[appended(target.path, os.path.getsize(target.path), _records(env, draft))],
        touched=[parts.touched(target.root, target.id, workspace)],
        summary=[notice("kimi_append", "Kimi Code: add the missing turns to {id}", id=target.id)],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _turns(draft: Draft) -> Iterator[Turn]:
    return (turn for message in draft.messages for turn in message.turns())


def _records(env: Environment, draft: Draft) -> Iterator[Json]:
    """None names a model: with such a record, Kimi Code would go on without a system prompt."""
    for message in draft.messages:
        if isinstance(message, Prompt):
            turn = message.turn
            origin = {"kind": "injection", "variant": provenance.KEY} if turn.kind is INJECTED else {"kind": "user"}
            prompt = {
                "role": "user",
                "content": _content(turn),
                "id": env.new_uuid(),
                "toolCalls": [],
                "origin": origin,
            }
            yield _record(records.MESSAGE, turn, message=prompt)
        else:
            events = _events(env, message, draft.workspace)
            yield from (_record(records.EVENT, turn, event=event) for turn, event in events)
    if draft.todos is not None:
        yield {"type": "tools.update_store", "agentId": MAIN, "key": "todo", "value": _todo_items(draft.todos)}


def _events(env: Environment, reply: Reply, workspace: str) -> Iterator[tuple[Turn, Json]]:
    step, turns = env.new_uuid(), list(reply.turns())
    yield turns[0], {"type": "step.begin", "uuid": step}
    for turn in turns:
        event: Json = {"uuid": env.new_uuid(), "stepUuid": step}
        if turn.call:
            name, given = TOOLS.encode(turn.call, workspace) or (turn.call.name, turn.call.input)
            yield turn, {"type": "tool.call", **event, "toolCallId": turn.call_id, "name": name, "args": given}
        elif turn is reply.text:
            yield turn, {"type": "content.part", **event, "part": {"type": "text", "text": turn.text}}
        else:
            result = {"output": _content(turn) if turn.images else turn.text, "isError": turn.failed}
            yield turn, {"type": "tool.result", **event, "toolCallId": turn.call_id, "result": result}
    yield turns[-1], {"type": "step.end", "uuid": step, "finishReason": "tool_use" if reply.uses else "end_turn"}


def _content(turn: Turn) -> list[Json]:
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in turn.images)
    text = [{"type": "text", "text": turn.text}] if turn.text else []
    return [*text, *({"type": "image_url", "imageUrl": {"url": url}} for url in urls)]


def _record(kind: str, turn: Turn, **payload: Json) -> Json:
    mark = provenance.mark(turn)
    return {"type": kind, "agentId": MAIN, **payload, "time": turn.time_ms} | ({provenance.KEY: mark} if mark else {})
