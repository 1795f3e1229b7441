"""Planning a hand-off: the project folder's marker, then the log.

The agent deletes a log whose `lastUpdated` is old, and with it every log whose name ends in the same eight characters.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry.agents.gemini import AGENT, program, read
from sessionferry.agents.gemini.log import is_document
from sessionferry.agents.gemini.parts import Folders, is_taken, transcripts_of
from sessionferry.agents.gemini.records import DROPPED, RESULT_MARK, SHIELD, TOOLS, used_at
from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.kit.genai import Json
from sessionferry.agents.kit.hashed_folders import project_hash
from sessionferry.agents.kit.locality import sounds_local
from sessionferry.agents.kit.project_copies import document_patches
from sessionferry.agents.kit.times import iso
from sessionferry.agents.writing import Destination, Draft, Prompt, Reply, ToolUse, Written, room_in
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, CreateFile, PatchFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import INJECTED, Edit, Read, Source, Todo, ToolCall, Turn
from sessionferry.notices import notice
from sessionferry.storage.decoding import ANY, list_at, table_at
from sessionferry.storage.jsonl import encode_lines, line_break_after

_CONTEXT_WINDOW = 1_048_576
_DISPLAY_NAMES = {genai.SHELL_TOOL: "Shell", "read_file": "ReadFile", "write_file": "WriteFile", "replace": "Edit"}


def destination(env: Environment, workspace: str, store: str | None, model: str | None) -> Destination:
    root = env.absolute(store) if store else program.root_in_use(env)
    if not os.path.isdir(root):
        hint = "Start `gemini` once, then run the same command again."
        raise failure(Code.STORE_MISSING, "gemini_never_ran", "Gemini CLI has no store at {root}", hint, root=root)
    return Destination(root=root, model=model, default_context_tokens=room_in(_CONTEXT_WINDOW))


def require_model(env: Environment, root: str, workspace: str, model: str) -> None:
    name = re.sub(r"^(?:google|models|tunedModels)/", "", model)
    if ("/" in name or sounds_local(name)) and not program.may_have_other_models(env, workspace):
        template = "Gemini CLI would ask Google for {model}, which is no model of theirs."
        hint = "Check the name, or set GOOGLE_GEMINI_BASE_URL to a server that has it."
        raise failure(Code.NO_MODEL, "gemini_foreign_model", template, hint, model=model)


def todo_call(todos: list[Todo]) -> ToolCall | None:
    return TOOLS.call("write_todos", {"todos": [{"description": each.text, "status": each.status} for each in todos]})


def plan_new(env: Environment, destination: Destination, draft: Draft) -> Written:
    workspace = os.path.realpath(draft.workspace) if os.path.isdir(draft.workspace) else draft.workspace
    folders = Folders(env, destination.root)
    chats, session_id = os.path.join(folders.folder_of(workspace), "chats"), env.new_uuid()
    while is_taken(chats, session_id):
        session_id = env.new_uuid()
    messages = list(_messages(env, draft))
    header = {
        "sessionId": session_id,
        "projectHash": project_hash(workspace),
        "startTime": messages[0]["timestamp"],
        "lastUpdated": iso(env.now_ms()),
        "kind": "main",
        "summary": draft.title,
        provenance.COPIED_FROM: draft.copied_from,
    }
    path = os.path.join(chats, f"session-{iso(env.now_ms())[:16].replace(':', '-')}-{session_id[:8]}.jsonl")
    changes = Changes(
        steps=[*folders.claim(workspace), CreateFile(path, encode_lines([_given(header), *messages]))],
        touched=[Touched(agent=AGENT.name, root=destination.root, id=session_id, workspace=workspace, is_new=True)],
        summary=[notice("gemini_create", "Gemini CLI: create a conversation in {folder}", folder=workspace)],
    )
    return Written(id=session_id, path=path, changes=changes)


def plan_append(env: Environment, destination: Destination, target: Source, draft: Draft) -> Written:
    workspace, now = read.open(target).info.workspace or draft.workspace, env.now_ms()
    folders = Folders(env, target.root)
    path = os.path.join(folders.folder_of(workspace), "chats", os.path.basename(target.path))
    addition = encode_lines([*_messages(env, draft), used_at(now)])
    # Of a conversation's files the agent resumes the one that was used last.
    steps = [_freshened(each, now - 1) for each in transcripts_of(target) if each != path or each.endswith(".json")]
    if path == target.path and path.endswith(".jsonl"):
        steps.append(_appended(path, addition))
    else:
        path = f"{os.path.splitext(path)[0]}.jsonl"
        steps += [*folders.claim(workspace), CreateFile(path, _as_log(target.path) + addition)]
    changes = Changes(
        steps=steps,
        touched=[Touched(agent=AGENT.name, root=target.root, id=target.id, workspace=workspace)],
        summary=[notice("gemini_append", "Gemini CLI: add the missing turns to {id}", id=target.id)],
    )
    return Written(id=target.id, path=path, changes=changes)


def _appended(path: str, content: bytes) -> Step:
    size = os.path.getsize(path)
    return AppendToFile(path, size, line_break_after(path, size) + content)


def _freshened(path: str, time_ms: int) -> Step:
    if path.endswith(".json"):
        return PatchFile(path, document_patches(path, {"lastUpdated": lambda _: iso(time_ms)}))
    return _appended(path, encode_lines([used_at(time_ms)]))


def _as_log(path: str) -> bytes:
    """What the agent makes of a `.json` file when it resumes one."""
    if not is_document(path):
        with open(path, "rb") as file:
            return file.read().rstrip(b"\n") + b"\n"
    document = table_at(ANY.read_or(path))
    header = {key: value for key, value in document.items() if key != "messages"}
    return encode_lines([header, *list_at(document, "messages")])


def _messages(env: Environment, draft: Draft) -> Iterator[Json]:
    for message in draft.messages:
        content = _prompt(message.turn) if isinstance(message, Prompt) else _reply(message, draft.workspace)
        yield _given({"id": env.new_uuid(), "timestamp": iso(next(message.turns()).time_ms or 0), **content})


def _prompt(turn: Turn) -> Json:
    parts, shown = genai.encode_prompt(turn), None
    if DROPPED.match(turn.text):
        parts[0], shown = {"text": SHIELD + turn.text}, [{"text": turn.text}]
    if turn.kind is INJECTED:
        shown = [{"text": " "}]  # A blank one is not drawn.
    return {"type": "user", "content": parts, "displayContent": shown, provenance.KEY: provenance.mark(turn)}


def _reply(reply: Reply, workspace: str) -> Json:
    calls = [_call(use, workspace) for use in reply.uses]
    text, mark = (reply.text.text, provenance.mark(reply.text)) if reply.text else ("", None)
    return {"type": "gemini", "content": text, "toolCalls": calls or None, provenance.KEY: mark}


def _call(use: ToolUse, workspace: str) -> Json:
    call, result = use.call.call, use.result
    assert call
    name, given = TOOLS.encode(call, workspace) or (genai.legal_name(call.name), call.input)
    match call.actions:
        case [Read(_, first, count)] if count:
            given["end_line"] = (first or 1) + count - 1
        case [Edit()]:
            given["instruction"] = "Replace the old string with the new one."
    return _given(
        {
            "id": use.call.call_id,
            "name": name,
            "args": given,
            "result": [{"functionResponse": genai.encode_response(result, name)}, *genai.encode_images(result)],
            "status": "error" if result.failed else "success",
            "timestamp": iso(result.time_ms or 0),
            "displayName": _DISPLAY_NAMES.get(name, name),
            "description": str(given.get("command") or given.get("file_path") or ""),
            "resultDisplay": "" if name == "read_file" and not result.failed else result.text,
            "renderOutputAsMarkdown": False,
            provenance.KEY: provenance.mark(use.call),
            RESULT_MARK: provenance.mark(result),
        }
    )


def _given(record: Json) -> Json:
    return {key: value for key, value in record.items() if value is not None}
