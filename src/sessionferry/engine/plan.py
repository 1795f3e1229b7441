"""What an operation is going to do, as a value that can be shown, stored and run."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from sessionferry.engine.steps import Step
from sessionferry.notices import Notice


class Touched(Struct, frozen=True, kw_only=True):
    """A conversation that a plan writes, moves or deletes. Its agent is asked whether that is safe right now."""

    agent: str
    root: str
    id: str | None
    """None stands for the workspace itself, subfolders included, with or without conversations."""
    workspace: str
    is_new: bool = False
    copy_of: str | None = None
    """On a move's new copy: the id of the conversation that it is made from, so that a private one stays private."""


class Changes(Struct, kw_only=True):
    """Steps in the order that keeps every listed conversation complete: data, then registration."""

    steps: list[Step] = []
    deletions: list[Step] = []
    """Run last, and only after the steps' result has been verified."""
    touched: list[Touched] = []
    locks: list[str] = []
    """The agent's own lock files, held with `flock` while the plan runs or is undone."""
    summary: list[Notice | str] = []
    """The steps in a few lines for a person."""
    warnings: list[Notice | str] = []
    next_steps: list[Notice | str] = []

    def extend(self, other: Changes) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))


OperationKind = Literal["handoff", "migrate", "rename", "skills"]


class Plan(Struct, kw_only=True):
    kind: OperationKind
    request: str
    """Equal for two runs of the same command, so that the second can finish the first."""
    title: str
    command: list[str]
    """The arguments of `sessions` that finish it."""
    changes: Changes
    details: dict[str, Any] = {}
    """What the job needs in order to report or undo it later."""
