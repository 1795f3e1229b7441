"""A small vocabulary for writing invented conversations."""

from __future__ import annotations

from typing import NamedTuple

from sessionferry.model import Action, ToolCall


class Ask(NamedTuple):
    text: str
    skill: str | None = None


class Say(NamedTuple):
    text: str


class Do(NamedTuple):
    """Paths are relative to the workspace."""

    what: Action | ToolCall
    output: str
    failed: bool = False


class Summarise(NamedTuple):
    text: str


Line = Ask | Say | Do | Summarise


class Script(NamedTuple):
    agent: str
    workspace: str
    """Under the home."""
    title: str
    hours_ago: float
    lines: list[Line]
