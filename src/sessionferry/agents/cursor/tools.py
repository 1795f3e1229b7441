"""Cursor's tools in neutral terms. The CLI and each generation of the editor have names of their own for them."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from sessionferry.agents.cursor.values import dig, items, string, unpacked
from sessionferry.model import Action, Edit, Kind, Read, Shell, ToolCall, ToolKind, Turn, Write

_NAMES = {
    ToolKind.SHELL: "shell run_terminal_cmd run_terminal_command_v2",
    ToolKind.READ: "read readfile read_file read_file_v2",
    ToolKind.WRITE: "write",
    ToolKind.EDIT: "strreplace search_replace multiedit edit edit_file edit_file_v2 applypatch apply_patch",
    ToolKind.SEARCH: "grep rg glob ls semanticsearch codebase_search grep_search file_search glob_file_search "
    "list_dir list_dir_v2 ripgrep_raw_search semantic_search_full",
    ToolKind.WEB: "websearch webfetch web_search web_fetch",
    ToolKind.SUBAGENT: "task task_v2 subagent",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_FILE_KEYS = ("path", "file_path", "target_file", "targetFile", "relativeWorkspacePath")
_FOLDER_KEYS = ("working_directory", "cwd", "target_directory", "targetDirectory")
_SKILL_FILE = re.compile(r"[\\/]([\w.-]{1,100})[\\/]SKILL\.md\b")
_FAILED_COMMAND = re.compile(r"Exit code: -?[1-9]")


def call_turn(name: str, arguments: Any, call_id: str = "") -> Turn:
    if not isinstance(arguments := unpacked(arguments), dict):
        arguments = {} if arguments in (None, "") else {"input": arguments}
    kind = _KINDS.get(name.lower(), ToolKind.OTHER)
    call = ToolCall(name or "unknown", arguments, kind, _actions(kind, arguments))
    return Turn(Kind.TOOL_CALL, "", call=call, call_id=call_id, skill=_skill(call))


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if found := string(arguments.get(key)):
            return found
    return ""


def _actions(kind: ToolKind, arguments: dict[str, Any]) -> tuple[Action, ...]:
    if kind is ToolKind.SHELL and (command := string(arguments, "command")):
        description = _first(arguments, ("description", "explanation"))
        return (Shell(command, _first(arguments, _FOLDER_KEYS) or None, description or None),)
    path = _first(arguments, _FILE_KEYS)
    if not path:
        return ()
    if kind is ToolKind.READ:
        return (_read(path, arguments),)
    if kind is ToolKind.WRITE and isinstance(content := arguments.get("contents", arguments.get("content")), str):
        return (Write(path, content),)
    if kind is ToolKind.EDIT:
        # `edit_file` and patches describe a change loosely, and have no neutral form.
        edits = items(arguments, "edits") or [arguments]
        if all(isinstance(dig(edit, key), str) for edit in edits for key in ("old_string", "new_string")):
            return tuple(Edit(path, e["old_string"], e["new_string"], e.get("replace_all") is True) for e in edits)
    return ()


def _read(path: str, arguments: dict[str, Any]) -> Read:
    numbers = {key: value for key, value in arguments.items() if type(value) is int and value > 0}
    first, last = numbers.get("start_line_one_indexed"), numbers.get("end_line_one_indexed_inclusive")
    if first and last and last >= first and not arguments.get("should_read_entire_file"):
        return Read(path, first, last - first + 1)
    return Read(path, numbers.get("offset"), numbers.get("limit"))


def _skill(call: ToolCall) -> str | None:
    """Cursor has no tool for skills: the model reads the file."""
    match call.actions:
        case [Read(path=text)]:
            found = _SKILL_FILE.search(text)
        case [Shell(command=text)] if text.startswith("cat "):
            found = _SKILL_FILE.search(text)
        case _:
            return None
    return found[1] if found else None


def folders_used(call: ToolCall) -> list[str]:
    """Folders that a call names, or whose files it names: clues to the workspace."""
    path = _first(call.input, _FILE_KEYS)
    if call.kind is not ToolKind.SEARCH:
        path = path[: max(path.rfind("/"), path.rfind("\\"), 0)]
    return [folder for folder in (path, _first(call.input, _FOLDER_KEYS)) if folder]


def result_turn(result: Any, call_id: str, failed: bool) -> Turn:
    text = _output(result)
    exit_code = dig(result, "exitCodeV2") or dig(result, "exitCode")
    failed = failed or bool(exit_code or dig(result, "rejected") or _FAILED_COMMAND.match(text))
    return Turn(Kind.TOOL_RESULT, "", text, call_id=call_id, failed=failed)


def _output(result: Any) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    for key in ("output", "contents"):
        if isinstance(text := dig(result, key), str):
            return text
    return "\n".join(_lines(result))


def _lines(result: Any) -> list[str]:
    """A structured result as `key: value` lines, its strings unescaped so that they can be read and searched."""
    lines = []
    pending = [("", result)]
    while pending:
        label, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{key}: ", inner) for key, inner in reversed(value.items())]
            lines += [label.rstrip()] if label else []
        elif isinstance(value, list):
            pending += [(label, inner) for inner in reversed(value)]
        else:
            lines.append(label + (value if isinstance(value, str) else msgspec.json.encode(value).decode()))
    return lines
