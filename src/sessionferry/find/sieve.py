"""Ruling out, from its stored bytes alone, that a conversation holds a term. It errs only towards "it could"."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from stringzilla import contains, count, translate  # With SIMD, many times as fast as the methods of `bytes`.

from sessionferry.index.chunks import LOWER_CASE

_LAST_CASED_CHARACTER = 0x1E943


class Sieve:
    """Looks for the terms' longest word, since stores escape quotes, spaces and slashes but seldom letters.

    The word is either there, give or take ASCII case, or some of its letters are disguised: as a `\\uXXXX` escape,
    or as another character that folds to it (`É`, `ß`, the Kelvin sign). Then what lies between those is there.
    """

    def __init__(self, terms: Iterable[str]) -> None:
        # U+FFFD is no word character, which is as well: it stands for bytes that are stored as something else.
        self._word = _longest(word for term in terms for word in re.findall(r"\w+", term.casefold()))
        look_alikes = list(_folding_into(self._word))
        self._look_alikes = {byte: list(group) for byte, group in groupby(look_alikes, lambda each: each.encode()[0])}
        self._escapes: dict[bytes, str] = defaultdict(str)
        for each in [*self._word, *filter(str.isascii, self._word.upper()), *look_alikes]:
            # For a surrogate pair, its second half: JSON inside JSON puts another backslash between the two.
            self._escapes[each.encode("utf-16-be")[-2:].hex().encode()] += each + each.casefold()
        self._escaped = re.compile(rb"\\u(" + b"|".join(sorted(self._escapes)) + rb")")

    def could_match(self, read: Callable[[], Iterable[bytes]]) -> bool:
        """`read` gives the stored bytes in consecutive blocks."""
        if not self._word:
            return True
        word, disguised = self._word.encode(), set[str]()
        for block in _lowered(read(), len(word)):
            if _holds(block, word):
                return True
            disguised.update(*self._disguised_in(block))
        if not disguised:
            return False
        plain = _longest("".join(" " if letter in disguised else letter for letter in self._word).split()).encode()
        return not plain or any(_holds(block, plain) for block in _lowered(read(), len(plain)))

    def could_hold(self, data: bytes) -> bool:
        """A rougher test, for one record."""
        block = translate(data, LOWER_CASE)
        return not self._word or _holds(block, self._word.encode()) or any(self._disguised_in(block))

    def _disguised_in(self, block: bytes) -> Iterator[str]:
        # Nearly all escapes are of control characters, such as a terminal's colour codes.
        if (escapes := count(block, rb"\u")) and escapes > count(block, rb"\u001"):
            yield from map(self._escapes.__getitem__, set(self._escaped.findall(block)))
        for first_byte, look_alikes in self._look_alikes.items():
            if first_byte in block:  # Looking for one byte is faster, and often settles it.
                yield from (each.casefold() for each in look_alikes if contains(block, each.encode()))


def _longest(words: Iterable[str]) -> str:
    return max(words, key=lambda word: len(word.encode()), default="")


def _lowered(blocks: Iterable[bytes], word_length: int) -> Iterator[bytes]:
    """Each block and each seam between two, in ASCII lower case."""
    overlap, seam = max(word_length, len(r"\uXXXX")), b""
    for block in blocks:
        yield translate(block, LOWER_CASE)
        if seam:
            yield (seam + block[:overlap]).lower()
        seam = (seam + block[-overlap:])[-overlap:]


def _holds(block: bytes, word: bytes) -> bool:
    # Readers strip the NULs that a crash left.
    return bool(contains(block, word)) or (b"\0" in block and word in block.replace(b"\0", b""))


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
