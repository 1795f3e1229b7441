"""The tools `blame` and `usage`."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.mcp import bounds
from sessionferry.mcp.arguments import BlameArguments, UsageArguments
from sessionferry.mcp.finding import filters_of
from sessionferry.reports import blame as blaming
from sessionferry.reports import usage as counting

_MOST_MODELS = 10


class BlamePage(Struct, kw_only=True, rename="camel", omit_defaults=True):
    changes: list[blaming.Change]
    """Their prompts are cut after 500 bytes."""
    total: int
    """On all pages."""
    next_offset: int | None = None
    """Absent on the last page."""
    notes: list[str]
    warnings: list[str]


class UsagePage(Struct, kw_only=True, rename="camel", omit_defaults=True):
    rows: list[counting.UsageRow]
    """Days newest first; anything else dearest first."""
    total: counting.UsageRow
    """Of all pages."""
    next_offset: int | None = None
    """Absent on the last page."""
    notes: list[str]
    warnings: list[str]


def blame(env: Environment, wanted: BlameArguments) -> BlamePage:
    found = blaming.blame(wanted.path, filters_of(env, wanted), limit=wanted.offset + wanted.limit, env=env)
    changes = bounds.page(
        replace(each, prompt=each.prompt and bounds.brief(each.prompt)) for each in found.changes[wanted.offset :]
    )
    return BlamePage(
        changes=changes,
        total=found.total,
        next_offset=bounds.next_offset(wanted.offset, len(changes), found.total),
        notes=[bounds.brief(note) for note in found.notes],
        warnings=bounds.indexing_warnings(found.warnings),
    )


def usage(env: Environment, wanted: UsageArguments) -> UsagePage:
    found = counting.usage(filters_of(env, wanted), by=wanted.by, env=env)
    ordered = found.rows[::-1] if wanted.by == "day" else found.rows  # A model seldom asks for a second page.
    rows = bounds.page(map(_bounded, ordered[wanted.offset : wanted.offset + wanted.limit]))
    return UsagePage(
        rows=rows,
        total=_bounded(found.total),
        next_offset=bounds.next_offset(wanted.offset, len(rows), len(ordered)),
        notes=[bounds.brief(note) for note in found.notes],
        warnings=bounds.indexing_warnings(found.warnings),
    )


def _bounded(row: counting.UsageRow) -> counting.UsageRow:
    return replace(row, unpriced_models=[bounds.brief(model, 100) for model in row.unpriced_models[:_MOST_MODELS]])
