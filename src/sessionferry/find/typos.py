"""What a mistyped word may have been meant to be, going by the words of the texts that are searched."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from stringzilla import contains, count, find

from sessionferry.index.chunks import fold

_SHORTEST = 4
_SHORTEST_BEYOND_ASCII = 3
_LONGEST = 60
_MOST_GUESSES = 4
_STEP_BYTES = 1 << 17


class Vocabulary:
    """The distinct words of texts in folded case. They can be gathered while nobody types."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._unread = iter(texts)
        self._words: set[bytes] = set()
        self._text: bytes | None = None

    def gather(self) -> bool:
        """A few milliseconds' worth. Returns whether there is more."""
        size = 0
        for text in self._unread:
            self._words.update(text.split())
            if (size := size + len(text)) >= _STEP_BYTES:
                return True
        if self._text is None:
            self._text = b" ".join(self._words)
            self._words.clear()
        return False

    def corrections(self, word: str) -> list[str]:
        """The commonest spellings one slip away: a character wrong, missing or too many, or two swapped."""
        if not (_SHORTEST if word.isascii() else _SHORTEST_BEYOND_ASCII) <= len(word) <= _LONGEST:
            return []
        while self.gather():
            pass
        text = self._text or b""
        counts = {spelling: count(text, fold(spelling)) for spelling in set(_near(word, text)) - {word}}
        return sorted(filter(counts.get, counts), key=lambda each: (-counts[each], each))[:_MOST_GUESSES]


def _near(word: str, text: bytes) -> Iterator[str]:
    for at in range(len(word)):
        before, character, after = word[:at], word[at], word[at + 1 :]
        if before and not contains(text, fold(before)):
            return  # No word has this part, so the slip is not further on.
        yield before + after
        yield before + after[:1] + character + after[1:]
        # At either end, a wrong character is covered by leaving it out, and a missing one is no slip.
        if before:
            yield from _filled_in(before, character + after, text)
        if before and after:
            yield from _filled_in(before, after, text)


def _filled_in(before: str, after: str, text: bytes) -> Iterator[str]:
    """Each spelling with one letter between these two. It looks for the longer one, which is rarer."""
    left, right = fold(before), fold(after)
    # A slip in Chinese is another Chinese character, and one in French may be a plain or an accented letter.
    gaps = (1,) if (before + after).isascii() else (1, 2, 3)
    anchor = max(left, right, key=len)
    at = find(text, anchor) if contains(text, right) else -1
    while at >= 0:
        for gap in gaps:
            start = at + len(left) if anchor is left else max(at - gap, 0)
            if text.startswith(right, start + gap) and text.endswith(left, 0, start):
                between = text[start : start + gap].decode(errors="replace")
                if len(between) == 1 and between.isalnum():
                    yield before + between + after
        at = find(text, anchor, at + 1)
