"""Counting a turn once, however many forks and hand-offs hold it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Protocol, TypeVar

from sessionferry.index.database import Index
from sessionferry.index.records import PROSE, REWOUND, Entry, TurnRef


class Placed(Protocol):
    @property
    def row(self) -> int: ...

    @property
    def turn(self) -> TurnRef: ...


P = TypeVar("P", bound=Placed)

_TURN_ID, _TURN_INDEX = attrgetter("turn.id"), attrgetter("turn.index")


def once_each(found: Iterable[P], entries: Mapping[int, Entry]) -> list[P]:
    """Newest conversation first, then in turn order, rewound turns last.

    Of a turn's copies only the nearest to the original stays, and a rewound one only if there is no other.
    """
    by_row: dict[int, list[P]] = {}
    for row, items in groupby(found, attrgetter("row")):
        by_row.setdefault(row, []).extend(items)
    seniors_first = sorted(by_row, key=lambda row: _seniority(entries[row]))
    kept: dict[int, list[P]] = {}
    held: dict[str, set[str]] = defaultdict(set)
    others: list[P] = []
    for row in seniors_first:
        own, ids = [], held[entries[row].agent]
        for item in by_row[row]:
            if (turn := item.turn).origin is not None or turn.index == REWOUND:
                others.append(item)
            elif turn.id not in ids:
                own.append(item)
        kept[row] = own
        ids.update(map(_TURN_ID, own))
    for item in _first_of_others(others, held, entries):
        kept[item.row].append(item)
    return [item for row in entries if kept.get(row) for item in _in_order(kept[row])]


def _first_of_others(others: list[P], held: Mapping[str, set[str]], entries: Mapping[int, Entry]) -> Iterator[P]:
    """Of copies and rewound turns, those whose original is not held."""
    present = {f"{entry.agent}:{entry.id}" for entry in entries.values()} if others else set()
    holder: dict[str, int] = {}
    for item in sorted(others, key=lambda item: (item.turn.rewound, item.turn.origin is not None)):
        identity = item.turn.origin or f"{entries[item.row].agent}:{item.turn.id}"
        agent, _, id_ = identity.partition(":")
        # An agent's own importer says which conversation a turn came from, but not which turn it was.
        is_held = id_ in held.get(agent, ()) or identity.partition("#imported-")[0] in present
        if not is_held and holder.setdefault(identity, item.row) == item.row:
            yield item


def _in_order(items: list[P]) -> list[P]:
    items.sort(key=_TURN_INDEX)
    return sorted(items, key=lambda item: item.turn.rewound) if items[0].turn.rewound else items


def own_turn_counts(index: Index, entries: Mapping[int, Entry]) -> Counter[int]:
    """By row: how many turns each conversation adds to the others. What a hand-off made up is not counted."""
    related = {row for row, entry in entries.items() if entry.is_copy}
    holder: dict[str, int] = {}
    for hit in index.every_turn(entries, PROSE):
        first = holder.setdefault(hit.turn.origin or f"{entries[hit.row].agent}:{hit.turn.id}", hit.row)
        if first != hit.row:
            related |= {first, hit.row}
    counts = Counter(hit.row for hit in once_each(index.every_turn(related), entries))
    counts.update({row: index.session(row).turn_count for row in entries if row not in related})
    return counts


def _seniority(entry: Entry) -> tuple[bool, bool, int, int, str]:
    # Some forks do not say that they are one. They start when their original does, and usually end later.
    return entry.is_subagent, entry.is_copy, entry.created_ms, entry.updated_ms, entry.id
