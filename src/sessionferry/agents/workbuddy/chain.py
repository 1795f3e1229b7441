"""How a transcript's records hang together by their `parentId`s, and the ids of their turns."""

from __future__ import annotations

from array import array

from msgspec import Struct

from sessionferry.agents.workbuddy.records import CHAINED, Record

_GLOBAL_ID_LENGTH = 16
_REMEMBERED_KEYS = 32
_START = -1


class Tip(Struct, array_like=True):
    """The end of the live branch: what reading on from there needs to know of the records before."""

    id: str | None = None
    has_parent_id: bool = False
    recent_keys: dict[str, int] = {}
    """How often each has occurred, the latest last."""


class Chain:
    """A few numbers per chained record, by its place. A parent is always earlier, so there can be no cycle."""

    def __init__(self, session_id: str, tip: Tip) -> None:
        self.tip = tip
        self.offsets = array("q")
        self.context_starts: set[int] = set()
        self.is_certain = True
        """False if, going on from an earlier tip, a record may have changed what came before."""
        self._session_id = session_id
        self._parents = array("q")
        self._occurrences = array("q")
        self._head = _START
        # By the id's hash, which takes half the memory in a transcript of a million records.
        self._places: dict[int, int] = {}

    def add(self, offset: int, record: Record) -> None:
        if record.type in CHAINED:
            self._link(offset, record)
        elif record.type == "resend-fork-notice":
            self.is_certain = False
            self._head = self._places[hash(record.id)] = self._find(record.parent_id) if record.parent_id else _START
            self.tip.id = record.parent_id

    def branch(self) -> array[int]:
        places, place = array("q"), self._head
        while place != _START:
            places.append(place)
            place = self._parents[place]
        places.reverse()
        return places

    def turn_id(self, place: int, record: Record) -> str:
        """Neighbouring records can share a key; from the second on they are numbered."""
        occurrence = self._occurrences[place]
        return self._key(record) if occurrence == 1 else f"{self._key(record)}.{occurrence}"

    def _link(self, offset: int, record: Record) -> None:
        parent_id = record.parent_id or record.logical_parent_id
        self._parents.append(self._parent(record, parent_id))
        self._occurrences.append(self._count(self._key(record)))
        self._head = self._places[hash(record.id)] = len(self.offsets)
        self.offsets.append(offset)
        self.tip.id, self.tip.has_parent_id = record.id or self.tip.id, bool(parent_id)
        if record.is_summary or record.data.is_session_separator:
            self.context_starts.add(self._head)

    def _parent(self, record: Record, parent_id: str | None) -> int:
        if record.id and record.id == self.tip.id:
            return self._head
        if parent_id:
            return self._head if parent_id == self.tip.id else self._find(parent_id)
        if record.role == "user" and self.tip.has_parent_id and not record.is_summary:
            self.is_certain = False  # Rewound to before the first prompt.
            return _START
        return self._head

    def _find(self, record_id: str) -> int:
        """The engine ends the history at a lost record; here it costs that record only."""
        if hash(record_id) not in self._places:
            self.is_certain = False
        return self._places.get(hash(record_id), self._head)

    def _count(self, key: str) -> int:
        recent = self.tip.recent_keys
        count = recent[key] = recent.pop(key, 0) + 1
        if len(recent) > _REMEMBERED_KEYS:
            del recent[next(iter(recent))]
        return count

    def _key(self, record: Record) -> str:
        """`/branch` gives its copies new record ids, but keeps their time and the id of their request."""
        data = record.data
        request = data.message_id or data.conversation_request_id
        if isinstance(request, str) and type(record.timestamp) is int and record.mark is None:
            return f"{request[-12:]}-{record.timestamp:x}"
        if record.id and len(record.id) >= _GLOBAL_ID_LENGTH:
            return record.id
        return f"{self._session_id}-{record.id or 'turn'}"
