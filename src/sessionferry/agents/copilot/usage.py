"""What was spent. Recent versions record each request; earlier ones a reply's output, and the rest as they exit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from sessionferry.model import Usage
from sessionferry.storage.decoding import number_at, table_at

_COUNTS = {"inputTokens": "input", "outputTokens": "output", "cacheReadTokens": "cachedInput", "cacheWriteTokens": ""}
"""With the names that a compaction's counts had in early versions."""


def usage_of(counts: Any) -> Usage | None:
    """Copilot's input includes the cached tokens, and its `cost` counts premium requests, not dollars."""
    sent, written, cache_read, cache_write = (
        max(number_at(counts, name) or number_at(counts, early_name), 0) for name, early_name in _COUNTS.items()
    )
    fresh = max(sent - cache_read - cache_write, 0)
    return Usage(fresh, written, cache_read, cache_write) if sent or written or cache_read or cache_write else None


class Totals:
    """Finds what the totals of `session.shutdown` add to the replies before it.

    Some versions count from the conversation's start, and others from the last resume. The number of requests tells.
    """

    def __init__(self) -> None:
        self._counted: dict[str, Counter[str]] = defaultdict(Counter)
        self._replies = self._replies_in_run = 0
        self._has_output = False
        self.has_receipts = False
        """Whether each request of this run was recorded by itself."""

    def add_reply(self, output_tokens: int) -> None:
        self._replies += 1
        self._replies_in_run += 1
        self._has_output |= output_tokens > 0

    def close_run(self, shutdown: dict[str, Any]) -> Iterator[tuple[str, Usage]]:
        metrics = table_at(shutdown, "modelMetrics")
        requests = sum(number_at(each, "requests", "count") for each in metrics.values())
        is_from_start = abs(requests - self._replies) <= abs(requests - self._replies_in_run)
        for model, each in metrics.items():
            added = Counter({name: number_at(each, "usage", name) for name in _COUNTS})
            if is_from_start:
                added -= self._counted[model]
            self._counted[model] += added
            if self._has_output:
                del added["outputTokens"]
            if not self.has_receipts and (usage := usage_of(added)):
                yield model, usage
        self._replies_in_run, self._has_output, self.has_receipts = 0, False, False
