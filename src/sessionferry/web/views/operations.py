"""Plan, confirm, progress and result, which every change goes through; the log, and undo."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec import Struct
from starlette.responses import Response

from sessionferry import paths
from sessionferry.changes.journal import operations
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.listing import list_sessions
from sessionferry.operations.log import LoggedOperation, operation_log
from sessionferry.operations.outcome import Outcome
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress
from sessionferry.undoing.undo import undo
from sessionferry.web.jobs import Job
from sessionferry.web.visit import PATIENCE_SECONDS, Visit


class Done(Struct):
    outcome: Outcome
    agent: str | None
    """Whose conversation it made, if it made one."""


def propose(visit: Visit, kind: str, act: Callable[[bool, Progress], Outcome], agent: str | None = None) -> Response:
    """Show the plan, with a button that runs this same request. `act` takes `dry_run`."""
    plan = act(True, SILENT)
    can_run = plan.steps and not plan.blocked
    job = visit.desktop.jobs.propose(kind, lambda progress: Done(act(False, progress), agent)) if can_run else None
    return visit.render("plan.html", kind=kind, plan=plan, job=job)


def confirm(visit: Visit) -> Response:
    return run_job(visit, visit.desktop.jobs.named(visit.text("job")))


def run_job(visit: Visit, job: Job) -> Response:
    job.start()
    return _state(visit, job)


def progress(visit: Visit) -> Response:
    return _state(visit, visit.desktop.jobs.named(visit.text("job")))


def _state(visit: Visit, job: Job) -> Response:
    if not job.ends_within(PATIENCE_SECONDS):
        return visit.render("working.html", job=job)
    if job.error:
        return visit.failure(job.error)
    return visit.render("done.html" if isinstance(job.result, Done) else "handoff_done.html", job=job)


def log(visit: Visit) -> Response:
    shown = _shown_operations(visit.env)
    is_indexed = visit.desktop.indexing.ends_within(PATIENCE_SECONDS)
    sessions = list_sessions(limit=0, env=visit.env).sessions if shown and is_indexed else []
    by_reference = {session.reference: session for session in sessions}
    subjects = [next(filter(None, map(by_reference.get, each.title.split())), None) for each in shown]
    return visit.render("log.html", operations=list(zip(shown, subjects, strict=True)))


def undo_plan(visit: Visit) -> Response:
    chosen = visit.text("operation")
    if all(each.operation_id != chosen for each in _shown_operations(visit.env)):
        raise SessionsError(Code.NOT_FOUND, f"There is no operation {chosen!r}.", "Open the log again.")
    return propose(visit, "undo", lambda dry_run, job: undo(chosen, dry_run=dry_run, env=visit.env, progress=job))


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
