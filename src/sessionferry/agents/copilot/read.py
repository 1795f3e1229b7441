"""A conversation's facts, and which of its events are history and which context."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Iterator
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.copilot import AGENT, metadata, store, todos
from sessionferry.agents.copilot.records import EVENT, Event
from sessionferry.agents.copilot.turns import Replay, model_in, summary_in
from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import Info, Kind, Source, Todo, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import BadRecord, Damage, Decoder, table_at, text_at
from sessionferry.storage.jsonl import RecordFile, first_lines

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_TITLE = 200


class _Labels(Struct, rename="camel"):
    """The little that is wanted of large events at first."""

    model: str | None = None
    asset_id: str | None = None
    parent_tool_call_id: str | None = None


_LABELS: Decoder[_Labels] = Decoder(_Labels)


class Events(Conversation):
    """Copilot's rewind cuts the file, so there are no rewound turns."""

    def __init__(self, source: Source) -> None:
        self.info, self.damage = Info(), Damage()
        self.last_id: str | None = None
        self._source = source
        self._file = RecordFile(source.path, EVENT, self.damage)
        self._offsets = array("q")
        self._assets: dict[str, int] = {}
        self._models: dict[int, str] = {}
        """By the offset of a reply. In 1.0.10 only the results of its calls name its model."""
        self._unnamed: dict[str | None, list[int]] = {}
        self._cleared_at = self._kept_from = self._summary_at = -1
        self._compacting_from: int | None = None
        for offset, event in self._file.scan():
            self.last_id = event.id or self.last_id
            if event.type in Replay.HANDLERS:
                self._offsets.append(offset)
                self._file.keep(offset, event)
            with suppress(BadRecord):  # The replay notes it.
                self._note(offset, event)
        self._add_metadata(metadata.read(source.path))

    def history(self) -> Iterator[Turn]:
        return (turn for _, turn in self._replayed())

    def context(self) -> Iterator[Turn]:
        """Copilot repeats the earlier prompts ahead of a summary, and keeps what was said while it was being made."""
        kept: list[Turn] = []
        for offset, turn in self._replayed():
            if offset < self._cleared_at or turn.is_local:
                continue
            if offset < self._kept_from:
                if turn.kind is Kind.USER and turn.text and not turn.text.startswith("!"):
                    yield replace(turn, images=())
            elif offset < self._summary_at:
                kept.append(turn)
            else:
                yield turn
                yield from kept
                kept.clear()

    def todos(self) -> list[Todo] | None:
        folder = store.folder_of(self._source.path)
        return todos.read(folder) if folder else None

    def _note(self, offset: int, event: Event) -> None:
        info = self.info
        if event.type == "session.binary_asset":
            self._assets[_LABELS.decode(event.data).asset_id or ""] = offset
        elif event.type in ("assistant.message", "tool.execution_complete"):
            self._note_model(offset, event)
        if event.agent_id:
            return
        match event.type:
            case "user.message" | "assistant.message":
                info.updated_ms = parse_ms(event.timestamp) or info.updated_ms
            case "session.start" | "session.resume" | "session.context_changed" | "session.model_change":
                data = event.fields()
                if model_in(data):
                    self._unnamed.clear()
                place = table_at(data, "context") or data
                info.workspace = text_at(place, "cwd") or info.workspace
                info.branch, info.model = text_at(place, "branch") or info.branch, model_in(data) or info.model
                info.created_ms = info.created_ms or parse_ms(data.get("startTime"))
                info.copied_from = info.copied_from or text_at(data, provenance.COPIED_FROM) or None
            case "session.info":
                message = text_at(event.fields(), "message")
                if message.startswith("Forked from ") and (ids := _UUID.findall(message)):
                    info.copied_from = f"{AGENT.name}:{ids[-2:][0]}"  # The fork's own id may follow.
            case "session.compaction_start":
                self._compacting_from = offset
            case "session.compaction_complete":
                if summary_in(event.fields()):
                    self._kept_from, self._summary_at = self._compacting_from or offset, offset
                self._compacting_from = None
            case "session.context_cleared":
                self._cleared_at = offset

    def _note_model(self, offset: int, event: Event) -> None:
        labels = _LABELS.decode(event.data)
        subagent = event.agent_id or labels.parent_tool_call_id
        if labels.model:
            self._models |= dict.fromkeys(self._unnamed.pop(subagent, ()), labels.model)
            self.info.model = self.info.model if subagent else labels.model
        elif event.type == "assistant.message":
            self._unnamed.setdefault(subagent, []).append(offset)

    def _add_metadata(self, values: dict[str, str]) -> None:
        info, name = self.info, (values.get("name") or values.get("summary", "")).strip()
        if values.get("cwd") and values["cwd"] != info.workspace:
            info.workspace, info.workspace_source = values["cwd"], "store-db"
        # Until it has a better one, Copilot names a conversation after the whole of its first prompt.
        if name and (values.get("user_named") == "true" or ("\n" not in name and len(name) <= _LONGEST_TITLE)):
            info.title, info.title_source = name, "custom-title" if values.get("user_named") == "true" else "summary"
        info.branch = info.branch or values.get("branch")
        info.created_ms = info.created_ms or parse_ms(values.get("created_at"))
        info.updated_ms = info.updated_ms or info.created_ms or os.stat(self._source.path).st_mtime_ns // 1_000_000

    def _replayed(self) -> Iterator[tuple[int, Turn]]:
        with closing(self._file.cursor()) as cursor:

            def asset(asset_id: str) -> str:
                found = self._assets.get(asset_id)
                return "" if found is None else text_at(cursor.record_at(found).fields(), "data")

            replay, offset = Replay(asset), 0
            for offset in self._offsets:
                event = cursor.record_at(offset)
                try:
                    turns = replay.turns_in(event, event.id or f"{self._source.id}-{offset}", self._models.get(offset))
                except BadRecord as reason:
                    self.damage.add(f"{self._file.path} at byte {offset}", reason)
                else:
                    yield from ((offset, turn) for turn in turns)
            yield from ((offset, turn) for turn in replay.unclaimed_usage())


def open(source: Source) -> Events:
    return Events(source)


def start_of(path: str) -> dict[str, object]:
    """The data of `session.start`. Empty for any other kind of file."""
    first = next(filter(None, map(EVENT.decode_or, first_lines(path, 3))), None)
    with suppress(BadRecord):
        return first.fields() if first and first.type == "session.start" else {}
    return {}


def identify(env: Environment, path: str) -> Source | None:
    if not os.path.isfile(path) or not (session_id := text_at(start_of(path), "sessionId")):
        return None
    return Source(AGENT.name, session_id, path, store.root_of(env), files.stamp(path), os.path.getsize(path))
