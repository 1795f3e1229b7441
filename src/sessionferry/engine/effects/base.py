"""What every effect promises: `apply` and `revert` can be cut off at any instant, and then run again or in turn."""

from __future__ import annotations

import hashlib
import os
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from sessionferry.engine import disk
from sessionferry.engine.journal import Journal, Receipt
from sessionferry.engine.steps import MovePath, RemoveCopiedTree, RemovePath, Step
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import Notice, notice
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
        moved = disk.nearest_among(path, self._moves)
        return self._moves[moved] + path[len(moved) :] if moved else path

    def removed(self, path: str) -> bool:
        return disk.nearest_among(path, self._removed) is not None

    def wrote(self, path: str) -> bool:
        return disk.nearest_among(path, self.paths) is not None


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

    def obstacle(self, later: Later) -> Notice | None:
        """Why reversing the step now would lose something."""
        return None

    def for_undo(self) -> S:
        """The step without what only applying it needs: a finished operation keeps no copy of what it wrote."""
        return self.step

    @abstractmethod
    def revert(self) -> None: ...

    def require_absent(self, arriving: str = "") -> None:
        if disk.is_taken(self.step.path, arriving):
            raise disk.taken(self.step.path)
        self.receipt.folders = disk.missing_folders(os.path.dirname(self.step.path))


def changed(path: str) -> SessionsError:
    hint = "Run the same command again."
    return failure(Code.CHANGED, "changed_since_plan", "{path} changed after the plan was made.", hint, path=path)


def changed_since(path: str) -> Notice:
    return notice("changed_since", "{path} has changed since", path=path)


def gone(path: str) -> Notice:
    return notice("gone", "{path} is gone", path=path)


def exists_again(path: str) -> Notice:
    return notice("exists_again", "{path} exists again", path=path)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
