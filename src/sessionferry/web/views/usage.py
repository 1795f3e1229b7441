"""Tokens and cost: day by day, and by model, agent, folder or conversation."""

from __future__ import annotations

from datetime import date, timedelta

from msgspec.structs import replace
from starlette.responses import Response

from sessionferry.reports import usage as report
from sessionferry.reports.usage import UsageRow
from sessionferry.web.chart import MOST_DAYS, USUAL_DAYS, chart_of
from sessionferry.web.choices import filter_choices
from sessionferry.web.context import RequestContext

_MOST_ROWS = 50


def usage(context: RequestContext) -> Response:
    if waiting := context.while_indexing():
        return waiting
    env, day_count = context.env, min(context.count("days") or USUAL_DAYS, MOST_DAYS)
    today = date.fromtimestamp(env.now_ms() / 1000)
    days: dict[date, dict[str, float]] = {today - timedelta(back): {} for back in reversed(range(day_count))}
    # Whole days, so that the chart and the table add up to the same.
    filters = replace(context.filters(), days=None, since=str(min(days)), until=str(today + timedelta(1)))
    shows_cost = context.text("measure") == "cost"
    for agent in (row.key for row in report.usage(filters, by="agent", env=env).rows):
        for row in report.usage(replace(filters, provider=agent), by="day", env=env).rows:
            days[date.fromisoformat(row.key)][agent] = (row.cost_usd or 0) if shows_cost else _tokens(row)
    found = report.usage(filters, by=context.text("by") or "model", env=env)
    return context.render(
        "usage.html",
        days=day_count,
        choices=filter_choices(context),
        shows_cost=shows_cost,
        chart=chart_of(days),
        found=found,
        rows=found.rows[:_MOST_ROWS],
    )


def _tokens(row: UsageRow) -> int:
    return row.input_tokens + row.output_tokens + row.cache_read_tokens + row.cache_write_tokens
