"""Opening a transcript as a conversation: one pass to learn its shape, then one for each stream of turns."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import task_files
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.chain import Chain, Tip
from sessionferry.agents.workbuddy.prompts import material_beside, unwrapped
from sessionferry.agents.workbuddy.records import CHAINED, RECORD, Record, blocks_of
from sessionferry.agents.workbuddy.store import NAME, SUFFIX, Task
from sessionferry.agents.workbuddy.turns import turn_of, with_answers
from sessionferry.environment import Environment
from sessionferry.model import Info, Kind, Source, Todo, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, BadRecord, Damage, text_at
from sessionferry.storage.jsonl import Position, RecordFile, first_lines

_LINES_TO_IDENTIFY = 20


class _Header(Struct, array_like=True):
    """What the records say of the conversation as a whole."""

    cwd: str = ""
    titles: dict[str, str] = {}
    """The latest of each record type."""
    first_ms: int | None = None
    last_ms: int | None = None
    model: str = ""
    copied_from: str = ""
    questions: dict[str, Any] = {}
    """The input of each call of AskUserQuestion, by its id."""

    def add(self, record: Record) -> None:
        self.cwd = self.cwd or record.cwd or text_at(record.meta, "cwd")
        title = text_at(record.custom_title or record.ai_title or record.topic or record.summary).strip()
        if record.type in CHAINED:
            self.model = text_at(record.data.model) or self.model
            self.copied_from = self.copied_from or text_at(record.copied_from)
            if record.name == "AskUserQuestion" and record.arguments and record.mark is None:
                self.questions[record.call_id or ""] = record.input
            if time_ms := parse_ms(record.timestamp):
                self.first_ms = min(self.first_ms or time_ms, time_ms)
                self.last_ms = max(self.last_ms or time_ms, time_ms)
        elif forked_from := text_at(record.meta, "forkedFrom"):
            self.copied_from = f"{NAME}:{forked_from}"
        elif title and record.data.source != "initial-user-message":  # That is only the start of the first prompt.
            self.titles[record.type] = title


class _Bookmark(Struct, array_like=True):
    position: Position
    header: _Header
    tip: Tip


class Transcript(Conversation):
    def __init__(self, source: Source, after: _Bookmark | None = None) -> None:
        self.damage = Damage()
        self.chain = Chain(source.id, after.tip if after else Tip())
        self._source = source
        self._header = after.header if after else _Header()
        self._file = RecordFile(source.path, RECORD, self.damage)
        for offset, record in self._file.scan(after.position.offset if after else 0):
            self._header.add(record)
            self.chain.add(offset, record)
            self._file.keep(offset, record)
        for offset in self.chain.orphans:
            self.damage.add(f"{source.path} before byte {offset}", "a record that is lost")
        self.info = _info(source, self._header)

    def history(self) -> Iterator[Turn]:
        return self._turns(self.chain.history())

    def context(self) -> Iterator[Turn]:
        return self._turns(self.chain.context())

    def rewound(self) -> Iterator[Turn]:
        return self._turns(sorted(self.chain.rewound()))

    def todos(self) -> list[Todo] | None:
        return task_files.read(self._source.root, self._source.id)

    def bookmark(self) -> bytes | None:
        position = self._file.position()
        return msgspec.json.encode(_Bookmark(position, self._header, self.chain.tip)) if position else None

    def _turns(self, places: Sequence[int]) -> Iterator[Turn]:
        offsets = self.chain.offsets
        for place, record in zip(places, self._file.fetch(offsets[place] for place in places), strict=True):
            try:
                turn = turn_of(record, self.chain.turn_id(place, record), self._source)
            except BadRecord as reason:
                self.damage.add(f"{self._source.path} at byte {offsets[place]}", reason)
                continue
            if turn and turn.kind is Kind.TOOL_RESULT and turn.call_id in self._header.questions:
                yield from with_answers(turn, self._header.questions[turn.call_id])
            elif turn:
                yield turn
            if turn and turn.raw_text and turn.kind in (Kind.USER, Kind.DELEGATION):
                for number, material in enumerate(material_beside(turn, blocks_of(record.content)), 1):
                    material.id = f"{turn.id}-m{number}"
                    yield material


def open(source: Source) -> Transcript:
    return Transcript(source)


def open_after(source: Source, bookmark: bytes) -> Transcript | None:
    after = msgspec.json.decode(bookmark, type=_Bookmark)
    if not after.position.still_holds(source.path):
        return None
    transcript = Transcript(source, after)
    # A parent that seems lost may lie before the bookmark.
    return None if transcript.chain.has_forked or transcript.chain.orphans else transcript


def identify(env: Environment, path: str) -> Source | None:
    if not any(_is_native(ANY.decode_or(line)) for line in first_lines(path, _LINES_TO_IDENTIFY)):
        return None
    root = path.rpartition(f"{os.sep}projects{os.sep}")[0] or os.path.dirname(path)
    session_id = os.path.basename(path).removesuffix(SUFFIX)
    return Source(NAME, session_id, path, root, files.stamp(path), os.path.getsize(path))


def _is_native(record: Any) -> bool:
    """Other agents have `message` lines too, but never with both a role of their own and a time or a parent."""
    kind = text_at(record, "type")
    is_message = kind == "message" and "role" in record and not {"timestamp", "parentId"}.isdisjoint(record)
    return is_message or kind == "session-meta"


def _info(source: Source, header: _Header) -> Info:
    task = source.facts_as(Task)
    recorded = header.cwd or text_at(ANY.read_or(layout.meta_path(source.path)), "cwd")
    workspace = layout.workspace_of(source.path, recorded, task.cwd)
    title_source, title = _title(header, task)
    updated_ms = header.last_ms or parse_ms(task.updated_at) or os.stat(source.path).st_mtime_ns // 1_000_000
    parent_id = layout.parent_id(source.path)
    return Info(
        workspace=workspace,
        workspace_source="transcript" if workspace == recorded else "store-db",
        title=title,
        title_source=title_source,
        created_ms=header.first_ms or parse_ms(task.created_at) or updated_ms,
        updated_ms=updated_ms,
        model=header.model or task.model or None,
        parent_id=parent_id,
        copied_from=header.copied_from or None,
        is_subagent=parent_id is not None,
        is_automation=task.is_automation,
        is_archived=task.is_archived,
    )


def _title(header: _Header, task: Task) -> tuple[str | None, str | None]:
    best_first = [
        ("store-db", task.custom_title),
        ("custom-title", header.titles.get("custom-title")),
        ("store-db", task.title),
        ("ai-title", header.titles.get("ai-title")),
        ("ai-title", header.titles.get("topic")),
        ("summary", header.titles.get("summary")),
    ]
    # The app and the engine sometimes make a title of the start of a message, wrappers and all.
    titles = ((origin, unwrapped(title or "").removeprefix("<user_query>")) for origin, title in best_first)
    return next((each for each in titles if each[1] not in ("", "(No content)", "/compact")), (None, None))
