"""Bringing the index up to date with the stores, reading only what changed."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import stringzilla

from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Survey
from sessionferry.environment import Environment
from sessionferry.index.database import DISTRUSTED, Index
from sessionferry.index.survey import discover
from sessionferry.model import Source
from sessionferry.privacy import Exclusions
from sessionferry.progress import Progress

REFRESHED_AT = "refreshed at"


def refresh(
    env: Environment, index: Index, survey: Survey, agents: Collection[str], exclusions: Exclusions, progress: Progress
) -> None:
    sources = discover(env, survey, agents)
    if _differences(index, agents, sources) == ([], set()):
        return
    with _one_writer(index, progress) as has_waited:
        # Another command may have done the work meanwhile, and seen a later state of the stores.
        stale, gone = _differences(index, agents, discover(env, survey, agents) if has_waited else sources)
        with index.writing():
            index.forget(gone)
            index.set_memo(REFRESHED_AT, str(env.now_ms()))
        _read(index, [source for source in stale if _is_nameable(source, survey)], exclusions, progress)


def _key(source: Source) -> str:
    return f"{source.agent} {source.id} {source.path}"


def _fingerprint(source: Source) -> int:
    """Of all that identifies the conversation and its state. Unlike the stamp, it gives no title away."""
    state = f"{source.agent} {AGENTS[source.agent].parser_version} {source.id} {source.path} {source.stamp}"
    return stringzilla.hash(state.encode("utf-8", "surrogatepass")) >> 1  # type: ignore[no-any-return]


def _differences(index: Index, agents: Collection[str], sources: list[Source]) -> tuple[list[Source], set[str]]:
    """What is new or has changed, and the keys of what has gone."""
    current = dict(zip(map(_fingerprint, sources), sources, strict=True))
    known = set(index.fingerprints(agents))
    stale = [source for fingerprint, source in current.items() if fingerprint not in known]
    return stale, index.keys(agents, known.difference(current)).difference(map(_key, stale))


def _is_nameable(source: Source, survey: Survey) -> bool:
    try:
        _key(source).encode()
    except UnicodeEncodeError:
        survey.warn(f"{source.path!a}: skipped a file whose name is not valid Unicode")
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

    jobs = [Job(source, index.details_of_key(_key(source)), exclusions) for source in sources]
    total, done = sum(job.size + 1 for job in jobs), 0
    for batch in in_batches(digest, jobs, lambda job: job.size):
        with index.writing():
            for job, result in batch:
                # What is unreadable is tried again next time: a lock or a permission may have been the trouble.
                fingerprint = DISTRUSTED if result.details.is_unreadable else _fingerprint(job.source)
                index.store(_key(job.source), fingerprint, result)
                done += job.size + 1
        progress.update("Indexing", done, total)
