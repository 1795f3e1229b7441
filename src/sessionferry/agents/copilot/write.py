"""From a draft to events. Copilot refuses a whole file for an id that is no UUID, or a reply without `messageId`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from sessionferry import paths
from sessionferry.agents.copilot import AGENT, metadata, read, store, todos
from sessionferry.agents.copilot.parts import VERSION, require_known_version
from sessionferry.agents.copilot.records import TOOLS
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.locality import sounds_local
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Destination, Draft, Prompt, Reply, Written, appended, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CreateFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Kind, Read, Source, ToolCall, Turn
from sessionferry.notices import notice
from sessionferry.storage.jsonl import encode_lines

Json = dict[str, Any]


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    """A model is only ever passed on the command line: one in the events would outrank the person's settings."""
    found = Destination(root=_chosen_root(env, store), model=model, default_context_tokens=room_in(128_000))
    if (limit := env.variables.get("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "")).isdecimal():
        found.context_tokens = room_in(int(limit))
    return found


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    if ("/" in model or sounds_local(model)) and not env.variables.get("COPILOT_PROVIDER_BASE_URL"):
        template = "Copilot CLI would ask GitHub for {model}, which is no model of theirs."
        hint = "Check the name, or set COPILOT_PROVIDER_BASE_URL to a server that has it."
        raise failure(Code.NO_MODEL, "copilot_foreign_model", template, hint, model=model)


def _chosen_root(env: Environment, chosen: str | None) -> str:
    if not os.path.isdir(root := store.root_of(env)):
        hint = "Start Copilot CLI once, then try again."
        raise failure(Code.STORE_MISSING, "copilot_never_ran", "Copilot CLI has never run here.", hint)
    if chosen and not paths.is_same(os.path.realpath(env.absolute(chosen)), os.path.realpath(root)):
        message, hint = "{store} is not Copilot CLI's store.", "Its store is {root}. COPILOT_HOME names another."
        raise failure(Code.STORE_MISSING, "copilot_unknown_store", message, hint, store=chosen, root=root)
    return root


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    session_id, now = env.new_uuid(), iso(env.now_ms())
    first = next((turn for message in draft.messages for turn in message.turns()), None)
    started = iso(first.time_ms) if first and first.time_ms else now
    start = {"sessionId": session_id, "version": VERSION, "producer": "sessionferry", "copilotVersion": "0"}
    start |= {"startTime": started, "context": {"cwd": workspace}}
    events = _Events(env, None)
    events.add(
        "session.start", start | {provenance.COPIED_FROM: draft.copied_from} if draft.copied_from else start, at=started
    )
    events.add_draft(draft)
    values: Json = {"id": session_id, "cwd": workspace, "created_at": started, "updated_at": now}
    values |= {"name": draft.title, "user_named": True} if draft.title else {}
    folder = os.path.join(destination.root, store.SESSIONS, session_id)
    transcript = CreateFile(os.path.join(folder, store.EVENTS), encode_lines(events.all))
    listing = CreateFile(os.path.join(folder, store.METADATA), metadata.encode(values))
    changes = Changes(
        steps=[*_plan_todos(env, folder, draft), listing, transcript],
        touched=[Touched(agent=AGENT.name, root=destination.root, id=session_id, workspace=workspace, is_new=True)],
        summary=[notice("copilot_create", "Copilot CLI: create a conversation in {folder}", folder=workspace)],
    )
    return Written(id=session_id, path=transcript.path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    require_known_version(target.path)
    size, existing = os.path.getsize(target.path), read.open(target)
    events = _Events(env, existing.last_id)
    events.add_draft(draft)
    addition = appended(target.path, size, events.all)
    changes = Changes(
        steps=[addition, *_plan_todos(env, store.folder_of(target.path), draft)],
        touched=[Touched(agent=AGENT.name, root=target.root, id=target.id, workspace=existing.info.workspace)],
        summary=[notice("copilot_append", "Copilot CLI: add the missing turns to {id}", id=target.id)],
    )
    return Written(id=target.id, path=target.path, changes=changes)


def _plan_todos(env: Environment, folder: str | None, draft: Draft) -> list[Step]:
    return todos.plan(folder, draft.todos, env.random_bytes(3).hex()) if folder and draft.todos is not None else []


class _Events:
    def __init__(self, env: Environment, parent_id: str | None) -> None:
        self.all: list[Json] = []
        self._env, self._parent_id = env, parent_id

    def add_draft(self, draft: Draft) -> None:
        for message in draft.messages:
            if isinstance(message, Prompt):
                self._add_prompt(message.turn)
            else:
                self._add_reply(message, draft.workspace)

    def add(self, event_type: str, data: Json, turns: Sequence[Turn] = (), at: str | None = None) -> None:
        time = at or iso(turns[0].time_ms or self._env.now_ms())
        event: Json = {"type": event_type, "data": data, "id": self._env.new_uuid(), "timestamp": time}
        event["parentId"] = self._parent_id
        if any(marks := list(map(provenance.mark, turns))):
            event[provenance.KEY] = marks
        self.all.append(event)
        self._parent_id = event["id"]

    def _add_prompt(self, turn: Turn) -> None:
        data: Json = {"content": turn.text}
        if turn.images:
            data["attachments"] = _images(turn, "blob")
        if turn.kind is Kind.INJECTED:
            data["source"] = "system"  # Sent, and not drawn.
        self.add("user.message", data, [turn])

    def _add_reply(self, reply: Reply, workspace: str) -> None:
        calls = [_call(use.call.call, use.call.call_id, workspace) for use in reply.uses if use.call.call]
        data = {"messageId": self._env.new_uuid(), "content": reply.text.text if reply.text else ""}
        turns = [*filter(None, [reply.text]), *(use.call for use in reply.uses)]
        self.add("assistant.message", data | {"toolRequests": calls}, turns)
        for call in calls:  # The screen draws a call from this one.
            started = {"toolCallId": call["toolCallId"], "toolName": call["name"], "arguments": call["arguments"]}
            self.add("tool.execution_start", started, at=self.all[-1]["timestamp"])
        for result in (use.result for use in reply.uses):
            outcome: Json = {"toolCallId": result.call_id, "success": not result.failed}
            if result.failed:
                outcome["error"] = {"message": result.text}
            if result.images or not result.failed:
                images = {"binaryResultsForLlm": _images(result, "image")} if result.images else {}
                outcome["result"] = {"content": result.text, **images}
            self.add("tool.execution_complete", outcome, [result])


def _images(turn: Turn, kind: str) -> list[Json]:
    return [{"type": kind, "data": image.base64, "mimeType": image.media_type} for image in turn.images]


def _call(call: ToolCall, call_id: str, workspace: str) -> Json:
    name, given = TOOLS.encode(call, workspace) or (call.name, call.input)
    match call.actions:
        case [Read(first_line=first, line_count=count)] if first or count:
            given["view_range"] = [first or 1, (first or 1) + count - 1 if count else -1]
    return {"toolCallId": call_id, "name": name, "arguments": given, "type": "function"}
