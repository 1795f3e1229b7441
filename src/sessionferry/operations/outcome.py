"""The result of a move, an undo or an installation, and of their dry runs."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from sessionferry.engine import execute
from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Changes, Plan
from sessionferry.environment import Environment
from sessionferry.notices import texts
from sessionferry.operations.guard import Blocked
from sessionferry.operations.log import can_undo
from sessionferry.operations.perform import perform, predict, unfinished
from sessionferry.progress import Progress


class Outcome(Struct, kw_only=True, rename="camel", omit_defaults=True):
    ok: bool
    dry_run: bool
    title: str
    operation_id: str | None = None
    """A dry run, or a command that had nothing to do, has none. An undo has that of what it reverses."""
    can_undo: bool = False
    session_id: str | None = None
    """Of the conversation that a migration made."""
    file_path: str | None = None
    steps: list[str]
    warnings: list[str]
    next_steps: list[str]
    resumed: bool = False
    """An interrupted run of the same command is being finished."""
    blocked: Blocked | None = None
    """In a dry run: what would stop it right now."""

    @classmethod
    def of(cls, title: str, changes: Changes, details: dict[str, object], dry_run: bool) -> Outcome:
        session_id, file_path = details.get("sessionId"), details.get("filePath")
        return cls(
            ok=True,
            dry_run=dry_run,
            title=title,
            session_id=session_id if isinstance(session_id, str) else None,
            file_path=file_path if isinstance(file_path, str) else None,
            steps=texts(changes.summary),
            warnings=texts(changes.warnings),
            next_steps=texts(changes.next_steps),
        )


def preview(env: Environment, request: str, make_plan: Callable[[], Plan]) -> Outcome:
    if begun := unfinished(env, request):
        outcome = Outcome.of(begun.title, Journal(env, begun).changes, begun.details, dry_run=True)
        outcome.resumed = True
        return outcome
    plan = make_plan()
    outcome = Outcome.of(plan.title, plan.changes, plan.details, dry_run=True)
    outcome.blocked = predict(env, plan)
    return outcome


def carry_out(
    env: Environment,
    request: str,
    make_plan: Callable[[], Plan],
    verify: execute.Verify | None,
    wait: bool,
    progress: Progress,
) -> Outcome:
    plans: list[Plan] = []

    def plan_with_steps() -> Plan | None:
        plans.append(make_plan())
        return plans[-1] if plans[-1].changes.steps else None

    performed = perform(env, request, plan_with_steps, verify, wait, progress)
    if performed is None:
        return Outcome.of(plans[-1].title, plans[-1].changes, plans[-1].details, dry_run=False)
    operation = performed.journal.operation
    outcome = Outcome.of(operation.title, performed.journal.changes, operation.details, dry_run=False)
    outcome.operation_id, outcome.resumed, outcome.can_undo = operation.id, performed.was_resumed, can_undo(operation)
    return outcome
