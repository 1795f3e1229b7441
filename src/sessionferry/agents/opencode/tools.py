"""OpenCode's tools, to and from neutral terms. 2.x renamed some tools and inputs, and its upgrade keeps the old."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Raw

from sessionferry.agents.kit import patch_text
from sessionferry.agents.opencode.schema import V1, Layout, text
from sessionferry.model import Action, Edit, Read, Shell, ToolCall, ToolKind, Write

SUBAGENT_TOOLS = ("task", "subagent")

_KINDS = {
    name: kind
    for kind, names in {
        ToolKind.SHELL: ("bash", "shell"),
        ToolKind.READ: ("read",),
        ToolKind.WRITE: ("write",),
        ToolKind.EDIT: ("edit", "multiedit", "apply_patch", "patch"),
        ToolKind.SEARCH: ("grep", "glob", "list", "codesearch"),
        ToolKind.WEB: ("webfetch", "websearch"),
        ToolKind.SKILL: ("skill",),
        ToolKind.SUBAGENT: SUBAGENT_TOOLS,
    }.items()
    for name in names
}
# The terminal draws these from their input and metadata, and shows a call of another shape as still running.
_SPECIALLY_DRAWN = frozenset(
    {"bash", "shell", "read", "write", "edit", "apply_patch", "patch", "todowrite", "question"}
)
_SKILL_FILE = re.compile(r"[\\/]([\w.-]{1,100})[\\/]SKILL\.md\b")
_READING_COMMAND = re.compile(r"\b(?:cat|sed|head|nl|less|bat|type|Get-Content)\b[^|;&>\n]*")


def call_of(name: str, stored_input: object) -> ToolCall:
    given: dict[str, Any] = (
        stored_input if isinstance(stored_input, dict) else {"input": stored_input} if stored_input else {}
    )
    return ToolCall(name, given, _KINDS.get(name, ToolKind.OTHER), _actions(name, given))


def _actions(name: str, given: dict[str, Any]) -> tuple[Action, ...]:
    path = given.get("filePath", given.get("path"))
    match name, path, given:
        case "bash" | "shell", _, {"command": str(command)}:
            return (Shell(command, text(given.get("workdir")) or None, text(given.get("description")) or None),)
        case "read", str(), _:
            return (Read(path, _count(given.get("offset")), _count(given.get("limit"))),)
        case "write", str(), {"content": str(content)}:
            return (Write(path, content),)
        case "edit", str(), {"oldString": str(old), "newString": str(new)}:
            return (Edit(path, old, new, given.get("replaceAll") is True),)
        case "multiedit", str(), {"edits": list(edits)}:
            each = [_actions("edit", edit | {"filePath": path}) if isinstance(edit, dict) else () for edit in edits]
            return tuple(action for (action,) in each) if all(each) else ()
        case "apply_patch" | "patch", _, {"patchText": str(patch)}:
            return patch_text.actions_of(patch)
    return ()


def _count(value: object) -> int | None:
    return value if isinstance(value, int) else None


def may_load_skill(name: str, stored_input: Raw) -> bool:
    return name == "skill" or (name in ("read", "bash", "shell") and b"SKILL.md" in bytes(stored_input))


def skill_loaded_by(call: ToolCall) -> str | None:
    match call.actions:
        case (Read(path),):
            read = path
        case (Shell(command),) if "SKILL.md" in command:
            read = " ".join(_READING_COMMAND.findall(command))
        case _:
            named = call.input.get("name") or call.input.get("id")
            return text(named) or None if call.kind is ToolKind.SKILL else None
    found = _SKILL_FILE.search(read)
    return found[1] if found else None


def spelled(call: ToolCall, layout: Layout) -> tuple[str, dict[str, Any]]:
    """The name and the input under which a release line stores another agent's call."""
    shell, path_key = ("bash", "filePath") if layout is V1 else ("shell", "path")
    match call.actions:
        case (Shell(command, workdir, description),):
            return shell, _given(command=command, workdir=workdir, description=description)
        case (Read(path, first_line, line_count),):
            return "read", {path_key: path} | _given(offset=first_line, limit=line_count)
        case (Write(path, content),):
            return "write", {path_key: path, "content": content}
        case (Edit(path, old, new, replace_all),):
            return "edit", {path_key: path} | _given(oldString=old, newString=new, replaceAll=replace_all or None)
    return f"imported_{call.name}" if call.name in _SPECIALLY_DRAWN else call.name, call.input


def _given(**inputs: object) -> dict[str, Any]:
    return {key: value for key, value in inputs.items() if value is not None}
