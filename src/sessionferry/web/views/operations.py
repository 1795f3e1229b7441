"""Plan, confirm, progress and result, which every change goes through; the log, and undo."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct
from starlette.responses import Response

from sessionferry.engine.journal import operations
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.listing import list_sessions
from sessionferry.operations import log as operation_log
from sessionferry.operations.log import LoggedOperation
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.undo import undo
from sessionferry.privacy import Privacy
from sessionferry.progress import SILENT, Progress
from sessionferry.web.context import PATIENCE_SECONDS, RequestContext
from sessionferry.web.jobs import Job

Act = Callable[[bool, str | None, Progress], Outcome]
"""Takes `dry_run` and `plan_id`."""


class Done(Struct):
    outcome: Outcome
    agent: str | None
    """Whose conversation it made, if it made one."""


def propose(context: RequestContext, kind: str, act: Act, agent: str | None = None, is_again: bool = False) -> Response:
    """Show the plan, with a button that runs this plan and no other."""
    plan, job = act(True, None, SILENT), None
    if plan.steps and not plan.blocked:
        job = context.desktop.jobs.propose(
            kind,
            lambda progress: Done(act(False, plan.plan_id, progress), agent),
            lambda: propose(context, kind, act, agent, is_again=True),
        )
    return context.render("plan.html", kind=kind, plan=plan, job=job, is_again=is_again)


def confirm(context: RequestContext) -> Response:
    return run_job(context, context.desktop.jobs.named(context.text("job")))


def run_job(context: RequestContext, job: Job) -> Response:
    job.start()
    return _state(context, job)


def progress(context: RequestContext) -> Response:
    return _state(context, context.desktop.jobs.named(context.text("job")))


def _state(context: RequestContext, job: Job) -> Response:
    if not job.ends_within(PATIENCE_SECONDS):
        return context.render("working.html", job=job)
    if job.error and job.error.code is Code.PLAN_CHANGED and job.propose_again:
        return job.propose_again()
    if job.error:
        return context.failure(job.error)
    return context.render("done.html" if isinstance(job.result, Done) else "handoff_done.html", job=job)


def log(context: RequestContext) -> Response:
    shown = _shown_operations(context.env)
    is_indexed = context.desktop.indexing.ends_within(PATIENCE_SECONDS)
    sessions = list_sessions(limit=0, env=context.env).sessions if shown and is_indexed else []
    by_reference = {session.reference: session for session in sessions}
    subjects = [next(filter(None, map(by_reference.get, each.title.split())), None) for each in shown]
    return context.render("log.html", operations=list(zip(shown, subjects, strict=True)))


def undo_plan(context: RequestContext) -> Response:
    chosen = context.text("operation")
    if all(each.operation_id != chosen for each in _shown_operations(context.env)):
        raise failure(
            Code.NOT_FOUND, "operation_gone", "There is no operation {id!r}.", "Open the log again.", id=chosen
        )

    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        return undo(chosen, dry_run=dry_run, plan_id=plan_id, env=context.env, progress=progress)

    return propose(context, "undo", act)


def _shown_operations(env: Environment) -> list[LoggedOperation]:
    privacy = Privacy(env)
    private = {each.id for each in operations(env) if privacy and privacy.hides_operation(each)}
    return [each for each in operation_log.log(env=env).operations if each.operation_id not in private]
