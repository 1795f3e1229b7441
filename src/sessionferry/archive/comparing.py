"""Whether one copy of a conversation holds all that another does: quickly by their bytes, or else by their turns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain
from zlib import crc32

from sessionferry.agents import AGENTS
from sessionferry.archive.snapshots import ROWS, Member, Snapshot
from sessionferry.archive.unpacking import Unpacked
from sessionferry.errors import SessionsError, explain
from sessionferry.model import ASSISTANT, DELEGATION, UNNUMBERED, USER, Info, Source, Turn

_DOCUMENTS = (".json", ".yaml", ROWS)
"""What agents write anew instead of adding to it, beside a transcript."""
_PROSE = (USER, DELEGATION, ASSISTANT)


class Bytes(Enum):
    SAME = "same"
    GROWN = "grown"
    OTHER = "other"


def compare_bytes(new: Snapshot, old: Snapshot) -> Bytes:
    """GROWN means that each old file is the start of a new one. Unless OTHER, the old one has been found whole."""
    if old.manifest.transcript != new.manifest.transcript:
        return Bytes.OTHER
    is_in_rows = new.manifest.transcript in new.manifest.databases
    is_same, news = True, new.members()
    for member in old.members():
        while (counterpart := next(news, None)) and counterpart.name != member.name:
            is_same = False
        if counterpart is None:
            return Bytes.OTHER
        is_start = _starts_with(counterpart, member)
        is_same &= is_start and counterpart.size == member.size
        is_side_document = member.name.endswith(_DOCUMENTS) and member.name != new.manifest.transcript
        if not (is_start or (is_side_document and not is_in_rows)):
            return Bytes.OTHER
    if is_same and next(news, None) is None:
        return Bytes.SAME
    return Bytes.OTHER if is_in_rows else Bytes.GROWN


def _starts_with(member: Member, start: Member) -> bool:
    return member.size >= start.size and starts_with(member.blocks, start.blocks)


def starts_with(blocks: Iterable[bytes], start: Iterable[bytes]) -> bool:
    rest, pending = iter(blocks), memoryview(b"")
    for block in start:
        while block:
            while not pending:
                if (following := next(rest, None)) is None:
                    return False
                pending = memoryview(following)
            length = min(len(block), len(pending))
            if not block.startswith(pending[:length]):
                return False
            block, pending = block[length:], pending[length:]
    return True


class Turns:
    """All that was said in a conversation and its subagents, rewound or not."""

    def __init__(self, main: Source, subagents: Iterable[Source] = ()) -> None:
        self._sources = [main, *subagents]
        self.info = Info()
        self.first_prompt = ""
        self._texts: dict[str, tuple[int, int]] = {}
        self.own: list[str] = []
        """The identities of the conversation's own real turns, in order."""
        for is_own, identity, turn in self._all():
            self._texts[identity] = len(turn.body), _checksum(turn.body)
            if is_own and turn.is_real:
                self.own.append(identity)
                self.first_prompt = self.first_prompt or (turn.text[:1000] if turn.kind is USER else "")

    @classmethod
    def of(cls, unpacked: Unpacked) -> Turns:
        return cls(unpacked.source(), unpacked.subagents)

    @property
    def fullness(self) -> tuple[int, int]:
        return len(self.own), sum(length for length, _ in self._texts.values())

    def lacks(self, other: Turns) -> list[str]:
        """Of the other's own turns."""
        return [identity for identity in other.own if identity not in self._texts]

    def holds(self, other: Turns, same_paths: bool) -> bool:
        """Each turn with all its text. Without `same_paths` only prose counts, since pointers into stores differ."""
        if not other._texts.keys() <= self._texts.keys():
            return False
        if all(self._texts[identity] == text for identity, text in other._texts.items()):
            return True
        differing: set[str] = set()
        for _, identity, turn in self._all():
            if identity in other._texts and (same_paths or turn.kind in _PROSE):
                length, checksum = other._texts[identity]
                (differing.discard if _checksum(turn.body[:length]) == checksum else differing.add)(identity)
        return not differing

    def _all(self) -> Iterator[tuple[bool, str, Turn]]:
        for source in self._sources:
            conversation, is_own = AGENTS[source.agent].reader().open(source), source is self._sources[0]
            if is_own:
                self.info = conversation.info
            for turn in chain(conversation.history(), conversation.rewound()):
                if turn.kind not in UNNUMBERED:
                    identity = turn.identity(source.agent) if turn.is_real else f"{turn.kind} {turn.id}"
                    yield is_own, identity, turn


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def versions(paths: list[str], agent: str, scratch: str) -> tuple[list[tuple[Unpacked, Turns]], list[SessionsError]]:
    """Those of a conversation's snapshots that have turns of their own, fullest first; and why any cannot be read."""
    read, errors = [], []
    for path in paths:
        try:
            unpacked = Unpacked(path, agent, scratch)
            read.append((unpacked, Turns.of(unpacked)))
        except (OSError, SessionsError) as error:
            errors.append(explain(error))
    found: list[tuple[Unpacked, Turns]] = []
    for unpacked, turns in sorted(read, key=lambda each: each[1].fullness, reverse=True):
        if all(fuller.lacks(turns) for _, fuller in found):
            found.append((unpacked, turns))
    return found, errors
