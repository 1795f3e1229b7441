"""Reading a Codex thread, across the rollouts that it inherits from."""

from __future__ import annotations

import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.codex import layout, lineage, prompts
from sessionferry.agents.codex.catalog import Facts
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entry, Progress, digest, head_of
from sessionferry.agents.codex.lineage import Segment
from sessionferry.agents.codex.outline import Outline
from sessionferry.agents.codex.records import PAYLOADS, RECORD, Payload, Record, joined, text_of
from sessionferry.agents.codex.turns import EntryReader
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.skimming import NOTHING_PASSED, Skim, pass_over
from sessionferry.environment import Environment
from sessionferry.model import COMPACTION, UNNUMBERED, Info, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import Damage, valid_unicode
from sessionferry.storage.jsonl import Position, RecordFile
from sessionferry.storage.packed import packed


class _Bookmark(Struct):
    progress: Progress
    positions: list[Position | str]
    """For each segment. A compressed one cannot grow, and has its stamp here."""


class _Entries(Struct):
    entries: Iterable[Entry]
    numbered_turns: Sequence[int]

    @classmethod
    def of(cls, entries: list[Entry]) -> _Entries:
        counts = [0 if entry.kind in UNNUMBERED else entry.numbered_turns for entry in entries]
        return cls(packed(entries, Entry), array("b", counts))


class Thread:
    def __init__(self, source: Source) -> None:
        self.damage = Damage()
        self._source = source
        self._modified_ms = os.stat(source.path).st_mtime_ns // 1_000_000
        self._segments = lineage.segments(source, self.damage)
        self._is_whole = not self.damage.places
        self._files = [RecordFile(segment.path, RECORD, self.damage) for segment in self._segments]
        self._header = self._segments[-1].header
        self._inherited: list[Position | str] = []

    def scan(self) -> None:
        outline = Outline(self._header, Progress(digest(self._source.id)), self.damage)
        for number, segment in enumerate(self._segments):
            if number:
                outline.begin_segment(number, segment.header)
            self._scan_segment(outline, number, 0)
        self._keep(outline)

    def scan_after(self, bookmark: _Bookmark) -> bool:
        *_, position = bookmark.positions
        if len(bookmark.positions) != len(self._segments) or isinstance(position, str):
            return False
        if not all(map(_still_holds, self._segments, bookmark.positions)):
            return False
        self._inherited, live = bookmark.positions[:-1], len(self._segments) - 1
        outline = Outline(self._header, bookmark.progress, self.damage, live)
        self._scan_segment(outline, live, position.offset)
        self._keep(outline)
        return not outline.revises_earlier_turns

    def _keep(self, outline: Outline) -> None:
        entries = outline.entries
        cut = next((at for at in reversed(range(len(entries))) if entries[at].kind is COMPACTION), 0)
        self._progress = outline.progress
        self._history = _Entries.of([entry for entry in entries if not entry.is_parents])
        is_all = len(self._history.numbered_turns) == len(entries)
        self._context = self._history if is_all and not cut else _Entries.of(entries[cut:])
        self._compaction = entries[cut] if cut else None
        self._summarised_prompts = packed([entry for entry in entries[:cut] if entry.kind in PROMPT_KINDS], Entry)

    def _scan_segment(self, outline: Outline, number: int, start: int) -> None:
        file, end = self._files[number], self._segments[number].end_ordinal
        try:
            outline.take(file, file.scan(start) if end is None else self._before(end, file.scan(start)))
        except OSError as error:
            if not outline.entries:
                raise
            self.damage.add(f"{file.path} at byte {file.end}", f"the rest ({error.strerror})")
            self._is_whole = False

    def _before(self, end_ordinal: int, records: Iterator[tuple[int, Record]]) -> Iterator[tuple[int, Record]]:
        """By ordinal rather than by byte offset, which other tools leave stale when they edit a parent."""
        for offset, record in records:
            if (record.ordinal or 0) >= end_ordinal:
                return
            yield offset, record
            if record.ordinal == end_ordinal - 1:
                return
        self._is_whole = False

    @property
    def info(self) -> Info:
        header, progress, facts = self._header, self._progress, Facts.of(self._source)
        recorded = progress.cwd or header.cwd or ""
        first = next(segment.header for segment in self._segments if segment.header.id == header.id)
        created = parse_ms(first.timestamp)
        updated = (None if header.is_bare else parse_ms(progress.last_time)) or self._modified_ms
        provider = progress.provider or text_of(header.model_provider)
        parent_id = header.parent_id or facts.parent_id or None
        is_subagent = header.is_subagent or facts.is_subagent or bool(facts.parent_id)
        forked_from = None if is_subagent else text_of(header.forked_from_id)
        title = facts.name.strip() or facts.indexed_name.strip() or None
        return Info(
            workspace=recorded or facts.cwd or progress.stated_cwd,
            workspace_source="store-db" if facts.cwd and not recorded else "transcript",
            title=title,
            title_source=title and ("store-db" if facts.name.strip() else "session-index"),
            created_ms=created or updated,
            updated_ms=max(updated, created or 0),
            model=(f"{provider}/{progress.model}" if provider else progress.model) if progress.model else None,
            parent_id=parent_id,
            copied_from=f"{layout.AGENT}:{forked_from}" if forked_from else text_of(header.copied_from) or None,
            is_subagent=is_subagent,
            is_automation=facts.is_automation or "automation" in (header.source, header.thread_source),
            is_headless=header.source == "exec",
            is_archived=layout.is_archived(self._source.path),
            extra=self._extra(facts, parent_id),
        )

    def _extra(self, facts: Facts, parent_id: str | None) -> dict[str, str]:
        header = self._header
        values = {
            "threadId": self._source.id,
            "rolloutPath": self._source.path,
            "stateDbPath": facts.database,
            "source": msgspec.json.encode(header.source).decode() if isinstance(header.source, dict) else header.source,
            "threadSource": header.thread_source,
            "parentThreadId": parent_id,
            "agentRole": header.agent_role,
            "agentNickname": header.agent_nickname,
        }
        return {key: valid_unicode(value) for key, value in values.items() if text_of(value)}

    def history(self, brief: bool = False) -> Iterator[Turn]:
        return cast(Iterator[Turn], self.skim(Skim(until=NOTHING_PASSED, brief=brief)))

    def context(self) -> Iterator[Turn]:
        return cast(Iterator[Turn], self.skim(Skim(until=NOTHING_PASSED, of_context=True)))

    def skim(self, skim: Skim = Skim(brief=True)) -> Iterator[Turn | int]:
        if skim.of_context and self._compaction:
            yield from (kept := self._kept_prompts(self._compaction))
            skim = replace(skim, until=max(skim.until - len(kept), 0)) if skim.until > 0 else skim
        view = self._context if skim.of_context else self._history
        with self._reading(skim) as reader:
            yield from pass_over(view.entries, view.numbered_turns, reader.turns_of, reader.is_wanted, skim)

    def _kept_prompts(self, compaction: Entry) -> list[Turn]:
        """Codex keeps the latest prompts, without their images, and puts the summary after them."""
        with self._reading(Skim(brief=True)) as reader:
            typed = list(chain.from_iterable(map(reader.turns_of, self._summarised_prompts)))
        (record,) = self._files[compaction.segment].fetch([compaction.offset])
        if (replacement := PAYLOADS.decode_or(record.payload.replacement_history)) is not None:
            typed = _matching(typed, replacement)
        return [turn for turn in typed if turn.text.strip()]

    def _reading(self, skim: Skim) -> closing[EntryReader]:
        return closing(EntryReader(self._files, skim, self.damage))

    def bookmark(self) -> bytes | None:
        try:
            live = self._files[-1].position()
            inherited = self._inherited or [file.position() or files.stamp(file.path) for file in self._files[:-1]]
        except OSError:
            return None
        if not (live and live.offset and self._is_whole):
            return None
        return msgspec.msgpack.encode(_Bookmark(self._progress, [*inherited, live]))


