"""Workspaces, renaming one, and migrating a conversation into another."""

from __future__ import annotations

import os

from starlette.responses import Response

from sessionferry import paths
from sessionferry.errors import Code, failure
from sessionferry.find.listing import list_workspaces
from sessionferry.operations.migrate.files import list_files
from sessionferry.operations.migrate.planning import MigrateOptions, migrate, task_folder_name
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.rename.planning import rename
from sessionferry.paths import Relocation
from sessionferry.privacy import Privacy
from sessionferry.progress import Progress
from sessionferry.reports.doctor.stranded import stranded_workspaces
from sessionferry.web.choices import folder_completions
from sessionferry.web.context import RequestContext
from sessionferry.web.views.operations import propose, without_private_folders

_MOST_FILES = 2_000


def workspaces(context: RequestContext) -> Response:
    if waiting := context.while_indexing():
        return waiting
    gone = stranded_workspaces(context.env)
    present = [
        each for each in list_workspaces(context.env) if not any(paths.is_within(each.path, x.path) for x in gone)
    ]
    return context.render("workspaces.html", gone=gone, present=present)


def folders(context: RequestContext) -> Response:
    completions = folder_completions(context, context.text("typed"), context.text("beside"))
    return context.render("folders.html", folders=completions)


def rename_form(context: RequestContext) -> Response:
    return context.render("rename_form.html", old=context.desktop.folder(context.text("old")))


def rename_plan(context: RequestContext) -> Response:
    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        old = context.desktop.folder(context.text("old"))
        new = context.desktop.folder(context.text("new"), beside=old)
        outcome = rename(
            old,
            new,
            keep_source=context.text("mode") == "copy",
            history_only=context.text("mode") == "relink",
            dry_run=dry_run,
            plan_id=plan_id,
            env=context.env,
            progress=progress,
        )
        moves = Relocation(context.env.absolute(old), context.env.absolute(new))
        return without_private_folders(outcome, Privacy(context.env, moves))

    return propose(context, "rename", act)


def migrate_form(context: RequestContext) -> Response:
    session = context.conversation().session
    files = list_files(session.reference, env=context.env).files if os.path.isdir(session.workspace_path) else []
    return context.render(
        "migrate_form.html",
        session=session,
        files=files[:_MOST_FILES],
        unlisted=len(files[_MOST_FILES:]),
        task_folder=task_folder_name(session.heading),
    )


def migrate_plan(context: RequestContext) -> Response:
    files = context.texts("file")
    if any(os.path.isabs(name) for name in files):
        raise failure(
            Code.UNSAFE_PATH, "foreign_files", "Only the workspace's own files can go along.", "Tick them in the list."
        )
    options = MigrateOptions(
        title=context.text("title").strip() or None,
        files=files,
        task_dir=context.text("task_dir").strip() or None,
        overwrite=context.flag("overwrite"),
        copy_memory=context.flag("copy_memory"),
        delete_source=context.flag("delete_source"),
    )

    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        session = context.conversation().session
        destination = context.desktop.folder(context.text("destination"), beside=session.workspace_path)
        return migrate(
            session.reference,
            destination,
            options,
            dry_run=dry_run,
            plan_id=plan_id,
            env=context.env,
            progress=progress,
        )

    return propose(context, "migrate", act)
