"""Resuming a conversation that only the archive has, or that went on elsewhere: it is restored first."""

from __future__ import annotations

from contextlib import suppress

from msgspec.structs import replace

from sessionferry.archive.folder import Archive, scratch_folder
from sessionferry.errors import SessionsError
from sessionferry.find.lookup import locate
from sessionferry.index.access import all_sources
from sessionferry.notices import notice
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.reporting import result_of
from sessionferry.operations.handoff.types import HandoffResult
from sessionferry.operations.outcome import Blocked
from sessionferry.progress import Progress


def is_behind(handoff: Handoff) -> bool:
    """Whether another machine went on with it, and this one did not. Other turns that it lacks get a note.

    Those are not brought back unasked, since the person may have undone them.
    """
    env, source = handoff.env, handoff.source
    if not (handoff.target.can_write and (snapshots := Archive.of(env).shelf(source.agent).paths(source.id))):
        return False
    from sessionferry.archive.comparing import Turns, versions
    from sessionferry.archive.packing import machine_of
    from sessionferry.archive.snapshots import manifest_of

    machine, sizes = machine_of(env), {each.id: each.size for each in all_sources(env, [source.agent])}

    def may_hold_more(path: str) -> bool:
        manifest = manifest_of(path)
        size = sum(sizes.get(each, 0) for each in (source.id, *manifest.subagents))
        return manifest.origin.machine != machine or manifest.size > size

    with suppress(OSError, SessionsError):  # A damaged archive must not stand in the way of resuming.
        if found := versions(list(filter(may_hold_more, snapshots)), source.agent, scratch_folder(env))[0]:
            ours = Turns(source)
            fuller = [(unpacked.manifest, turns) for unpacked, turns in found if ours.lacks(turns)]
            is_only_behind = all(each.origin.machine != machine and not turns.lacks(ours) for each, turns in fuller)
            if len(fuller) == 1 and is_only_behind and not obstacle(handoff):
                handoff.decision.notes.append(notice("open_updates", "It went on elsewhere, and is updated first."))
                return True
            if fuller:
                template, hint = "The archive has turns that it lacks here.", "`sessions restore {id}` brings them."
                handoff.decision.notes.append(notice("archive_has_more", template, hint, id=source.reference))
    return False


def obstacle(archived: Handoff) -> Blocked | None:
    from sessionferry.operations.restore.request import restore

    try:
        return restore([archived.source.reference], dry_run=True, env=archived.env).blocked
    except SessionsError as error:
        return Blocked.by(error)


def restore_and_resume(archived: Handoff, wait: bool, progress: Progress) -> HandoffResult:
    from sessionferry.operations.restore.request import restore

    env, reference = archived.env, archived.source.reference
    restored = restore([reference], wait=wait, env=env, progress=progress)
    handoff = Handoff(env, locate(env, reference), archived.target, archived.asked)
    put_back = notice("open_restored", "It was put back from the archive.")
    handoff.decision.notes = [put_back, *restored.notices.warnings, *restored.notices.next_steps]
    return replace(result_of(handoff), operation_id=restored.operation_id)