def _still_holds(segment: Segment, reached: Position | str) -> bool:
    return reached == files.stamp(segment.path) if isinstance(reached, str) else reached.still_holds(segment.path)


def _kept_head(message: Payload) -> str:
    text = prompts.typed_text(message, shown=True) or joined(message.content)
    return head_of(prompts.shell_escape(text) or prompts.request_in(text))


def _matching(turns: list[Turn], kept: list[Payload]) -> list[Turn]:
    """The turns that the kept messages are copies of. Of several with the same words, the latest count."""
    wanted = Counter(_kept_head(message) for message in kept if message.role == "user")
    found = []
    for turn in reversed(turns):
        head = head_of(prompts.request_in(turn.text))
        if wanted[head] > 0:
            wanted[head] -= 1
            found.append(turn)
    return found[::-1]


def open(source: Source) -> Thread:
    thread = Thread(source)
    thread.scan()
    return thread


def open_after(source: Source, bookmark: bytes) -> Thread | None:
    try:
        reached = msgspec.msgpack.decode(bookmark, type=_Bookmark)
    except msgspec.DecodeError:
        return None
    thread = Thread(source)
    return thread if thread.scan_after(reached) else None


def stored_bytes(source: Source) -> Iterator[bytes]:
    for segment in lineage.segments(source, Damage()):
        yield from files.blocks(segment.path)


def identify(env: Environment, path: str) -> Source | None:
    try:
        header = lineage.read_header(path)
        status = os.stat(path)
    except OSError:
        return None
    if not (header and header.id):
        return None
    return Source(layout.AGENT, header.id, path, layout.home(env), files.stamp_of(status), status.st_size)
