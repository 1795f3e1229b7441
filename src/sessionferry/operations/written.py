"""The conversation that an operation wrote, so that it can be read back, and later be told from one worked in."""

from __future__ import annotations

from typing import Any

import msgspec

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.index.access import all_sources
from sessionferry.model import UNNUMBERED, Source

KEY = "written"


class WrittenConversation(msgspec.Struct, kw_only=True):
    agent: str
    id: str
    root: str
    source: str
    """`AGENT:ID` of what it was made from."""
    source_path: str
    source_mark: str | None = None
    """The identity of the source's last turn at the time."""
    turn_count: int
    """In all, afterwards."""
    last_identity: str | None

    @classmethod
    def in_details(cls, details: dict[str, Any]) -> WrittenConversation:
        return msgspec.convert(details[KEY], cls)

    def find(self, env: Environment) -> Source | None:
        found = (each for each in all_sources(env, [self.agent]) if each.id == self.id and each.root == self.root)
        return next(found, None)

    def require(self, env: Environment) -> Source:
        if source := self.find(env):
            return source
        raise self.mismatch("it is not among the agent's conversations")

    def mismatch(self, what: str) -> SessionsError:
        message = f"What was written to {AGENTS[self.agent].label} does not read back right: {what}."
        return SessionsError(Code.VERIFY_FAILED, message, "Please report this, with the output of `sessions doctor`.")

    def was_worked_in(self, source: Source) -> bool:
        turns = [turn for turn in AGENTS[self.agent].reader().open(source).history() if turn.kind not in UNNUMBERED]
        ours, later = turns[: self.turn_count], turns[self.turn_count :]
        if len(ours) < self.turn_count or not all(turn.is_local for turn in later):
            return True
        return self.last_identity is not None and self.last_identity != ours[-1].identity(self.agent)
