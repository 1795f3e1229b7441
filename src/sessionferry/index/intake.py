"""Deciding how much of each conversation to read, and storing what is read and is not private."""

from __future__ import annotations

from collections.abc import Iterable

import apsw

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.index.checksums import side_files_hold
from sessionferry.index.database import DISTRUSTED, Index
from sessionferry.index.digest import Digest, Job, begin_digest, digest
from sessionferry.index.discovery import fingerprint_of_source, key_of
from sessionferry.index.records import Details
from sessionferry.index.refresh import Outdated
from sessionferry.index.workers import in_batches
from sessionferry.model import Source
from sessionferry.privacy import Exclusions, Privacy
from sessionferry.progress import Progress

STREAMED_FROM_BYTES = 256 << 20
"""A worker hands over a conversation's chunks all at once. Those of a larger one are stored as they are made."""


class Intake:
    """For the holder of the index's lock."""

    def __init__(self, env: Environment, index: Index, exclusions: Exclusions, progress: Progress) -> None:
        self._index, self._exclusions, self._progress = index, exclusions, progress
        self._privacy = Privacy(env) if exclusions else None
        self._verdicts = index.verdicts() if exclusions else set()
        index.expect_writes()

    def take_changed(self, sources: list[Source], with_tool_text: bool) -> None:
        """`with_tool_text` is for new ones: the others keep what they have."""
        known = self._resumable(map(key_of, sources))
        jobs = []
        for source in sources:
            details = known.get(key_of(source))
            if details is None:
                jobs.append(Job(source, self._exclusions, None, with_tool_text))
            else:
                earlier = details if _has_grown(details, source) else None
                jobs.append(Job(source, self._exclusions, earlier, details.has_tool_text))
        self._take("Indexing", jobs)

    def take_tool_text(self, keys: list[str]) -> None:
        lacking = (each for each in self._index.details_by_key(keys).values() if not each.has_tool_text)
        self._take("Indexing tool output", [Job(each.source, self._exclusions, None, True) for each in lacking])

    def take_ledgers(self, keys: list[str]) -> None:
        known = self._index.details_by_key(keys).values()
        jobs = [Job(each.source, self._exclusions, None, each.has_tool_text, with_ledger=True) for each in known]
        self._take("Indexing usage and changed files", jobs)

    def check(self, keys: list[str]) -> None:
        """Those that turn out to have been edited are read again whole."""
        jobs = [
            Job(each.source, self._exclusions, each if side_files_hold(each) else None, each.has_tool_text, True)
            for each in self._resumable(keys).values()
        ]
        self._take("Indexing", jobs)

    def _resumable(self, keys: Iterable[str]) -> dict[str, Details]:
        with self._index.writing():  # In one transaction, since another command may be writing the base.
            known = self._index.details_by_key(keys)
            for key, details in known.items():
                if details.bookmark and self._index.has_base:
                    self._index.adopt(key)
        return known

    def _take(self, task: str, jobs: list[Job]) -> None:
        """Each batch is committed as it arrives, so an interrupted run keeps its work."""
        total, done = sum(job.size + 1 for job in jobs), 0
        for job in (job for job in jobs if job.source.size >= STREAMED_FROM_BYTES):
            self._progress.update(task, done, total)
            self._stream(job)
            done += job.size + 1
        smaller = [job for job in jobs if job.source.size < STREAMED_FROM_BYTES]
        for batch in in_batches(digest, smaller, lambda job: job.size):
            self._store(batch)
            done += sum(job.size + 1 for job, _ in batch)
            self._progress.update(task, done, total)

    def _stream(self, job: Job) -> None:
        try:
            self._store([(job, begin_digest(job))])
        except (Outdated, apsw.Error):
            raise
        except Exception as error:
            self._store([(job, Digest.of_failure(job.source, error))])

    def _store(self, batch: list[tuple[Job, Digest]]) -> None:
        screened = [(job.source, self._screened(job.source, result)) for job, result in batch]
        with self._index.writing():
            self._index.forget_store_states({source.agent for source, _ in screened})
            for source, result in screened:
                # What is unreadable is tried again next time: a lock or a permission may have been the trouble.
                fingerprint = DISTRUSTED if result.details.is_unreadable else fingerprint_of_source(source)
                self._index.store(key_of(source), fingerprint, result)

    def _screened(self, source: Source, result: Digest) -> Digest:
        """Workers know only what is excluded by name, and not what descends from that."""
        if self._privacy is None or result.details.is_unreadable:
            return result
        try:
            is_private = result.info is None or self._privacy.hides(source, result.info)
        except (OSError, SessionsError) as error:
            return Digest.of_failure(source, error)
        was = {verdict for verdict in (False, True) if (source.agent, source.id, verdict) in self._verdicts}
        if was and is_private not in was:  # The answer for its descendants changes too, though their files do not.
            raise Outdated
        return Digest.of_excluded(source) if is_private else result


def _has_grown(earlier: Details, source: Source) -> bool:
    """Any other change is an edit, somewhere."""
    bookmark = earlier.bookmark
    is_same_reader = bookmark is not None and bookmark.parser_version == AGENTS[source.agent].parser_version
    return is_same_reader and source.size > earlier.source.size
