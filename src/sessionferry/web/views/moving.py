"""Workspaces, renaming one, and migrating a conversation into another."""

from __future__ import annotations

import os

from msgspec.structs import replace
from starlette.responses import Response

from sessionferry import paths
from sessionferry.doctor.discretion import Discretion
from sessionferry.doctor.stranded import stranded_workspaces
from sessionferry.errors import Code, SessionsError
from sessionferry.find.workspaces import list_workspaces
from sessionferry.move.deliverables import list_files
from sessionferry.move.migrate import MigrateOptions, migrate, task_folder_name
from sessionferry.move.rename import rename
from sessionferry.operations.outcome import Outcome
from sessionferry.paths import Relocation
from sessionferry.privacy import Exclusions
from sessionferry.progress import Progress
from sessionferry.web.views.operations import propose
from sessionferry.web.visit import Visit

_MOST_FILES = 2_000


def workspaces(visit: Visit) -> Response:
    if waiting := visit.while_indexing():
        return waiting
    gone = stranded_workspaces(visit.env)
    present = [each for each in list_workspaces(visit.env) if not any(paths.is_within(each.path, x.path) for x in gone)]
    return visit.render("workspaces.html", gone=gone, present=present)


def rename_form(visit: Visit) -> Response:
    return visit.render("rename_form.html", old=visit.desktop.folder(visit.text("old")))


def rename_plan(visit: Visit) -> Response:
    def act(dry_run: bool, progress: Progress) -> Outcome:
        old, new = (visit.desktop.folder(visit.text(name)) for name in ("old", "new"))
        outcome = rename(
            old,
            new,
            keep_source=visit.text("mode") == "copy",
            history_only=visit.text("mode") == "relink",
            dry_run=dry_run,
            env=visit.env,
            progress=progress,
        )
        moves = Relocation(visit.env.absolute(old), visit.env.absolute(new))
        return _without_private_folders(outcome, Exclusions.of(visit.env), moves)

    return propose(visit, "rename", act)


def _without_private_folders(outcome: Outcome, exclusions: Exclusions, moves: Relocation) -> Outcome:
    """They move with their parent, but are not named."""
    folders = (*exclusions.folders, *map(moves.apply, exclusions.folders))
    discretion = Discretion(Exclusions(folders), ())
    steps, warnings = (
        [line for line in lines if not discretion.reveals(line)] for lines in (outcome.steps, outcome.warnings)
    )
    return replace(outcome, steps=steps, warnings=warnings)


def migrate_form(visit: Visit) -> Response:
    session = visit.conversation().session
    files = list_files(session.reference, env=visit.env).files if os.path.isdir(session.workspace_path) else []
    known = list_workspaces(visit.env) if visit.desktop.indexing.ends_within(0) else []
    return visit.render(
        "migrate_form.html",
        session=session,
        files=files[:_MOST_FILES],
        unlisted=len(files[_MOST_FILES:]),
        destinations=[each.path for each in known if each.path != session.workspace_path and os.path.isdir(each.path)],
        task_folder=task_folder_name(session.heading),
    )


def migrate_plan(visit: Visit) -> Response:
    files = visit.texts("file")
    if any(os.path.isabs(name) for name in files):
        raise SessionsError(Code.UNSAFE_PATH, "Only the workspace's own files can go along.", "Tick them in the list.")
    options = MigrateOptions(
        title=visit.text("title").strip() or None,
        files=files,
        task_dir=visit.text("task_dir").strip() if visit.text("place") == "task" else None,
        overwrite=visit.flag("overwrite"),
        copy_memory=visit.flag("copy_memory"),
        delete_source=visit.flag("delete_source"),
    )

    def act(dry_run: bool, progress: Progress) -> Outcome:
        session, destination = visit.conversation().source.reference, visit.desktop.folder(visit.text("destination"))
        return migrate(session, destination, options, dry_run=dry_run, env=visit.env, progress=progress)

    return propose(visit, "migrate", act, visit.text("agent"))
