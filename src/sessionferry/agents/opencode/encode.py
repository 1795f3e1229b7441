"""A draft's messages as rows. One missing key makes the terminal show an empty conversation, so all are here."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

from msgspec import Struct, json

from sessionferry.agents.kit import provenance
from sessionferry.agents.opencode import tools
from sessionferry.agents.opencode.ids import Ids
from sessionferry.agents.opencode.schema import V1, V2
from sessionferry.agents.writing import Message, Prompt, Reply, ToolUse
from sessionferry.engine.steps import InsertRow
from sessionferry.model import Edit, Image, Shell, ToolCall, Turn, Write

AGENT = "build"

Json = dict[str, Any]

# Any more, and the agent may compact the conversation as soon as it is resumed.
_NO_USAGE: Json = {"cost": 0, "tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}}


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
        values = {"session_id": self.id, "time_created": time_ms, "time_updated": time_ms, "data": encoded(data)}
        return InsertRow(table, {"id": row_id}, values | columns, watched=())


def encoded(value: object) -> str:
    return json.encode(value).decode()


def v1_rows(target: Target, messages: list[Message]) -> Iterator[InsertRow]:
    for message in messages:
        message_id, time_ms = target.ids.message(), target.time_of(message)
        if isinstance(message, Prompt):
            target.last_prompt_id = message_id
            model = {"providerID": target.provider, "modelID": target.model}
            data = {"role": "user", "time": {"created": time_ms}, "agent": AGENT, "model": model}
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
    return [words, *map(_v1_file, turn.images)]


def _v1_reply(target: Target, reply: Reply, message_id: str, time_ms: int) -> Json:
    return {
        "role": "assistant",
        "time": _reply_times(reply, time_ms),
        "parentID": target.last_prompt_id or message_id,
        "providerID": target.provider,
        "modelID": target.model,
        "mode": AGENT,
        "agent": AGENT,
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
    name, given = tools.spelled(call, V1)
    metadata = _tool_metadata(use)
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


def v2_rows(target: Target, messages: list[Message]) -> Iterator[InsertRow]:
    for message in messages:
        time_ms = target.time_of(message)
        if isinstance(message, Prompt):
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
        "agent": AGENT,
        "model": {"id": target.model, "providerID": target.provider},
        "content": [*content, *map(_v2_tool, reply.uses)],
        "finish": _finish(reply),
        **_NO_USAGE,
        **(_text_metadata(reply.text) if reply.text else {}),
    }


def _v2_tool(use: ToolUse) -> Json:
    call, result = _call(use), use.result
    name, given = tools.spelled(call, V2)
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
