"""Requests that recur across conversations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from sessionferry.find.copies import Placed
from sessionferry.find.selection import limited
from sessionferry.find.snippets import cut_around
from sessionferry.reports.evidence.artifacts import URL
from sessionferry.reports.evidence.keywords import BUCKETS, NOISE, keywords_in
from sessionferry.reports.evidence.matching import Citations
from sessionferry.reports.evidence.pasted import written_lines
from sessionferry.reports.evidence.results import Artifact, Example, Pattern
from sessionferry.reports.evidence.wording import CJK, alike, gist

_MOST_FRAGMENTS = 20
_SHORTEST, _LONGEST = 12, 240
_LABEL_CHARACTERS = 80

_STOPS = r"\n!?。！？；"
_FRAGMENT = re.compile(rf"[^{_STOPS}]+")
_FRAGMENT_WITH_URLS = re.compile(rf"(?:{URL}(?<![!?])|[^{_STOPS}])++")
_SENTENCE_END = re.compile(r"(?<=\.) ")
_CJK = re.compile(f"[{CJK}]")


class _Mention(Struct, gc=False):
    order: int
    place: Placed
    text: str
    artifacts: list[Artifact]


class _Wording(Struct):
    """The fragments that share a group key."""

    bucket: str
    key: str
    normalised: str
    signals: set[str]
    mentions: list[_Mention] = []
    rows: set[int] = set()


class PatternFinder:
    def __init__(self) -> None:
        self.skipped_turns = 0
        self.excluded_fragments = 0
        self._wordings: dict[str, _Wording] = {}
        self._mentions = 0

    def add(self, place: Placed, text: str, artifacts: list[Artifact]) -> None:
        """Prompts must come in the order that examples are wanted in, and masked."""
        found = list(islice(fragments(text), _MOST_FRAGMENTS))
        self.skipped_turns += not found
        for fragment in found:
            if wording := self._wording(fragment.lower()):
                self._mentions += 1
                wording.mentions.append(_Mention(self._mentions, place, fragment, artifacts))
                wording.rows.add(place.row)
            else:
                self.excluded_fragments += 1

    def patterns(self, citations: Citations, min_support: int, limit: int, example_limit: int) -> list[Pattern]:
        supported = [group for group in self._groups() if _support(group) >= min_support]
        supported.sort(key=lambda group: (-_support(group), group[0].bucket, group[0].normalised))
        return [_pattern(group, citations, example_limit) for group in limited(supported, limit)]

    def _wording(self, normalised: str) -> _Wording | None:
        keywords = keywords_in(normalised)
        bucket = min(keywords, key=BUCKETS.index, default=NOISE)
        if bucket == NOISE:
            return None
        key = f"{bucket}:{keywords[bucket][0]}:{_label(normalised)}"
        if key not in self._wordings:
            self._wordings[key] = _Wording(bucket, key, normalised, set())
        self._wordings[key].signals.update(keywords[bucket])
        return self._wordings[key]

    def _groups(self) -> Iterator[list[_Wording]]:
        """Each led by its commonest wording, which names it."""
        ranked = sorted(self._wordings.values(), key=lambda each: (-len(each.rows), len(each.normalised), each.key))
        for bucket in BUCKETS:
            wordings = [each for each in ranked if each.bucket == bucket]
            for positions in alike([gist(each.normalised) for each in wordings]):
                yield [wordings[position] for position in positions]


def fragments(text: str) -> Iterator[str]:
    """The parts of a prompt that the person wrote and that are as long as a request, each on one line."""
    text = "\n".join(written_lines(text))
    for found in (_FRAGMENT_WITH_URLS if "://" in text else _FRAGMENT).finditer(text):
        line = " ".join(found[0].split())
        yield from filter(_has_fitting_length, _SENTENCE_END.split(line) if len(line) > _LONGEST else [line])


def _has_fitting_length(fragment: str) -> bool:
    if len(fragment) >= _SHORTEST:
        return len(fragment) <= _LONGEST
    return len(fragment) + 2 * len(_CJK.findall(fragment)) >= _SHORTEST  # One character says as much as three letters.


def _label(normalised: str) -> str:
    return normalised[:_LABEL_CHARACTERS].rstrip()


def _support(group: list[_Wording]) -> int:
    return len(set[int]().union(*(wording.rows for wording in group)))


def _pattern(group: list[_Wording], citations: Citations, example_limit: int) -> Pattern:
    leader = group[0]
    mentions = sorted((mention for wording in group for mention in wording.mentions), key=lambda each: each.order)
    first_of_row: dict[int, _Mention] = {}
    for mention in mentions:
        first_of_row.setdefault(mention.place.row, mention)
    return Pattern(
        id=re.sub(r"[\W_]+", "-", leader.key).strip("-"),
        bucket=leader.bucket,
        group_key=leader.key,
        label=_label(leader.normalised),
        support=len(first_of_row),
        wordings=len(group),
        signals=sorted({signal for wording in group for signal in wording.signals}),
        artifacts=list(dict.fromkeys(artifact for mention in mentions for artifact in mention.artifacts)),
        examples=[
            Example(**citations.of(mention.place), text=cut_around(mention.text, 0, 0))
            for mention in limited(list(first_of_row.values()), example_limit)
        ],
    )
