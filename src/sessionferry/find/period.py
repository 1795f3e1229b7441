"""The stretch of time that `--since`, `--until` and `--days` name."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionferry.errors import Code, failure

if TYPE_CHECKING:
    from datetime import date

DAY_MS = 86_400_000
_UNIT_MS = {"h": DAY_MS // 24, "d": DAY_MS, "w": 7 * DAY_MS}
_DAYS_BACK = {"today": 0, "yesterday": 1}


class Period(Struct, frozen=True):
    """From `since_ms` up to, but without, `until_ms`. It is false if it has no bounds."""

    since_ms: float = -math.inf
    until_ms: float = math.inf

    @classmethod
    def of(cls, now_ms: int, since: str | date | None, until: str | date | None, days: float | None) -> Period:
        if days is not None and not days >= 0:
            raise failure(Code.USAGE, "bad_days", "{days} is not a number of days.", "Give 0 or more.", days=days)
        starts = [] if since is None else [moment_ms(since, now_ms)]
        starts += [] if days is None else [now_ms - days * DAY_MS]
        period = cls(max(starts, default=-math.inf), math.inf if until is None else moment_ms(until, now_ms))
        if period.since_ms >= period.until_ms:
            hint = "--until is exclusive: for one day, give the next day."
            raise failure(Code.USAGE, "empty_period", "The period ends no later than it starts.", hint)
        return period

    def __bool__(self) -> bool:
        return self != Period()

    def __contains__(self, time_ms: int) -> bool:
        return self.since_ms <= time_ms < self.until_ms

    def overlaps(self, first_ms: int, last_ms: int) -> bool:
        return self.since_ms <= last_ms and first_ms < self.until_ms


def moment_ms(when: str | date, now_ms: int) -> float:
    """An ISO date or time, `today`, `yesterday`, or an age such as `12h`, `3d` or `2w`. Times are local."""
    from datetime import date, datetime, time, timedelta

    text = str(when).strip().lower()
    if age := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([hdw])", text):
        return now_ms - float(age[1]) * _UNIT_MS[age[2]]
    if text in _DAYS_BACK:
        day = date.fromtimestamp(now_ms / 1000) - timedelta(days=_DAYS_BACK[text])
        return datetime.combine(day, time.min).timestamp() * 1000
    try:
        return round(datetime.fromisoformat(text.upper()).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        hint = "Give a date such as 2026-03-31 or 2026-03-31T14:00, today, yesterday, or an age such as 12h, 3d or 2w."
        raise failure(Code.USAGE, "bad_time", "{when!r} is not a time.", hint, when=when) from None
