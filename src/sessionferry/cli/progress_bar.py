"""A progress bar on stderr, for work that turns out to take a while."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from sessionferry.cli.terminal import Terminal, is_terminal
from sessionferry.progress import Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

_PATIENCE_SECONDS = 0.3
_REDRAW_SECONDS = 0.1


class ProgressBar(Progress):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._next_draw = time.monotonic() + _PATIENCE_SECONDS
        self._bars: Bars | None = None
        self._task = ""

    def update(self, task: str, done: int, total: int) -> None:
        if done >= total or task != self._task:
            self.close()
        self._task = task
        if done < total and time.monotonic() >= self._next_draw and is_terminal(sys.stderr):
            self._next_draw = time.monotonic() + _REDRAW_SECONDS
            bars = self._bars or self._open(task)
            bars.update(bars.task_ids[0], completed=done, total=total, refresh=True)

    def notice(self, message: str) -> None:
        self.close()
        self._terminal.remark(message)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()
            self._bars = None

    def _open(self, task: str) -> Bars:
        from rich.console import Console
        from rich.progress import Progress as Bars

        # No refresh thread: worker processes are forked only while there is just one.
        self._bars = Bars(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
        self._bars.add_task(task)
        self._bars.start()
        return self._bars
