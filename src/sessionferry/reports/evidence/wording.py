"""Recognising one request in slightly different words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from typing import NamedTuple

CJK = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"

_SIMILAR = 0.75
"""The share of their words that two wordings have in common: one added to three, or one changed in seven."""
_RIVALS = 16
"""A word leads to this many groups at most, the commonest, which keeps the work linear."""

_FILLER = """
    a all also am an and any are as at be been by can could do does for i i'd i'm in is it it's its just kindly let's me
    my now of ok okay on our please pls really so some that the them then these this those to us was we were will with
    would you your
    请 的 了 吧 吗 呢 啊 呀 哦 一 下 之 要 帮 我 你 您 把 将 都 也 再 先 就 还 这 那 个 些 得 地 在 是 给 和
"""
FILLER_WORDS = frozenset(_FILLER.split())
_NEGATIONS = frozenset({"no", "not", "never", "don't", "dont", "avoid", "without", "instead", "不", "别", "勿", "禁"})
_TOKEN = re.compile(rf"[{CJK}]|[^\W{CJK}]+(?:'[a-z]+)?")
_COURTESIES = re.compile("麻烦|谢谢|能不能|可不可以")


class Gist(NamedTuple):
    words: frozenset[str]
    """Stems without filler. Chinese has no spaces, so there each character is a word."""
    refused: frozenset[str]
    """What follows a negation. "Tabs, not spaces" and "spaces, not tabs" differ in nothing else."""


def gist(normalised: str) -> Gist:
    tokens = _TOKEN.findall(_COURTESIES.sub("", normalised.replace("’", "'")))
    stems = [_stem(token) for token in tokens if token not in FILLER_WORDS]
    refused = [after for before, after in zip(stems, [*stems[1:], ""], strict=False) if before == "not"]
    return Gist(frozenset(stems), frozenset(refused))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    if word in _NEGATIONS:
        return "not"
    for ending in ("ing", "ied", "ies", "ed", "s"):
        if word.endswith(ending) and len(word) - len(ending) >= 2:
            word = word.removesuffix(ending)
            break
    if len(word) < 3 or not word.isalpha():
        return word
    word = word.rstrip("eys") or word
    return word[:-1] if word[-1:] == word[-2:-1] else word


def alike(gists: Sequence[Gist]) -> list[list[int]]:
    """Groups of positions. Each joins an earlier group whose first member it resembles, so groups cannot drift."""
    frequency = Counter(word for each in gists for word in each.words)
    groups: dict[int, list[int]] = {}
    leader_of: dict[Gist, int] = {}
    leaders_with: dict[str, list[int]] = {}
    for position, each in enumerate(gists):
        if each not in leader_of:
            shelves = [leaders_with.setdefault(word, []) for word in _telling_words(each, frequency)]
            rivals = sorted({leader for shelf in shelves for leader in shelf})
            leader_of[each] = next((leader for leader in rivals if _resembles(each, gists[leader])), position)
            for shelf in shelves:
                if leader_of[each] == position and len(shelf) < _RIVALS:
                    shelf.append(position)
        groups.setdefault(leader_of[each], []).append(position)
    return list(groups.values())


def _telling_words(each: Gist, frequency: Counter[str]) -> list[str]:
    """Its rarest words: so many that two similar wordings must share one of them."""
    rarest_first = sorted(sorted(each.words), key=frequency.__getitem__)
    return rarest_first[: len(rarest_first) - ceil(_SIMILAR * len(rarest_first)) + 1]


def _resembles(one: Gist, other: Gist) -> bool:
    shared = len(one.words & other.words)
    return shared >= _SIMILAR * (len(one.words) + len(other.words) - shared) and one.refused == other.refused
