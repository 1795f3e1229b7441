"""Claude Code's tools, read and written.

The agent hides calls to tools that it does not know, except MCP tools, and draws a result only from `toolUseResult`.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from sessionferry.agents.claude.records import Block, Fields
from sessionferry.agents.kit import task_files
from sessionferry.agents.kit.tools import Tool, ToolTable, change_folder
from sessionferry.model import Edit, Read, Shell, ToolCall, ToolKind, Write
from sessionferry.storage.decoding import ANY

TOOLS = ToolTable(
    Tool("Bash PowerShell", Shell, command="command", description="description"),
    Tool("Read", Read, path="file_path", first_line="offset", line_count="limit"),
    Tool("Write", Write, path="file_path", content="content"),
    Tool("Edit", Edit, path="file_path", old="old_string", new="new_string", replace_all="replace_all"),
    Tool(
        "MultiEdit", Edit, each="edits", path="file_path", old="old_string", new="new_string", replace_all="replace_all"
    ),
    Tool("NotebookRead", ToolKind.READ),
    Tool("NotebookEdit", ToolKind.EDIT, path="notebook_path"),
    Tool("Glob Grep LS", ToolKind.SEARCH),
    Tool("WebFetch WebSearch", ToolKind.WEB),
    Tool("Skill SlashCommand", ToolKind.SKILL, skill="skill command"),
    Tool("Agent Task", ToolKind.SUBAGENT),
    *task_files.TOOLS,
)

_MAX_NAME_LENGTH = 64
_MCP_NAME = re.compile(r"mcp__.+__.+")


def call_of(block: Block, workdir: object = None) -> ToolCall:
    """`workdir` is where a copied shell call ran; its command then starts with a `cd` of ours."""
    call = TOOLS.call(block.name or "", ANY.decode_or(block.input))
    if isinstance(workdir, str) and call.actions and isinstance(shell := call.actions[0], Shell):
        command = shell.command.removeprefix(change_folder(workdir))
        return replace(call, actions=(Shell(command, workdir, shell.description),))
    return call


def loads_skill(block: Block) -> bool:
    return TOOLS.may_load_skill(block.name or "", bytes(block.input)) and bool(TOOLS.skill_loaded_by(call_of(block)))


def encode(call: ToolCall, origin: str | None, workspace: str) -> tuple[str, Fields]:
    """The name and the input under which any agent's call is drawn."""
    if native := TOOLS.encode(call, workspace):
        return native
    if origin is None or _MCP_NAME.fullmatch(call.name):
        return call.name, call.input
    agent = re.sub("[^A-Za-z0-9]", "-", origin.partition(":")[0])
    return f"mcp__{agent}__{call.name}"[:_MAX_NAME_LENGTH], call.input


def outcome(call: ToolCall, output: str) -> object:
    """The `toolUseResult` of a call that succeeded."""
    match call.actions:
        case [Shell()]:
            return {"stdout": output, "stderr": "", "interrupted": False}
        case [Read(path, first_line)]:
            count = len(output.splitlines())
            lines = {"numLines": count, "startLine": first_line or 1, "totalLines": count}
            return {"type": "text", "file": {"filePath": path, "content": output, **lines}}
        case [Write(path, content)]:
            return {"type": "create", "filePath": path, "content": content, "structuredPatch": [], "originalFile": None}
        case [Edit() as edit]:
            return _edit_outcome(edit)
    return [{"type": "text", "text": output}]


def _edit_outcome(edit: Edit) -> Fields:
    old, new = edit.old.splitlines(), edit.new.splitlines()
    # Where in the file the edit was made is not known, so the hunk is numbered from 1.
    hunk = {
        "oldStart": 1,
        "oldLines": len(old),
        "newStart": 1,
        "newLines": len(new),
        "lines": [f"-{line}" for line in old] + [f"+{line}" for line in new],
    }
    return {
        "filePath": edit.path,
        "oldString": edit.old,
        "newString": edit.new,
        "originalFile": None,
        "structuredPatch": [hunk],
        "userModified": False,
        "replaceAll": edit.replace_all,
    }
