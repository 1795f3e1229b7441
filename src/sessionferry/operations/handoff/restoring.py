"""Resuming a conversation that exists only in the archive: it is restored first."""

from __future__ import annotations

from msgspec.structs import replace

from sessionferry.errors import SessionsError
from sessionferry.find.lookup import locate
from sessionferry.notices import notice
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.reporting import result_of
from sessionferry.operations.handoff.types import HandoffResult
from sessionferry.operations.outcome import Blocked
from sessionferry.progress import Progress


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
