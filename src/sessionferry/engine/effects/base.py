"""What every effect promises: `apply` and `revert` can be cut off at any instant, and then run again or in turn."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Generic, TypeVar

from sessionferry.engine import disk
from sessionferry.engine.journal import Journal, Receipt
from sessionferry.engine.steps import MovePath, RemoveCopiedTree, RemovePath, Step
from sessionferry.errors import Code, SessionsError
from sessionferry.progress import Progress

S = TypeVar("S", bound=Step)


class Later:
    """The steps that were taken after one step, and will have been reversed by the time that it is."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._moves: dict[str, str] = {}
        self._removed: set[str] = set()

    def add(self, step: Step) -> None:
        """In the order of undo, last step first."""
        self.paths.add(step.path)
        if isinstance(step, MovePath) and not disk.exists_exactly(step.source):
            self._moves[step.source] = self.where(step.path)
            self.paths.add(step.source)
        elif isinstance(step, RemovePath | RemoveCopiedTree):
            self._removed.add(step.path)

    def where(self, path: str) -> str:
        """Where they have moved a path to."""
        moved = _nearest(path, self._moves)
        return self._moves[moved] + path[len(moved) :] if moved else path

    def removed(self, path: str) -> bool:
        return _nearest(path, self._removed) is not None

    def wrote(self, path: str) -> bool:
        return _nearest(path, self.paths) is not None


def _nearest(path: str, folders: Collection[str]) -> str | None:
    while path not in folders:
        if path == (path := os.path.dirname(path)):
            return None
    return path


class Effect(ABC, Generic[S]):
    def __init__(self, step: S, number: int, journal: Journal, progress: Progress) -> None:
        self.step = step
        self.journal = journal
        self.progress = progress
        self.receipt = journal.receipts.get(number) or Receipt(number)
        self.backup = journal.backup_path(number, step.path)
        self.only_opened = False
        """The caller knows that whatever the agent has written to this path since holds no new turn."""

    @abstractmethod
    def prepare(self) -> None:
        """Check that the step fits what is there, and fill in the receipt. Writes nothing."""

    @abstractmethod
    def apply(self) -> None: ...

    @abstractmethod
    def obstacle(self, later: Later) -> str | None:
        """Why reversing the step now would lose something."""

    @abstractmethod
    def revert(self) -> None: ...

    def require_absent(self) -> None:
        if disk.exists_exactly(self.step.path):
            raise disk.taken(self.step.path)
        self.receipt.folders = disk.missing_folders(os.path.dirname(self.step.path))


def changed(path: str) -> SessionsError:
    return SessionsError(Code.CHANGED, f"{path} changed after the plan was made.", "Run the same command again.")
