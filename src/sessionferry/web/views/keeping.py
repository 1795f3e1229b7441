"""The archive: backing up, verifying and restoring, and stopping agents from deleting old conversations."""

from __future__ import annotations

from starlette.responses import Response

from sessionferry.agents import AGENTS
from sessionferry.archive.folder import Archive
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters
from sessionferry.operations.backup.reminder import at_risk
from sessionferry.operations.backup.request import backup
from sessionferry.operations.backup.upkeep import verify_archive
from sessionferry.operations.fix.request import fix
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.restore.request import restore
from sessionferry.progress import Progress
from sessionferry.web.context import RequestContext
from sessionferry.web.views.operations import propose, run_job

_MOST_ROWS = 200


def archive(context: RequestContext) -> Response:
    if waiting := context.while_indexing():
        return waiting
    env = context.env
    sessions = list_sessions(Filters(include_automation=True), limit=0, env=env).sessions
    lost = [each for each in sessions if each.only_in_archive and not each.is_subagent]
    return context.render(
        "archive.html",
        archive=Archive.of(env),
        lost=lost[:_MOST_ROWS],
        unlisted=len(lost[_MOST_ROWS:]),
        expiring={name: count for name in AGENTS if (count := len(at_risk(env, name)))},
    )


def backup_form(context: RequestContext) -> Response:
    return context.render("backup_form.html", archive=Archive.of(context.env))


def backup_plan(context: RequestContext) -> Response:
    """A backup only adds to the archive, so it may take in what has come since the plan."""
    folder, env = _typed_folder(context, "archive"), context.env
    plan = backup(folder, dry_run=True, env=env)
    job = context.desktop.jobs.propose("backup", lambda progress: backup(folder, env=env, progress=progress))
    return context.render("backup_plan.html", plan=plan, job=job)


def verify(context: RequestContext) -> Response:
    return run_job(
        context, context.desktop.jobs.propose("verify", lambda it: verify_archive(env=context.env, progress=it))
    )


def restore_form(context: RequestContext) -> Response:
    session = context.conversation().session if context.text("id") else None
    return context.render("restore_form.html", session=session, archive=Archive.of(context.env))


def restore_plan(context: RequestContext) -> Response:
    sessions = [context.conversation().source.reference] if context.text("id") else []
    old, new = context.text("old").strip(), _typed_folder(context, "new")
    folder, maps = _typed_folder(context, "archive"), {old: new} if new else None

    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        return restore(
            sessions, folder=folder, maps=maps, dry_run=dry_run, plan_id=plan_id, env=context.env, progress=progress
        )

    return propose(context, "restore", act)


def fix_form(context: RequestContext) -> Response:
    return context.render("plain_form.html", kind="fix")


def fix_plan(context: RequestContext) -> Response:
    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        return fix(dry_run=dry_run, plan_id=plan_id, env=context.env, progress=progress)

    return propose(context, "fix", act)


def _typed_folder(context: RequestContext, name: str) -> str | None:
    """None for an empty field. A bare name means a folder in the home."""
    return context.desktop.folder(context.text(name), beside="") if context.text(name).strip() else None
