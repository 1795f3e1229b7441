"""The first pass over a transcript: which records are on the live branch, and what they say of the whole."""

from __future__ import annotations

from array import array

from msgspec import Struct

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.workbuddy.records import CHAINED, Record, text_at

_GLOBAL_ID_LENGTH = 16
_REMEMBERED_KEYS = 32
_START = -1


class Header(Struct, array_like=True):
    cwd: str = ""
    titles: dict[str, str] = {}
    """By record type."""
    first_ms: int | None = None
    last_ms: int | None = None
    model: str = ""
    copied_from: str = ""

    def note_turn(self, record: Record) -> None:
        if time_ms := parse_ms(record.timestamp):
            self.first_ms = min(self.first_ms or time_ms, time_ms)
            self.last_ms = max(self.last_ms or time_ms, time_ms)
        if isinstance(model := record.data.model, str):
            self.model = model
        if isinstance(record.copied_from, str):
            self.copied_from = self.copied_from or record.copied_from

    def note_bookkeeping(self, record: Record) -> None:
        title = record.custom_title or record.ai_title or record.summary
        # The engine also files the start of the first prompt as a summary, which is no title.
        if isinstance(title, str) and title.strip() and record.data.source != "initial-user-message":
            self.titles[record.type] = title.strip()
        if record.type == "session-meta":
            self.cwd = self.cwd or text_at(record.meta, "cwd")
            if forked_from := text_at(record.meta, "forkedFrom"):
                self.copied_from = f"workbuddy:{forked_from}"


class Tip(Struct, array_like=True):
    """The end of the live branch: with the header, all that reading on from there needs."""

    id: str | None = None
    has_parent_id: bool = False
    recent_keys: dict[str, int] = {}
    """How often each has occurred, the latest last."""


class Outline:
    """A few numbers per chained record, by its place. A parent is always earlier, so there can be no cycle."""

    def __init__(self, session_id: str, header: Header, tip: Tip) -> None:
        self.header = header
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
        if record.cwd and not self.header.cwd:
            self.header.cwd = record.cwd
        if record.type in CHAINED:
            self.header.note_turn(record)
            self._link(offset, record)
        elif record.type == "resend-fork-notice":
            self.is_certain = False
            self._head = self._places[hash(record.id)] = self._find(record.parent_id) if record.parent_id else _START
            self.tip.id = record.parent_id
        else:
            self.header.note_bookkeeping(record)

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
        if record.starts_context:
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
