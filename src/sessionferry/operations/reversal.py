"""How one operation is to be reversed, and the refusals that all kinds share."""

from __future__ import annotations

from collections.abc import Callable, Collection

from msgspec import Struct

from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.log import can_undo
from sessionferry.operations.rename.planning import RenameRequest


class Reversal(Struct):
    """Step by step, which restores the start exactly, unless there is a `rename_back`."""

    journal: Journal
    touched: list[Touched]
    only_opened: Collection[str] = ()
    rename_back: RenameRequest | None = None
    is_renamed_back: bool = False
    """An interrupted undo got that far, and only the record is left to do."""


def require_nothing_built_on(env: Environment, operation: Operation, builds_on: Callable[[Operation], bool]) -> None:
    for later in operations(env):
        if later.number > operation.number and can_undo(later) and builds_on(later):
            hint = f"Undo that first: sessions undo {later.id}"
            raise SessionsError(Code.WOULD_LOSE_WORK, f"A later operation builds on this one: {later.title}", hint)


def would_lose(operation: Operation, reason: str) -> SessionsError:
    hint = "Nothing was changed. Delete by hand what you no longer need."
    if operation.is_unfinished:
        hint += f" `sessions undo {operation.id} --abandon` closes the operation as it stands."
    return SessionsError(Code.WOULD_LOSE_WORK, f"Undoing this would lose work: {reason}.", hint)
