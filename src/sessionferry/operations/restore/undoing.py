"""Whether what a restore wrote may be taken away."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache

from sessionferry.agents import AGENTS
from sessionferry.archive import snapshots
from sessionferry.archive.comparing import Turns, versions
from sessionferry.archive.folder import Archive, id_of, scratch_folder
from sessionferry.engine import disk
from sessionferry.engine.execute import would_lose
from sessionferry.engine.journal import Operation
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.operations.restore.results import Restored, RestoreDetails, digest_of
from sessionferry.operations.reversal import Reversal, require_nothing_built_on


def consider(env: Environment, reversal: Reversal) -> None:
    journal, operation = reversal.journal, reversal.journal.operation
    details = operation.details_as(RestoreDetails)
    ours = {(each.agent, each.id) for each in operation.touched}
    require_nothing_built_on(env, operation, lambda later: any((each.agent, each.id) in ours for each in later.touched))
    if operation.status != "done":  # Some are not written yet. The steps' own checks keep any work in the others.
        return
    stored = cache(lambda agent: {each.id: each for each in all_sources(env, [agent])})
    written_to = {os.path.realpath(step.path) for step in journal.steps}
    for each in details.conversations:
        if not (source := stored(each.provider).get(each.session_id)):
            continue
        if digest_of(turns := Turns(source)) != each.turns:
            raise would_lose(operation, notice("worked_in", "{id} has been worked in since", id=source.reference))
        if each.action == "restored" and os.path.realpath(source.path) not in written_to:
            template = "{id} has been moved, archived or compressed since"
            raise would_lose(operation, notice("moved_since", template, id=source.reference))
        if not _is_still_archived(env, each, turns):
            template = "the archive no longer has {id}, or is not plugged in"
            raise would_lose(operation, notice("no_longer_archived", template, id=source.reference))
    for agent in {each.provider for each in details.conversations}:
        _require_no_new_fork(env, operation, agent, stored(agent).values())
    notes = set(details.notes)
    reversal.only_opened = {step.path for step in journal.steps if not disk.nearest_among(step.path, notes)}


def _is_still_archived(env: Environment, written: Restored, turns: Turns) -> bool:
    try:
        snapshots.check(written.snapshot)
    except (OSError, SessionsError):
        shelf = Archive(os.path.dirname(os.path.dirname(written.snapshot))).shelf(written.provider)
        found, _ = versions(shelf.paths(id_of(written.snapshot)), written.provider, scratch_folder(env))
        return any(not archived.lacks(turns) for _, archived in found)
    return True


def _require_no_new_fork(env: Environment, operation: Operation, agent: str, stored: Iterable[Source]) -> None:
    """Of the kind that points into its original instead of copying it."""
    ours, keeper = {each.id for each in operation.touched if each.agent == agent}, AGENTS[agent].keeper(env)
    for source in stored:
        is_recent = source.path != source.root and os.path.getmtime(source.path) * 1000 >= operation.started_ms
        if is_recent and source.id not in ours and not keeper.parent_id(source):
            for base in ours.intersection(keeper.collect(source).parts.depends_on):
                template = "a fork reads its earlier turns from {id}"
                raise would_lose(operation, notice("forked", template, id=f"{agent}:{base}"))
