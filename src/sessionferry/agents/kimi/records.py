"""What the records of an event log and `state.json` hold, and the tools of both programs."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kimi.store import INDEX, STATE
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.model import Action, Edit, Read, Shell, ToolKind, Usage, Write
from sessionferry.storage.decoding import ANY, Damage, Decoder, dig, number_at, table_at, text_at
from sessionferry.storage.files import stamp
from sessionferry.storage.jsonl import lines

PROTOCOL = "1.5"
MESSAGE, EVENT, COMPACTION = "context.append_message", "context.append_loop_event", "context.apply_compaction"
COPIED_FROM = "sessionferry_copied_from"
"""In the state's `custom` table."""


class Record(Struct, rename="camel", gc=False):
    """The rest is skipped: above all the system prompt, the tools' schemas, and the twins of each message."""

    type: str
    time: Any = None
    message: Raw = Raw()
    event: Raw = Raw()
    model: Any = None
    model_alias: Any = None
    usage: Any = None
    usage_scope: Any = None
    count: Any = None
    summary: Any = None
    context_summary: Any = None
    compacted_count: Any = None
    kept_user_message_count: Any = None
    kept_head_user_message_count: Any = None
    created_at: Any = field(default=None, name="created_at")
    protocol_version: Any = field(default=None, name="protocol_version")
    mark: Any = field(default=None, name=provenance.KEY)


class Head(Struct, gc=False):
    """Of a message or an event: all but its text."""

    type: Any = None
    role: Any = None
    id: Any = None
    uuid: Any = None
    origin: Any = None
    usage: Any = None


RECORD: Decoder[Record] = Decoder(Record)
HEAD: Decoder[Head] = Decoder(Head)


def state_of(folder: str) -> dict[str, Any]:
    return table_at(ANY.read_or(os.path.join(folder, STATE)))


def workspace_of(folder: str) -> str:
    """Early versions name it only in their list of all conversations."""
    state = state_of(folder)
    named = text_at(state, "cwd") or text_at(state, "workDir") or text_at(state, "custom", "cwd")
    index = os.path.normpath(os.path.join(folder, *[os.pardir] * 3, INDEX))
    return named or (_listed(index, stamp(index)).get(os.path.basename(folder), "") if state else "")


@lru_cache(1)
def _listed(index: str, _stamp: str) -> dict[str, str]:
    found = (ANY.decode_or(line) for _, line in lines(index, Damage())) if os.path.isfile(index) else ()
    return {text_at(each, "sessionId"): text_at(each, "workDir") for each in found}


def usage_in(counts: object, *keys: str) -> Usage | None:
    """`keys` name the fresh input, the output, and what was read from the cache and written to it."""
    fresh, output, read, written = (max(number_at(counts, key), 0) for key in keys)
    return Usage(fresh, output, read, written) if fresh or output or read or written else None


def added(one: Usage | None, other: Usage | None) -> Usage | None:
    if not (one and other):
        return one or other
    fresh, output, read, written = (getattr(one, name) + getattr(other, name) for name in Usage.__struct_fields__[:4])
    return Usage(fresh, output, read, written)


def _written(given: dict[str, Any]) -> tuple[Action, ...]:
    """To append is no neutral action."""
    path, content = given.get("path"), given.get("content")
    is_whole = isinstance(path, str) and isinstance(content, str) and given.get("mode") != "append"
    return (Write(str(path), str(content)),) if is_whole else ()


def _replaced(given: dict[str, Any]) -> tuple[Action, ...]:
    path, edits = text_at(given, "path"), given.get("edit")
    found = [
        Edit(path, text_at(edit, "old"), text_at(edit, "new"), dig(edit, "replace_all") is True)
        for edit in (edits if isinstance(edits, list) else [edits])
    ]
    return tuple(found) if path and all(edit.old for edit in found) else ()


TOOLS = ToolTable(
    Tool("Bash Shell", Shell, command="command", workdir="cwd", description="description"),
    Tool("Read ReadFile", Read, path="path", first_line="line_offset", line_count="n_lines"),
    Tool("Write WriteFile", Write, parse=_written, path="path", content="content"),
    Tool("Edit", Edit, path="path", old="old_string", new="new_string", replace_all="replace_all"),
    Tool("StrReplaceFile", Edit, parse=_replaced, path="path"),
    Tool("ReadMediaFile", ToolKind.READ),
    Tool("Grep Glob", ToolKind.SEARCH),
    Tool("FetchURL WebSearch SearchWeb", ToolKind.WEB),
    Tool("Skill", ToolKind.SKILL, skill="skill"),
    Tool("Agent AgentSwarm Task", ToolKind.SUBAGENT),
    Tool("TodoList SetTodoList", ToolKind.OTHER, todos="todos", todo="title"),
)
