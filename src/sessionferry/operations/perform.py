"""Carrying out a request: finish it if it was begun, else plan it and apply the plan."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from sessionferry import paths, shell
from sessionferry.engine import execute, preflight
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Plan, Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.guard import Blocked, Guard
from sessionferry.progress import Progress


class Performed(msgspec.Struct):
    journal: Journal
    was_resumed: bool


def request_key(*parts: object) -> str:
    try:
        return msgspec.json.encode(parts).decode()
    except UnicodeEncodeError:
        hint = "Agents cannot record such a name either; choose another."
        raise SessionsError(Code.USAGE, "A path or a title is not valid Unicode.", hint) from None


def unfinished(env: Environment, request: str) -> Operation | None:
    return next((each for each in operations(env) if each.is_unfinished and each.request == request), None)


def perform(
    env: Environment,
    request: str,
    make_plan: Callable[[], Plan | None],
    verify: execute.Verify | None,
    wait: bool,
    progress: Progress,
) -> Performed | None:
    """The plan is made under the lock, and again after each wait, so it is never stale. None: nothing to do."""
    guard = Guard(env)

    def attempt() -> Performed | None:
        if begun := unfinished(env, request):
            guard.require_clear(begun.touched)
            journal = Journal(env, begun)
            if _finish_or_reverse(env, journal, verify, progress):
                return Performed(journal, was_resumed=True)
        plan = make_plan()
        if plan is None:
            return None
        _require_no_overlap(env, plan)
        guard.require_clear(plan.changes.touched)
        return Performed(execute.apply(env, plan, verify, progress), was_resumed=False)

    return guard.exclusively(attempt, wait, progress)


def predict(env: Environment, plan: Plan) -> Blocked | None:
    """What would stop the plan, found without changing anything."""
    try:
        _require_no_overlap(env, plan)
        Guard(env).require_clear(plan.changes.touched)
        preflight.check(env, plan.changes, back_up_databases=plan.kind in execute.MOVES)
    except SessionsError as error:
        return Blocked.by(error)
    return None


def _finish_or_reverse(env: Environment, journal: Journal, verify: execute.Verify | None, progress: Progress) -> bool:
    """True if it is finished now. One that was being undone, or has been overtaken, makes way for a new plan."""
    if journal.operation.status == "running":
        try:
            execute.finish(env, journal, verify, progress)
        except SessionsError as error:
            if error.code not in (Code.CHANGED, Code.VERIFY_FAILED) or journal.is_deleting or execute.obstacle(journal):
                raise
        else:
            return True
    execute.undo(journal, progress=progress)
    return False


def overlap(ours: list[Touched], theirs: list[Touched]) -> bool:
    ids = {(each.agent, each.id) for each in theirs if each.id}
    return any((each.agent, each.id) in ids for each in ours) or _covers(ours, theirs) or _covers(theirs, ours)


def _covers(ours: list[Touched], theirs: list[Touched]) -> bool:
    folders = {each.workspace for each in ours if each.id is None}
    return any(paths.is_within(path, folder) for path in {each.workspace for each in theirs} for folder in folders)


def _require_no_overlap(env: Environment, plan: Plan) -> None:
    for other in operations(env):
        if other.is_unfinished and other.request != plan.request and overlap(plan.changes.touched, other.touched):
            command = shell.command_line(["sessions", *other.command], shell.dialect(env))
            hint = f"Finish it with `{command}`, or reverse it with `sessions undo {other.id}`"
            raise SessionsError(
                Code.BUSY, f"An earlier operation on the same history is unfinished: {other.title}", hint
            )
