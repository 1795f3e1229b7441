"""Claude Code's tool calls in neutral terms."""

from __future__ import annotations

import re
import shlex
from typing import Any

from sessionferry.agents.claude.records import Block
from sessionferry.model import Action, Edit, Read, Shell, ToolCall, ToolKind, Write
from sessionferry.storage.decoding import ANY

_KINDS = {
    name: kind
    for kind, names in {
        ToolKind.SHELL: "Bash PowerShell",
        ToolKind.READ: "Read NotebookRead",
        ToolKind.WRITE: "Write",
        ToolKind.EDIT: "Edit MultiEdit NotebookEdit",
        ToolKind.SEARCH: "Glob Grep LS",
        ToolKind.WEB: "WebFetch WebSearch",
        ToolKind.SKILL: "Skill SlashCommand",
        ToolKind.SUBAGENT: "Agent Task",
    }.items()
    for name in names.split()
}
_SKILL_FILE = re.compile(r"[\\/]([\w.:-]+)[\\/]SKILL\.md\b")
_PRINTS_FILE = re.compile(r"\s*(?:cat|head|sed -n)\s[^>]*$")


def call_of(block: Block, workdir: object) -> ToolCall:
    name, arguments = block.name or "tool", _arguments(block)
    actions = _actions(name, arguments)
    if isinstance(workdir, str) and actions and isinstance(shell := actions[0], Shell):
        actions = (Shell(shell.command.removeprefix(change_folder(workdir)), workdir, shell.description),)
    return ToolCall(name, arguments, _KINDS.get(name, ToolKind.OTHER), actions)


def change_folder(workdir: str) -> str:
    return f"cd {shlex.quote(workdir)} && "


def skill_loaded_by(block: Block) -> str | None:
    if block.name in ("Skill", "SlashCommand"):
        arguments = _arguments(block)
        words = (_text(arguments, "skill") or _text(arguments, "command") or "").split()
        return words[0].removeprefix("/") if words else None
    if block.name in ("Read", "Bash") and b"SKILL.md" in bytes(block.input):
        arguments = _arguments(block)
        command = _text(arguments, "command") or ""
        found = _SKILL_FILE.search(command if _PRINTS_FILE.match(command) else _text(arguments, "file_path") or "")
        return found[1] if found else None
    return None


def _arguments(block: Block) -> dict[str, Any]:
    value = ANY.decode_or(block.input)
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"input": value}


def _actions(name: str, arguments: dict[str, Any]) -> tuple[Action, ...]:
    match name, arguments:
        case "Bash" | "PowerShell", {"command": str(command)}:
            return (Shell(command, description=_text(arguments, "description")),)
        case "Read", {"file_path": str(path)}:
            return (Read(path, _number(arguments, "offset"), _number(arguments, "limit")),)
        case "Write", {"file_path": str(path), "content": str(content)}:
            return (Write(path, content),)
        case "Edit", {"file_path": str(path)}:
            return _edits(path, [arguments])
        case "MultiEdit", {"file_path": str(path), "edits": list(edits)}:
            return _edits(path, edits)
    return ()


def _edits(path: str, edits: list[Any]) -> tuple[Action, ...]:
    actions = []
    for edit in edits:
        match edit:
            case {"old_string": str(old), "new_string": str(new)}:
                actions.append(Edit(path, old, new, edit.get("replace_all") is True))
            case _:
                return ()
    return tuple(actions)


def _text(arguments: dict[str, Any], key: str) -> str | None:
    value = arguments.get(key)
    return value if isinstance(value, str) else None


def _number(arguments: dict[str, Any], key: str) -> int | None:
    value = arguments.get(key)
    return value if type(value) is int else None
