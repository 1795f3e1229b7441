"""Keeping what is excluded out of a report, which people paste into bug reports and show to their agents."""

from __future__ import annotations

import re
from collections.abc import Iterable

from msgspec.structs import replace

from sessionferry.agents.program import Finding
from sessionferry.privacy import Exclusions

_MOST_EXAMPLES = 3


class Discretion:
    """An agent's own checks see its whole store, so their findings are sifted afterwards."""

    def __init__(self, exclusions: Exclusions, excluded_ids: Iterable[str]) -> None:
        self.has_secrets = bool(exclusions)
        self._ids = set(excluded_ids)
        folders = "|".join(map(re.escape, exclusions.folders))
        self._folders = re.compile(rf"(?:{folders})(?![\w-])", re.IGNORECASE) if folders else None

    def sifted(self, findings: Iterable[Finding]) -> list[Finding]:
        return [
            replace(finding, examples=[each for each in finding.examples if not self.reveals(each)][:_MOST_EXAMPLES])
            for finding in findings
            if not self.reveals(f"{finding.message}\n{finding.hint or ''}")
        ]

    def reveals(self, text: str) -> bool:
        return bool(self._folders and self._folders.search(text)) or any(each in text for each in self._ids)
