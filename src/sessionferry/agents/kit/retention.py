"""Agents that delete conversations for age, and the setting that stops them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from sessionferry.agents.program import Finding
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AppendToFile, CreateFile, PatchFile, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.notices import Notice, notice
from sessionferry.storage import fields, jsonc
from sessionferry.storage.decoding import ANY, dig
from sessionferry.storage.patches import Patch, Patches

NOTICE_DAYS = 7
_DEFAULT_DAYS = 30
_LONG_ENOUGH_DAYS = 3650
_DAY_SECONDS = 86_400


class Retention:
    """By default the period is `cleanupPeriodDays` in a JSON file, and counts from a transcript's mtime.

    A subclass changes `setting`, `for_good`, `days_in`, `last_used` or `exposed` where its agent differs.
    """

    setting: tuple[str, ...] = ("cleanupPeriodDays",)
    """The keys that lead to the value that stops the deletion."""
    for_good: object = 36500
    """That value."""

    def __init__(self, env: Environment, label: str, settings_file: str) -> None:
        self.env = env
        self.label = label
        self.settings_file = settings_file

    def days_in(self, settings: object) -> float | None:
        """None if nothing is ever deleted."""
        days = dig(settings, *self.setting)
        return days if isinstance(days, int | float) and days > 0 else _DEFAULT_DAYS

    def last_used(self, transcript: str) -> float:
        """In seconds, as the agent judges it. Raises OSError for one that is gone."""
        return os.stat(transcript).st_mtime

    @cached_property
    def days(self) -> float | None:
        return self.days_in(ANY.decode_or(jsonc.without_comments(self._content or b"")))

    @property
    def deletes(self) -> bool:
        return self.days is not None and self.days < _LONG_ENOUGH_DAYS

    def expiring(self, transcripts: Iterable[str]) -> list[str]:
        """Those that are past the period, or within the notice of it, oldest first."""
        if self.days is None:
            return []
        oldest_safe = self.env.now_ms() / 1000 - (min(self.days, 1e9) - NOTICE_DAYS) * _DAY_SECONDS
        times = {}
        for path in transcripts:
            with suppress(OSError):
                times[path] = self.last_used(path)
        return sorted((path for path, time in times.items() if time < oldest_safe), key=times.__getitem__)

    def warnings(self, transcripts: Iterable[str]) -> list[Notice]:
        """For a move, which keeps the mtime, and for a command that starts the agent."""
        expiring = self.expiring(transcripts)
        return [self._warning(len(expiring))] if expiring else []

    def exposed(self, resumed: str, transcripts: Iterable[str]) -> Iterable[str]:
        """Of a root's transcripts, those that the agent looks at when it is started to resume that one."""
        return transcripts

    def findings(self, ids: Mapping[str, str]) -> list[Finding]:
        """`ids` has each conversation's id by its path."""
        expiring = [ids[path] for path in self.expiring(ids)]
        soon = self._warning(len(expiring))
        if self.days is None:
            found = [Finding(level="ok", code="retention", message=f"{self.label} keeps conversations for good.")]
        elif not self.deletes:
            message = f"{self.label} keeps conversations for {self.days:g} days."
            found = [Finding(level="ok", code="retention", message=message)]
        else:
            message = f"{self.label} deletes conversations that have not been used for {self.days:g} days."
            is_short = self.days <= _DEFAULT_DAYS
            found = [
                Finding(level="warning" if is_short else "note", code="retention", message=message, hint=soon.hint)
            ]
        if expiring:
            found.append(
                Finding(level="warning", code="expiring", message=soon.text, hint=soon.hint, examples=expiring)
            )
        return found

    def plan_stop(self) -> Changes:
        """Changes that one value, and no other byte of the settings."""
        if not self.deletes:
            return Changes()
        step: Step
        document = json.dumps(_nested(self.setting, self.for_good), indent=2).encode() + b"\n"
        if self._content is None:
            step = CreateFile(os.path.realpath(self.settings_file), document)
        elif not jsonc.without_comments(self._content).strip():
            step = AppendToFile(self.settings_file, len(self._content), b"\n" * bool(self._content) + document)
        else:
            step = PatchFile(self.settings_file, Patches.of([self._patch(self._content)]))
        summary = notice(
            "stop_deletion",
            "{agent}: stop deleting old conversations ({setting} in {settings})",
            agent=self.label,
            setting=self._spelled,
            settings=self.settings_file,
        )
        return Changes(steps=[step], summary=[summary])

    def _patch(self, content: bytes) -> Patch:
        plain = jsonc.without_comments(content)
        start, keys = fields.root_start(plain), self.setting
        if not isinstance(ANY.decode_or(plain), dict):
            raise failure(
                Code.BAD_CONFIG,
                "settings_no_object",
                "{path} is not a JSON object, so nothing can be set in it.",
                "Mend it, then try again.",
                path=self.settings_file,
            )
        while keys[0] in (members := {child.name: child.value for child in fields.children(plain, start)}):
            (start, end), keys = members[keys[0]], keys[1:]
            if not keys or plain[start : start + 1] != b"{":
                # With the byte that ends it, so that `365` is never taken for the start of `36500`.
                value = json.dumps(_nested(keys, self.for_good)).encode()
                return Patch(start, content[start : end + 1], value + content[end : end + 1])
        gap = plain[start + 1 : len(plain) - len(plain[start + 1 :].lstrip())]
        indent = last_line[0] if (last_line := re.search(rb"\r?\n[ \t]*\Z", gap)) else b""
        member = json.dumps(_nested(keys, self.for_good)).encode()[1:-1]
        # With the bytes that follow, by which a second run knows that the patch is in place.
        head = content[start : start + len(gap) + len(member) + 2]
        return Patch(start, head, b"{" + indent + member + b"," * bool(members) + head[1:])

    @cached_property
    def _content(self) -> bytes | None:
        try:
            with open(self.settings_file, "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return None

    @property
    def _spelled(self) -> str:
        return json.dumps(_nested(self.setting, self.for_good))[1:-1]

    def _warning(self, count: int) -> Notice:
        return notice(
            "transcripts_expiring",
            "{agent} will delete {count:conversation} for age within {days} days, or when it next starts.",
            "To keep them, run `sessions doctor --fix`, which sets {setting} in {settings}",
            agent=self.label,
            count=count,
            days=NOTICE_DAYS,
            setting=self._spelled,
            settings=self.settings_file,
        )


def _nested(keys: tuple[str, ...], value: object) -> object:
    return {keys[0]: _nested(keys[1:], value)} if keys else value
