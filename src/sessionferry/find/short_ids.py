"""The shortest ids that are still unambiguous, for narrow screens."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from sessionferry.environment import Environment
from sessionferry.index.access import consult
from sessionferry.storage.fields import shared_length

_SHORTEST = 8
_SPARE = 2
"""Time-ordered ids that are still to come will share even more of their beginning."""


def short_ids(env: Environment, ids: Iterable[str]) -> dict[str, str]:
    """Relies on the query that found the ids having just refreshed the index."""
    known = sorted(consult(env, (), lambda index, _: index.ids()))

    def shortened(full: str) -> str:
        at = bisect_left(known, full)
        neighbours = [other for other in known[max(at - 1, 0) : at + 2] if other != full]
        shared = max((shared_length(full, other) for other in neighbours), default=0)
        length = max(_SHORTEST + full.find("_") + 1, shared + 1 + _SPARE)
        return full[: length + (full[length - 1 : length] == "-")]

    return {full: shortened(full) for full in ids}
