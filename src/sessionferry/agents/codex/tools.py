"""Codex's tool calls and their output, in neutral terms."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from stringzilla import contains

from sessionferry.agents.codex.records import SCRIPT_TOOL, TEXT, Item, Payload, text_of
from sessionferry.agents.kit import patch_text
from sessionferry.model import Action, Edit, Read, Shell, ToolCall, ToolKind, Write
from sessionferry.storage.decoding import ANY, Decoder

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell_call", "container.exec")
_KINDS = {
    **dict.fromkeys((*_SHELLS, "write_stdin"), ToolKind.SHELL),
    **dict.fromkeys(("read_file", "view_image"), ToolKind.READ),
    **dict.fromkeys(("grep_files", "list_dir"), ToolKind.SEARCH),
    "apply_patch": ToolKind.EDIT,
    "web_search_call": ToolKind.WEB,
    "spawn_agent": ToolKind.SUBAGENT,
}
_KIND_OF_ACTION: dict[type, ToolKind] = {
    Shell: ToolKind.SHELL,
    Read: ToolKind.READ,
    Write: ToolKind.WRITE,
    Edit: ToolKind.EDIT,
}

_READS_SKILL = re.compile(
    r"\b(?:cat|sed|head|nl|less|bat|type|Get-Content|read_file)\b[^|;&>\n]{0,500}?([\w.-]+)[/\\]+SKILL\.md"
)
_SCRIPT_USES = re.compile(r"\btools\.(\w+)")
_OUTPUT_HEADER = re.compile(
    r"((?:(?:Chunk ID:|Wall time|Process |Exit code:|Original token count:|Total output lines:|Script ).*\n)+)"
    r"Output:\n?"
)
_FAILED_HEADER = re.compile(r"^(?:(?:Process exited with code|Exit code:) (?!0$)|Script failed)", re.MULTILINE)
_REFUSAL = re.compile(
    r"aborted(?:$| by user)|unsupported (?:custom tool )?call|failed to parse|[a-z_]+ (?:\w+ )?failed:"
)
_TRUNCATED = re.compile(r"\d (?:tokens|chars) truncated")


class ExactAction(Struct, omit_defaults=True):
    """How an action is stored beside a call that we wrote. One field is set."""

    shell: Shell | None = None
    read: Read | None = None
    write: Write | None = None
    edit: Edit | None = None

    @classmethod
    def of(cls, action: Action) -> ExactAction:
        fields: dict[str, Any] = {_KIND_OF_ACTION[type(action)].value: action}
        return cls(**fields)


class _Change(Struct):
    type: str
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


_EXACT_ACTION: Decoder[ExactAction] = Decoder(ExactAction)
_CHANGES: Decoder[dict[str, _Change]] = Decoder(dict[str, _Change])


def read_call(call: Payload, items: Iterable[Item], exact_action: msgspec.Raw) -> ToolCall:
    name = text_of(call.name) or text_of(call.type)
    arguments = _input_of(call)
    if text_of(call.namespace).startswith("mcp__"):
        return ToolCall(f"{call.namespace}.{name}", arguments)
    kind = _KINDS.get(name, ToolKind.OTHER)
    if exact_action and (exact := _EXACT_ACTION.decode_or(exact_action)):
        actions = tuple(action for action in msgspec.structs.astuple(exact) if action)
    elif name == SCRIPT_TOOL and call.type == "custom_tool_call":
        uses = set(_SCRIPT_USES.findall(text_of(arguments.get("input"))))
        kind = next((_KINDS[use] for use in sorted(uses) if use in _KINDS), kind)
        actions = _script_actions(items) if uses <= {"exec_command", "apply_patch"} else ()
    else:
        actions = actions_of(name, arguments)
    kinds = {_KIND_OF_ACTION[type(action)] for action in actions}
    return ToolCall(name, arguments, kinds.pop() if len(kinds) == 1 else kind, actions)


def _input_of(call: Payload) -> dict[str, Any]:
    value = ANY.decode_or(call.arguments or call.input or call.action, {})
    if isinstance(value, str) and call.arguments:
        value = ANY.decode_or(value, value)
    return value if isinstance(value, dict) else {} if value in (None, "") else {"input": value}


def actions_of(name: str, arguments: dict[str, Any]) -> tuple[Action, ...]:
    if name == "apply_patch":
        return patch_text.actions_of(text_of(arguments.get("input")))
    if name in _SHELLS:
        command = arguments.get("cmd") or arguments.get("command")
        if isinstance(command, list) and len(command) == 2 and command[0] == "apply_patch":
            return patch_text.actions_of(text_of(command[1]))
        workdir = text_of(arguments.get("workdir") or arguments.get("working_directory"))
        return (Shell(line, workdir or None),) if (line := _command_line(command)) else ()
    if _KINDS.get(name) == ToolKind.READ and (path := text_of(arguments.get("file_path") or arguments.get("path"))):
        first, count = (value if type(value) is int else None for value in map(arguments.get, ("offset", "limit")))
        return (Read(path, first, count),)
    return ()


def _command_line(command: object) -> str:
    if not isinstance(command, list):
        return text_of(command)
    words = [str(word) for word in command]
    is_wrapped = (
        len(words) >= 3 and words[-2] in ("-c", "-lc", "-Command") and re.search(r"sh(ell)?(\.exe)?$", words[0])
    )
    return words[-1] if is_wrapped else shlex.join(words)


def _script_actions(items: Iterable[Item]) -> tuple[Action, ...]:
    """In code mode the model writes JavaScript, and only the screen's items say what that did."""
    actions: list[Action] = []
    for item in items:
        if command := _command_line(ANY.decode_or(item.command)):
            actions.append(Shell(command))
            continue
        changes = [_change_actions(*change) for change in _CHANGES.decode_or(item.changes, {}).items()]
        if not (changes and all(changes)):
            return ()
        actions.extend(action for change in changes for action in change)
    return tuple(actions)


