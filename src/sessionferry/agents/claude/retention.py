"""Claude Code deletes transcripts by their mtime, seconds after it starts, in all projects."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from sessionferry.agents.claude.settings import read_object, settings_file
from sessionferry.environment import Environment

DEFAULT_DAYS = 30
NOTICE_DAYS = 7
_DAY_SECONDS = 86_400


def period_days(root: str) -> float:
    days = read_object(settings_file(root)).get("cleanupPeriodDays")
    return days if isinstance(days, int | float) and days > 0 else DEFAULT_DAYS


def expiring(env: Environment, root: str, transcripts: Iterable[str]) -> list[str]:
    """Those that are past the period, or within the notice of it."""
    now, period = env.now_ms() / 1000, period_days(root)
    found = []
    for path in transcripts:
        with suppress(OSError):
            if (now - os.stat(path).st_mtime) / _DAY_SECONDS + NOTICE_DAYS > period:
                found.append(path)
    return found


def warning(count: int) -> str:
    return f"Claude Code will delete {conversations(count)} for age within {NOTICE_DAYS} days, or when it next starts."


def remedy(root: str) -> str:
    return f'To keep them, set "cleanupPeriodDays": 36500 in {settings_file(root)}'


def conversations(count: int) -> str:
    return f"{count} conversation{'' if count == 1 else 's'}"
