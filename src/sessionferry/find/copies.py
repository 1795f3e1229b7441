"""Counting a turn once, however many forks and hand-offs hold it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Protocol, TypeVar

from sessionferry.index.database import Index
from sessionferry.index.records import Entry, TurnRef


class Placed(Protocol):
    @property
    def row(self) -> int: ...

    @property
    def turn(self) -> TurnRef: ...


P = TypeVar("P", bound=Placed)


def once_each(found: Iterable[P], entries: Mapping[int, Entry]) -> list[P]:
    """Newest conversation first, then in turn order. Of a turn's copies only the nearest to the original stays."""
    by_row: dict[int, list[P]] = {}
    for item in found:
        by_row.setdefault(item.row, []).append(item)
    seniors_first = sorted(by_row, key=lambda row: _seniority(entries[row]))
    holder: dict[str, int] = {}
    for row in seniors_first:
        prefix = entries[row].agent + ":"
        for item in by_row[row]:
            if item.turn.origin is None:
                holder.setdefault(prefix + item.turn.id, row)
    for row in seniors_first:
        prefix = entries[row].agent + ":"
        by_row[row] = [
            item for item in by_row[row] if holder.setdefault(item.turn.origin or prefix + item.turn.id, row) == row
        ]
    return [item for row in entries if row in by_row for item in sorted(by_row[row], key=lambda item: item.turn.index)]


def own_turn_counts(index: Index, entries: Mapping[int, Entry]) -> Counter[int]:
    """By row: how many turns each conversation adds to the others. What a hand-off made up is not counted."""
    related = {row for row, entry in entries.items() if entry.is_copy}
    holder: dict[str, int] = {}
    for hit in chain(index.scan("prompts", entries, [[]]), index.scan("replies", entries, [[]])):
        first = holder.setdefault(hit.turn.origin or f"{entries[hit.row].agent}:{hit.turn.id}", hit.row)
        if first != hit.row:
            related |= {first, hit.row}
    counts = Counter(hit.row for hit in once_each(index.every_turn(related), entries))
    counts.update({row: index.session(row).turn_count for row in entries if row not in related})
    return counts


def _seniority(entry: Entry) -> tuple[bool, bool, int, int, str]:
    # Some forks do not say that they are one. They start when their original does, and usually end later.
    return entry.is_subagent, entry.is_copy, entry.created_ms, entry.updated_ms, entry.id
