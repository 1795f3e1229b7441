"""What the first pass over a thread keeps: an entry for each turn, and the little that a bookmark needs."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain

from msgspec import Struct, msgpack

from sessionferry.model import DELEGATION, USER, Kind, Usage

PROMPT_KINDS = (USER, DELEGATION)

PAGE_LENGTH = 10_000
_HEAD_LENGTH = 80


class Import(Struct, array_like=True, gc=False):
    """What is known of a turn that Codex's own importer wrote."""

    time_ms: int
    call_id: str = ""


class Entry(Struct, array_like=True, gc=False):
    """A turn, and where to read it."""

    kind: Kind
    scope: str
    series: str
    count: int
    segment: int
    offset: int
    is_parents: bool
    """Part of the parent's history, with which a subagent starts."""
    is_plain_tool_turn: bool = False
    """It is no copy and loads no skill, so the index need only count it."""
    model: str | None = None
    usage: Usage | None = None
    items: tuple[int, ...] = ()
    """The offsets of the screen's items for a call: what a script ran, or how a command ended."""
    skill: str | None = None
    subagent_id: str | None = None
    text: str = ""
    """Of a prompt that is not a message, such as an answer in a tool's output."""
    imported: Import | None = None
    starts_turn: bool = False
    """An undo counts it."""
    is_shown: bool = False
    is_script: bool = False
    has_failed_item: bool = False

    @property
    def id(self) -> str:
        """Made when asked for, since a huge thread has a million entries."""
        return f"{self.scope}{self.series}{self.count}"


class Entries:
    """A list of which only the end is kept as objects, since a huge thread has a million and few are ever revised."""

    def __init__(self) -> None:
        self._pages: list[bytes] = []
        self._end: list[Entry] = []

    def __len__(self) -> int:
        return len(self._pages) * PAGE_LENGTH + len(self._end)

    def __iter__(self) -> Iterator[Entry]:
        return chain(chain.from_iterable(map(_decode_page, self._pages)), self._end)

    def __getitem__(self, index: int) -> Entry:
        """The entry may be changed, until the next `append`."""
        return self._end[self._open_from(index)]

    def append(self, entry: Entry) -> None:
        self._end.append(entry)
        if len(self._end) > 2 * PAGE_LENGTH:
            self._pages.append(msgpack.encode(self._end[:PAGE_LENGTH]))
            del self._end[:PAGE_LENGTH]

    def take_from(self, index: int) -> list[Entry]:
        at = self._open_from(index)
        taken, self._end[at:] = self._end[at:], []
        return taken

    def pop(self, index: int) -> Entry:
        return self._end.pop(self._open_from(index))

    def _open_from(self, index: int) -> int:
        while index < len(self._pages) * PAGE_LENGTH:
            self._end[:0] = _decode_page(self._pages.pop())
        return index - len(self._pages) * PAGE_LENGTH


_decode_page = msgpack.Decoder(list[Entry]).decode


class Said(Struct, array_like=True, gc=False):
    """Enough of a message to know its twin by."""

    is_prompt: bool
    on_screen: bool
    id: str
    head: str
    length: int
    index: int

    def is_twin_of(self, other: Said) -> bool:
        if self.is_prompt != other.is_prompt or self.on_screen == other.on_screen:
            return False
        if self.head == other.head or (self.id and self.id == other.id):
            return True
        return bool(self.head and other.head) and (self.head.startswith(other.head) or other.head.startswith(self.head))


class Progress(Struct, gc=False):
    """All that later lines need to know about earlier ones."""

    scope: str
    """With `counts`, this makes turn ids. It derives from what a fork copies, so inherited turns keep theirs."""
    counts: dict[str, int] = {}
    in_task: bool = False
    in_parents_task: bool = False
    has_copied_header: bool = False
    has_reply: bool = False
    in_review: bool = False
    imported_task: Import | None = None
    offered_answers: dict[str, list[str]] = {}
    """By the id of the call that asks."""
    goal_digest: str = ""
    has_prompt: bool = False
    title: str = ""
    unpaired: list[Said] = []
    last_reply: Said | None = None
    running: dict[str, tuple[int, ...]] = {}
    """The calls that have no result yet, each with the offsets of its items so far."""
    failed: set[str] = set()
    script: str | None = None
    """The id of the running call, if any, that is a script. Items that name no other call are its own."""
    spawned: dict[str, str] = {}
    cwd: str = ""
    stated_cwd: str = ""
    model: str = ""
    provider: str = ""
    last_time: str = ""
    full_model: str | None = None
    """`provider/model`, made once so that a million entries can share it."""
    unbilled: int | None = None
    """The index of the latest entry that the model wrote since its usage was last told."""
    spare_usage: Usage | None = None
    """Of a request that has left no entry, which may have been one for a summary."""
    total_tokens: int = 0
    is_usage_recorded: bool = False
    """The next `token_count` only repeats a `token_usage_record`."""


def head_of(text: str) -> str:
    return text.strip()[:_HEAD_LENGTH]


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
