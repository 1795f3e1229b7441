"""Agents that delete transcripts by their mtime, in all projects, seconds after they start."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from sessionferry.agents.program import Finding
from sessionferry.environment import Environment
from sessionferry.notices import Notice, notice
from sessionferry.storage.decoding import ANY, dig

_DEFAULT_DAYS = 30
_NOTICE_DAYS = 7
_LONG_ENOUGH_DAYS = 3650
_DAY_SECONDS = 86_400


class Retention:
    """The period that `cleanupPeriodDays` in an agent's settings file allows."""

    def __init__(self, env: Environment, label: str, settings_file: str) -> None:
        days = dig(ANY.read_or(settings_file), "cleanupPeriodDays")
        self._days = days if isinstance(days, int | float) and days > 0 else _DEFAULT_DAYS
        self._oldest_safe = env.now_ms() / 1000 - (min(self._days, 1e9) - _NOTICE_DAYS) * _DAY_SECONDS
        self._label = label
        self._settings_file = settings_file

    def warnings(self, transcripts: Iterable[str]) -> list[Notice]:
        """For a move, which keeps the mtime."""
        expiring = self._expiring(transcripts)
        return [self._warning(len(expiring))] if expiring else []

    def findings(self, ids: Mapping[str, str]) -> list[Finding]:
        """`ids` has each conversation's id by its path."""
        expiring = [ids[path] for path in self._expiring(ids)]
        soon = self._warning(len(expiring))
        if self._days >= _LONG_ENOUGH_DAYS:
            message = f"{self._label} keeps conversations for {self._days} days."
            found = [Finding(level="ok", code="retention", message=message)]
        else:
            message = f"{self._label} deletes conversations that have not been used for {self._days} days."
            is_short = self._days <= _DEFAULT_DAYS
            found = [
                Finding(level="warning" if is_short else "note", code="retention", message=message, hint=soon.hint)
            ]
        if expiring:
            found.append(
                Finding(level="warning", code="expiring", message=soon.text, hint=soon.hint, examples=expiring)
            )
        return found

    def _expiring(self, transcripts: Iterable[str]) -> list[str]:
        """Those that are past the period, or within the notice of it, oldest first."""
        times = {}
        for path in transcripts:
            with suppress(OSError):
                times[path] = os.stat(path).st_mtime
        return sorted((path for path, time in times.items() if time < self._oldest_safe), key=times.__getitem__)

    def _warning(self, count: int) -> Notice:
        return notice(
            "transcripts_expiring",
            "{agent} will delete {count:conversation} for age within {days} days, or when it next starts.",
            'To keep them, set "cleanupPeriodDays": 36500 in {settings}',
            agent=self._label,
            count=count,
            days=_NOTICE_DAYS,
            settings=self._settings_file,
        )
