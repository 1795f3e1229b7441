"""Codex's tool calls and their output, in neutral terms."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from sessionferry.agents.codex.records import CONTENT, SCRIPT_TOOL, TEXT, Item, Payload, images_in, joined
from sessionferry.agents.kit import patch_text
from sessionferry.agents.kit.skills import SKILL_FILE, skill_read_by
from sessionferry.agents.kit.tools import KIND_OF_ACTION, Input, Tool, ToolTable
from sessionferry.model import Action, Delete, Edit, Move, Read, Shell, ToolCall, ToolKind, Turn, Write
from sessionferry.storage.decoding import ANY, Decoder, text_at

_PATCH_IN_SHELL = re.compile(r"""\s*apply_patch\s*<<\s*(["']?)(\w+)\1\n(.*)\n\2\s*""", re.DOTALL)
_SCRIPT_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`""")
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


def _patch_actions(given: Input) -> tuple[Action, ...]:
    return patch_text.actions_of(text_at(given, "input"))


def _shell_actions(given: Input) -> tuple[Action, ...]:
    """Codex applies a patch itself where the model sends one to the shell."""
    command = given.get("cmd") or given.get("command")
    if isinstance(command, list) and len(command) == 2 and command[0] == "apply_patch":
        return patch_text.actions_of(text_at(command[1]))
    line, workdir = _command_line(command), text_at(given, "workdir") or text_at(given, "working_directory")
    if not workdir and (patch := _PATCH_IN_SHELL.fullmatch(line)) and (actions := patch_text.actions_of(patch[3])):
        return actions
    return (Shell(line, workdir or None),) if line else ()


def _command_line(command: object) -> str:
    if not isinstance(command, list):
        return text_at(command)
    words = [str(word) for word in command]
    is_wrapped = (
        len(words) >= 3 and words[-2] in ("-c", "-lc", "-Command") and re.search(r"sh(ell)?(\.exe)?$", words[0])
    )
    return words[-1] if is_wrapped else shlex.join(words)


TOOLS = ToolTable(
    Tool(
        "exec_command shell shell_command local_shell_call container.exec",
        Shell,
        parse=_shell_actions,
        command="cmd",
        workdir="workdir",
    ),
    Tool("write_stdin", ToolKind.SHELL),
    Tool("read_file view_image", Read, path="file_path path", first_line="offset", line_count="limit"),
    Tool(
        "apply_patch",
        ToolKind.EDIT,
        parse=_patch_actions,
        changes=lambda given: patch_text.files_changed(text_at(given, "input")),
    ),
    Tool("grep_files list_dir", ToolKind.SEARCH),
    Tool("web_search_call", ToolKind.WEB),
    Tool("spawn_agent", ToolKind.SUBAGENT),
    Tool("update_plan", ToolKind.OTHER, todos="plan", todo="step"),
)


class ExactAction(Struct, omit_defaults=True):
    """How an action is stored beside a call that we wrote. One field is set."""

    shell: Shell | None = None
    read: Read | None = None
    write: Write | None = None
    edit: Edit | None = None

    @classmethod
    def of(cls, action: Action) -> ExactAction:
        fields: dict[str, Any] = {KIND_OF_ACTION[type(action)].value: action}
        return cls(**fields)


class _Change(Struct):
    type: str
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


_EXACT_ACTION: Decoder[ExactAction] = Decoder(ExactAction)
_CHANGES: Decoder[dict[str, _Change]] = Decoder(dict[str, _Change])


def read_call(stored: Payload, items: Iterable[Item], exact_action: Raw) -> ToolCall:
    """`items` are the screen's records of what a script ran."""
    name = text_at(stored.name) or text_at(stored.type)
    if text_at(stored.namespace).startswith("mcp__"):
        name = f"{stored.namespace}.{name}"
    given = ANY.decode_or(stored.arguments or stored.input or stored.action)
    call = TOOLS.call(name, ANY.decode_or(given, given) if stored.arguments and isinstance(given, str) else given)
    if exact := _EXACT_ACTION.decode_or(exact_action):
        call = ToolCall(name, call.input, call.kind, tuple(filter(None, astuple(exact))))
    elif stored.is_script:
        call = _script_call(call, list(items))
    kinds = {KIND_OF_ACTION[type(action)] for action in call.actions}
    return replace(call, kind=kinds.pop()) if len(kinds) == 1 and call.kind not in kinds else call


def _script_call(call: ToolCall, items: list[Item]) -> ToolCall:
    """In code mode the model writes JavaScript, and only the screen's items say what that did."""
    uses = set(_SCRIPT_USES.findall(text_at(call.input, "input")))
    kind = next((kind for kind in map(TOOLS.kind_of, sorted(uses)) if kind is not ToolKind.OTHER), ToolKind.OTHER)
    steps = [step for item in items for step in _steps_of(item)]
    if uses <= {"exec_command", "apply_patch"} and all(steps):
        return ToolCall(call.name, call.input, kind, tuple(action for step in steps for action in step))
    changes = (change for item in items for change in _CHANGES.decode_or(item.changes, {}).items())
    changed = (change.move_path or path for path, change in changes if change.type != "delete")
    return ToolCall(call.name, call.input, kind, other_changes=tuple(changed))


def _steps_of(item: Item) -> Iterator[list[Action]]:
    """The actions of a command, or of each changed file. None for a step that has no neutral form."""
    changes: dict[str, _Change] = _CHANGES.decode_or(item.changes, {})
    if not changes:
        yield [Shell(command)] if (command := _command_line(ANY.decode_or(item.command))) else []
    for path, change in changes.items():
        if change.type != "update":
            yield [Write(path, change.content) if change.type == "add" else Delete(path)]
            continue
        # After the diff of a file that it moves, Codex adds a line that says so.
        diff = change.unified_diff.removesuffix(f"\n\nMoved to: {change.move_path}")
        edits = patch_text.edits_of(change.move_path or path, diff)
        is_moved = change.move_path and (edits or not diff.strip())
        yield [Move(path, change.move_path or path), *edits] if is_moved else [*edits]


def skill_loaded_by(call: ToolCall) -> str | None:
    """A script's own text decides, since a legacy rollout has no record of what it ran."""
    script = text_at(call.input, "input") if call.name == SCRIPT_TOOL else ""
    if not script:
        return TOOLS.skill_loaded_by(call)
    literals = (each for each in _SCRIPT_STRING.findall(script) if SKILL_FILE in each) if SKILL_FILE in script else ()
    return next(filter(None, (skill_read_by(Shell(TEXT.decode_or(each, each[1:-1]))) for each in literals)), None)


def fill_result(turn: Turn, result: Payload, items: Iterable[Item], is_script: bool) -> None:
    """`items` have what only the screen got: the middle of a long output, and what a script ran and did not print."""
    # Early versions stored `{content, success}`.
    content = CONTENT.decode_or(result.output) or text_at(ANY.decode_or(result.output), "content")
    raw = joined(content)
    if isinstance(content, list):
        turn.images = images_in(content)
        # A header that is a part of its own may or may not end its line.
        if len(content) > 1 and content[1].text and (content[0].text or "").endswith("Output:\n"):
            raw = raw.replace("Output:\n\n", "Output:\n", 1)
    text, turn.failed = unwrap_output(raw)
    turn.raw_text = raw if raw != text else None
    shown = (TEXT.decode_or(item.aggregated_output, "") for item in items)
    if is_script:
        for output in shown:
            if output.strip() not in text:
                text = f"{text}\n{output}" if text else output
    elif " truncated" in text and _TRUNCATED.search(text):
        text = max([text, *shown], key=len)
    turn.text = text


def unwrap_output(output: str) -> tuple[str, bool]:
    """The output without Codex's header, and whether the call failed."""
    if header := _OUTPUT_HEADER.match(output):
        return output[header.end() :], _FAILED_HEADER.search(header[1]) is not None
    if output.startswith('{"output":'):  # The `shell` tool of 2025.
        wrapped = ANY.decode_or(output, {})
        if isinstance(wrapped.get("output"), str) and isinstance(wrapped.get("metadata"), dict):
            return wrapped["output"], bool(wrapped["metadata"].get("exit_code"))
    return output, _REFUSAL.match(output) is not None
