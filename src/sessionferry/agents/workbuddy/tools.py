"""Between the engine's tools and neutral actions, in both directions."""

from __future__ import annotations

import re
from typing import Any

from sessionferry.agents.workbuddy.records import text_at
from sessionferry.model import Action, Edit, Read, Shell, ToolCall, ToolKind, Write
from sessionferry.storage.decoding import ANY

_KINDS = {
    name: kind
    for kind, names in {
        ToolKind.SHELL: "Bash PowerShell",
        ToolKind.READ: "Read",
        ToolKind.WRITE: "Write",
        ToolKind.EDIT: "Edit MultiEdit NotebookEdit",
        ToolKind.SEARCH: "Glob Grep",
        ToolKind.WEB: "WebFetch WebSearch",
        ToolKind.SKILL: "Skill SlashCommand",
        ToolKind.SUBAGENT: "Agent Task",
    }.items()
    for name in names.split()
}
_SKILL_FILE = re.compile(r"[\\/]([\w.:-]+)[\\/]SKILL\.md\b")


def kind_of(name: str) -> ToolKind:
    return _KINDS.get(name, ToolKind.OTHER)


def read_call(name: str, arguments: Any) -> ToolCall:
    given = _input(arguments)
    return ToolCall(name, given, kind_of(name), _actions(name, given))


def skill_loaded(name: str, arguments: Any) -> str | None:
    kind = kind_of(name)
    if kind is ToolKind.SKILL:
        given = _input(arguments)
        words = (text_at(given, "skill") or text_at(given, "command")).split()
        return words[0].removeprefix("/") if words else None
    if kind in (ToolKind.READ, ToolKind.SHELL) and "SKILL.md" in str(arguments):
        given = _input(arguments)
        found = _SKILL_FILE.search(text_at(given, "file_path") or text_at(given, "command"))
        return found[1] if found else None
    return None


def _input(arguments: Any) -> dict[str, Any]:
    value = ANY.decode_or(arguments, arguments) if isinstance(arguments, str) else arguments
    if isinstance(value, dict):
        return value
    return {"input": arguments} if arguments else {}


def _actions(name: str, given: dict[str, Any]) -> tuple[Action, ...]:
    match name, given:
        case "Bash" | "PowerShell", {"command": str(command)}:
            return (Shell(command, description=text_at(given, "description") or None),)
        case "Read", {"file_path": str(path)}:
            return (Read(path, _whole(given.get("offset")), _whole(given.get("limit"))),)
        case "Write", {"file_path": str(path), "content": str(content)}:
            return (Write(path, content),)
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            return (Edit(path, old, new, given.get("replace_all") is True),)
        case "MultiEdit", {"file_path": str(path), "edits": list(edits)}:
            each = [_actions("Edit", edit | {"file_path": path}) if isinstance(edit, dict) else () for edit in edits]
            return tuple(action for (action,) in each) if all(each) else ()
    return ()


def _whole(value: Any) -> int | None:
    return value if type(value) is int else None


def spell_call(call: ToolCall, workspace: str) -> tuple[str, dict[str, Any]]:
    """The engine's own name and input for a call; one that it has no tool for stays as it is."""
    match call.actions:
        case [Shell(command, workdir, description)]:
            if workdir and workdir != workspace:
                from shlex import quote

                command = f"cd {quote(workdir)} && {command}"
            return "Bash", _given(command=command, description=description)
        case [Read(path, first_line, line_count)]:
            return "Read", _given(file_path=path, offset=first_line, limit=line_count)
        case [Write(path, content)]:
            return "Write", _given(file_path=path, content=content)
        case [Edit(path, old, new, replace_all)]:
            return "Edit", _given(file_path=path, old_string=old, new_string=new, replace_all=replace_all or None)
    return call.name, call.input


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
