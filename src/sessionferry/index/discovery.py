"""Asking the agents' stores what they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
import stringzilla

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.index.database import Index
from sessionferry.model import Source
from sessionferry.notices import notice

T = TypeVar("T")


class IndexedCache(DiscoveryCache):
    def __init__(self, index: Index, may_keep_titles: bool) -> None:
        super().__init__()
        self._index = index
        self._may_keep_titles = may_keep_titles
        self.agent: str | None = None
        """Whose store is being asked."""
        self.recalled: set[str] = set()

    def recall(
        self, key: str, stamp: str, shape: type[T], find: Callable[[T | None], T], has_titles: bool = True
    ) -> T | None:
        self.recalled.add(key)
        known_stamp, packed = self._index.memo(key) or (None, b"")
        known = msgspec.msgpack.decode(packed, type=shape) if packed else None
        if known_stamp == stamp:
            return known
        try:
            found = find(known)
        except SessionsError as error:
            self.warn(error.notice)
            return known
        # At this point nobody knows yet whose titles are private.
        if self._may_keep_titles or not (has_titles and found):
            self._index.set_memo(key, stamp, msgspec.msgpack.encode(found), self.agent)
        return found


class RefreshCache(IndexedCache):
    """Also knows in which state each store was when the index was last brought up to date with it."""

    def __init__(self, index: Index, may_keep_titles: bool) -> None:
        super().__init__(index, may_keep_titles)
        self.unchanged: set[str] = set()
        self.new_states: dict[str, int] = {}

    def is_indexed(self, agent: str, state: object) -> bool:
        if self._index.has_base:  # Other commands change the base without this index knowing.
            return False
        try:
            fingerprint = fingerprint_of(msgspec.msgpack.encode((AGENTS[agent].parser_version, state)))
        except UnicodeEncodeError:
            return False
        if self._index.store_state(agent) == fingerprint:
            self.unchanged.add(agent)
            return True
        self.new_states[agent] = fingerprint
        return False


def fingerprint_of(data: bytes) -> int:
    """One that SQLite can hold, and that gives away no title in the data."""
    return stringzilla.hash(data) >> 1  # type: ignore[no-any-return]


def key_of(source: Source) -> str:
    return f"{source.agent} {source.id} {source.path}"


def fingerprint_of_source(source: Source) -> int:
    state = f"{source.agent} {AGENTS[source.agent].parser_version} {source.id} {source.path} {source.stamp}"
    return fingerprint_of(state.encode("utf-8", "surrogatepass"))


def discover(env: Environment, cache: IndexedCache, agents: Iterable[str]) -> list[Source]:
    sources: list[Source] = []
    for name in agents:
        cache.agent = name
        try:
            sources.extend(AGENTS[name].store.discover(env, cache))
        except (OSError, UnicodeError, SessionsError) as error:
            cause = explain(error).notice
            cache.warn(notice("store_unreadable", "{agent}: {cause}", agent=AGENTS[name].label, cause=cause))
    return sources
