"""Whether a prompt holds a `--turn-query` term, and citing it if so."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from sessionferry.errors import Code, failure
from sessionferry.find.copies import Placed
from sessionferry.find.selection import Selection
from sessionferry.find.snippets import cut_around, snippet
from sessionferry.index.chunks import fold

_WORD_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789'")


def normalised(text: str) -> str:
    return " ".join(text.lower().split())


class Term:
    """A plain English word matches whole words; anything else matches anywhere."""

    def __init__(self, typed: str) -> None:
        self.typed = typed
        self.text = text = normalised(typed)
        # The word comes before its left boundary because the regex engine finds a literal start quickly.
        is_word = _WORD_CHARACTERS.issuperset(text)
        self._word = re.compile(rf"{text}(?!\w)(?<!\w{text})", re.ASCII) if is_word else None

    @property
    def needles(self) -> list[bytes]:
        """What the index's copy of a matching prompt holds, whatever whitespace lies between."""
        return [fold(word) for word in self.text.split()]

    def occurs_in(self, text: str) -> bool:
        if self._word:
            return self._word.search(text.lower()) is not None
        return self.text in normalised(text)

    def snippet(self, text: str) -> str:
        if not self._word:
            return snippet(text, [self.text])
        line = " ".join(text.split())
        found = self._word.search(line.replace("İ", "i").lower())  # İ is the one letter whose lower case is longer.
        return cut_around(line, *(found.span() if found else (0, 0)))


def terms_of(typed: Iterable[str]) -> list[Term]:
    """In order. Of several spellings of one term, the first stands."""
    terms: dict[str, Term] = {}
    for term in map(Term, typed):
        if not term.text:
            raise failure(
                Code.USAGE,
                "empty_turn_query",
                "A --turn-query is empty.",
                'Give a word or a phrase: --turn-query "how to"',
            )
        terms.setdefault(term.text, term)
    return list(terms.values())


class Citations:
    """Unpacks the facts of a conversation only when it is first cited."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._known: dict[int, tuple[dict[str, Any], int | None]] = {}

    def of(self, place: Placed) -> dict[str, Any]:
        """All fields of an `Example` but its text."""
        if place.row not in self._known:
            self._known[place.row] = self._conversation(place.row)
        shared, first_prompt_index = self._known[place.row]
        turn = place.turn
        return {
            **shared,
            "turn_index": turn.turn_index,
            "rewound": turn.rewound,
            "turn_id": turn.id,
            "timestamp_ms": turn.time_ms,
            "is_first_user_turn": turn.index == first_prompt_index,
        }

    def _conversation(self, row: int) -> tuple[dict[str, Any], int | None]:
        details = self._selection.index.details(row)
        session = details.session or self._selection.index.session(row)
        shared = {
            "provider": session.provider,
            "session_id": session.session_id,
            "workspace_path": session.workspace_path,
            "workspace_path_confidence": session.workspace_path_confidence,
            "workspace_path_source": session.workspace_path_source,
            "is_subagent": session.is_subagent,
        }
        return shared, details.tally.first_prompt_index if details.tally else None
