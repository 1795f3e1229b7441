"""Asking the agents' stores what they hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
import stringzilla

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive.folder import Archive, ids_in
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.index.database import Index
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.storage import files

T = TypeVar("T")


class IndexedCache(DiscoveryCache):
    def __init__(self, index: Index, may_keep_titles: bool) -> None:
        super().__init__()
        self._index = index
        self._may_keep_titles = may_keep_titles
        self.agent: str | None = None
        """Whose store is being asked."""
        self.recalled: set[str] = set()
        self.unchanged: set[str] = set()
        """The agents whose stores have said that the index is up to date with them."""
        self.archive_state: object = None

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
        self.new_states: dict[str, int] = {}

    def is_indexed(self, agent: str, state: object) -> bool:
        if self._index.has_base:  # Other commands change the base without this index knowing.
            return False
        try:
            fingerprint = fingerprint_of(
                msgspec.msgpack.encode((AGENTS[agent].parser_version, state, self.archive_state))
            )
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


def discover(env: Environment, cache: IndexedCache, agents: Iterable[str], with_archive: bool) -> list[Source]:
    """`with_archive`: also the conversations that only the archive has."""
    archive, sources = Archive.of(env) if with_archive else None, list[Source]()
    operations = os.path.join(env.state_dir, "operations")
    for name in agents:
        cache.agent, start = name, len(sources)
        try:
            names = _names_in(archive, name, cache) if archive else []
            # Where an archived conversation's folder is now depends on the renames since.
            cache.archive_state = (archive, names, files.stamp(operations)) if names else None
            sources.extend(AGENTS[name].store.discover(env, cache))
            if archive and names and name not in cache.unchanged:
                stored = {source.id for source in sources[start:] if not _is_emptied(source)}
                if not ids_in(names) <= stored:
                    from sessionferry.archive.sources import only_in_archive

                    archived = only_in_archive(env, cache, archive, name, stored)
                    ids = {source.id for source in archived}
                    sources[start:] = [*(source for source in sources[start:] if source.id not in ids), *archived]
        except (OSError, UnicodeError, SessionsError) as error:
            cause = explain(error).notice
            cache.warn(notice("store_unreadable", "{agent}: {cause}", agent=AGENTS[name].label, cause=cause))
    return sources


def _is_emptied(source: Source) -> bool:
    """As a crash or a full disk leaves a transcript. Then the archive's copy stands for it."""
    return not source.size and os.path.isfile(source.path) and not os.path.getsize(source.path)


def _names_in(archive: Archive, agent: str, cache: DiscoveryCache) -> list[str]:
    try:
        return archive.names(agent)
    except OSError as error:
        cache.warn(files.skipped(archive.path, error))
        return []
