"""Opening a transcript as a conversation."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.skimming import Skim
from sessionferry.agents.workbuddy import attachments, layout
from sessionferry.agents.workbuddy.outline import Header, Outline, Tip
from sessionferry.agents.workbuddy.records import RECORD, text_at
from sessionferry.agents.workbuddy.store import NAME, SUFFIX
from sessionferry.agents.workbuddy.turns import TurnReader
from sessionferry.environment import Environment
from sessionferry.model import Info, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, Damage
from sessionferry.storage.jsonl import Position, RecordFile, lines

_LINES_TO_IDENTIFY = 20


class _Bookmark(msgspec.Struct, array_like=True):
    position: Position
    header: Header
    tip: Tip


class Transcript:
    def __init__(self, source: Source, after: _Bookmark | None = None) -> None:
        self.damage = Damage()
        self._source = source
        self._file = RecordFile(source.path, RECORD, self.damage)
        header, tip = (after.header, after.tip) if after else (Header(), Tip())
        self.outline = Outline(source.id, header, tip)
        for offset, record in self._file.scan(after.position.offset if after else 0):
            self.outline.add(offset, record)
            self._file.keep(offset, record)
        self._branch = self.outline.branch()
        self.info = _info(source, header)

    def history(self, brief: bool = False) -> Iterator[Turn]:
        return self._turns(self._branch, brief)

    def skim(self, skim: Skim = Skim(brief=True)) -> Iterator[Turn]:
        return self.context() if skim.of_context else self.history(skim.brief)

    def context(self) -> Iterator[Turn]:
        starts = (at for at, place in enumerate(self._branch) if place in self.outline.context_starts)
        return self._turns(self._branch[max(starts, default=0) :], brief=False)

    def bookmark(self) -> bytes | None:
        position = self._file.position()
        return msgspec.msgpack.encode(_Bookmark(position, self.outline.header, self.outline.tip)) if position else None

    def _turns(self, places: Sequence[int], brief: bool) -> Iterator[Turn]:
        reader, offsets = TurnReader(self._source, self.damage, brief), self.outline.offsets
        try:
            for place, record in zip(places, self._file.fetch(offsets[place] for place in places), strict=True):
                if turn := reader.read(offsets[place], record, self.outline.turn_id(place, record)):
                    yield turn
        except OSError as error:
            self.damage.add(self._source.path, f"the rest of the file ({error})")


def open(source: Source) -> Transcript:
    return Transcript(source)


def open_after(source: Source, bookmark: bytes) -> Transcript | None:
    try:
        after = msgspec.msgpack.decode(bookmark, type=_Bookmark)
    except msgspec.DecodeError:
        return None
    if not after.position.still_holds(source.path):
        return None
    transcript = Transcript(source, after)
    return transcript if transcript.outline.is_certain else None


def stored_bytes(source: Source) -> Iterator[bytes]:
    yield from files.blocks(source.path)
    with suppress(OSError):
        for entry in files.entries(attachments.spill_folder(source.path)):
            if entry.is_file(follow_symlinks=False):
                yield b"\n"
                with suppress(OSError):
                    yield from files.blocks(entry.path)


def identify(env: Environment, path: str) -> Source | None:
    try:
        if not any(_is_native(ANY.decode_or(line)) for _, line in islice(lines(path, Damage()), _LINES_TO_IDENTIFY)):
            return None
        status = os.stat(path)
    except OSError:
        return None
    session_id = os.path.basename(path).removesuffix(SUFFIX)
    return Source(NAME, session_id, path, _root_around(path), files.stamp_of(status), status.st_size)


def _is_native(record: Any) -> bool:
    """Codex's oldest rollouts have bare `message` lines too, but never with a time or a parent."""
    kind = text_at(record, "type")
    return kind == "session-meta" or (kind == "message" and not {"timestamp", "parentId"}.isdisjoint(record))


def _root_around(path: str) -> str:
    root, found, _ = path.rpartition(f"{os.sep}projects{os.sep}")
    return root if found else os.path.dirname(path)


def _info(source: Source, header: Header) -> Info:
    row = source.facts or {}
    recorded = header.cwd or text_at(ANY.read_or(layout.meta_path(source.path)), "cwd")
    workspace = layout.workspace_of(source.path, recorded, row.get("cwd", ""))
    title_source, title = _title(header, row)
    updated_ms = header.last_ms or parse_ms(row.get("updated_at")) or os.stat(source.path).st_mtime_ns // 1_000_000
    parent_id = layout.parent_id(source.path)
    return Info(
        workspace=workspace,
        workspace_source="transcript" if workspace == recorded else "store-db",
        title=title,
        title_source=title_source,
        created_ms=header.first_ms or parse_ms(row.get("created_at")) or updated_ms,
        updated_ms=updated_ms,
        model=header.model or row.get("model"),
        parent_id=parent_id,
        copied_from=header.copied_from or None,
        is_subagent=parent_id is not None,
        is_automation=row.get("automation", False),
        is_archived=row.get("archived", False),
    )


def _title(header: Header, row: dict[str, Any]) -> tuple[str | None, str | None]:
    best_first = [
        ("store-db", row.get("custom_title")),
        ("custom-title", header.titles.get("custom-title")),
        ("store-db", row.get("title")),
        ("ai-title", header.titles.get("ai-title")),
        ("summary", header.titles.get("summary")),
    ]
    return next(((origin, title) for origin, title in best_first if title), (None, None))
