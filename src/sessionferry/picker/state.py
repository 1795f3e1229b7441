"""What the picker shows, and what each key does to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from sessionferry import shell
from sessionferry.agents import AGENTS
from sessionferry.agents.interface import Agent
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.candidates import Candidate, Catalogue, Offer

if TYPE_CHECKING:  # Hand-offs take long to import, and the first screen needs none.
    from sessionferry.operations.handoff.types import HandoffCheck, HandoffResult


class Resume(Struct):
    result: HandoffResult


class Copy(Struct):
    command: str


class HandOff(Struct):
    check: HandoffCheck
    """What the person saw, and agreed to."""


Choice = Resume | Copy | HandOff


class Picker:
    """It goes from a conversation to a target agent to the check, and back. Nothing is written before the choice."""

    def __init__(self, env: Environment, catalogue: Catalogue, typed: str, redact: bool) -> None:
        self.env, self.catalogue, self.redact = env, catalogue, redact
        self.typed = typed
        self.offer = Offer([] if typed.split() else catalogue.all)
        self.position = 0
        self.targets: list[Agent] = []
        self.target_position = 0
        self.check: HandoffCheck | None = None
        self.error: SessionsError | None = None
        self.is_loaded = False
        self._offered_for: str | None = None

    @property
    def stage(self) -> Literal["conversation", "target", "check"]:
        return "check" if self.check else "target" if self.targets else "conversation"

    @property
    def selected(self) -> Candidate | None:
        return self.offer.candidates[self.position] if self.offer.candidates else None

    def load(self) -> None:
        """Takes in the prompts and replies, once the list is on the screen."""
        self.catalogue.load()
        self.is_loaded = True

    def use_pause(self) -> bool:
        """Does a little of what a typo would otherwise wait for. Returns whether there is more."""
        return self.is_loaded and bool(self.typed) and self.catalogue.load().vocabulary.gather()

    def catch_up(self) -> None:
        """Searches for what has been typed. Keys that come in a burst cost one search."""
        if self.is_loaded and self._offered_for != self.typed:
            self.offer = self.catalogue.offer(self.typed)
            self.position = self.position if self._offered_for is None and not self.typed else 0
            self._offered_for, self.error = self.typed, None

    def move(self, steps: int) -> None:
        if self.typed:  # The matches are needed now.
            self.load()
        self.catch_up()
        self.error = None
        if self.stage == "conversation":
            self.position = max(min(self.position + steps, len(self.offer.candidates) - 1), 0)
        elif self.stage == "target":
            self.target_position = max(min(self.target_position + steps, len(self.targets) - 1), 0)

    def back(self) -> None:
        if not self.check:
            self.targets = []
        self.check = self.error = None

    def choose_target(self) -> None:
        if self.selected:
            own = self.selected.session.provider
            others = [each for each in AGENTS.values() if each.name != own and each.can_write]
            self.targets, self.target_position = [each for each in others if each.store.roots(self.env)], 0
            if not self.targets:
                template, hint = "No other agent has run here.", "Start one of {agents} once, then hand off to it."
                agents = [each.label for each in others]
                raise failure(Code.STORE_MISSING, "no_other_agent", template, hint, agents=agents)

    def enter(self) -> Choice | None:
        from sessionferry.operations.handoff.request import check_handoff

        if self.check:
            # An Enter too many must not send a local model's turns to the cloud.
            return None if self.check.local_to_cloud else self.agree()
        if self.selected and self.targets:
            target = self.targets[self.target_position].name
            self.check = check_handoff(self.selected.session.reference, target, env=self.env)
            return None
        try:
            return Resume(self._where_it_is(self.selected)) if self.selected else None
        except SessionsError as error:
            if error.code is Code.UNSUPPORTED:  # Its own agent cannot resume it, but another can.
                self.choose_target()
            raise

    def agree(self) -> Choice | None:
        return HandOff(self.check) if self.check and self.check.writable else None

    def copy(self) -> Choice | None:
        if not self.selected:
            return None
        if self.selected.session.only_in_archive:  # It is restored when the command runs, not when it is copied.
            words = ["sessions", "open", self.selected.session.reference, "--launch"]
            return Copy(shell.command_line(words, shell.dialect(self.env)))
        return Copy(self._where_it_is(self.selected).command)

    def _where_it_is(self, candidate: Candidate) -> HandoffResult:
        from sessionferry.operations.handoff.request import hand_off

        return hand_off(candidate.session.reference, env=self.env)
