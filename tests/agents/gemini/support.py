"""Conversations in each of the forms that Gemini CLI has written."""

import json
from hashlib import sha256

from sessionferry.storage.jsonl import encode_lines

ID = "aaaaaaaa-1111-4111-8111-000000000001"
LONG_AGO = "2020-01-01T10:00:00.000Z"


def digest(workspace):
    return sha256(str(workspace).encode()).hexdigest()


def header(workspace):
    return {"sessionId": ID, "projectHash": digest(workspace), "startTime": LONG_AGO, "lastUpdated": LONG_AGO}


def user(key, content, **fields):
    return {"id": key, "timestamp": LONG_AGO, "type": "user", "content": content, **fields}


def reply(key, content, **fields):
    return {"id": key, "timestamp": LONG_AGO, "type": "gemini", "content": content, "model": "gemini-2.5-pro", **fields}


def call(name, args, output, call_id="c1"):
    result = [{"functionResponse": {"id": call_id, "name": name, "response": {"output": output}}}]
    return {"id": call_id, "name": name, "args": args, "result": result, "status": "success"}


def write_log(home, *records, workspace="/w/app"):
    folder = home / ".gemini/tmp/app"
    (folder / "chats").mkdir(parents=True, exist_ok=True)
    (folder / ".project_root").write_bytes(str(workspace).encode())
    path = folder / "chats/session-2020-01-01T10-00-aaaaaaaa.jsonl"
    path.write_bytes(encode_lines([header(workspace), *records]))
    return path


def write_document(home, workspace, messages, folder=None, minute="00"):
    """As early versions did: one JSON object, in a folder that is named by the workspace's hash."""
    path = home / f".gemini/tmp/{folder or digest(workspace)}/chats/session-2020-01-01T10-{minute}-aaaaaaaa.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps({**header(workspace), "messages": messages}, indent=2).encode())
    return path


def early_conversation(home, workspace):
    read = call("read_file", {"absolute_path": str(workspace / "a.py")}, "print(1)")
    return write_document(
        home, workspace, [user("u1", "Early question."), reply("g1", "Early answer.", toolCalls=[read])]
    )
