"""Not reading old tool turns that the budget will leave out anyway."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sessionferry.model import FILLER, TOOL_CALL, TOOL_RESULT, UNNUMBERED, Turn

_USUAL_TOKENS_PER_TURN = 75
"""Once outputs are shortened. Too high a guess costs a second try, and too low a one some needless reading."""
_FEWEST_TURNS = 200
_MARGIN_TURNS = 64
"""How far after its call a result is expected, at most."""


def turns_to_read(tokens: float, turns: float) -> Iterator[int]:
    """Ever larger guesses at how many of the newest turns overflow this much room."""
    guess = min(tokens / _USUAL_TOKENS_PER_TURN, 2 * turns, 1 << 40) + _FEWEST_TURNS
    while True:
        yield int(guess)
        guess *= 4


class Skimmed:
    """The turns of a skimmed conversation, without its gaps and the results whose calls lie in them."""

    def __init__(self, turns: Iterable[Turn | int]) -> None:
        self.passed = 0
        """How many turns lay in gaps."""
        self._turns = turns
        self._given_before_gap = 0

    def __iter__(self) -> Iterator[Turn]:
        given, calls = 0, set[str]()
        for turn in self._turns:
            if isinstance(turn, int):
                self.passed, self._given_before_gap = self.passed + turn, given
                continue
            if turn.kind is TOOL_CALL:
                calls.add(turn.call_id)
            is_near_gap = self.passed and given < self._given_before_gap + _MARGIN_TURNS
            if turn.kind is TOOL_RESULT and is_near_gap and turn.call_id not in calls:
                self.passed += turn.origin != FILLER
            else:
                given += turn.kind not in UNNUMBERED
                yield turn

    def lacks_nothing_after(self, omitted: int) -> bool:
        """Whether all gaps lie among the oldest turns, of which the budget left out so many."""
        return not self.passed or omitted >= self._given_before_gap + _MARGIN_TURNS