def _change_actions(path: str, change: _Change) -> list[Action]:
    if change.type == "add":
        return [Write(path, change.content)]
    return [] if change.move_path else [*patch_text.edits_of(path, change.unified_diff)]


def loaded_skill(call: Payload) -> str | None:
    """Codex has no tool for skills: the model reads NAME/SKILL.md like any other file."""
    if call.name == "apply_patch" or b"SKILL.md" not in bytes(call.arguments or call.input or call.action):
        return None
    match = _READS_SKILL.search(ToolCall(text_of(call.name), _input_of(call)).as_text().replace("\n", " ", 1))
    return match[1] if match else None


def unwrap_output(output: str) -> tuple[str, bool]:
    """The output without Codex's header, and whether the call failed."""
    if header := _OUTPUT_HEADER.match(output):
        return output[header.end() :], _FAILED_HEADER.search(header[1]) is not None
    if output.startswith('{"output":'):  # The `shell` tool of 2025.
        wrapped = ANY.decode_or(output, {})
        if isinstance(wrapped.get("output"), str) and isinstance(wrapped.get("metadata"), dict):
            return wrapped["output"], bool(wrapped["metadata"].get("exit_code"))
    return output, _REFUSAL.match(output) is not None


def may_be_truncated(line: bytes) -> bool:
    return bool(contains(line, b" truncated"))


def untruncated(sent: str, items: Iterable[Item]) -> str:
    """Of a long output, only the screen got the middle."""
    if " truncated" in sent and _TRUNCATED.search(sent):
        return max([sent, *(TEXT.decode_or(item.aggregated_output, "") for item in items)], key=len)
    return sent


def with_script_output(sent: str, items: Iterable[Item]) -> str:
    """Only the screen got what a script ran and did not print."""
    for item in items:
        shown = TEXT.decode_or(item.aggregated_output, "")
        if shown.strip() not in sent:
            sent = f"{sent}\n{shown}" if sent else shown
    return sent
