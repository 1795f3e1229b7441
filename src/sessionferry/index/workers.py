"""Sharing out work on many conversations among all cores, when there is enough of it to repay starting them."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import TypeVar

J = TypeVar("J")
R = TypeVar("R")

PARALLEL_FROM_BYTES = 24 << 20
BATCH_BYTES = 32 << 20
_SMALLEST_BATCH_BYTES = 4 << 20
_BYTES_PER_JOB = 40_000
"""What opening a conversation costs, however small it is."""


def in_batches(work: Callable[[J], R], jobs: Sequence[J], size: Callable[[J], int]) -> Iterator[list[tuple[J, R]]]:
    """Each job with its result, a batch at a time and in no fixed order. `work` must be importable."""
    costs = sorted(((size(job) + _BYTES_PER_JOB, job) for job in jobs), key=itemgetter(0), reverse=True)
    total = sum(cost for cost, _ in costs)
    batches = list(_batches(costs, total))
    pending = dict(enumerate(batches))
    workers = min(_cores(), len(batches))
    if workers > 1 and total >= PARALLEL_FROM_BYTES:
        for number, results in _in_processes(work, batches, workers):
            yield list(zip(pending.pop(number), results, strict=True))
    for batch in pending.values():
        yield list(zip(batch, _do(work, batch), strict=True))


def _batches(costs: list[tuple[int, J]], left: int) -> Iterator[list[J]]:
    """They get smaller towards the end, so that no core is left to finish alone."""
    batch: list[J] = []
    taken, shares = 0, 4 * _cores()
    for cost, job in costs:
        batch.append(job)
        taken += cost
        if taken >= min(BATCH_BYTES, max(left // shares, _SMALLEST_BATCH_BYTES), left):
            yield batch
            batch, taken, left = [], 0, left - taken


def _cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)


def _do(work: Callable[[J], R], batch: list[J]) -> list[R]:
    return [work(job) for job in batch]


def _in_processes(work: Callable[[J], R], batches: list[list[J]], workers: int) -> Iterator[tuple[int, list[R]]]:
    """Ends early where processes cannot be started or one is killed; the caller does the rest itself."""
    import multiprocessing
    import threading
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    may_fork = sys.platform == "linux" and threading.active_count() == 1
    method = multiprocessing.get_start_method(allow_none=True) or ("fork" if may_fork else "spawn")
    try:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context(method), initializer=_start_worker)
    except (OSError, NotImplementedError):
        return
    try:
        numbers = {pool.submit(_do, work, batch): number for number, batch in enumerate(batches)}
        for future in as_completed(numbers):
            yield numbers.pop(future), future.result()
    except (BrokenExecutor, OSError):
        return
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    import multiprocessing
    import signal
    import threading

    def end_with_parent() -> None:
        # A worker that outlived a killed command would hold the index's lock for ever.
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.freeze()
