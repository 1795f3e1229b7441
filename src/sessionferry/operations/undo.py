"""`sessions undo`."""

from __future__ import annotations

from msgspec.structs import replace

from sessionferry.engine import execute, holds
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Changes, fingerprint
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import notice
from sessionferry.operations.guard import Guard
from sessionferry.operations.outcome import Blocked, Outcome
from sessionferry.operations.reversal import Reversal, reversal_of
from sessionferry.operations.run import preview, require_agreed, run
from sessionferry.operations.undo_steps import undo_steps
from sessionferry.progress import SILENT, Progress


def undo(
    operation: str | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    plan_id: str | None = None,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Reverse an operation (default: the last that is not undone yet). Asks nothing."""
    env = env or Environment.current()
    if dry_run:
        return _preview(env, reversal_of(env, Journal(env, _choose(env, operation))))
    guard = Guard(env)

    def step_by_step() -> tuple[Reversal, str | None]:
        reversal = reversal_of(env, Journal(env, _choose(env, operation)))
        if _is_only_the_opposite(env, reversal):
            return reversal, plan_id
        require_agreed(_plan_id(reversal), plan_id)
        if reversal.opposite is None:
            guard.require_clear(reversal.touched)
            execute.undo(reversal.journal, reversal.only_opened, progress)
        elif reversal.journal.operation.is_unfinished:  # Work was added to a half-moved history: get to one side first.
            guard.require_clear(reversal.touched)
            execute.finish(env, reversal.journal, progress=progress)
        return reversal, None

    reversal, agreed_opposite = guard.exclusively(step_by_step, wait, progress)
    outcome = _outcome(env, reversal.journal, dry_run=False)
    if reversal.opposite:
        if _is_only_the_opposite(env, reversal):
            outcome = run(reversal.opposite, agreed_opposite, wait, progress)
        guard.exclusively(lambda: reversal.journal.set_status("undone"), wait, progress)
    return replace(outcome, operation_id=reversal.journal.operation.id)


def abandon(operation: str | None, dry_run: bool, plan_id: str | None, env: Environment) -> Outcome:
    """Close an unfinished operation as it stands, when it can be neither finished nor undone. Its backups stay."""

    def close() -> Outcome:
        chosen = _choose(env, operation, also_reversals=True)
        if not chosen.is_unfinished:
            template = "Operation {id} is not unfinished."
            raise failure(Code.USAGE, "not_unfinished", template, "Leave --abandon out.", id=chosen.id)
        journal, this_plan = Journal(env, chosen), fingerprint("abandon", chosen.id)
        if not dry_run:
            require_agreed(this_plan, plan_id)
            journal.set_status("abandoned")
        template, hint = "Its backups are in {folder}.", "`sessions doctor` shows what is left to mend."
        changes = Changes(
            summary=[notice("abandon_step", "Leave it half done; it can then be neither finished nor undone")],
            next_steps=[notice("abandoned_backups", template, hint, folder=journal.folder)],
        )
        outcome = Outcome.of(notice("abandon_title", "Abandon: {title}", title=chosen.title_notice), changes, dry_run)
        return replace(outcome, operation_id=chosen.id, plan_id=this_plan if dry_run else None)

    return Guard(env).exclusively(close, False, SILENT)


def _choose(env: Environment, reference: str | None, also_reversals: bool = False) -> Operation:
    known = operations(env)
    hint = "`sessions log` lists past operations."
    if reference is None:
        for operation in known:
            if operation.is_unfinished if also_reversals else operation.can_undo:
                return operation
        raise failure(Code.EMPTY, "nothing_to_undo", "There is nothing to undo.", hint)
    found = [operation for operation in known if reference and operation.id.startswith(reference)]
    if not found:
        raise failure(Code.NOT_FOUND, "no_such_operation", "There is no operation {id!r}.", hint, id=reference)
    if len(found) > 1:
        template = "{id!r} fits {count:operation}."
        raise failure(Code.AMBIGUOUS, "ambiguous_operation", template, hint, id=reference, count=len(found))
    if not (found[0].can_undo or also_reversals):
        template = "Operation {id} has been undone already, or is itself an undo."
        raise failure(Code.EMPTY, "undone_already", template, hint, id=found[0].id)
    return found[0]


def _is_only_the_opposite(env: Environment, reversal: Reversal) -> bool:
    """Whether all that is left is to run the opposite operation. An interrupted undo may have done that already."""
    operation = reversal.journal.operation
    has_run = any(each.undoes == operation.id and each.status == "done" for each in operations(env))
    return reversal.opposite is not None and not operation.is_unfinished and not has_run


def _plan_id(reversal: Reversal) -> str:
    return fingerprint("undo", reversal.journal.operation.id, reversal.opposite is None)


def _outcome(env: Environment, journal: Journal, dry_run: bool) -> Outcome:
    title = journal.operation.title_notice
    changes = Changes(summary=undo_steps(env, journal))
    return Outcome.of(notice("undo_title", "Undo: {title}", title=title), changes, dry_run)


def _preview(env: Environment, reversal: Reversal) -> Outcome:
    if reversal.opposite and _is_only_the_opposite(env, reversal):
        outcome = preview(reversal.opposite)
    else:
        outcome = replace(_outcome(env, reversal.journal, dry_run=True), plan_id=_plan_id(reversal))
        try:
            Guard(env).require_clear(reversal.touched)
            holds.require_free_to_undo(reversal.journal.steps)
        except SessionsError as error:
            outcome.blocked = Blocked.by(error)
    return replace(outcome, operation_id=reversal.journal.operation.id)
