"""Ruling out, from its stored bytes alone, that a conversation holds a term. It errs only towards "it could"."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from stringzilla import contains, count, translate  # With SIMD, many times as fast as the methods of `bytes`.

_LOWER_CASE = bytes(range(256)).lower()
_LAST_CASED_CHARACTER = 0x1E943


class Sieve:
    """Looks for the terms' longest word, since stores escape quotes, spaces and slashes but seldom letters.

    The word is either there, give or take ASCII case, or one of its letters is disguised: as a `\\uXXXX` escape,
    or as another character that folds to it (`É`, `ß`, the Kelvin sign).
    """

    def __init__(self, terms: Iterable[str]) -> None:
        # U+FFFD is no word character, which is as well: it stands for bytes that are stored as something else.
        words = [word for term in terms for word in re.findall(r"\w+", term.casefold())]
        word = max(words, key=lambda word: len(word.encode()), default="")
        look_alikes = list(_folding_into(word))
        self._word = word.encode()
        self._look_alikes = [character.encode() for character in look_alikes]
        # For a surrogate pair, its second half: JSON inside JSON puts another backslash between the two.
        escapes = {
            each.encode("utf-16-be")[-2:].hex() for each in [*word, *filter(str.isascii, word.upper()), *look_alikes]
        }
        self._escaped = re.compile(rb"\\u(?:" + "|".join(sorted(escapes)).encode() + rb")")

    def could_match(self, blocks: Iterable[bytes]) -> bool:
        if not self._word:
            return True
        overlap = max(len(self._word), len(r"\uXXXX"))
        seam = b""
        for block in blocks:
            if self._holds(block) or self._holds(seam + block[:overlap]):
                return True
            seam = (seam + block[-overlap:])[-overlap:]
        return False

    def _holds(self, block: bytes) -> bool:
        lowered = translate(block, _LOWER_CASE)
        if contains(lowered, self._word):
            return True
        # Nearly all escapes are of control characters, such as a terminal's colour codes.
        if (escapes := count(block, rb"\u")) and escapes > count(block, rb"\u001") and self._escaped.search(lowered):
            return True
        if b"\0" in block and self._word in lowered.replace(b"\0", b""):  # Readers strip what a crash left.
            return True
        # Looking for one byte is many times faster than for several, and usually settles it.
        return any(each[0] in block and contains(block, each) for each in self._look_alikes)


def _folding_into(word: str) -> Iterator[str]:
    """Characters beyond ASCII whose folded form could make up a part of the word."""
    for start in range(0x80, _LAST_CASED_CHARACTER, 0x100):
        page = "".join(map(chr, range(start, start + 0x100)))
        if page.casefold() != page:
            yield from (each for each in page if each.casefold() != each and _overlaps(each.casefold(), word))


def _overlaps(folded: str, word: str) -> bool:
    cuts = range(1, len(folded))
    return (
        folded in word
        or word in folded
        or any(word.endswith(folded[:cut]) or word.startswith(folded[cut:]) for cut in cuts)
    )
