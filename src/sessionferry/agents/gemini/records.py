"""Gemini CLI's records and tools, as far as they are used. `Any` marks what varies between versions."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.kit.times import iso
from sessionferry.agents.kit.tools import Input, Tool, ToolTable
from sessionferry.model import Action, Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import Decoder, number_at, text_at

RESULT_MARK = f"{provenance.KEY}Result"

SHIELD = "\u200b"
DROPPED = re.compile(rf"{SHIELD}*[\s\ufeff]*(?:[/?]|<session_context>|<hook_context>)")
"""On resuming, the agent leaves out a prompt that starts like this, unless a `SHIELD` stands ahead of it."""


def _read(given: Input) -> tuple[Action, ...]:
    """Early versions counted from 0, with `offset` and `limit`."""
    path = text_at(given, "file_path") or text_at(given, "absolute_path")
    first = number_at(given, "start_line") or (number_at(given, "offset") and given["offset"] + 1)
    last = number_at(given, "end_line")
    count = last - (first or 1) + 1 if last >= (first or 1) else number_at(given, "limit")
    return (Read(path, first or None, count or None),) if path else ()


TOOLS = ToolTable(
    Tool(genai.SHELL_TOOL, Shell, command="command", workdir="dir_path directory", description="description"),
    Tool("read_file", Read, path="file_path", first_line="start_line", parse=_read),
    Tool("write_file", Write, path="file_path", content="content"),
    Tool("replace", Edit, path="file_path", old="old_string", new="new_string", replace_all="allow_multiple"),
    Tool("read_many_files", ToolKind.READ),
    Tool("glob grep_search search_file_content list_directory", ToolKind.SEARCH),
    Tool("web_fetch google_web_search", ToolKind.WEB),
    Tool("activate_skill", ToolKind.SKILL, skill="name"),
    Tool("invoke_agent delegate_to_agent codebase_investigator generalist cli_help", ToolKind.SUBAGENT),
    Tool("write_todos", ToolKind.OTHER, todos="todos", todo="description"),
)


class Call(Struct, gc=False, rename="camel"):
    id: str = ""
    name: str = ""
    args: Raw = Raw()
    result: Raw = Raw()
    status: Any = None
    timestamp: Any = None
    agent_id: Any = None
    mark: Any = field(default=None, name=provenance.KEY)
    result_mark: Any = field(default=None, name=RESULT_MARK)


class Change(Struct, gc=False, rename="camel"):
    """Its `updates` are left unread: they put a message into another form, or cut old output short."""

    remove_ids: list[str] = []
    order_ids: list[str] = []


class Record(Struct, gc=False, rename="camel"):
    """A line of a log: a message, the header, or a change to those. A `.json` file is one header with `messages`."""

    id: str | None = None
    type: str = ""
    timestamp: Any = None
    content: Raw = Raw()
    display_content: Raw = Raw()
    thoughts: Raw = Raw()
    tool_calls: list[Call] | None = None
    tokens: Any = None
    model: Any = None
    mark: Any = field(default=None, name=provenance.KEY)

    project_hash: Any = None
    start_time: Any = None
    last_updated: Any = None
    summary: Any = None
    kind: Any = None
    copied_from: Any = field(default=None, name=provenance.COPIED_FROM)
    messages: list[Raw] | None = None

    sets: Record | None = field(default=None, name="$set")
    change: Change | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")


RECORD: Decoder[Record] = Decoder(Record)


def used_at(time_ms: int, **header: str) -> dict[str, Any]:
    """The record that saves a conversation from being deleted for age."""
    return {"$set": {"lastUpdated": iso(time_ms), **header}}
