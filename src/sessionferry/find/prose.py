"""Conversations' prompts and replies, taken out of the index to be searched and quoted again and again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, islice

from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.index import chunks
from sessionferry.index.access import consult
from sessionferry.index.chunks import Chunk, Packer, fold
from sessionferry.index.database import Index
from sessionferry.index.records import PROSE, TurnRef, shelf_of
from sessionferry.model import USER


class Passage(Struct):
    turn: TurnRef
    chunk: Chunk
    position: int

    @property
    def text(self) -> str:
        """Not masked."""
        return chunks.at(chunks.unpack_texts(self.chunk.texts), self.position).decode(errors="replace")


class Prose(Struct):
    prompts: list[Chunk] = []
    replies: list[Chunk] = []

    def add(self, chunk: Chunk) -> None:
        (self.prompts if chunk.shelf == "prompts" else self.replies).append(chunk)

    def last_exchange(self) -> list[Passage]:
        """The last prompt, and the last reply if it came after that."""
        ends = [
            max(_passages(last), key=lambda each: each.turn.index)
            for last in (self.prompts[-2:], self.replies[-2:])  # Rewound turns come in a chunk after the others.
            if last
        ]
        return [each for each in ends if each.turn.index >= ends[0].turn.index]

    def best_match(self, terms: Sequence[str]) -> list[Passage]:
        """The turn with most of the terms, a prompt if possible, and then the reply to it. Empty if none has any."""
        needles = {fold(term) for term in [*terms, " ".join(terms)]}
        best: tuple[int, Chunk, int] | None = None
        for chunk in (*self.prompts, *self.replies):
            counts = Counter(at for needle in needles for at in chunks.positions_with(chunk.key, [[needle]]))
            for position, count in sorted(counts.items()):
                if best is None or count > best[0]:
                    best = count, chunk, position
            if best and best[0] == len(needles):
                break
        if best is None:
            return []
        _, chunk, position = best
        found = Passage(chunks.refs_at(chunk.refs, [position])[0], chunk, position)
        if found.turn.kind != USER or found.turn.rewound:
            return [found]
        later = dropwhile(lambda each: each.turn.index < found.turn.index, _passages(self.replies))
        return [found, *islice(later, 1)]


def _passages(packed: list[Chunk]) -> Iterator[Passage]:
    return (Passage(turn, chunk, at) for chunk in packed for at, turn in enumerate(chunks.all_refs(chunk.refs)))


def load_prose(env: Environment, agents: list[str], references: Collection[str], rewound: bool) -> dict[str, Prose]:
    """By reference. A conversation that has gone meanwhile has none."""

    def query(index: Index, _: object) -> dict[str, Prose]:
        found = {reference: Prose() for reference in references}
        named = ((entry.row, f"{entry.agent}:{entry.id}") for entry in index.entries(agents))
        by_row = {row: found[reference] for row, reference in named if reference in found}
        for row, chunk in index.prose(by_row):
            by_row[row].add(chunk)
        for row, chunk in _rewound(index, by_row) if rewound else ():
            by_row[row].add(chunk)
        return found

    return consult(env, agents, query)


def _rewound(index: Index, rows: Collection[int]) -> Iterator[tuple[int, Chunk]]:
    """They lie among rewound tool turns, so they are packed anew."""
    for shelf in PROSE:
        packers: dict[int, Packer] = {}
        for hit in index.scan("rewound", rows, [[]]):
            if shelf_of(hit.turn.kind) == shelf:
                packers.setdefault(hit.row, Packer(shelf)).add(hit.turn, index.text(hit))
        yield from ((row, packer.pack()) for row, packer in packers.items())
