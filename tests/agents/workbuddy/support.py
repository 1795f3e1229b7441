"""The recorded home's conversations by name, and small made-up transcripts."""

import json
from pathlib import Path

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.workbuddy import layout, read, store
from tests.support.homes import query

REPORT = "01a2acef-b29a-7517-b4b3-d3f314558b35"
DELETED = "01a2acef-f786-7a4f-abfe-6b159cdb6da0"
COMPACTED = "01a2acf0-0f38-7b1c-af48-8f75e480fb0a"
ENVELOPED = "01a2acf0-1c83-79ef-99c0-fb2c6f093647"
SUBAGENT = "agent-1c326da1-d6f7-4f02-80c6-20e0ba583442"
USER_ID = "11111111-2222-4333-8444-555555555555"
REPORTS = "/home/dev/Work/AI Chat/周报"
SHOP = "/home/dev/code/shop-api"


def sources(env):
    return {source.id: source for source in store.discover(env, DiscoveryCache())}


def opened(env, session_id):
    return read.open(sources(env)[session_id])


def sql(root, statement, *parameters):
    return query(root / "workbuddy.db", statement, parameters)


def said(turns):
    return [(turn.kind.value, turn.text) for turn in turns]


def message(record_id, parent_id, role, text, **more):
    content = [{"type": "input_text", "text": text}]
    return {"type": "message", "id": record_id, "parentId": parent_id, "role": role, "content": content, **more}


def save(root, session_id, records, workspace="/w/app", ensure_ascii=False):
    path = root / "projects" / layout.project_id(workspace) / f"{session_id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    located = [{"sessionId": session_id, "cwd": workspace} | record for record in records]
    path.write_bytes("".join(json.dumps(record, ensure_ascii=ensure_ascii) + "\n" for record in located).encode())
    return path


def register(root, session_id, workspace):
    columns = "id, cwd, user_id, created_at, updated_at"
    sql(root, f"INSERT INTO sessions ({columns}) VALUES (?, ?, ?, 5, 5)", session_id, workspace, USER_ID)


def records_in(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8", newline="")
    return path


def load(path):
    return json.loads(path.read_bytes())
