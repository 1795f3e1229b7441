"""A conversation's todo list, as its calls leave it."""

from __future__ import annotations

import re

from msgspec.structs import replace

from sessionferry.agents.kit.tools import Tool
from sessionferry.model import Todo, ToolCall, ToolKind, Turn

_FOREIGN_NAME = re.compile(r"todo|plan$", re.IGNORECASE)
_FOREIGN_TOOL = Tool(
    "", ToolKind.OTHER, todos="todos plan", todo="content step title description", todo_id="id", merges="merge"
)
"""A reader knows only its own agent's tools, and a copy holds those of others too."""
_NEW_ID = re.compile(r"#(\d+)")


class TodoList:
    def __init__(self) -> None:
        self.items: list[Todo] | None = None
        """None as long as no call has touched it."""
        self._unanswered: dict[str, list[Todo] | None] = {}
        """By call id: the list as it was before."""
        self._unnumbered: dict[str, Todo] = {}

    def take(self, turn: Turn) -> None:
        if turn.call and (call := with_todos(turn.call, turn.origin)).todos is not None:
            self._unanswered[turn.call_id] = self.items
            self.items = _merged(self.items or [], call.todos) if call.merges_todos else list(call.todos)
            if call.merges_todos and call.todos and not call.todos[0].id:
                self._unnumbered[turn.call_id] = call.todos[0]
        elif not turn.call and turn.call_id in self._unanswered:
            before, added = self._unanswered.pop(turn.call_id), self._unnumbered.pop(turn.call_id, None)
            if turn.failed and not added:
                self.items = before
            elif turn.failed:
                self.items = [each for each in self.items or () if each is not added] or before
            elif added and (number := _NEW_ID.search(turn.text)):  # The result tells a new item's id.
                others = (each for each in self.items or () if each is not added and each.id != number[1])
                self.items = [*others, replace(added, id=number[1])]


def with_todos(call: ToolCall, origin: str | None) -> ToolCall:
    is_foreign = origin and call.todos is None and _FOREIGN_NAME.search(call.name)
    return _FOREIGN_TOOL.call(call.name, call.input) if is_foreign else call


def _merged(items: list[Todo], changes: tuple[Todo, ...]) -> list[Todo]:
    changed = {each.id: each for each in changes if each.id}
    kept = [replace(new, text=new.text or old.text) if (new := changed.get(old.id)) else old for old in items]
    known = {each.id for each in items} - {""}
    return kept + [each for each in changes if each.text and each.id not in known]
