"""Never writing under a running agent, and waiting for it to quit when asked to."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from sessionferry.agents import AGENTS
from sessionferry.engine import execute, locks
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.progress import Progress

T = TypeVar("T")

POLL_SECONDS = 1.0
PASSING = (Code.AGENT_RUNNING, Code.STORE_LOCKED, Code.IN_USE)
"""What `--wait` waits out, besides another operation."""


class Guard:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._touched: Sequence[Touched] = ()

    def require_clear(self, touched: Sequence[Touched]) -> None:
        self._touched = touched
        if blocker := self._blocker():
            raise blocker

    def exclusively(self, attempt: Callable[[], T], wait: bool, progress: Progress) -> T:
        """Run `attempt` as the only operation. With `wait`, try again once whatever blocked it has gone."""
        announced = None
        while True:
            try:
                with locks.exclusive(self._env):
                    try:
                        return attempt()
                    finally:
                        execute.tidy(self._env)
            except SessionsError as error:
                if not wait or not (error.code in PASSING or error.notice.code == "other_operation_running"):
                    raise
                if error.message != announced:
                    holders = "".join(f" Quit {each.command} (pid {each.pid})." for each in error.holders)
                    progress.notice(f"{error.message}{holders} Waiting; Ctrl-C gives up.")
                    announced = error.message
            time.sleep(POLL_SECONDS)
            while self._blocker():
                time.sleep(POLL_SECONDS)

    def _blocker(self) -> SessionsError | None:
        for name in dict.fromkeys(each.agent for each in self._touched):
            theirs = [each for each in self._touched if each.agent == name]
            if blocker := AGENTS[name].program().blocker(self._env, theirs):
                return blocker
        return None
