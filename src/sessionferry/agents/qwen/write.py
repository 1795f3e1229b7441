"""Planning a hand-off. The agent has no index, so one file is all."""

from __future__ import annotations

import os

from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.qwen import AGENT, read, settings
from sessionferry.agents.qwen.parts import Folders
from sessionferry.agents.qwen.records import CALL_MARKS, TOOLS, NewRecords
from sessionferry.agents.qwen.store import CHATS, EARLY_SUFFIX, SUFFIX, root_in_use
from sessionferry.agents.writing import Destination, Draft, Prompt, Reply, ToolUse, Written, appended, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CreateFile
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import INJECTED, Read, Source, Turn
from sessionferry.notices import notice
from sessionferry.storage.jsonl import encode_lines

_USUAL_CONTEXT_WINDOW = 128_000
_OWN_PROMPT_TOKENS = 20_000


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    if not os.path.isdir(root := env.absolute(store) if store else root_in_use(env)):
        hint = "Start `qwen` once, then run the same command again."
        raise failure(Code.STORE_MISSING, "qwen_never_ran", "Qwen Code has no store at {root}", hint, root=root)
    window = settings.Model(env, workspace, model).context_window
    room = max(room_in(window) - _OWN_PROMPT_TOKENS, window // 4) if window else None
    return Destination(
        root=root, model=model, context_tokens=room, default_context_tokens=room_in(_USUAL_CONTEXT_WINDOW)
    )


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    if not settings.Model(env, workspace, model).may_be_served:
        template = "Qwen Code is set up with no provider that has {model}."
        hint = "Check the name, or add it to `modelProviders` in settings.json and choose that provider with /auth."
        raise failure(Code.NO_MODEL, "qwen_unknown_model", template, hint, model=model)


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    session_id = env.new_uuid()
    records = _encoded(NewRecords(env, session_id, workspace, None), draft)
    if draft.copied_from:
        records[0][provenance.COPIED_FROM] = draft.copied_from
    if draft.title:
        records.add_title(draft.title)
    path = os.path.join(Folders(env, destination.root).folder_of(workspace), CHATS, session_id + SUFFIX)
    changes = Changes(
        steps=[CreateFile(path, encode_lines(records))],
        touched=[Touched(agent=AGENT.name, root=destination.root, id=session_id, workspace=workspace, is_new=True)],
        summary=[notice("qwen_create", "Qwen Code: create a conversation in {folder}", folder=workspace)],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    if target.path.endswith(EARLY_SUFFIX):
        raise failure(
            Code.UNSUPPORTED,
            "qwen_early_format",
            "Qwen Code no longer resumes {id}, which an early version wrote.",
            "Add --new to make a new conversation.",
            id=target.id,
        )
    size, existing = os.path.getsize(target.path), read.Transcript(target)
    info, workspace = existing.info, existing.info.workspace or draft.workspace
    records = _encoded(NewRecords(env, target.id, workspace, existing.last_uuid), draft)
    if info.title:  # The picker looks for it near the ends of the file only.
        records.add_title(info.title, "auto" if info.title_source == "ai-title" else "manual")
    changes = Changes(
        steps=[appended(target.path, size, records)],
        touched=[Touched(agent=AGENT.name, root=target.root, id=target.id, workspace=workspace)],
        summary=[notice("qwen_append", "Qwen Code: add the missing turns to {id}", id=target.id)],
    )
    if info.is_archived:
        changes.warnings.append(
            notice("qwen_archived", "{id} is archived in Qwen Code, and resumes once it is unarchived.", id=target.id)
        )
    return Written(id=target.id, path=target.path, changes=changes)


def _encoded(records: NewRecords, draft: Draft) -> NewRecords:
    for message in draft.messages:
        if isinstance(message, Prompt):
            _add_prompt(records, message.turn)
        else:
            _add_reply(records, message, draft.workspace)
    return records


def _add_prompt(records: NewRecords, turn: Turn) -> None:
    fields: genai.Json = {"message": {"role": "user", "parts": genai.encode_prompt(turn)}}
    if turn.kind is INJECTED:  # Then it is drawn as one line, and makes no title.
        fields |= {"subtype": "notification", "systemPayload": {"displayText": "Context from the hand-off"}}
    records.add("user", turn.time_ms, fields | {provenance.KEY: provenance.mark(turn)})


def _add_reply(records: NewRecords, reply: Reply, workspace: str) -> None:
    calls = [_call(use, workspace) for use in reply.uses]
    parts = [*(genai.encode_prompt(reply.text) if reply.text else ()), *({"functionCall": call} for call in calls)]
    marks = [provenance.mark(use.call) for use in reply.uses]
    fields = {provenance.KEY: reply.text and provenance.mark(reply.text), CALL_MARKS: marks if any(marks) else None}
    records.add("assistant", next(reply.turns()).time_ms, {"message": {"role": "model", "parts": parts}, **fields})
    for result, call in zip((use.result for use in reply.uses), calls, strict=True):
        response = genai.encode_response(result, call["name"])
        if result.images:
            response["parts"] = genai.encode_images(result)
        shown = "" if call["name"] == "read_file" and not result.failed else result.text
        outcome = {"callId": result.call_id, "status": "error" if result.failed else "success", "resultDisplay": shown}
        message = {"role": "user", "parts": [{"functionResponse": response}]}
        fields = {provenance.KEY: provenance.mark(result)}
        records.add("tool_result", result.time_ms, {"message": message, "toolCallResult": outcome, **fields})


def _call(use: ToolUse, workspace: str) -> genai.Json:
    call = use.call.call
    assert call
    name, given = TOOLS.encode(call, workspace) or (genai.legal_name(call.name), call.input)
    match call.actions:
        case [Read(_, first)] if first:
            given["offset"] = first - 1
    return {"id": use.call.call_id, "name": name, "args": given}
