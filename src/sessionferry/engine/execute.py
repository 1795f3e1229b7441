"""Running a plan to its end, or backwards. Callers hold `locks.exclusive`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from sessionferry.engine import database_backups, disk, holds, locks, preflight
from sessionferry.engine.effects import EFFECTS
from sessionferry.engine.effects.base import Effect, Later
from sessionferry.engine.journal import FORMAT, Journal, Operation, Receipt, Status, drop_steps, has_plan, operations
from sessionferry.engine.plan import Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain, failure
from sessionferry.notices import Notice
from sessionferry.progress import SILENT, Progress

Verify = Callable[[Journal], None]
"""Reads the steps' result back, ahead of any deletion, and raises if it is wrong."""


def apply(env: Environment, plan: Plan, verify: Verify | None = None, progress: Progress = SILENT) -> Journal:
    """All or nothing: a failure ahead of the deletions is rolled back. A later one leaves the operation unfinished."""
    preflight.check(env, plan)
    with locks.holding(plan.changes.locks):
        journal = Journal.begin(env, plan)
        try:
            _build(env, journal, verify, progress)
        except (Exception, KeyboardInterrupt) as error:
            raise _rolled_back(journal, error, progress) from error
        _conclude(journal, progress)
    return journal


def finish(env: Environment, journal: Journal, verify: Verify | None = None, progress: Progress = SILENT) -> None:
    """Go on with an operation that was cut off."""
    with locks.holding(journal.changes.locks):
        try:
            if not journal.is_deleting:
                _build(env, journal, verify, progress)
            elif verify:
                verify(journal)
        except Exception as error:
            raise _unfinished(journal, error) from error
        _conclude(journal, progress)


def obstacle(journal: Journal, only_opened: Collection[str] = ()) -> Notice | None:
    """Why undoing would lose something. `only_opened`: transcripts and databases known to hold no new turn."""
    later = Later()
    for effect in _begun(journal, only_opened, SILENT):
        if reason := effect.obstacle(later):
            return reason
        later.add(effect.step)
    return None


def undo(journal: Journal, only_opened: Collection[str] = (), progress: Progress = SILENT) -> None:
    holds.require_free_to_undo(journal.steps)
    with locks.holding(journal.changes.locks):
        _reverse(journal, "undone", only_opened, progress)


def tidy(env: Environment) -> None:
    """Have ended operations keep only what their undo needs. What a crash or a full disk prevents is done next time."""
    for operation in operations(env):
        if operation.format < FORMAT:
            continue
        with suppress(OSError, SessionsError):
            if operation.status in ("undone", "rolledBack"):
                drop_steps(env, operation)
            elif operation.status == "done" and has_plan(env, operation):
                journal = Journal(env, operation)
                steps = [_effect(journal, number, SILENT).for_undo() for number in range(len(journal.steps))]
                count = len(journal.changes.steps)
                journal.keep_only(replace(journal.changes, steps=steps[:count], deletions=steps[count:]))


def _build(env: Environment, journal: Journal, verify: Verify | None, progress: Progress) -> None:
    if journal.operation.backs_up_databases and not journal.receipts:
        database_backups.back_up(env, journal)
    _take_steps(journal, len(journal.changes.steps), progress)
    if verify:
        verify(journal)


def _conclude(journal: Journal, progress: Progress) -> None:
    try:
        if journal.changes.deletions:
            _take_steps(journal, len(journal.steps), progress)
        journal.set_status("done")
    except Exception as error:
        raise _unfinished(journal, error) from error


def _take_steps(journal: Journal, end: int, progress: Progress) -> None:
    # Only the last step with a receipt can be incomplete, and applying it again does no harm.
    for number in range(max(journal.receipts, default=0), end):
        effect = _effect(journal, number, progress)
        if number not in journal.receipts:
            effect.prepare()
            journal.record(effect.receipt)
        effect.apply()
        progress.update("Writing", number + 1, end)


def _reverse(journal: Journal, outcome: Status, only_opened: Collection[str], progress: Progress) -> None:
    if reason := obstacle(journal, only_opened):
        raise would_lose(journal.operation, reason)
    journal.set_status("undoing")
    effects = _begun(journal, only_opened, progress)
    for done, effect in enumerate(effects, 1):
        effect.revert()
        for folder in reversed(effect.receipt.folders):
            disk.remove_if_empty(folder)
        journal.record(Receipt(effect.receipt.step, reverted=True))
        progress.update("Undoing", done, len(effects))
    journal.set_status(outcome)


def _effect(journal: Journal, number: int, progress: Progress) -> Effect[Any]:
    step = journal.steps[number]
    return EFFECTS[type(step)](step, number, journal, progress)


def _begun(journal: Journal, only_opened: Collection[str], progress: Progress) -> list[Effect[Any]]:
    effects = [_effect(journal, number, progress) for number in sorted(journal.receipts, reverse=True)]
    for effect in effects:
        effect.only_opened = effect.step.path in only_opened
    return effects


def _rolled_back(journal: Journal, error: Exception | KeyboardInterrupt, progress: Progress) -> SessionsError:
    if isinstance(error, KeyboardInterrupt):
        error = failure(Code.CANCELLED, "interrupted_write", "Interrupted.", "Run the same command to start again.")
    try:
        _reverse(journal, "rolledBack", (), progress)
    except (OSError, SessionsError):
        return _unfinished(journal, error)
    cause = explain(error)
    hint = "Nothing was changed. {cause.hint}"
    return failure(cause.code, "rolled_back", "{cause}", hint, holders=cause.holders, cause=cause.notice)


def _unfinished(journal: Journal, error: Exception) -> SessionsError:
    cause = explain(error)
    hint = "{cause.hint} It is half done: the same command finishes it, and `sessions undo {id}` reverses it."
    return failure(
        cause.code, "half_done", "{cause}", hint, holders=cause.holders, cause=cause.notice, id=journal.operation.id
    )


def would_lose(operation: Operation, reason: Notice) -> SessionsError:
    template = "Undoing this would lose work: {reason}."
    if not operation.is_unfinished:
        hint = "Nothing was changed. Delete by hand what you no longer need."
        return failure(Code.WOULD_LOSE_WORK, "undo_loses_work", template, hint, reason=reason)
    hint = "Nothing was changed. `sessions undo {id} --abandon` closes the operation as it stands."
    return failure(Code.WOULD_LOSE_WORK, "unfinished_undo_loses_work", template, hint, reason=reason, id=operation.id)
