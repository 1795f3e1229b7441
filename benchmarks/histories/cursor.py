"""Chats as Cursor's editor stores them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw
import msgspec

from benchmarks.histories.databases import created, insert
from benchmarks.histories.script import Script, Step

DATABASE = ".config/Cursor/User/globalStorage/state.vscdb"

_USER, _ASSISTANT = 1, 2


def create_store(home: Path) -> apsw.Connection:
    return created(home, "cursor", DATABASE)


def write(database: apsw.Connection, script: Script) -> None:
    """Adds what the script has not yet said."""
    key = f"composerData:{script.id}"
    earlier = database.execute("SELECT value FROM cursorDiskKV WHERE key = ?", (key,)).get
    headers = msgspec.json.decode(earlier)["fullConversationHeadersOnly"] if earlier else []
    for fields in _bubbles(script):
        bubble = {"_v": 3, "bubbleId": script.uuid(), "text": "", "createdAt": script.tick(), **fields}
        headers.append({"bubbleId": bubble["bubbleId"], "type": bubble["type"]})
        script.written += insert(
            database, "cursorDiskKV", key=f"bubbleId:{script.id}:{bubble['bubbleId']}", value=bubble
        )
    uri = {"$mid": 1, "fsPath": script.workspace, "path": script.workspace, "scheme": "file"}
    head = {
        "composerId": script.id,
        "name": script.title,
        "createdAt": script.started_ms,
        "lastUpdatedAt": script.time_ms,
        "unifiedMode": "agent",
        "workspaceIdentifier": {"id": script.hex(32), "uri": uri},
    }
    insert(database, "cursorDiskKV", key=key, value={"_v": 16, **head, "fullConversationHeadersOnly": headers})
    insert(database, "composerHeaders", composerId=script.id, isArchived=0, value={"type": "head", **head})


def _bubbles(script: Script) -> Iterator[dict[str, Any]]:
    for prompt, steps in script.exchanges():
        yield {"type": _USER, "text": prompt}
        for step in steps:
            if step.reasoning:
                yield {"type": _ASSISTANT, "thinking": {"text": step.reasoning, "signature": step.signature}}
            if step.text:
                yield {"type": _ASSISTANT, "text": step.text}
            if step.tool:
                yield {"type": _ASSISTANT, "capabilityType": 15, "toolFormerData": _tool(script, step)}


def _tool(script: Script, step: Step) -> dict[str, str]:
    name, arguments = {
        "read": ("read_file", {"target_file": step.argument}),
        "shell": ("run_terminal_cmd", {"command": step.argument}),
        "edit": ("search_replace", {"file_path": step.argument, "old_string": step.old, "new_string": step.new}),
    }[str(step.tool)]
    packed = msgspec.json.encode(arguments).decode()
    return {
        "toolCallId": "call_" + script.hex(24),
        "name": name,
        "rawArgs": packed,
        "params": packed,
        "status": "completed",
        "result": msgspec.json.encode({"output": step.output}).decode(),
    }
