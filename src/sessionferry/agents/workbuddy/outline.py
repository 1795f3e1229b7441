"""The first pass over a transcript: which records are on the live branch, and what they say of the whole."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from sessionferry.agents.times import parse_ms
from sessionferry.agents.workbuddy.records import CHAINED, Record, text_at

_GLOBAL_ID_LENGTH = 16
_REMEMBERED_KEYS = 24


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


class Link(NamedTuple):
    offset: int
    parent: int | None
    """A place in `Outline.links`."""
    id: str | None
    key: str
    has_parent_id: bool
    starts_context: bool


class Tip(Struct, array_like=True):
    """The end of the live branch, for going on from there."""

    id: str | None
    has_parent_id: bool
    recent_keys: dict[str, int]


class Outline:
    """A parent is always an earlier link, so no transcript can make a cycle."""

    def __init__(self, session_id: str, header: Header, tip: Tip | None = None) -> None:
        self.header = header
        self.links: list[Link] = []
        self.is_certain = True
        """False if, going on from a tip, a record refers to something before it."""
        self._session_id = session_id
        self._tip = tip
        self._places: dict[str | None, int | None] = {}
        self._head: int | None = None
        if tip:
            self._append(Link(-1, None, tip.id, "", tip.has_parent_id, False))

    def add(self, offset: int, record: Record) -> None:
        if record.cwd and not self.header.cwd:
            self.header.cwd = record.cwd
        if record.type in CHAINED:
            self.header.note_turn(record)
            parent_id = record.parent_id or record.logical_parent_id
            parent = self._parent(record, parent_id)
            self._append(Link(offset, parent, record.id, self._key(record), bool(parent_id), record.starts_context))
        elif record.type == "resend-fork-notice":
            self.is_certain = False
            self._head = self._places[record.id] = self._find(record.parent_id) if record.parent_id else None
        else:
            self.header.note_bookkeeping(record)

    def _append(self, link: Link) -> None:
        self._head = self._places[link.id] = len(self.links)
        self.links.append(link)

    def _parent(self, record: Record, parent_id: str | None) -> int | None:
        if self._head is None:
            return self._find(parent_id) if parent_id else None
        head = self.links[self._head]
        if record.id and record.id == head.id:
            return self._head
        if parent_id:
            return self._find(parent_id)
        if record.role == "user" and head.has_parent_id and not record.is_summary:
            self.is_certain = False  # Rewound to before the first prompt.
            return None
        return self._head

    def _find(self, record_id: str) -> int | None:
        """The engine ends the history at a lost record; here it costs that record only."""
        if record_id not in self._places:
            self.is_certain = False
        return self._places.get(record_id, self._head)

    def _key(self, record: Record) -> str:
        """`/branch` gives its copies new record ids, but keeps their time and the id of their request."""
        data = record.data
        request = data.message_id or data.conversation_request_id
        if isinstance(request, str) and type(record.timestamp) is int and record.mark is None:
            return f"{request[-12:]}-{record.timestamp:x}"
        if record.id and len(record.id) >= _GLOBAL_ID_LENGTH:
            return record.id
        return f"{self._session_id}-{record.id or 'turn'}"

    def branch(self) -> list[Link]:
        links, place = [], self._head
        while place is not None and (link := self.links[place]).offset >= 0:
            links.append(link)
            place = link.parent
        return links[::-1]

    def turn_ids(self, branch: list[Link]) -> list[str]:
        """Neighbouring records can share a key; from the second on they are numbered."""
        seen = self._earlier_keys()
        ids = []
        for link in branch:
            count = seen[link.key] = seen.get(link.key, 0) + 1
            ids.append(link.key if count == 1 else f"{link.key}.{count}")
        return ids

    def tip(self, branch: list[Link]) -> Tip | None:
        if self._head is None:
            return None
        counts = Counter(self._earlier_keys())
        counts.update(link.key for link in branch)
        recent = [*self._earlier_keys(), *(link.key for link in branch[-_REMEMBERED_KEYS:])][-_REMEMBERED_KEYS:]
        head = self.links[self._head]
        return Tip(head.id, head.has_parent_id, {key: counts[key] for key in recent})

    def _earlier_keys(self) -> dict[str, int]:
        return dict(self._tip.recent_keys) if self._tip else {}
