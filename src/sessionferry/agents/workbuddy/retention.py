"""The standalone engine deletes transcripts by their mtime, five seconds after it starts. The apps turn that off."""

from __future__ import annotations

import os
from collections.abc import Iterable

from sessionferry.agents.workbuddy.editions import edition_of
from sessionferry.environment import Environment
from sessionferry.storage.decoding import ANY

_DEFAULT_DAYS = 30
_NOTICE_DAYS = 7
_DAY_MS = 86_400_000


def kept_days(env: Environment, root: str) -> float | None:
    """None if nothing is deleted."""
    if edition_of(env, root).is_app or env.variables.get("CODEBUDDY_DISABLE_SESSION_HISTORY_CLEANUP") in ("1", "true"):
        return None
    match ANY.read_or(os.path.join(root, "settings.json")):
        case {"cleanupPeriodDays": int(days) | float(days)}:
            return days
    return _DEFAULT_DAYS


def expiry_warning(env: Environment, root: str, transcripts: Iterable[str]) -> str | None:
    if (days := kept_days(env, root)) is None:
        return None
    limit_ms = env.now_ms() - (days - _NOTICE_DAYS) * _DAY_MS
    count = sum(os.path.getmtime(path) * 1000 < limit_ms for path in transcripts)
    if not count:
        return None
    return f"CodeBuddy deletes conversations after {days:g} idle days; {count} will be that old within a week."


def remedy(root: str) -> str:
    return f'Set "cleanupPeriodDays": 36500 in {os.path.join(root, "settings.json")}'
