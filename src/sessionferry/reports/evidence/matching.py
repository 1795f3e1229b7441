"""Whether a prompt holds a `--turn-query` term."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sessionferry.errors import Code, SessionsError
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
            raise SessionsError(
                Code.USAGE, "A --turn-query is empty.", 'Give a word or a phrase: --turn-query "how to"'
            )
        terms.setdefault(term.text, term)
    return list(terms.values())
