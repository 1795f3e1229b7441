"""Carrying out a request: finish it if it was begun, else plan it and apply the plan."""

from __future__ import annotations

from abc import ABC, abstractmethod

import msgspec

from sessionferry import paths, shell
from sessionferry.engine import execute, locks, preflight
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.plan import Plan, Touched, fingerprint
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.operations.guard import Guard
from sessionferry.operations.outcome import Blocked, Outcome
from sessionferry.operations.reversal import reversal_of
from sessionferry.progress import Progress


class Request(ABC):
    """What a person asked for. It may be planned many times, and is run once."""

    env: Environment
    key: str
    """From `request_key`."""

    @abstractmethod
    def plan(self) -> Plan:
        """Against the stores as they are now. A plan without steps has nothing to do."""

    def verify(self, journal: Journal) -> None:  # noqa: B027
        """Read the steps' result back, ahead of any deletion, and raise if it is wrong."""

    def can_retry(self, error: SessionsError) -> bool:
        """After a failure that was rolled back: whether `plan` now knows another way to the same end."""
        return False


def request_key(*parts: object) -> str:
    """Equal for two runs of the same command, so that the second can finish the first."""
    try:
        return msgspec.json.encode(parts).decode()
    except UnicodeEncodeError:
        hint = "Agents cannot record such a name either; choose another."
        raise failure(Code.USAGE, "not_unicode", "A path or a title is not valid Unicode.", hint) from None


def preview(request: Request) -> Outcome:
    """A dry run."""
    if begun := _unfinished(request):
        outcome = Outcome.of_journal(Journal(request.env, begun), dry_run=True)
        outcome.resumed, outcome.plan_id = True, fingerprint(begun.id)
        return outcome
    plan = request.plan()
    outcome = Outcome.of_plan(plan, dry_run=True)
    outcome.plan_id, outcome.blocked = plan.id, predict(request.env, plan)
    return outcome


def unfinished_plan_id(request: Request) -> str | None:
    """What is agreed to when the request would only finish an interrupted run."""
    return fingerprint(begun.id) if (begun := _unfinished(request)) else None


def predict(env: Environment, plan: Plan) -> Blocked | None:
    """What would stop the plan, found without changing anything."""
    if busy := locks.other_operation(env):
        return Blocked.by(busy)
    try:
        if plan.changes.steps:
            _require_no_overlap(env, plan)
            Guard(env).require_clear(plan.changes.touched)
            preflight.check(env, plan)
    except SessionsError as error:
        return Blocked.by(error)
    return None


def run(request: Request, plan_id: str | None, wait: bool, progress: Progress) -> Outcome:
    """The plan is made under the lock, and again after each wait. With `plan_id`, it runs only if it is that one."""
    env, guard = request.env, Guard(request.env)

    def attempt() -> Outcome:
        if begun := _unfinished(request):
            require_agreed(fingerprint(begun.id), plan_id)
            guard.require_clear(begun.touched)
            journal = Journal(env, begun)
            if _finish_or_reverse(request, journal, progress):
                return msgspec.structs.replace(Outcome.of_journal(journal, dry_run=False), resumed=True)
        plan = request.plan()
        require_agreed(plan.id, plan_id)
        if not plan.changes.steps:
            return Outcome.of_plan(plan, dry_run=False)
        _require_no_overlap(env, plan)
        guard.require_clear(plan.changes.touched)
        return Outcome.of_journal(execute.apply(env, plan, request.verify, progress), dry_run=False)

    try:
        return guard.exclusively(attempt, wait, progress)
    except SessionsError as error:
        if not request.can_retry(error):
            raise
    return guard.exclusively(attempt, wait, progress)


def require_agreed(actual: str, agreed: str | None) -> None:
    if agreed is not None and actual != agreed:
        raise failure(
            Code.PLAN_CHANGED,
            "plan_changed",
            "Things have changed since that plan was made, so nothing was written.",
            "Look at the new plan, and agree to that one.",
        )


def _unfinished(request: Request) -> Operation | None:
    return next((each for each in operations(request.env) if each.is_unfinished and each.request == request.key), None)


def _finish_or_reverse(request: Request, journal: Journal, progress: Progress) -> bool:
    """True if it is finished now. One that was being undone, or has been overtaken, makes way for a new plan."""
    if journal.operation.status == "running":
        try:
            execute.finish(request.env, journal, request.verify, progress)
        except SessionsError as error:
            if error.code not in (Code.CHANGED, Code.VERIFY_FAILED) or journal.is_deleting or execute.obstacle(journal):
                raise
        else:
            return True
    execute.undo(journal, reversal_of(request.env, journal).only_opened, progress)
    return False


def _require_no_overlap(env: Environment, plan: Plan) -> None:
    for other in operations(env):
        if other.is_unfinished and other.request != plan.request and _overlap(plan.changes.touched, other.touched):
            raise failure(
                Code.BUSY,
                "earlier_unfinished",
                "An earlier operation on the same history is unfinished: {title}",
                "Finish it with `{command}`, or reverse it with `sessions undo {id}`",
                title=other.title_notice,
                command=shell.command_line(["sessions", *other.command], shell.dialect(env)),
                id=other.id,
            )


def _overlap(ours: list[Touched], theirs: list[Touched]) -> bool:
    ids = {(each.agent, each.id) for each in theirs if each.id}
    return any((each.agent, each.id) in ids for each in ours) or _covers(ours, theirs) or _covers(theirs, ours)


def _covers(ours: list[Touched], theirs: list[Touched]) -> bool:
    folders = {each.workspace for each in ours if each.id is None}
    return any(paths.is_within(path, folder) for path in {each.workspace for each in theirs} for folder in folders)
