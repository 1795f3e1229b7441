"""Plan, confirm, progress and result, which every change goes through; the log, and undo."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec import Struct
from starlette.responses import Response

from sessionferry import paths
from sessionferry.engine.journal import operations
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.listing import list_sessions
from sessionferry.operations.log import LoggedOperation, operation_log
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.undo import undo
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress
from sessionferry.web.context import PATIENCE_SECONDS, RequestContext
from sessionferry.web.jobs import Job


class Done(Struct):
    outcome: Outcome
    agent: str | None
    """Whose conversation it made, if it made one."""


def propose(
    context: RequestContext, kind: str, act: Callable[[bool, Progress], Outcome], agent: str | None = None
) -> Response:
    """Show the plan, with a button that runs this same request. `act` takes `dry_run`."""
    plan = act(True, SILENT)
    can_run = plan.steps and not plan.blocked
    job = context.desktop.jobs.propose(kind, lambda progress: Done(act(False, progress), agent)) if can_run else None
    return context.render("plan.html", kind=kind, plan=plan, job=job)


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
        raise SessionsError(Code.NOT_FOUND, f"There is no operation {chosen!r}.", "Open the log again.")
    return propose(context, "undo", lambda dry_run, job: undo(chosen, dry_run=dry_run, env=context.env, progress=job))


def _shown_operations(env: Environment) -> list[LoggedOperation]:
    """Not those that name a private conversation, or that concern private folders only."""
    exclusions = Exclusions.of(env)

    def is_private(touched: Touched) -> bool:
        return any(paths.is_within(touched.workspace, folder) for folder in exclusions.folders) or any(
            name.startswith(exclusions.ids) for name in (touched.id or "", f"{touched.agent}:{touched.id}")
        )

    mentions = [rf"[ :]{re.escape(name)}" for name in exclusions.ids]
    mentions += [rf" {re.escape(folder)}(?![^ /\\])" for folder in exclusions.folders]
    private = {
        each.id
        for each in operations(env)
        if (each.touched and all(map(is_private, each.touched)))
        or any(re.search(pattern, each.title) for pattern in mentions)
    }
    return [each for each in operation_log(env=env).operations if each.operation_id not in private]
