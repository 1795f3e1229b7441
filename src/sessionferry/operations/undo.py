"""`sessions undo`."""

from __future__ import annotations

from msgspec.structs import replace

from sessionferry.engine import execute
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.notices import texts
from sessionferry.operations.copies import consider_copy
from sessionferry.operations.guard import Blocked, Guard
from sessionferry.operations.log import can_undo
from sessionferry.operations.outcome import Outcome, preview
from sessionferry.operations.rename.planning import plan_rename, run_rename
from sessionferry.operations.rename.undoing import consider_rename
from sessionferry.operations.reversal import Reversal, would_lose
from sessionferry.progress import SILENT, Progress


def undo(
    operation: str | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Reverse an operation (default: the last that is not undone yet). Asks nothing."""
    env = env or Environment.current()
    if dry_run:
        return _preview(env, _reversal_of(env, _choose(env, operation)))
    guard = Guard(env)

    def step_by_step() -> Reversal:
        reversal = _reversal_of(env, _choose(env, operation))
        if reversal.rename_back is None:
            guard.require_clear(reversal.touched)
            execute.undo(reversal.journal, reversal.only_opened, progress)
        elif reversal.journal.operation.is_unfinished:  # Work was added to a half-moved history: get to one side first.
            guard.require_clear(reversal.touched)
            execute.finish(env, reversal.journal, progress=progress)
        return reversal

    reversal = guard.exclusively(step_by_step, wait, progress)
    outcome = _outcome(reversal.journal, dry_run=False)
    if reversal.rename_back:
        if not reversal.is_renamed_back:
            outcome = run_rename(env, reversal.rename_back, wait, progress)
        guard.exclusively(lambda: reversal.journal.set_status("undone"), wait, progress)
    return replace(outcome, operation_id=reversal.journal.operation.id)


def abandon(operation: str | None, dry_run: bool, env: Environment) -> Outcome:
    """Close an unfinished operation as it stands, when it can be neither finished nor undone. Its backups stay."""

    def close() -> Outcome:
        chosen = _choose(env, operation, also_reversals=True)
        if not chosen.is_unfinished:
            raise SessionsError(Code.USAGE, f"Operation {chosen.id} is not unfinished.", "Leave --abandon out.")
        journal = Journal(env, chosen)
        if not dry_run:
            journal.set_status("abandoned")
        changes = Changes(
            summary=["Leave it half done; it can then be neither finished nor undone"],
            next_steps=[f"Its backups are in {journal.folder}", "`sessions doctor` shows what is left to mend."],
        )
        return replace(Outcome.of(f"Abandon: {chosen.title}", changes, {}, dry_run), operation_id=chosen.id)

    return Guard(env).exclusively(close, False, SILENT)


def _choose(env: Environment, reference: str | None, also_reversals: bool = False) -> Operation:
    known = operations(env)
    if reference is None:
        for operation in known:
            if operation.is_unfinished if also_reversals else can_undo(operation):
                return operation
        raise SessionsError(Code.EMPTY, "There is nothing to undo.", "`sessions log` lists past operations.")
    found = [operation for operation in known if reference and operation.id.startswith(reference)]
    if len(found) != 1:
        message = f"{reference!r} fits {len(found)} operations." if found else f"There is no operation {reference!r}."
        raise SessionsError(Code.AMBIGUOUS if found else Code.NOT_FOUND, message, "`sessions log` lists their ids.")
    if not (can_undo(found[0]) or also_reversals):
        message = f"Operation {found[0].id} has been undone already, or is itself an undo."
        raise SessionsError(Code.EMPTY, message, "`sessions log` shows what can be undone.")
    return found[0]


def _reversal_of(env: Environment, operation: Operation) -> Reversal:
    reversal = Reversal(Journal(env, operation), [replace(each, is_new=False) for each in operation.touched])
    if operation.kind == "rename":
        consider_rename(env, reversal)
    elif operation.kind != "skills":
        consider_copy(env, reversal)
    if reversal.rename_back is None and (reason := execute.obstacle(reversal.journal, reversal.only_opened)):
        raise would_lose(operation, reason)
    return reversal


def _outcome(journal: Journal, dry_run: bool) -> Outcome:
    lines = texts(journal.changes.summary) or [journal.operation.title]
    changes = Changes(summary=[f"Reverse: {line}" for line in reversed(lines)])
    outcome = Outcome.of(f"Undo: {journal.operation.title}", changes, {}, dry_run)
    return replace(outcome, operation_id=journal.operation.id)


def _preview(env: Environment, reversal: Reversal) -> Outcome:
    request, operation = reversal.rename_back, reversal.journal.operation
    if request and not operation.is_unfinished and not reversal.is_renamed_back:
        return replace(preview(env, request.key, lambda: plan_rename(env, request)), operation_id=operation.id)
    outcome = _outcome(reversal.journal, dry_run=True)
    try:
        Guard(env).require_clear(reversal.touched)
    except SessionsError as error:
        outcome.blocked = Blocked.by(error)
    return outcome
