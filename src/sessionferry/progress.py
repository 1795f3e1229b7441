"""How long jobs tell a terminal or a page how far they are."""

from __future__ import annotations


class Progress:
    """Ignores everything; front ends override what they can show."""

    def update(self, task: str, done: int, total: int) -> None:
        """`done` and `total` are bytes, or steps. A task ends when they are equal."""

    def notice(self, message: str) -> None:
        """Something to know now, such as which program is being waited for."""


SILENT = Progress()
