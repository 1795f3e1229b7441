"""`sessions stats` and `sessions reindex`: what the index holds, and what had to be skipped."""

from __future__ import annotations

import os
from collections import Counter

from msgspec import Struct, structs

from sessionferry import paths
from sessionferry.agents.kit.times import iso
from sessionferry.environment import Environment
from sessionferry.find.copies import own_turn_counts
from sessionferry.find.selection import Filters
from sessionferry.index.access import consult
from sessionferry.index.database import Index
from sessionferry.index.records import Details
from sessionferry.index.refresh import REFRESHED_AT
from sessionferry.notices import Notice
from sessionferry.progress import SILENT, Progress


class Counts(Struct, kw_only=True, rename="camel"):
    """What the index holds of one agent, or of all."""

    provider: str
    transcripts_found: int
    indexed_sessions: int
    skipped: int
    """Conversations that are not indexed: unreadable, excluded in the configuration, or empty."""
    skipped_unparseable: int
    excluded: int
    skipped_records: int
    """Damaged records, each of which cost only itself."""
    with_user_query: int
    automation_sessions: int
    subagent_sessions: int
    real_user_sessions: int
    """All but automation."""
    workspaces: int
    turns: int
    """One that forks and hand-offs copied counts once, in its original if that is among the counted agents."""
    oldest_session_at: str | None
    """ISO 8601, by when a conversation was last updated."""
    newest_session_at: str | None


class Problem(Struct, kw_only=True, rename="camel"):
    """A conversation that could not be read in full."""

    provider: str
    session_id: str
    file_path: str
    is_indexed: bool
    """Whether the rest of it could be read."""
    skipped_records: int
    notes: list[str]


class Stats(Counts, kw_only=True):
    """The counts over all chosen agents, with each agent's own and the state of the index."""

    schema_version: int = 1
    last_reindex_at: str
    """ISO 8601: when a change was last taken in. Every command looks for changes."""
    index_path: str | None
    """None if neither the cache folder nor the temporary one can be used."""
    index_bytes: int
    agents: list[Counts]
    problems: list[Problem]
    hidden: int = 0
    """Always 0: subagents and automation are counted."""
    warnings: list[str]


def stats(filters: Filters | None = None, *, env: Environment | None = None, progress: Progress = SILENT) -> Stats:
    """Count what is indexed, and name what was skipped. Of the filters, only `provider` applies."""
    return reindex(filters, env=env, progress=progress)


def reindex(
    filters: Filters | None = None, *, force: bool = False, env: Environment | None = None, progress: Progress = SILENT
) -> Stats:
    """Take in what has changed, or with `force` read everything again."""
    filters, env = filters or Filters(), env or Environment.current()

    def query(index: Index, warnings: list[Notice]) -> Stats:
        found = sorted(index.all_details(filters.agents), key=lambda each: (each.source.agent, each.source.path))
        entries = {entry.row: entry for entry in index.entries(filters.agents)}
        turns: Counter[str] = Counter()
        for row, count in own_turn_counts(index, entries).items():
            turns[entries[row].agent] += count
        refreshed = index.memo(REFRESHED_AT)
        return Stats(
            **structs.asdict(_counts(filters.provider or "all", found, turns.total())),
            last_reindex_at=iso(int(refreshed[0]) if refreshed else env.now_ms()),
            index_path=index.path if os.path.isabs(index.path) else None,
            index_bytes=0,
            agents=[
                _counts(name, [each for each in found if each.source.agent == name], turns[name])
                for name in filters.agents
            ],
            problems=[_problem(each) for each in found if each.notes],
            warnings=[each.text for each in warnings],
        )

    result = consult(env, filters.agents, query, progress, rebuild=force)
    if result.index_path:  # Measured once it is closed, which folds the write-ahead log into it.
        result.index_bytes = _size(result.index_path) + _size(result.index_path + "-wal")
    return result


def _counts(provider: str, found: list[Details], turns: int) -> Counts:
    sessions = [each.session for each in found if each.session]
    times = [each.updated_at_ms for each in sessions if each.updated_at_ms]
    return Counts(
        provider=provider,
        transcripts_found=len(found),
        indexed_sessions=len(sessions),
        skipped=len(found) - len(sessions),
        skipped_unparseable=sum(
            each.is_unreadable or (each.skipped_records > 0 and not each.session) for each in found
        ),
        excluded=sum(each.is_excluded for each in found),
        skipped_records=sum(each.skipped_records for each in found),
        with_user_query=sum(bool(each.first_user_query) for each in sessions),
        automation_sessions=sum(each.is_automation for each in sessions),
        subagent_sessions=sum(each.is_subagent for each in sessions),
        real_user_sessions=sum(not each.is_automation for each in sessions),
        workspaces=len({paths.key(each.workspace_path) for each in sessions if each.workspace_path}),
        turns=turns,
        oldest_session_at=iso(min(times)) if times else None,
        newest_session_at=iso(max(times)) if times else None,
    )


def _problem(details: Details) -> Problem:
    return Problem(
        provider=details.source.agent,
        session_id=details.source.id,
        file_path=details.source.path,
        is_indexed=details.session is not None,
        skipped_records=details.skipped_records,
        notes=details.notes,
    )


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
