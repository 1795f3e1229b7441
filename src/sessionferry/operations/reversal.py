"""How one operation is to be reversed. Its kind decides; the refusals here hold for every kind."""

from __future__ import annotations

from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.engine import execute
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure

if TYPE_CHECKING:
    from sessionferry.operations.run import Request


class Reversal(Struct):
    """Step by step, which restores the start exactly, unless there is an `opposite`."""

    journal: Journal
    touched: list[Touched]
    only_opened: Collection[str] = ()
    """Transcripts and databases to which the agent may have written since, but no new turn."""
    opposite: Request | None = None
    """An operation of its own that takes this one back, with the work that has been added since."""


def reversal_of(env: Environment, journal: Journal) -> Reversal:
    """Raises WOULD_LOSE_WORK if there is no safe way back."""
    operation = journal.operation
    reversal = Reversal(journal, [replace(each, is_new=False) for each in operation.touched])
    import_module(f"{__package__}.{operation.kind}.undoing").consider(env, reversal)
    if reversal.opposite is None and (reason := execute.obstacle(journal, reversal.only_opened)):
        raise execute.would_lose(operation, reason)
    return reversal


def require_nothing_built_on(env: Environment, operation: Operation, builds_on: Callable[[Operation], bool]) -> None:
    for later in operations(env):
        if later.number > operation.number and later.can_undo and builds_on(later):
            raise failure(
                Code.WOULD_LOSE_WORK,
                "later_builds_on_it",
                "A later operation builds on this one: {title}",
                "Undo that first: sessions undo {id}",
                title=later.title_notice,
                id=later.id,
            )
