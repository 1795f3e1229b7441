"""What an operation is going to do, as a value that can be shown, stored and run."""

from __future__ import annotations

import hashlib

import msgspec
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
    summary: list[Notice] = []
    """The steps in a few lines for a person."""
    warnings: list[Notice] = []
    next_steps: list[Notice] = []

    def extend(self, other: Changes) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))


class Plan(Struct, kw_only=True):
    kind: str
    """The name of its package in `operations`."""
    request: str
    """Equal for two runs of the same command, so that the second can finish the first."""
    title: Notice
    command: list[str]
    """The arguments of `sessions` that finish it."""
    changes: Changes
    details: Struct | None = None
    """What its kind needs in order to verify, report or undo it later."""
    basis: object = None
    """Plain data that says what a person who agrees to the plan agrees to. It has no new ids, and no times."""
    backs_up_databases: bool = False

    @property
    def id(self) -> str:
        return fingerprint(self.request, self.basis)


def fingerprint(*data: object) -> str:
    return hashlib.sha256(ascii(msgspec.to_builtins(data)).encode()).hexdigest()[:16]
