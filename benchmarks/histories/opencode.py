"""Conversations as OpenCode 1.19 stores them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from benchmarks.histories.databases import created, insert
from benchmarks.histories.script import Script, Step

DATABASE = ".local/share/opencode/opencode.db"

_MODEL = {"providerID": "anthropic", "modelID": "claude-opus-5-6"}
_TOKENS = {"total": 110, "input": 100, "output": 10, "reasoning": 0, "cache": {"write": 0, "read": 0}}


def create_store(home: Path) -> apsw.Connection:
    database = created(home, "opencode", DATABASE)
    insert(database, "project", id="global", worktree="/", time_created=0, time_updated=0, sandboxes="[]")
    return database


def write(database: apsw.Connection, script: Script) -> None:
    """Adds what the script has not yet said."""
    session = "ses_" + script.id.replace("-", "")[:26]
    for prompt, steps in script.exchanges():
        message = {"role": "user", "agent": "build", "model": _MODEL}
        prompt_id = _add(database, script, session, message, [{"type": "text", "text": prompt}])
        for step in steps:
            message = {
                "parentID": prompt_id,
                "role": "assistant",
                "agent": "build",
                "path": {"cwd": script.workspace, "root": script.workspace},
                "tokens": _TOKENS,
                **_MODEL,
                "finish": "tool-calls" if step.tool else "stop",
            }
            _add(database, script, session, message, list(_parts(script, step)))
    insert(database, "event_sequence", aggregate_id=session, seq=script.written)
    insert(
        database,
        "session",
        id=session,
        project_id="global",
        slug="nimble-star",
        directory=script.workspace,
        title=script.title,
        version="1.19.5",
        time_created=script.started_ms,
        time_updated=script.time_ms,
    )


def _add(database: apsw.Connection, script: Script, session: str, message: dict[str, Any], parts: list[Any]) -> str:
    script.tick()
    now = script.time_ms
    common = {"session_id": session, "time_created": now, "time_updated": now}
    message_id = f"msg_{now:012x}{script.hex(14)}"
    data = {**message, "time": {"created": now, "completed": now}}
    script.written += insert(database, "message", id=message_id, **common, data=data)
    for number, part in enumerate(parts):
        part_id = f"prt_{now:012x}{number}{script.hex(13)}"
        script.written += insert(database, "part", id=part_id, message_id=message_id, **common, data=part)
    return message_id


def _parts(script: Script, step: Step) -> Iterator[dict[str, Any]]:
    yield {"snapshot": script.hex(40), "type": "step-start"}
    if step.reasoning:
        yield {"type": "reasoning", "text": step.reasoning, "metadata": {"anthropic": {"signature": step.signature}}}
    if step.text:
        yield {"type": "text", "text": step.text}
    if step.tool:
        name, arguments = {
            "read": ("read", {"filePath": step.argument}),
            "shell": ("bash", {"command": step.argument}),
            "edit": ("edit", {"filePath": step.argument, "oldString": step.old, "newString": step.new}),
        }[step.tool]
        state = {"status": "completed", "input": arguments, "output": step.output, "metadata": {"output": step.output}}
        yield {"type": "tool", "tool": name, "callID": "call_" + script.hex(24), "state": state}
    yield {"reason": "stop", "snapshot": script.hex(40), "type": "step-finish", "tokens": _TOKENS, "cost": 0}
