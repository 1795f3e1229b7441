"""Plan, confirm, progress and result, which every change goes through."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from sessionferry.errors import Code, failure
from sessionferry.operations.outcome import Outcome
from sessionferry.privacy import Privacy
from sessionferry.progress import SILENT, Progress
from sessionferry.web.context import PATIENCE_SECONDS, RequestContext
from sessionferry.web.jobs import Job

Act = Callable[[bool, str | None, Progress], Outcome]
"""Takes `dry_run` and `plan_id`."""
_OUTCOME_TEMPLATES = {
    "handoff": "handoff_done.html",
    "resume": "handoff_done.html",
    "backup": "backup_done.html",
    "verify": "verify_done.html",
}
_NEED_A_SECOND_LOOK = {"relink_to_home", "relink_into_store", "relink_to_other_project"}
"""The codes of warnings that a click must not pass by."""


def propose(context: RequestContext, kind: str, act: Act, is_again: bool = False) -> Response:
    """Show the plan, with a button that runs this plan and no other."""
    plan, job = act(True, None, SILENT), None
    if plan.steps and not plan.blocked:
        job = context.desktop.jobs.propose(
            kind,
            lambda progress: Done(
                act(False, plan.plan_id, progress), context.text("agent"), context.flag("delete_source")
            ),
            lambda: propose(context, kind, act, is_again=True),
        )
        job.needs_second_look = any(each.code in _NEED_A_SECOND_LOOK for each in plan.notices.warnings)
    return context.render("plan.html", plan=plan, job=job, is_again=is_again)


def without_private_folders(outcome: Outcome, privacy: Privacy) -> Outcome:
    """They move with their parent, but are not named."""
    steps, warnings = (
        [each for each in told if not privacy.reveals(each)]
        for told in (outcome.notices.steps, outcome.notices.warnings)
    )
    return replace(outcome, notices=replace(outcome.notices, steps=steps, warnings=warnings))


class Done(Struct):
    outcome: Outcome
    agent: str
    """Whose conversation it made, if it made one."""
    replaces_original: bool


def confirm(context: RequestContext) -> Response:
    job = context.desktop.jobs.named(context.text("job"))
    if job.needs_second_look and not context.flag("sure"):
        raise failure(
            Code.CONFIRMATION_NEEDED, "box_not_ticked", "This needs a second look.", "Tick the box, then confirm."
        )
    return run_job(context, job)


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
    return context.render(_OUTCOME_TEMPLATES.get(job.kind, "done.html"), job=job)
