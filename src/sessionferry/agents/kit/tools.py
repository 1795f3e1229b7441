"""An agent's tools as a table, which is read both ways: a stored call to neutral actions, and an action to a call."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Any

from sessionferry import paths
from sessionferry.agents.kit.skills import SKILL_FILE, skill_read_by
from sessionferry.model import TOOL_CALL, Action, Delete, Edit, Move, Read, Shell, Todo, ToolCall, ToolKind, Turn, Write

Input = dict[str, Any]

KIND_OF_ACTION: dict[type[Action], ToolKind] = {
    Shell: ToolKind.SHELL,
    Read: ToolKind.READ,
    Write: ToolKind.WRITE,
    Edit: ToolKind.EDIT,
    Delete: ToolKind.EDIT,
    Move: ToolKind.EDIT,
}
_SKILL_FILE = SKILL_FILE.encode()
_NOT_TEXT: dict[str, type] = {"first_line": int, "line_count": int, "replace_all": bool, "todos": list, "merges": bool}


def todo(text: str, status: object, known_as: str = "") -> Todo:
    """`status` is in any agent's spelling."""
    if status in ("completed", "done", "cancelled", "canceled", "deleted"):
        return Todo(text, "completed", known_as)
    return Todo(text, "in_progress" if status in ("in_progress", "in-progress") else "pending", known_as)


class Tool:
    """One row, such as `Tool("Edit", Edit, path="file_path", old="old_string", new="new_string")`.

    `names` are the tool's names with spaces between. `does` is an action, or only a kind if the call has no neutral
    form. Each keyword gives the input keys, likewise with spaces, that can hold that field of the action. The first
    name and the first key are the ones written.

    A tool without an action can still name its `path` (the file that it changes) or its `skill`. `each` is the key of
    a list whose items give one action apiece. `parse` finds the actions where keys are not enough, and `changes` the
    files that a call changed where it has no actions.

    A tool that sets the whole todo list names the key of that list as `todos`, and its items' text as `todo`. One
    that adds or changes a single item has no `todos`. `todo_id` is an item's id, and `merges` the flag by which a list
    holds only changes.
    """

    def __init__(
        self,
        names: str,
        does: type[Action] | ToolKind,
        *,
        each: str | None = None,
        parse: Callable[[Input], tuple[Action, ...]] | None = None,
        changes: Callable[[Input], tuple[str, ...]] | None = None,
        **keys: str,
    ) -> None:
        self.names = names.split()
        self.action = None if isinstance(does, ToolKind) else does
        self.kind = does if isinstance(does, ToolKind) else KIND_OF_ACTION[does]
        self.keys = {field: names.split() for field, names in keys.items()}
        self.each, self._parse, self._changes = each, parse, changes

    def call(self, name: str, given: Input) -> ToolCall:
        if "todo" in self.keys:
            merges = "todos" not in self.keys or bool(self.value("merges", given))
            return ToolCall(name, given, self.kind, todos=self._todos(given), merges_todos=merges)
        actions = self._actions(given)
        if actions or self.kind not in (ToolKind.WRITE, ToolKind.EDIT):
            return ToolCall(name, given, self.kind, actions)
        changed = self._changes(given) if self._changes else (self.value("path", given),)
        return ToolCall(name, given, self.kind, other_changes=tuple(filter(None, changed)))

    def value(self, field: str, given: Input) -> Any:
        """None if no key has a value of the field's type."""
        wanted = _NOT_TEXT.get(field, str)
        for key in self.keys.get(field, ()):
            if type(value := given.get(key)) is wanted:
                return value
        return None

    def _todos(self, given: Input) -> tuple[Todo, ...] | None:
        items = self.value("todos", given) if "todos" in self.keys else [given]
        if items is None:
            return None
        found = []
        for item in (each for each in items if isinstance(each, dict)):
            text, known_as = self.value("todo", item) or "", self.value("todo_id", item) or ""
            # A change that leaves the status out, as one of the owner does, has nothing to tell.
            if (known_as and "status" in item) or (text and ("todos" in self.keys or not known_as)):
                found.append(todo(text, item.get("status"), known_as))
        return tuple(found)

    def _actions(self, given: Input) -> tuple[Action, ...]:
        if self._parse:
            return self._parse(given)
        items = given.get(self.each) if self.each else None
        if not isinstance(items, list):
            return (action,) if (action := self._action(given)) else ()
        actions = [action for item in items if isinstance(item, dict) and (action := self._action(given | item))]
        return tuple(actions) if len(actions) == len(items) else ()

    def _action(self, given: Input) -> Action | None:
        if self.action is None:
            return None
        fields = {field: value for field in self.keys if (value := self.value(field, given)) is not None}
        required = self.action.__struct_fields__[: -len(self.action.__struct_defaults__) or None]
        return self.action(**fields) if fields.keys() >= set(required) else None


class ToolTable:
    """Where several tools have one name or do one action, the first counts."""

    def __init__(self, *tools: Tool, ignores_case: bool = False) -> None:
        self._fold: Callable[[str], str] = str.lower if ignores_case else str
        self._by_name = {self._fold(name): tool for tool in reversed(tools) for name in tool.names}
        self._skill_tools = {name for name, tool in self._by_name.items() if tool.kind is ToolKind.SKILL}
        self._by_action = {tool.action: tool for tool in reversed(tools) if tool.keys and not tool.each}

    def kind_of(self, name: str) -> ToolKind:
        tool = self._by_name.get(self._fold(name))
        return tool.kind if tool else ToolKind.OTHER

    def call(self, name: str, stored_input: object) -> ToolCall:
        """`stored_input` is decoded JSON. Free text is wrapped as `{"input": text}`."""
        if not isinstance(stored_input, dict):
            stored_input = {} if stored_input in (None, "") else {"input": stored_input}
        tool = self._by_name.get(self._fold(name))
        return tool.call(name, stored_input) if tool else ToolCall(name or "tool", stored_input)

    def turn(self, call: ToolCall, call_id: str, turn_id: str = "") -> Turn:
        return Turn(TOOL_CALL, turn_id, call=call, call_id=call_id, skill=self.skill_loaded_by(call))

    def skill_loaded_by(self, call: ToolCall) -> str | None:
        tool = self._by_name.get(self._fold(call.name))
        if tool and tool.kind is ToolKind.SKILL:
            words = (tool.value("skill", call.input) or "").split()
            return words[0].removeprefix("/") if words else None
        return next(filter(None, map(skill_read_by, call.actions)), None)

    def may_load_skill(self, name: str, stored_input: bytes) -> bool:
        """A glance at a call whose input has not been decoded, for skimming."""
        return _SKILL_FILE in stored_input or self._fold(name) in self._skill_tools

    def encode(self, call: ToolCall, workspace: str) -> tuple[str, Input] | None:
        """The agent's own name and input for a call of one action. None if it has no tool for that."""
        tool = self._by_action.get(type(call.actions[0])) if len(call.actions) == 1 else None
        if tool is None:
            return None
        (action,) = call.actions
        values = {field: getattr(action, field) for field in tool.keys}
        if isinstance(action, Shell) and action.workdir and "workdir" not in tool.keys:
            prefix = "" if paths.is_same(action.workdir, workspace) else change_folder(action.workdir)
            values["command"] = prefix + action.command
        given = {tool.keys[field][0]: value for field, value in values.items() if value is not None}
        return tool.names[0], {key: value for key, value in given.items() if value is not False}


def change_folder(workdir: str) -> str:
    """Goes ahead of a command where the shell tool has no input for a folder. Stores hold it, so it is fixed."""
    return f"cd {shlex.quote(workdir)} && "
