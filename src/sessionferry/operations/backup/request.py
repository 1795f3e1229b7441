"""Copying what is new or has changed into an archive."""

from __future__ import annotations

from sessionferry.archive.folder import Archive
from sessionferry.archive.seen import Seen
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.selection import Filters
from sessionferry.notices import printable, texts
from sessionferry.operations.backup import access
from sessionferry.operations.backup.results import BackupResult, Skipped
from sessionferry.operations.backup.surveying import notes_have_changed, survey
from sessionferry.progress import SILENT, Progress


def backup(
    folder: str | None = None,
    filters: Filters | None = None,
    *,
    dry_run: bool = False,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> BackupResult:
    """Copy new and changed conversations into the archive `folder` (default: the configured one, else ours).

    Automated runs and subagents are always taken in.
    """
    env, filters = env or Environment.current(), filters or Filters()
    archive = Archive.of(env, folder)
    doubt = failure(
        Code.UNREADABLE,
        "backup_privacy_unknown",
        "It cannot be read, so nobody can tell whether it is excluded.",
        "See `sessions doctor`.",
    )
    with access.one_at_a_time(env, progress):
        seen = Seen.of(env, archive.path)
        access.require_usable(env, archive, seen)
        found = survey(env, archive, seen, filters, progress)
        held = [(each.source.agent, each.earlier) for each in found.unchanged if each.earlier and each.earlier.snapshot]
        result = BackupResult(
            ok=True,
            dry_run=dry_run,
            archive=printable(archive.path),
            added=0,
            updated=0,
            unchanged=len(held),
            skipped=[Skipped.by(each.agent, each.id, doubt) for each in found.in_doubt],
            warnings=[],
            notices=found.warnings,
        )
        notes = {copy.memory: agent for agent, copy in held if copy.memory}
        if not dry_run:
            access.create(archive)
        if found.changed or any(notes_have_changed(archive, seen, agent, at) for at, agent in notes.items()):
            from sessionferry.operations.backup.copying import Copier

            Copier(env, archive, seen, result).copy(found.changed, notes, progress)
    result.ok, result.warnings = not result.skipped, texts(result.notices)
    return result
