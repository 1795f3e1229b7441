"""Which of an archive's conversations a restore is about."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive.folder import FORGOTTEN, Archive, quoted
from sessionferry.archive.mapping import Mapping
from sessionferry.archive.sources import sources_of
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.lookup import open_conversation, require_not_excluded
from sessionferry.find.selection import Filters, select
from sessionferry.index.database import Index
from sessionferry.index.intake import Intake
from sessionferry.model import Source
from sessionferry.operations.backup.upkeep import named
from sessionferry.privacy import Exclusions, Privacy
from sessionferry.progress import Progress


def choose(
    env: Environment, archive: Archive, mapping: Mapping, typed: Sequence[str], filters: Filters, progress: Progress
) -> list[tuple[str, str]]:
    """Agents and ids. Filters do not apply to an ID, and exclusions always do."""
    typed = [*typed, *filter(None, [filters.session_id])]
    shelves = {agent: archive.shelf(agent) for agent in filters.agents}
    if typed:
        wanted = list(dict.fromkeys(named(env, archive, each, filters.agents) for each in typed))
        for agent, session_id in wanted:
            if session_id in shelves[agent].forgotten:
                raise failure(
                    Code.NOT_FOUND,
                    "was_forgotten",
                    "{id} was removed from the archive for good, and is kept out of it.",
                    "To have it backed up again, delete {path}",
                    id=session_id,
                    path=os.path.join(shelves[agent].folder, quoted(session_id) + FORGOTTEN),
                )
            if session_id not in shelves[agent].snapshots:
                template, hint = "{id} is not in the archive {path}", "`sessions backup` puts it there."
                raise failure(Code.NOT_FOUND, "not_in_archive", template, hint, id=session_id, path=archive.path)
    else:
        wanted = [(agent, session_id) for agent, shelf in shelves.items() for session_id in shelf.snapshots]
    is_filtered, privacy = filters.is_narrowing and not typed, Privacy(env)
    if not (is_filtered or privacy):
        return wanted
    archived = {
        (agent, source.id): source
        for agent, shelf in shelves.items()
        for source in sources_of(
            env, DiscoveryCache(), agent, shelf, [it for name, it in wanted if name == agent], mapping
        )
    }
    if typed:
        for source in filter(None, map(archived.get, wanted)):
            require_not_excluded(env, source, open_conversation(source))
    elif privacy:
        wanted = [each for each in wanted if each not in archived or not _is_private(privacy, archived[each])]
    if is_filtered:
        passing = _passing(env, [archived[each] for each in wanted if each in archived], filters, progress)
        wanted = [each for each in wanted if each in passing]
    return wanted


def _is_private(privacy: Privacy, source: Source) -> bool:
    try:
        conversation = open_conversation(source)
    except SessionsError:  # Then it cannot be restored either, and is reported as damaged.
        return False
    try:
        return privacy.hides(source, conversation.info)
    except (OSError, SessionsError):
        return True


def _passing(env: Environment, archived: list[Source], filters: Filters, progress: Progress) -> set[tuple[str, str]]:
    """By way of an index in memory, so that the filters mean what they mean everywhere."""
    with closing(Index(":memory:")) as index:
        index.prepare()
        period = filters.period(env)
        Intake(env, index, Exclusions(), progress).take_changed(archived, with_tool_text=bool(period))
        selection = select(env, index, replace(filters, include_automation=True), period, [])
        return {(entry.agent, entry.id) for entry in map(selection.entries.__getitem__, selection.active_rows())}
