"""Cursor's tools in neutral terms. The CLI and each generation of the editor have names of their own for them."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from sessionferry.agents.cursor.prompts import ANSWERS
from sessionferry.agents.cursor.records import unpacked
from sessionferry.agents.kit import patch_text
from sessionferry.agents.kit.tools import Input, Tool, ToolTable
from sessionferry.model import Action, Delete, Edit, Kind, Read, Shell, ToolCall, ToolKind, Turn, Write
from sessionferry.storage.decoding import dig, list_at, number_at, text_at

_FILE = "path file_path target_file targetFile relativeWorkspacePath"
_FOLDER = "working_directory cwd target_directory targetDirectory"
_FAILED_COMMAND = re.compile(r"Exit code: -?[1-9]")


def _first(given: Input, keys: str) -> str:
    return next(filter(None, (text_at(given, key) for key in keys.split())), "")


def _read(given: Input) -> tuple[Action, ...]:
    first, count = number_at(given, "offset"), number_at(given, "limit")
    if not given.get("should_read_entire_file") and (last := number_at(given, "end_line_one_indexed_inclusive")):
        first = number_at(given, "start_line_one_indexed")
        count = last - first + 1 if first else 0
    path = _first(given, _FILE)
    return (Read(path, first if first > 0 else None, count if count > 0 else None),) if path else ()


def _patch(given: Input) -> str:
    return _first(given, "input patch")


TOOLS = ToolTable(
    Tool(
        "Shell run_terminal_cmd run_terminal_command_v2",
        Shell,
        command="command",
        workdir=_FOLDER,
        description="description explanation",
    ),
    Tool("Read ReadFile read_file read_file_v2", Read, parse=_read),
    Tool("Write", Write, path=_FILE, content="contents content"),
    Tool("Delete delete_file", Delete, path=_FILE),
    Tool(
        "StrReplace search_replace MultiEdit Edit edit_file edit_file_v2",
        Edit,
        each="edits",
        path=_FILE,
        old="old_string",
        new="new_string",
        replace_all="replace_all",
    ),
    Tool(
        "ApplyPatch apply_patch",
        ToolKind.EDIT,
        parse=lambda given: patch_text.actions_of(_patch(given)),
        changes=lambda given: patch_text.files_changed(_patch(given)) or (_first(given, _FILE),),
    ),
    Tool("EditNotebook edit_notebook", ToolKind.EDIT, path="target_notebook"),
    Tool("Grep rg grep_search ripgrep_raw_search SemanticSearch codebase_search semantic_search_full", ToolKind.SEARCH),
    Tool("Glob LS file_search glob_file_search list_dir list_dir_v2", ToolKind.SEARCH),
    Tool("WebSearch WebFetch web_search web_fetch", ToolKind.WEB),
    Tool("Task task_v2 Subagent", ToolKind.SUBAGENT),
    Tool("TodoWrite todo_write", ToolKind.OTHER, todos="todos", todo="content", todo_id="id", merges="merge"),
    ignores_case=True,
)


def call_turn(name: str, arguments: Any, call_id: str = "") -> Turn:
    given = unpacked(arguments)
    if name == "CallDynamicTool" and dig(given, "namespace") == "cursor":  # One of its own tools, loaded on demand.
        name, given = text_at(given, "toolName"), given.get("arguments")
    return TOOLS.turn(TOOLS.call(name, given), call_id)


def folders_used(call: ToolCall) -> list[str]:
    """Folders that a call names, or whose files it names: clues to the workspace."""
    path = _first(call.input, _FILE)
    if call.kind is not ToolKind.SEARCH:
        path = path[: max(path.rfind("/"), path.rfind("\\"), 0)]
    return [folder for folder in (path, _first(call.input, _FOLDER)) if folder]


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
    if (answers := list_at(result, "answers")) and all(text_at(answer, "questionId") for answer in answers):
        return "\n".join([ANSWERS, *map(_answer, answers)])
    return "\n".join(_lines(result))


def _answer(answer: Any) -> str:
    """The editor's record of an answer, in the words that the model gets and the other stores hold."""
    picked = ", ".join(map(text_at, list_at(answer, "selectedOptionIds")))
    given = filter(None, [picked and f"Selected option(s) {picked}", text_at(answer, "freeformText")])
    return f"Question {answer['questionId']}: {', freeform: '.join(given) or 'No answer provided'}"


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
