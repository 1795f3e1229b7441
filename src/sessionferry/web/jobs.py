"""Work that outlasts a request. A change is proposed with its plan, and runs once, when the person confirms it."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable

from starlette.responses import Response

from sessionferry.errors import Code, SessionsError, explain, failure
from sessionferry.progress import Progress

_PROPOSALS_KEPT = 100


class Job(Progress):
    def __init__(
        self, kind: str, work: Callable[[Progress], object], propose_again: Callable[[], Response] | None = None
    ) -> None:
        self.id = secrets.token_urlsafe(12)
        self.kind = kind
        self.task, self.done, self.total = "", 0, 0
        self.is_waiting = False
        self.result: object = None
        self.error: SessionsError | None = None
        self.has_started = False
        self.propose_again = propose_again
        """Shows the plan as it is now, if the one that was confirmed no longer fits."""
        self.needs_second_look = False
        """It runs only if a box is ticked too."""
        self._work = work
        self._starting = threading.Lock()
        self._ended = threading.Event()

    def update(self, task: str, done: int, total: int) -> None:
        self.task, self.done, self.total, self.is_waiting = task, done, total, False

    def notice(self, message: str) -> None:
        self.is_waiting = True

    def start(self) -> None:
        """A second click changes nothing."""
        with self._starting:
            if not self.has_started:
                self.has_started = True
                threading.Thread(target=self._run, daemon=True).start()

    def ends_within(self, seconds: float | None) -> bool:
        return self._ended.wait(seconds)

    def _run(self) -> None:
        try:
            self.result = self._work(self)
        except Exception as error:
            self.error = explain(error)
        finally:
            self._ended.set()


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def propose(
        self, kind: str, work: Callable[[Progress], object], again: Callable[[], Response] | None = None
    ) -> Job:
        job = Job(kind, work, again)
        self._jobs[job.id] = job
        for forgotten in [each for each in list(self._jobs.values()) if not each.has_started][:-_PROPOSALS_KEPT]:
            self._jobs.pop(forgotten.id, None)
        return job

    def named(self, job_id: str) -> Job:
        if job := self._jobs.get(job_id):
            return job
        raise failure(
            Code.NOT_FOUND, "plan_forgotten", "That plan is no longer known.", "Close this, and make the plan again."
        )

    def wait_for_all(self) -> None:
        for job in list(self._jobs.values()):
            if job.has_started:
                job.ends_within(None)
