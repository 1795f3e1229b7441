"""How a transcript's records hang together by their `parentId`s, and the ids of their turns.

A record's place is its number among the chained ones. A parent always has an earlier place, so there is no cycle.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from msgspec import Struct

from sessionferry.agents.workbuddy.prompts import message_turn
from sessionferry.agents.workbuddy.records import CHAINED, Record, blocks_of
from sessionferry.model import Kind
from sessionferry.storage.decoding import BadRecord

_GLOBAL_ID_LENGTH = 16
_REMEMBERED_KEYS = 32
_START = -1


class Tip(Struct, array_like=True):
    """The end of the live branch: what reading on from there needs to know of the records before."""

    id: str | None = None
    can_be_rewound: bool = False
    """Whether a prompt without a parent would start over. Some writers link nothing, nor need one after `/clear`."""
    is_at_fork: bool = False
    """Nothing has been said since the chain last forked, so the next prompt may replace an earlier one."""
    recent_keys: dict[str, int] = {}
    """How often each has occurred, the latest last."""


class Chain:
    """A few numbers for each chained record, by its place."""

    def __init__(self, session_id: str, tip: Tip) -> None:
        self.tip = tip
        self.offsets = array("q")
        self.orphans: list[int] = []
        """The offsets of records whose parent is lost."""
        self.has_forked = tip.is_at_fork
        """Whether any record goes on from elsewhere than the one before it."""
        self._session_id = session_id
        self._head = _START
        self._parents = array("q")
        self._occurrences = array("q")
        self._kinds: dict[int, Kind] = {}
        """Of the prompts, the summaries and what is injected."""
        self._context_starts: set[int] = set()
        # By the id's hash, which takes half the memory in a transcript of a million records.
        self._places: dict[int, int] = {}

    def add(self, offset: int, record: Record) -> None:
        if record.type == "resend-fork-notice":  # The person is editing a prompt, to send it again.
            self.has_forked = self.tip.is_at_fork = True
            self._head = self._find(offset, record.parent_id) if record.parent_id else _START
            self.tip.id = record.parent_id
        if record.type not in CHAINED:
            self._places.setdefault(hash(record.id), self._head)
            return
        place, kind = len(self.offsets), _kind_in_users_seat(record)
        parent_id = record.parent_id or record.logical_parent_id
        starts_over = not parent_id and kind is Kind.USER and self.tip.can_be_rewound
        if record.id and record.id == self.tip.id:  # Neighbours can share an id.
            parent = self._head
        elif parent_id:
            parent = self._head if parent_id == self.tip.id else self._find(offset, parent_id)
        else:
            parent = _START if starts_over else self._head
        forks = starts_over or parent != self._head
        self.has_forked |= forks
        self.tip.is_at_fork = kind is Kind.INJECTED and (forks or self.tip.is_at_fork)
        self.offsets.append(offset)
        self._parents.append(parent)
        self._occurrences.append(self._count(self._key(record)))
        self._head = self._places[hash(record.id)] = place
        self.tip.id, self.tip.can_be_rewound = record.id or self.tip.id, bool(parent_id) and not record.is_separator
        if kind:
            self._kinds[place] = kind
        if kind is Kind.COMPACTION or record.is_separator:
            self._context_starts.add(place)

    def history(self) -> Sequence[int]:
        everything, rewound = range(len(self.offsets)), self.rewound()
        return array("q", (place for place in everything if place not in rewound)) if rewound else everything

    def context(self) -> Sequence[int]:
        """The live branch from its last summary or `/clear`."""
        branch = self._live_branch()
        return branch[max((at for at, place in enumerate(branch) if place in self._context_starts), default=0) :]

    def rewound(self) -> set[int]:
        """Each prompt whose place a later one took, and all that follows from it.

        A content filter, an error or a second process forks the chain too, but takes nothing back.
        """
        if not self.has_forked:
            return set()
        anchors: dict[int, int] = {}
        """For a prompt or something injected: the nearest ancestor that is not injected."""
        last_prompt_at: dict[int, int] = {}
        for place, kind in self._kinds.items():
            parent = self._parents[place]
            anchors[place] = anchors[parent] if self._kinds.get(parent) is Kind.INJECTED else parent
            if kind is Kind.USER:
                last_prompt_at[anchors[place]] = place
        live, rewound = set(self._live_branch()), set[int]()
        for place, parent in enumerate(self._parents):
            is_replaced = self._kinds.get(place) is Kind.USER and last_prompt_at[anchors[place]] != place
            if (is_replaced or parent in rewound) and place not in live:
                rewound.add(place)
        return rewound

    def turn_id(self, place: int, record: Record) -> str:
        """Neighbouring records can share a key; from the second on they are numbered."""
        occurrence = self._occurrences[place]
        return self._key(record) if occurrence == 1 else f"{self._key(record)}.{occurrence}"

    def _live_branch(self) -> array[int]:
        places, place = array("q"), self._head
        while place != _START:
            places.append(place)
            place = self._parents[place]
        places.reverse()
        return places

    def _find(self, offset: int, record_id: str) -> int:
        """The engine ends the history at a lost record; here it costs that record only."""
        if hash(record_id) not in self._places:
            self.orphans.append(offset)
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


def _kind_in_users_seat(record: Record) -> Kind | None:
    """USER, COMPACTION, or INJECTED for what is no part of the conversation. None for the model's side."""
    if record.type != "message" or (record.role == "assistant" and not record.data.is_flagged_summary):
        return None
    try:
        turn = message_turn(record, blocks_of(record.content))
    except BadRecord:
        return None
    return Kind.INJECTED if turn.is_local else turn.kind
