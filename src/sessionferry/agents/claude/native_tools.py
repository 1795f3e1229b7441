"""Spelling any agent's tool call so that Claude Code draws it.

It hides calls to tools it does not know, except MCP tools, and draws a result only from `toolUseResult`.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from sessionferry.agents.claude.tools import change_folder
from sessionferry.agents.writing import ToolUse
from sessionferry.model import Edit, Read, Shell, ToolCall, Write
from sessionferry.paths import is_same

_MAX_NAME_LENGTH = 64
_MCP_NAME = re.compile(r"mcp__.+__.+")


class NativeUse(NamedTuple):
    name: str
    input: dict[str, Any]
    outcome: object
    """The `toolUseResult` of a call that succeeded."""
    workdir: str | None = None


def spell(use: ToolUse, workspace: str) -> NativeUse:
    call, output = use.call.call or ToolCall("tool", {}), use.result.text
    match call.actions:
        case [Shell() as shell]:
            return _bash(shell, output, workspace)
        case [Read() as read]:
            return _read(read, output)
        case [Write(path, content)]:
            outcome = {"type": "create", "filePath": path, "content": content, "structuredPatch": []}
            return NativeUse("Write", {"file_path": path, "content": content}, {**outcome, "originalFile": None})
        case [Edit() as edit]:
            return _edit(edit)
    return NativeUse(_visible_name(call.name, use.call.origin), call.input, [{"type": "text", "text": output}])


def _visible_name(name: str, origin: str | None) -> str:
    if origin is None or _MCP_NAME.fullmatch(name):
        return name
    agent = re.sub("[^A-Za-z0-9]", "-", origin.partition(":")[0])
    return f"mcp__{agent}__{name}"[:_MAX_NAME_LENGTH]


def _bash(shell: Shell, output: str, workspace: str) -> NativeUse:
    prefix = change_folder(shell.workdir) if shell.workdir and not is_same(shell.workdir, workspace) else ""
    arguments = _given(command=prefix + shell.command, description=shell.description)
    return NativeUse("Bash", arguments, {"stdout": output, "stderr": "", "interrupted": False}, shell.workdir)


def _read(read: Read, output: str) -> NativeUse:
    count = len(output.splitlines())
    file = {
        "filePath": read.path,
        "content": output,
        "numLines": count,
        "startLine": read.first_line or 1,
        "totalLines": count,
    }
    arguments = _given(file_path=read.path, offset=read.first_line, limit=read.line_count)
    return NativeUse("Read", arguments, {"type": "text", "file": file})


def _edit(edit: Edit) -> NativeUse:
    old, new = edit.old.splitlines(), edit.new.splitlines()
    # Where in the file the edit was made is not known, so the hunk is numbered from 1.
    hunk = {
        "oldStart": 1,
        "oldLines": len(old),
        "newStart": 1,
        "newLines": len(new),
        "lines": [f"-{line}" for line in old] + [f"+{line}" for line in new],
    }
    outcome = {
        "filePath": edit.path,
        "oldString": edit.old,
        "newString": edit.new,
        "originalFile": None,
        "structuredPatch": [hunk],
        "userModified": False,
        "replaceAll": edit.replace_all,
    }
    arguments = _given(file_path=edit.path, old_string=edit.old, new_string=edit.new, replace_all=edit.replace_all)
    return NativeUse("Edit", arguments, outcome)


def _given(**arguments: object) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value is not None}
