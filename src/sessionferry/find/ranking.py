"""Ordering whole conversations by how well they fit a few typed words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct
from stringzilla import contains, count

from sessionferry.find.typos import Vocabulary
from sessionferry.index.chunks import fold

_TITLE, _FOLDER, _PROMPTS, _REPLIES = 8, 3, 4, 2
"""The most that a word earns by being there."""
_ID = 20
_HERE = 1.15
_SHORTEST_ID = 6
_REMEMBERED = 256
_LOOK_BACK = 32
_MOST_WORDS = 40
"""Each is a pass over all text, and of a pasted page its start says enough."""
_COUNTED_FROM = 3
"""A shorter word is in nearly every sentence, so how often says nothing and takes long to find out."""

Scores = dict[int, float]
"""By the number of each document that has a word."""


class Document(Struct, kw_only=True, gc=False):
    """All in folded case. The title, the folder and each id start with a space, as any other word does."""

    title: bytes
    folder: bytes
    agents: list[bytes]
    ids: bytes
    prompts: list[bytes]
    replies: list[bytes]
    is_here: bool


class Ranking(Struct):
    numbers: list[int]
    """The best first. Equals stay in the documents' order."""
    terms: list[str]
    is_approximate: bool = False


class Ranker:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._known: dict[bytes, Scores] = {}
        self.vocabulary = Vocabulary(
            text for each in documents for text in (each.title, each.folder, *each.prompts, *each.replies)
        )
        self._corrections = lru_cache(256)(self.vocabulary.corrections)

    def rank(self, typed: str) -> Ranking:
        """The documents that have every word; if there is none, those that would but for a typo."""
        words = list(dict.fromkeys(typed.casefold().split()))[:_MOST_WORDS]
        exact = {word: self._scores(word) for word in words}
        if totals := _in_all(exact.values()):
            if len(words) > 1:
                phrase = self._in_texts(fold(" ".join(words)))
                totals = {at: total + phrase.get(at, 0) for at, total in totals.items()}
            return Ranking(self._ordered(totals), words)
        unknown = [word for word in words if not exact[word]]
        # Where every word is somewhere, any one of them may be the slip: `form` for `from`.
        for suspects in [unknown] if unknown else [[word] for word in reversed(words)]:
            if ranking := self._forgiving(suspects, {word: exact[word] for word in words if word not in suspects}):
                return ranking
        return Ranking([], words)

    def _forgiving(self, suspects: list[str], trusted: dict[str, Scores]) -> Ranking | None:
        terms, each_words = list(trusted), list(trusted.values())
        for word in suspects:
            meant, best = self._corrections(word), Scores()
            for spelling in meant:
                if not any(other in spelling for other in meant if other != spelling):
                    best |= {at: score for at, score in self._scores(spelling).items() if score > best.get(at, 0)}
            each_words.append(best)
            terms += meant
        totals = _in_all(each_words)
        return Ranking(self._ordered(totals), terms, is_approximate=True) if totals else None

    def _scores(self, word: str) -> Scores:
        needle = fold(word)
        scores = dict(self._in_texts(needle))
        may_be_id = len(needle) >= _SHORTEST_ID
        for at, document in enumerate(self._documents):
            if needle in document.agents:
                scores[at] = scores.get(at, 0) + _FOLDER
            elif may_be_id and b" " + needle in document.ids:
                scores[at] = scores.get(at, 0) + _ID
        return scores

    def _in_texts(self, needle: bytes) -> Scores:
        """A keystroke mostly lengthens a word, which only those can have that had it so far."""
        if needle not in self._known:
            starts = (needle[:-fewer] for fewer in range(1, min(len(needle), _LOOK_BACK)))
            pool = next((self._known[each] for each in starts if each in self._known), range(len(self._documents)))
            if len(self._known) >= _REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[needle] = {at: score for at in pool if (score := _score(self._documents[at], needle))}
        return self._known[needle]

    def _ordered(self, totals: Scores) -> list[int]:
        return sorted(totals, key=lambda at: (-totals[at] * (_HERE if self._documents[at].is_here else 1), at))


def _in_all(each_words: Iterable[Scores]) -> Scores:
    totals, *others = each_words
    for scores in others:
        totals = {number: total + scores[number] for number, total in totals.items() if number in scores}
    return totals


def _score(document: Document, needle: bytes) -> float:
    """In a name, the start of a word earns more than its middle."""
    score = _PROMPTS * _presence(document.prompts, needle) + _REPLIES * _presence(document.replies, needle)
    for text, most in (document.title, _TITLE), (document.folder, _FOLDER):
        if contains(text, needle):
            score += most if not needle.isascii() or contains(text, b" " + needle) else most / 2
    return score


def _presence(texts: list[bytes], needle: bytes) -> float:
    """From 0 to 1, in steps, so that between much the same conversations the newer one wins."""
    times = 0
    for text in texts:
        if len(needle) >= _COUNTED_FROM:
            times += count(text, needle)
        elif contains(text, needle):
            return 0.5
        if times >= 10:
            return 1
    return 0.75 if times >= 3 else 0.5 if times else 0
