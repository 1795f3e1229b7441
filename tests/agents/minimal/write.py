"""From a draft to the steps that store it."""

import os

from sessionferry.agents.kit import provenance
from sessionferry.agents.writing import Destination, Written
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import AppendToFile, CreateFile
from sessionferry.errors import Code, failure
from sessionferry.model import Kind
from sessionferry.notices import notice
from sessionferry.storage.jsonl import encode_lines, line_break_after
from tests.agents.minimal import AGENT
from tests.agents.minimal.parts import Folders
from tests.agents.minimal.records import TOOLS, Record
from tests.agents.minimal.store import root_of

_TYPES = {Kind.ASSISTANT: "reply", Kind.TOOL_CALL: "call", Kind.TOOL_RESULT: "result"}


def destination(env, workspace, store, model):
    if not os.path.isdir(root := store or root_of(env)):
        raise failure(Code.STORE_MISSING, "minimal_no_store", "There is no {root}", "Start Minimal once.", root=root)
    return Destination(root=root, model=model, default_context_tokens=100_000)


def plan_new(env, destination, draft):
    session_id = env.new_uuid()
    path = os.path.join(Folders(env, destination.root).folder_of(draft.workspace), f"{session_id}.jsonl")
    title = Record("title", text=draft.title, copied_from=draft.copied_from)
    step = CreateFile(path, encode_lines([*_records(env, draft, session_id), title]))
    return _written(step, session_id, destination, draft)


def plan_append(env, destination, target, draft):
    size = os.path.getsize(target.path)
    content = line_break_after(target.path, size) + encode_lines(_records(env, draft, target.id))
    return _written(AppendToFile(target.path, size, content), target.id, destination, draft)


def _records(env, draft, session_id):
    for turn in (turn for message in draft.messages for turn in message.turns()):
        record = Record(_TYPES.get(turn.kind, "prompt"), env.new_uuid(), session_id, draft.workspace, turn.time_ms)
        record.text, record.call_id, record.failed = turn.text, turn.call_id, turn.failed
        record.mark = provenance.mark(turn)
        if turn.call:
            record.tool, record.input = TOOLS.encode(turn.call, draft.workspace) or (turn.call.name, turn.call.input)
        yield record


def _written(step, session_id, destination, draft):
    is_new = isinstance(step, CreateFile)
    touched = Touched(agent=AGENT.name, root=destination.root, id=session_id, workspace=draft.workspace, is_new=is_new)
    summary = notice("minimal_write", "Minimal: write {path}", path=step.path)
    return Written(id=session_id, path=step.path, changes=Changes(steps=[step], touched=[touched], summary=[summary]))
