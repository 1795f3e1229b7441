"""Which conversations a query is about."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS, agent_named
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.period import Period
from sessionferry.index.access import consult
from sessionferry.index.database import Index
from sessionferry.index.records import Entry, Session
from sessionferry.notices import Notice, notice
from sessionferry.progress import Progress

T = TypeVar("T")


class Filters(Struct, frozen=True, kw_only=True):
    """All that are given must hold."""

    provider: str | None = None
    """An agent's name; None or `all` for all."""
    days: float | None = None
    """The same as `since` so many days ago."""
    since: str | None = None
    """An ISO date or time (local, unless it has an offset), `today`, `yesterday`, or an age: `12h`, `3d`, `2w`."""
    until: str | None = None
    """As `since`, and exclusive. Times select turns; a conversation is listed if it has a turn in the period."""
    workspace: str | None = None
    """That folder and those below it, or a workspace key."""
    repo: str | None = None
    """A folder in a git repository: that repository in all its worktrees, removed ones too."""
    branch: str | None = None
    """The git branch that the conversation recorded."""
    query: str | None = None
    """A caseless part of the title, id, workspace or first prompt."""
    session_id: str | None = None
    """An id, a unique start of one, `AGENT:ID` or a transcript's path. It is an error if nothing fits."""
    include_automation: bool = False
    """Declared automation, and subagents."""
    include_subagents: bool = False
    include_rewound: bool = False
    """Also the turns that the person rewound or undid."""

    @property
    def agents(self) -> list[str]:
        return list(AGENTS) if self.provider in (None, "all") else [agent_named(str(self.provider)).name]

    @property
    def is_narrowing(self) -> bool:
        """Whether they pick out some of an agent's conversations."""
        given = (self.days, self.since, self.until, self.workspace, self.repo, self.branch, self.query, self.session_id)
        return any(each not in (None, "") for each in given)

    def period(self, env: Environment) -> Period:
        return Period.of(env.now_ms(), self.since, self.until, self.days)


class Selection(Struct):
    index: Index
    entries: dict[int, Entry]
    """By row, newest first."""
    hidden: int
    """Subagents and automation that pass the filters, but were not asked for."""
    notices: list[Notice]
    period: Period = Period()
    """Some of `entries` may have no turn in it, so a query asks `in_period` of each turn that it reports."""
    include_rewound: bool = False

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.notices]

    def in_period(self, row: int, time_ms: int | None) -> bool:
        """A turn without a time takes its conversation's."""
        return (time_ms or self.entries[row].updated_ms) in self.period

    def active_rows(self) -> list[int]:
        """Of the conversations that do have a turn in the period, newest first."""
        if not self.period:
            return list(self.entries)
        entries, period = list(self.entries.values()), self.period
        active = {entry.row for entry in self.index.active_in(entries, period.since_ms, period.until_ms)}
        if self.include_rewound:
            rewound = self.index.every_turn(self.entries, ["rewound"])
            active.update(hit.row for hit in rewound if self.in_period(hit.row, hit.turn.time_ms))
        return [row for row in self.entries if row in active]


def with_selection(env: Environment, filters: Filters, query: Callable[[Selection], T], progress: Progress) -> T:
    period = filters.period(env)  # A mistake in it is told before any indexing.
    return consult(
        env, filters.agents, lambda index, warnings: query(select(env, index, filters, period, warnings)), progress
    )


def select(env: Environment, index: Index, filters: Filters, period: Period, warnings: list[Notice]) -> Selection:
    passing = _passing(env, index, filters, period)
    shown = {
        entry.row: entry
        for entry in passing
        if not (entry.is_automation or entry.is_subagent) or _is_asked_for(entry, filters)
    }
    warnings = warnings + _damage(index, filters, shown)
    return Selection(index, shown, len(passing) - len(shown), warnings, period, filters.include_rewound)


