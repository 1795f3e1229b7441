"""Folding a conversation's files into its messages: those that were said, taken back, and are sent to the model.

A message is written again under its id as its calls progress. A compaction takes all messages out, and writes those
that it keeps again under new ids, with nothing that ties them to their originals but their content.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from msgspec import Raw

from sessionferry.agents.gemini.records import RECORD, Change, Record
from sessionferry.agents.kit import genai
from sessionferry.storage.decoding import BadRecord, Damage
from sessionferry.storage.files import open_stored
from sessionferry.storage.jsonl import RecordFile, first_lines

_HEADER_FIELDS = ("project_hash", "last_updated", "summary", "kind", "copied_from")


class Place(NamedTuple):
    file: int
    offset: int
    item: int | None = None
    """Its position, if the record is a list of messages."""


class Log:
    def __init__(self, paths: Sequence[str], damage: Damage) -> None:
        self.header = Record()
        self.model = ""
        self.last_time: object = None
        """Of the last message. The header's own time also moves when the conversation is merely opened."""
        self.imported_from = ""
        self._damage = damage
        self._files = [RecordFile(path, RECORD, damage) for path in paths]
        self._documents: dict[int, Record] = {}
        self._places: dict[str, Place] = {}
        self._live: dict[str, None] = {}
        self._replies: set[str] = set()
        """The messages that a model really wrote."""
        self._originals: dict[str, str] = {}
        self._rewound: set[str] = set()
        for number in range(len(paths)):
            self._live = {}
            for offset, record in self._scan(number):
                self._add(record, Place(number, offset))

    def history(self) -> Iterator[Record]:
        return self._fetch(key for key in self._places if key not in self._originals and key not in self._rewound)

    def context(self) -> Iterator[Record]:
        return self._fetch(dict.fromkeys(self._originals.get(key, key) for key in self._live))

    def rewound(self) -> Iterator[Record]:
        return self._fetch(key for key in self._places if key in self._rewound)

    def _scan(self, number: int) -> Iterator[tuple[int, Record]]:
        file = self._files[number]
        if not is_document(file.path):
            yield from file.scan()
            return
        with open_stored(file.path) as stored:
            content = stored.read()
        try:
            self._documents[number] = RECORD.decode(content)
        except BadRecord as reason:
            self._damage.add(file.path, reason)
            self._documents[number] = Record(messages=genai.whole_messages(content))
        yield 0, self._documents[number]

    def _add(self, record: Record, place: Place) -> None:
        if record.rewind_to is not None:
            self._rewind(record.rewind_to)
        elif record.change:
            self._change(record.change)
        elif record.id:
            self._add_message(record.id, record, place)
            self._files[place.file].keep(place.offset, record)
        else:
            header = record.sets or record
            self.header.start_time = self.header.start_time or header.start_time
            for name in _HEADER_FIELDS:
                setattr(self.header, name, getattr(header, name) or getattr(self.header, name))
            if header.messages is not None:
                self._replace(header.messages, place)

    def _add_message(self, key: str, message: Record, place: Place) -> None:
        self._places[key], self._live[key] = place, None
        if message.type in ("user", "gemini"):
            self.last_time = message.timestamp or self.last_time
        if message.model and isinstance(message.model, str):
            self.model = message.model
            self._replies.add(key)
        if key.startswith("import-") and message.type == "info":
            self.imported_from = bytes(message.content).decode(errors="replace")

    def _replace(self, messages: list[Raw], place: Place) -> None:
        """A message that is known already keeps its first form, in which no output has been cut short."""
        before, self._live = self._live, {}
        for item, stored in enumerate(messages):
            try:
                message = RECORD.decode(stored)
            except BadRecord as reason:
                self._damage.add(f"{self._files[place.file].path}, message {item + 1}", reason)
                continue
            if message.id in self._places:
                self._live[message.id] = None
            elif message.id:
                self._add_message(message.id, message, place._replace(item=item))
        self._find_copies([key for key in before if key not in self._live])

    def _change(self, change: Change) -> None:
        removed = [key for key in change.remove_ids if self._live.pop(key, True) is None]
        for key in change.order_ids:
            if self._live.pop(key, True) is None:
                self._live[key] = None
        self._find_copies(removed)

    def _rewind(self, key: str) -> None:
        while key in self._live:
            last, _ = self._live.popitem()
            self._rewound.add(self._originals.get(last, last))

    def _find_copies(self, removed: list[str]) -> None:
        """Only where the whole history was written anew, which leaves none of the model's own replies in it."""
        if not removed or not self._replies.isdisjoint(self._live):
            return
        unmatched: dict[int, list[str]] = {}
        for key, message in zip(removed, self._fetch(removed), strict=True):
            unmatched.setdefault(_likeness(message), []).append(key)
        for key, likeness in reversed(list(zip(self._live, map(_likeness, self._fetch(self._live)), strict=True))):
            if alike := unmatched.get(likeness):
                original = alike.pop()
                self._originals[key] = self._originals.get(original, original)

    def _fetch(self, keys: Iterable[str]) -> Iterator[Record]:
        with ExitStack() as stack:
            cursors = [stack.enter_context(closing(file.cursor())) for file in self._files]
            read_at, record = None, Record()
            for file, offset, item in map(self._places.__getitem__, keys):
                if read_at != (file, offset):
                    read_at, record = (file, offset), self._documents.get(file) or cursors[file].record_at(offset)
                yield record if item is None else RECORD.decode(((record.sets or record).messages or [])[item])


def is_document(path: str) -> bool:
    """Whether it is one JSON object over many lines. People who pass such a file on give it any name."""
    return any(line.removeprefix(b"\xef\xbb\xbf").strip() == b"{" for line in first_lines(path, 1))


def _likeness(message: Record) -> int:
    """Equal for a message and its copy, which has its calls among its parts and may have shorter results."""
    try:
        parts = genai.parts_of(message.content)
    except BadRecord:
        return hash(message.id)
    calls: list[str | None] = [call.id for call in message.tool_calls or ()] or [
        tool.id for part in parts if (tool := part.function_call or part.function_response)
    ]
    return hash((message.type, *calls) if calls else (message.type, genai.text_of(parts).strip()))
