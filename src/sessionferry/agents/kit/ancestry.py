"""Transcripts whose records name their parents, and whose last record ends the live branch."""

from __future__ import annotations

from array import array

_NO_PARENT = -1


class Ancestry:
    """A record's place is its number in the file. A parent always has an earlier place, so there is no cycle."""

    def __init__(self) -> None:
        self.offsets = array("q")
        self._parents = array("q")
        # By the id's hash, which takes half the memory in a transcript of a million records.
        self._places: dict[int, int] = {}

    def add(self, offset: int, record_id: str, parent_id: str | None) -> bool:
        """False if the parent is lost. The record above stands in for it, so that damage costs one record only."""
        place = len(self.offsets)
        parent = self.place_of(parent_id) if parent_id else _NO_PARENT
        self.offsets.append(offset)
        self._parents.append(place - 1 if parent is None else parent)
        self._places[hash(record_id)] = place
        return parent is not None

    def place_of(self, record_id: str) -> int | None:
        return self._places.get(hash(record_id))

    def live(self) -> array[int]:
        """The last record and its ancestors, oldest first."""
        places, place = array("q"), len(self.offsets) - 1
        while place != _NO_PARENT:
            places.append(place)
            place = self._parents[place]
        places.reverse()
        return places

    def abandoned(self) -> list[int]:
        live = set(self.live())
        return [place for place in range(len(self.offsets)) if place not in live]
