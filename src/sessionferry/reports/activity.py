"""How many prompts the person typed into each agent, day by day."""

from __future__ import annotations

from collections import Counter
from datetime import date, timedelta

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.find.copies import once_each
from sessionferry.find.period import DAY_MS
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.model import Kind
from sessionferry.progress import SILENT


class Day(Struct):
    date: date
    prompts: Counter[str]
    """By agent."""


def activity(env: Environment, filters: Filters, day_count: int) -> list[Day]:
    """The last `day_count` local days, oldest first. A prompt that was copied counts once."""
    now_ms = env.now_ms()
    today = date.fromtimestamp(now_ms / 1000)
    days = [Day(today - timedelta(days=back), Counter()) for back in reversed(range(day_count))]
    by_date = {day.date: day for day in days}

    def count(selection: Selection) -> list[Day]:
        typed = [hit for hit in selection.index.scan("prompts", selection.entries, [[]]) if hit.turn.kind == Kind.USER]
        for hit in once_each(typed, selection.entries):
            entry = selection.entries[hit.row]
            time_ms = hit.turn.time_ms or entry.updated_ms
            is_recent = abs(now_ms - time_ms) <= (day_count + 1) * DAY_MS
            if is_recent and (day := by_date.get(date.fromtimestamp(time_ms / 1000))):
                day.prompts[entry.agent] += 1
        return days

    return with_selection(env, filters, count, SILENT)
