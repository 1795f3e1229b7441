"""The geometry of the activity chart: one stacked bar a day, in a box that is 100 high and 1 wide per day."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.reports.activity import Day


class Segment(Struct):
    agent: str
    prompts: int
    top: float
    height: float


class Chart(Struct):
    bars: list[tuple[Day, list[Segment]]]
    ceiling: int
    """The count at the top edge; even, so that the middle line has a whole number too."""
    totals: Counter[str]


def chart_of(days: list[Day]) -> Chart:
    busiest = max(day.prompts.total() for day in days)
    step = 2 if busiest <= 10 else 10
    ceiling = (busiest // step + 1) * step
    return Chart([(day, _stack(day, ceiling)) for day in days], ceiling, sum((day.prompts for day in days), Counter()))


def _stack(day: Day, ceiling: int) -> list[Segment]:
    segments, top = [], 100.0
    for agent in filter(day.prompts.get, AGENTS):
        height = 100 * day.prompts[agent] / ceiling
        top -= height
        segments.append(Segment(agent, day.prompts[agent], round(top, 2), round(height, 2)))
    return segments
