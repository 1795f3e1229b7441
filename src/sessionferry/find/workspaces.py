"""The folders that conversations were held in."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.progress import SILENT


class Workspace(Struct):
    path: str
    updated_at_ms: int
    conversations: Counter[str]
    """By agent, subagents and automation aside."""


def list_workspaces(env: Environment) -> list[Workspace]:
    """The most recently used first."""

    def query(selection: Selection) -> list[Workspace]:
        found: dict[str, Workspace] = {}
        for entry in selection.entries.values():
            workspace = found.setdefault(entry.workspace, Workspace(entry.workspace, entry.updated_ms, Counter()))
            workspace.conversations[entry.agent] += 1
        return [workspace for workspace in found.values() if workspace.path]

    return with_selection(env, Filters(), query, SILENT)
