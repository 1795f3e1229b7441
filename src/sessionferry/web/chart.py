"""The geometry of a chart: one bar a day, stacked by agent, in a box that is 100 high and 1 wide per day."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from math import floor, log10

from msgspec import Struct

from sessionferry.agents import AGENTS

USUAL_DAYS, MOST_DAYS = 30, 365


class Segment(Struct):
    agent: str
    amount: float
    top: float
    height: float


class Chart(Struct):
    bars: list[tuple[date, list[Segment]]]
    ceiling: float
    """The amount at the top edge; an even first digit gives the middle line a round number too."""
    totals: dict[str, float]
    """Of the agents that have any."""


def chart_of(days: Mapping[date, Mapping[str, float]]) -> Chart:
    highest = max(sum(amounts.values()) for amounts in days.values()) or 1
    step = 2 * 10 ** floor(log10(highest))
    ceiling = (highest // step + 1) * step
    totals = {agent: total for agent in AGENTS if (total := sum(each.get(agent, 0) for each in days.values()))}
    return Chart([(day, _stack(amounts, ceiling)) for day, amounts in days.items()], ceiling, totals)


def _stack(amounts: Mapping[str, float], ceiling: float) -> list[Segment]:
    segments, top = [], 100.0
    for agent in filter(amounts.get, AGENTS):
        height = 100 * amounts[agent] / ceiling
        top -= height
        segments.append(Segment(agent, amounts[agent], round(top, 2), round(height, 2)))
    return segments
