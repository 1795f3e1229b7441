"""Opening a transcript as a conversation: one pass to learn its shape, then one for each stream of turns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit.ancestry import Ancestry
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.qwen import AGENT, store
from sessionferry.agents.qwen.early import EarlyChat
from sessionferry.agents.qwen.records import RECORD, Record
from sessionferry.agents.qwen.turns import Turns, command_in, compressed_history, summary_in
from sessionferry.environment import Environment
from sessionferry.model import Info, Source, Turn
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, BadRecord, Damage, dig, list_at, text_at
from sessionferry.storage.jsonl import RecordFile, first_lines

_LINES_TO_IDENTIFY = 20
_EXPANDED_WITHIN_MS = 1000


class Transcript(Conversation):
    def __init__(self, source: Source) -> None:
        self.damage, self.info = Damage(), Info(parent_id=store.parent_id(source.path))
        self.last_uuid: str | None = None
        self._source, self._file, self._tree = source, RecordFile(source.path, RECORD, self.damage), Ancestry()
        self._said: dict[int, str] = {}
        """The type of each record that may give a turn, by its place."""
        self._rewound: set[int] = set()
        self._typed: dict[int, str] = {}
        """The command of which a prompt is the expansion."""
        self._command: tuple[int, Record] | None = None
        self._kept: dict[int, int] = {}
        """For each summary, how many of the replies before it the agent kept."""
        self._summary = ""
        for offset, record in self._file.scan():
            self._note(record)
            if record.is_chained:
                self._add(offset, record)
        self._complete_info()

    def history(self) -> Iterator[Turn]:
        return self._turns(place for place in self._said if place not in self._rewound)

    def context(self) -> Iterator[Turn]:
        live = [place for place in self._tree.live() if place in self._said]
        if (at := max((at for at, place in enumerate(live) if place in self._kept), default=None)) is None:
            return self._turns(live)
        before = [place for place in live[:at] if place not in self._kept]
        replies = [number for number, place in enumerate(before) if self._said[place] == "assistant"]
        start = replies[-kept:][0] if (kept := self._kept[live[at]]) and replies else len(before)
        if 0 < start < len(before) and self._said[before[start - 1]] == "user":
            start -= 1
        return self._turns([live[at], *before[start:], *live[at + 1 :]])

    def rewound(self) -> Iterator[Turn]:
        return self._turns(place for place in self._said if place in self._rewound)

    def _turns(self, places: Iterable[int]) -> Iterator[Turn]:
        wanted, offsets = list(places), self._tree.offsets
        model = self.info.model if self.info.is_subagent else None
        turns = Turns(self._source, self.info.workspace, model, self._subagents)
        for place, record in zip(wanted, self._file.fetch(offsets[place] for place in wanted), strict=True):
            try:
                yield from turns.of(record, self._typed.get(place))
            except BadRecord as reason:
                self.damage.add(f"{self._source.path} at byte {offsets[place]}", reason)

    def _add(self, offset: int, record: Record) -> None:
        """Only a rewind takes turns back. A second process forks the chain too."""
        place, before = len(self._tree.offsets), self._tree.live() if record.subtype == "rewind" else None
        if not self._tree.add(offset, record.uuid, record.parent_uuid):
            self.damage.add(f"{self._source.path} before byte {offset}", "a record that is lost")
        self.last_uuid = record.uuid
        if before:
            self._rewound |= set(before).difference(self._tree.live())
        if record.type != "system":
            self._join_command(place, record)
        elif record.subtype == "slash_command" and command_in(record):
            self._command = place, record
        elif not (record.subtype == "chat_compression" and self._is_new_summary(place, record)):
            return
        self._said[place] = record.type
        self._file.keep(offset, record)

    def _join_command(self, place: int, record: Record) -> None:
        """A command that makes a prompt is recorded ahead of it. Early versions do not say whether it made one."""
        if self._command and record.type == "user" and record.subtype is None and record.mark is None:
            command_place, command = self._command
            was_sent = dig(ANY.decode_or(command.system_payload), "sentToModel")
            waited = (parse_ms(record.timestamp) or 0) - (parse_ms(command.timestamp) or 0)
            if was_sent or (was_sent is None and 0 <= waited < _EXPANDED_WITHIN_MS):
                self._typed[place] = command_in(command)
                del self._said[command_place]
        self._command = None

    def _is_new_summary(self, place: int, record: Record) -> bool:
        history = compressed_history(record)
        if (summary := summary_in(history)) and (summary != self._summary or len(history) <= 2):
            replies = sum(text_at(content, "role") == "model" for content in history[2:])
            self._kept[place] = replies + any(dig(part, "functionCall") for part in list_at(history[1], "parts"))
            self._summary = summary
        return place in self._kept

    def _note(self, record: Record) -> None:
        info = self.info
        info.workspace = info.workspace or text_at(record.cwd)
        info.branch = text_at(record.git_branch) or info.branch
        info.is_subagent |= record.is_sidechain is True
        if forked_from := text_at(record.forked_from, "sessionId"):
            info.copied_from = f"{AGENT.name}:{forked_from}"
        info.copied_from = info.copied_from or text_at(record.copied_from) or None
        if record.type != "system":
            info.model = text_at(record.model) or info.model
            if time_ms := parse_ms(record.timestamp):
                info.created_ms, info.updated_ms = info.created_ms or time_ms, max(info.updated_ms or 0, time_ms)
        elif record.subtype == "custom_title":
            payload = ANY.decode_or(record.system_payload)
            info.title = text_at(payload, "customTitle").strip() or None
            info.title_source = info.title and ("ai-title" if dig(payload, "titleSource") == "auto" else "custom-title")

    def _complete_info(self) -> None:
        info, path = self.info, self._source.path
        info.workspace = store.workspace_of(path, info.workspace)
        info.updated_ms = info.updated_ms or os.stat(path).st_mtime_ns // 1_000_000
        info.created_ms = info.created_ms or info.updated_ms
        info.is_subagent |= info.parent_id is not None
        info.is_archived = os.path.dirname(path).endswith(os.sep + store.ARCHIVE)
        if info.is_subagent:
            meta = _meta_of(path)
            info.title = text_at(meta, "description") or None
            info.model = info.model or text_at(meta, "persistedCliFlags", "model") or None
        folder = os.path.dirname(path)
        if not info.parent_id:
            project = os.path.dirname(os.path.dirname(folder) if info.is_archived else folder)
            folder = os.path.join(project, store.SUBAGENTS, self._source.id)
        others = (entry for entry in files.entries(folder) if entry.name.endswith(store.SUFFIX))
        calls = {text_at(_meta_of(entry.path), "toolUseId"): entry.name.removesuffix(store.SUFFIX) for entry in others}
        self._subagents = {call_id: name for call_id, name in calls.items() if call_id}


def _meta_of(transcript: str) -> Any:
    return ANY.read_or(transcript.removesuffix(store.SUFFIX) + ".meta.json")


def open(source: Source) -> Conversation:
    return EarlyChat(source) if source.path.endswith(store.EARLY_SUFFIX) else Transcript(source)


def identify(env: Environment, path: str) -> Source | None:
    """Claude Code's records are chained alike, but their messages have no `parts`."""
    records = (RECORD.decode_or(line) for line in first_lines(path, _LINES_TO_IDENTIFY))
    if not any(record and record.message and record.message.parts for record in records):
        return None
    root = path.rpartition(f"{os.sep}projects{os.sep}")[0] or os.path.dirname(path)
    session_id = os.path.basename(path).removesuffix(store.SUFFIX)
    return Source(AGENT.name, session_id, path, root, files.stamp(path), os.path.getsize(path))
