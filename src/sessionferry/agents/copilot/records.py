"""Copilot's format, which reading and writing share: its events and its tools."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import patch_text, provenance
from sessionferry.agents.kit.tools import Input, Tool, ToolTable
from sessionferry.model import Action, Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import ANY, Decoder, list_at, table_at, text_at


class Event(Struct, rename="camel"):
    type: str
    data: Raw = Raw()
    id: str = ""
    timestamp: str | int | None = None
    agent_id: str | None = None
    """Set on a subagent's events, which lie among its parent's."""
    marks: list[str | None] | None = field(default=None, name=provenance.KEY)
    """One for each turn that the event holds."""

    def fields(self) -> dict[str, Any]:
        """Raises BadRecord."""
        return table_at(ANY.decode(self.data)) if self.data else {}


EVENT: Decoder[Event] = Decoder(Event)


def _viewed(given: Input) -> tuple[Action, ...]:
    if not (path := text_at(given, "path")):
        return ()
    match list_at(given, "view_range"):
        case [int(first), int(last)]:
            return (Read(path, first, last - first + 1 if last >= first else None),)
    return (Read(path),)


def _patch_in(given: Input) -> str:
    return text_at(given, "input") or text_at(given, "patch")


TOOLS = ToolTable(
    Tool("bash powershell local_shell", Shell, command="command", description="description"),
    Tool("view", Read, parse=_viewed, path="path"),
    Tool("create", Write, path="path", content="file_text"),
    Tool("edit str_replace", Edit, path="path", old="old_str", new="new_str"),
    Tool("insert", ToolKind.EDIT, path="path"),
    Tool(
        "apply_patch",
        ToolKind.EDIT,
        parse=lambda given: patch_text.actions_of(_patch_in(given)),
        changes=lambda given: patch_text.files_changed(_patch_in(given)),
    ),
    Tool("grep glob rg", ToolKind.SEARCH),
    Tool("web_fetch web_search", ToolKind.WEB),
    Tool("skill", ToolKind.SKILL, skill="skill"),
    Tool("task", ToolKind.SUBAGENT),
)
ALL_FILE_TOOLS = "str_replace_editor"
"""The one tool of early versions, whose `command` says what it does."""
