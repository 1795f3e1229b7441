"""Bringing the index up to date with the stores, reading only what changed."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.index.database import Incomplete, Index
from sessionferry.index.discovery import RefreshCache, discover, fingerprint_of_source, key_of
from sessionferry.model import Source
from sessionferry.notices import Notice, notice
from sessionferry.progress import Progress

if TYPE_CHECKING:
    from sessionferry.privacy import Exclusions

REFRESHED_AT = "refreshed at"


class Outdated(Exception):
    """The index may hold text that has been excluded since, and must be made anew."""


class Refresher:
    def __init__(self, env: Environment, index: Index, exclusions: Exclusions, progress: Progress) -> None:
        self._env, self._index, self._exclusions, self._progress = env, index, exclusions, progress

    def refresh(self, agents: Collection[str], with_tool_text: bool = False) -> list[Notice]:
        """Returns the warnings about the stores."""
        index = self._index
        look = _Look(self._env, index, agents, self._exclusions)
        if any(look.differences()):
            from sessionferry.index.intake import Intake

            with _one_writer(index, self._progress) as has_waited:
                if has_waited:  # Another command may have done the work, and seen a later state of the stores.
                    look = _Look(self._env, index, agents, self._exclusions)
                stale, gone = look.differences()
                intake = Intake(self._env, index, self._exclusions, self._progress)
                with index.writing():
                    index.forget(gone)
                    index.forget_memos(look.agents, but=look.cache.recalled)  # Those of a deleted store hold titles.
                    index.forget_store_states(look.agents)
                    index.set_memo(REFRESHED_AT, str(self._env.now_ms()))
                intake.take_changed([source for source in stale if _is_nameable(source, look.cache)], with_tool_text)
        look.record_states()
        return look.cache.notices

    def complete(self, lacking: Incomplete) -> None:
        from sessionferry.index.intake import Intake

        with _one_writer(self._index, self._progress):
            intake = Intake(self._env, self._index, self._exclusions, self._progress)
            takers = {"tool text": intake.take_tool_text, "ledger": intake.take_ledgers, "check": intake.check}
            takers[lacking.needs](lacking.keys)


def drop_stale(overlay: Index, fresh: Index, agents: Collection[str]) -> None:
    """Leaves the overlay only what the fresh index has too, since the overlay may have its tool text as well."""
    from sessionferry.storage.locking import try_lock

    with try_lock(overlay.path + ".lock") as is_ours:
        if is_ours:
            with overlay.writing():
                overlay.forget(
                    overlay.keys(agents, set(overlay.fingerprints(agents)) - set(fresh.fingerprints(agents)))
                )
                overlay.forget_memos(agents)
                overlay.forget_store_states(agents)


class _Look:
    """What the stores hold at one moment, apart from those that say that nothing has changed."""

    def __init__(self, env: Environment, index: Index, agents: Collection[str], exclusions: Exclusions) -> None:
        self._index = index
        self.cache = RefreshCache(index, may_keep_titles=not exclusions)
        self._sources = {
            fingerprint_of_source(source): source for source in discover(env, self.cache, agents, with_archive=True)
        }
        self.agents = [agent for agent in agents if agent not in self.cache.unchanged]

    def differences(self, only_agent: str | None = None) -> tuple[list[Source], set[str]]:
        """What is new or has changed, and the keys of what has gone."""
        agents = [only_agent] if only_agent else self.agents
        known = set(self._index.fingerprints(agents))
        unknown = (source for fingerprint, source in self._sources.items() if fingerprint not in known)
        stale = [source for source in unknown if source.agent in agents]
        return stale, self._index.keys(agents, known.difference(self._sources)).difference(map(key_of, stale))

    def record_states(self) -> None:
        """Not after trouble, which the next command must try again and report again."""
        if self.cache.new_states and not self.cache.notices:
            with self._index.writing():
                for agent, state in self.cache.new_states.items():
                    if not any(self.differences(agent)):
                        self._index.set_store_state(agent, state)


def _is_nameable(source: Source, cache: DiscoveryCache) -> bool:
    try:
        key_of(source).encode()
    except UnicodeEncodeError:
        template = "{path}: skipped a file whose name is not valid Unicode"
        cache.warn(notice("name_not_unicode", template, path=ascii(source.path)))
        return False
    return True


@contextmanager
def _one_writer(index: Index, progress: Progress) -> Iterator[bool]:
    """Yields whether it had to wait."""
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
