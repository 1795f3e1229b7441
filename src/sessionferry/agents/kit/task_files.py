"""Todo lists as Claude Code keeps them, and the agents that follow its example: `tasks/ID/NUMBER.json`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec

from sessionferry.agents.kit.tools import Tool, todo
from sessionferry.engine.steps import CreateFile, PatchFile, Step
from sessionferry.model import Todo, ToolKind
from sessionferry.storage.decoding import ANY, table_at, text_at
from sessionferry.storage.files import entries
from sessionferry.storage.patches import Patch, Patches

TOOLS = (
    Tool("TodoWrite", ToolKind.OTHER, todos="todos newTodos", todo="content"),
    Tool("TaskCreate TaskUpdate", ToolKind.OTHER, todo="subject", todo_id="taskId"),
)


def read(root: str, session_id: str) -> list[Todo] | None:
    """None if there are no such files, as with older versions."""
    return [each for _, each in _stored(root, session_id)] or None


def plan(root: str, session_id: str, todos: list[Todo] | None) -> Iterator[Step]:
    """Make these the open items. One keeps its number if it can, since the turns that travel refer to it by that."""
    if todos is None:
        return
    stored, wanted = _stored(root, session_id), {each.text: each for each in todos}
    for path, old in stored:
        if (status := wanted.pop(old.text, Todo("", "completed")).status) != old.status:
            content = Path(path).read_bytes()
            changed = _encoded(table_at(ANY.decode_or(content)) | {"status": status})
            yield PatchFile(path, Patches.of([Patch(0, content, changed)]))
    taken = {each.id for _, each in stored}
    for each in wanted.values():
        is_free = _is_number(each.id) and each.id not in taken
        number = each.id if is_free else next(str(n) for n in count(1) if str(n) not in taken)
        taken.add(number)
        task = {"id": number, "subject": each.text, "description": each.text, "status": each.status}
        path = os.path.join(root, "tasks", session_id, f"{number}.json")
        yield CreateFile(path, _encoded(task | {"blocks": [], "blockedBy": []}))


def _stored(root: str, session_id: str) -> list[tuple[str, Todo]]:
    found = []
    for entry in entries(os.path.join(root, "tasks", session_id)):
        if _is_number(number := entry.name.removesuffix(".json")):
            task = table_at(ANY.read_or(entry.path))
            status = task.get("status") if text_at(task, "subject") else "deleted"
            found.append((entry.path, todo(text_at(task, "subject"), status, number)))
    return sorted(found, key=lambda each: int(each[1].id))


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def _encoded(task: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(task))