def _passing(env: Environment, index: Index, filters: Filters, period: Period) -> list[Entry]:
    entries = index.entries(filters.agents)
    if filters.session_id is not None:
        entries = _named(env, entries, filters.session_id, filters.provider)
    if filters.branch is not None:
        entries = [entry for entry in entries if entry.branch == filters.branch]
    if filters.workspace:
        is_wanted = _workspace_test(env, filters.workspace)
        entries = [entry for entry in entries if is_wanted(entry.workspace)]
    if filters.repo is not None:
        from sessionferry.find.repository import Repository

        holds = cache(Repository(env, filters.repo).holds)
        entries = [entry for entry in entries if holds(entry.workspace, entry.branch)]
    if filters.query:
        entries = [entry for entry in entries if _mentions(index.session(entry.row), filters.query.casefold())]
    return _near(index, entries, period) if period else entries


def _near(index: Index, entries: list[Entry], period: Period) -> list[Entry]:
    """Those whose turns reach into the period or across it. A rewound turn may be later than all others."""
    apart = {entry.row: entry for entry in entries if not period.overlaps(entry.first_ms, entry.last_ms)}
    rewound = {hit.row for hit in index.every_turn(apart, ["rewound"]) if apart[hit.row].time_of(hit.turn) in period}
    return [entry for entry in entries if entry.row not in apart or entry.row in rewound]


def _named(env: Environment, entries: list[Entry], typed: str, provider: str | None) -> list[Entry]:
    """`typed` is anything that ID can be."""
    if whole := [entry for entry in entries if typed in (entry.id, f"{entry.agent}:{entry.id}")]:
        return whole
    from sessionferry.find.lookup import locate, open_conversation, require_not_excluded

    source = locate(env, typed, provider)
    if found := [entry for entry in entries if (entry.agent, entry.id) == (source.agent, source.id)]:
        return found
    require_not_excluded(env, source, open_conversation(source))
    raise failure(
        Code.NOT_FOUND,
        "not_indexed",
        "{id!r} is not in the index: it has no turns, or lies outside the agents' stores.",
        "`sessions show` can still open it.",
        id=typed,
    )


def _is_asked_for(entry: Entry, filters: Filters) -> bool:
    """Of automation or a subagent."""
    if filters.include_automation or filters.session_id:
        return True
    return filters.include_subagents and not entry.is_automation


def _workspace_test(env: Environment, wanted: str) -> Callable[[str], bool]:
    folders = {wanted} if paths.is_foreign(wanted) else {env.absolute(wanted), os.path.realpath(env.absolute(wanted))}

    def is_wanted(path: str) -> bool:
        system = "win32" if paths.is_windows_path(path) else env.platform
        has_key = paths.folded(paths.workspace_key(path), system) == paths.folded(wanted, system)
        return has_key or any(paths.is_within(path, each, env.platform) for each in folders)

    return cache(is_wanted)


def _mentions(session: Session, needle: str) -> bool:
    texts = (session.session_id, session.workspace_key, session.workspace_path, session.title, session.first_user_query)
    return any(needle in text.casefold() for text in texts if text)


def _damage(index: Index, filters: Filters, shown: dict[int, Entry]) -> list[Notice]:
    """In the conversations asked about, and in those of which too little could be read to tell."""
    damaged = list(index.all_details(filters.agents, only_with_notes=True))
    ids = {entry.id for entry in shown.values()} if damaged else ()
    damaged = [details for details in damaged if details.session is None or details.source.id in ids]
    if len(damaged) > 1:
        template = "Parts of {count} conversations could not be read and were skipped; `sessions stats` lists them."
        return [notice("several_damaged", template, count=len(damaged))]
    return [notice("one_damaged", "{note}", note=note) for details in damaged for note in details.notes[:1]]


def limited(items: list[T], limit: int) -> list[T]:
    if limit < 0:
        raise failure(Code.USAGE, "negative_limit", "A limit cannot be negative.", "Give a count, or 0 for all.")
    return items[:limit] if limit else items
