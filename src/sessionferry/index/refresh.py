"""Bringing the index up to date with the stores, reading only what changed."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.index.database import DISTRUSTED, Index
from sessionferry.index.discovery import RefreshCache, discover, fingerprint_of
from sessionferry.model import Source
from sessionferry.privacy import Exclusions
from sessionferry.progress import Progress

REFRESHED_AT = "refreshed at"


def refresh(
    env: Environment, index: Index, agents: Collection[str], exclusions: Exclusions, progress: Progress
) -> list[str]:
    """Returns the warnings about the stores."""
    look = _Look(env, index, agents, exclusions)
    if any(look.differences()):
        with _one_writer(index, progress) as has_waited:
            if has_waited:  # Another command may have done the work meanwhile, and seen a later state of the stores.
                look = _Look(env, index, agents, exclusions)
            stale, gone = look.differences()
            with index.writing():
                index.forget(gone)
                index.forget_store_states(look.agents)
                index.set_memo(REFRESHED_AT, str(env.now_ms()))
            _read(index, [source for source in stale if _is_nameable(source, look.cache)], exclusions, progress)
    look.record_states()
    return look.cache.warnings


class _Look:
    """What the stores hold at one moment, apart from those that say that nothing has changed."""

    def __init__(self, env: Environment, index: Index, agents: Collection[str], exclusions: Exclusions) -> None:
        self._index = index
        self.cache = RefreshCache(index, may_keep_titles=not exclusions)
        self._sources = {_fingerprint(source): source for source in discover(env, self.cache, agents)}
        self.agents = [agent for agent in agents if agent not in self.cache.unchanged]

    def differences(self, only_agent: str | None = None) -> tuple[list[Source], set[str]]:
        """What is new or has changed, and the keys of what has gone."""
        agents = [only_agent] if only_agent else self.agents
        known = set(self._index.fingerprints(agents))
        unknown = (source for fingerprint, source in self._sources.items() if fingerprint not in known)
        stale = [source for source in unknown if source.agent in agents]
        return stale, self._index.keys(agents, known.difference(self._sources)).difference(map(_key, stale))

    def record_states(self) -> None:
        """Not after trouble, which the next command must try again and report again."""
        if self.cache.new_states and not self.cache.warnings:
            with self._index.writing():
                for agent, state in self.cache.new_states.items():
                    if not any(self.differences(agent)):
                        self._index.set_store_state(agent, state)


def _key(source: Source) -> str:
    return f"{source.agent} {source.id} {source.path}"


def _fingerprint(source: Source) -> int:
    state = f"{source.agent} {AGENTS[source.agent].parser_version} {source.id} {source.path} {source.stamp}"
    return fingerprint_of(state.encode("utf-8", "surrogatepass"))


def _is_nameable(source: Source, cache: DiscoveryCache) -> bool:
    try:
        _key(source).encode()
    except UnicodeEncodeError:
        cache.warn(f"{source.path!a}: skipped a file whose name is not valid Unicode")
        return False
    return True


@contextmanager
def _one_writer(index: Index, progress: Progress) -> Iterator[bool]:
    from sessionferry.storage.locking import try_lock

    if not os.path.isabs(index.path):  # In memory.
        yield False
        return
    waits = 0
    while True:
        with try_lock(index.path + ".lock") as is_ours:
            if is_ours:
                yield waits > 0
                return
        waits += 1
        if waits == 40:
            progress.notice("Waiting for another sessions command to finish indexing.")
        time.sleep(0.05)


def _read(index: Index, sources: list[Source], exclusions: Exclusions, progress: Progress) -> None:
    """Each batch is committed as it arrives, so an interrupted run keeps its work."""
    from sessionferry.index.digest import Job, digest
    from sessionferry.index.workers import in_batches

    index.expect_writes()
    earlier = index.details_by_key(map(_key, sources))
    jobs = [Job(source, earlier.get(_key(source)), exclusions) for source in sources]
    total, done = sum(job.size + 1 for job in jobs), 0
    for batch in in_batches(digest, jobs, lambda job: job.size):
        with index.writing():
            index.forget_store_states({job.source.agent for job, _ in batch})
            for job, result in batch:
                # What is unreadable is tried again next time: a lock or a permission may have been the trouble.
                fingerprint = DISTRUSTED if result.details.is_unreadable else _fingerprint(job.source)
                index.store(_key(job.source), fingerprint, result)
                done += job.size + 1
        progress.update("Indexing", done, total)
