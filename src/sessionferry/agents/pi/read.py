"""From a transcript's tree to its history, its context and the branches that were left."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.ancestry import Ancestry
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.pi import AGENT, store
from sessionferry.agents.pi.records import ENTRY, Entry, Replacement, header_of, model_name
from sessionferry.agents.pi.turns import turns_in
from sessionferry.environment import Environment
from sessionferry.model import Info, Kind, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import BadRecord, Damage
from sessionferry.storage.jsonl import RecordFile

Edits = Mapping[str, Replacement | None]
"""By an entry's id: the content that the model gets in its place, or None if it gets nothing."""


class Transcript(Conversation):
    def __init__(self, source: Source) -> None:
        parent_id = store.parent_id(source.path)
        self.info, self.damage = Info(parent_id=parent_id, is_subagent=bool(parent_id)), Damage()
        self.last_id: str | None = None
        self._file = RecordFile(source.path, ENTRY, self.damage)
        self._tree = Ancestry()
        self._first_kept: dict[int, int] = {}
        """By the place of a compaction: that of the oldest entry that it leaves in the context."""
        self._edits: dict[int, Entry] = {}
        models: dict[int, str] = {}
        for offset, entry in self._file.scan():
            if entry.type == "session":
                self._note_header(entry)
                continue
            message = entry.message
            if model := model_name(
                *((message.provider, message.model) if message else (entry.provider, entry.model_id))
            ):
                models[len(self._tree.offsets)] = model
            self._add(offset, entry)
        self._live = self._tree.live()
        self.info.model = next((models[place] for place in reversed(self._live) if place in models), None)
        self.info.updated_ms = self.info.updated_ms or os.stat(source.path).st_mtime_ns // 1_000_000

    def history(self) -> Iterator[Turn]:
        return self._turns(self._live)

    def rewound(self) -> Iterator[Turn]:
        return self._turns(self._tree.abandoned())

    def context(self) -> Iterator[Turn]:
        places = list(self._live)
        if compactions := [place for place in places if place in self._first_kept]:
            last = compactions[-1]
            kept = (place for place in places if place >= self._first_kept[last] and place not in self._first_kept)
            places = [last, *kept]
        edits = (self._edits[place] for place in places if place in self._edits)
        return self._turns(places, {edit.target_id: edit.replacement for edit in edits if edit.target_id})

    def _note_header(self, header: Entry) -> None:
        info, original = self.info, header.parent_session or header.branched_from
        info.workspace = info.workspace or header.cwd or ""
        info.created_ms = info.created_ms or parse_ms(header.timestamp)
        forked_from = original and f"{AGENT.name}:{store.id_in(paths.folder_name(original))}"
        info.copied_from = info.copied_from or header.copied_from or forked_from or None

    def _add(self, offset: int, entry: Entry) -> None:
        place = len(self._tree.offsets)
        if not entry.id:
            entry.id, entry.parent_id = str(place), self.last_id
        if not self._tree.add(offset, entry.id, entry.parent_id):
            self.damage.add(f"{self._file.path} before byte {offset}", "a record that is missing")
        self._file.keep(offset, entry)
        self.last_id = entry.id
        if entry.type == "compaction":
            self._first_kept[place] = min(self._oldest_kept_by(entry, place), place)
        elif entry.type == "context_edit":
            self._edits[place] = entry
        elif entry.type == "session_info":
            self.info.title = (entry.name or "").strip() or None
            self.info.title_source = self.info.title and "session-info"
        if entry.type in ("message", "custom_message"):
            self.info.updated_ms = max(self.info.updated_ms or 0, parse_ms(entry.timestamp) or 0) or None

    def _oldest_kept_by(self, compaction: Entry, place: int) -> int:
        if index := compaction.first_kept_entry_index:
            return index - 1  # Version 1 counts lines, the header too.
        kept = self._tree.place_of(compaction.first_kept_entry_id or "")
        return place if kept is None else kept

    def _turns(self, places: Iterable[int], edits: Edits | None = None) -> Iterator[Turn]:
        """With `edits`, only what the model is sent."""
        with closing(self._file.cursor()) as cursor:
            for place in places:
                entry = cursor.record_at(offset := self._tree.offsets[place])
                if edits is not None and not (entry := _as_sent(entry, edits)).type:
                    continue
                try:
                    turns = turns_in(entry)
                except BadRecord as reason:
                    self.damage.add(f"{self._file.path} at byte {offset}", reason)
                    continue
                # An entry's id has 32 bits, and is unique only in its file. A fork keeps both it and the time.
                time_ms = parse_ms(entry.timestamp)
                key, marks = f"{entry.id or place}-{time_ms or 0:x}", iter(entry.marks or ())
                for number, turn in enumerate(turns):
                    turn.id, turn.time_ms = f"{key}.{number}" if number else key, time_ms
                    if turn.kind is Kind.USER and self.info.is_subagent:
                        turn.kind = Kind.DELEGATION
                    yield provenance.restore(turn, next(marks, None))


def _as_sent(entry: Entry, edits: Edits) -> Entry:
    """Without a type if it is left out, as a reply that broke off is."""
    message, replacement = entry.message, edits.get(entry.id)
    if (entry.id in edits and not replacement) or (message and message.stop_reason in ("error", "aborted")):
        return Entry("")
    if not replacement:
        return entry
    return replace(
        entry, content=replacement.content, message=message and replace(message, content=replacement.content)
    )


def open(source: Source) -> Transcript:
    return Transcript(source)


def identify(env: Environment, path: str) -> Source | None:
    if not os.path.isfile(path) or "cwd" not in (header := header_of(path)):
        return None
    return Source(AGENT.name, header["id"], path, store.agent_folder(env), files.stamp(path), os.path.getsize(path))
