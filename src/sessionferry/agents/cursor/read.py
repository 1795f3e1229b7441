"""One conversation out of all the stores that hold a copy of it."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy as duplicate
from functools import cached_property
from pathlib import Path
from typing import Any

import apsw
import msgspec

from sessionferry.agents.cursor import blobs, editor, prompts, tools, transcript, workspace
from sessionferry.agents.cursor.records import Chat, Copy, Notes, Project, meta_path, slug
from sessionferry.agents.cursor.store import source_of
from sessionferry.agents.interface import Conversation
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import UNNUMBERED, Info, Kind, Source, ToolKind, Turn
from sessionferry.storage import files, jsonl, sqlite
from sessionferry.storage.decoding import ANY, Damage, dig, text_at

_KEPT_BYTES = 8 << 20
_MAX_FOLDERS = 200
_DEFAULT_TITLES = ("New Agent", "New Chat")
_ID_LETTERS = {
    Kind.ASSISTANT: "a",
    Kind.TOOL_CALL: "c",
    Kind.TOOL_RESULT: "r",
    Kind.COMPACTION: "s",
    Kind.REASONING: "t",
    Kind.INJECTED: "i",
}


class _Reading:
    """One copy, read through once to learn how much of the chat it has. A short one's turns are kept."""

    def __init__(self, chat: Chat, copy: Copy) -> None:
        self.copy, self.notes = copy, Notes()
        self.info = self.notes.info
        self.prompts: list[int] = []
        """The hashes of their texts, as in `made_up`."""
        self.made_up: set[int] = set()
        self.plan_heading = ""
        """If the chat starts with carrying out a plan."""
        self.folders_used: set[str] = set()
        self.times: list[int] = []
        self._chat_id = chat.id
        self._kept: list[Turn] = []
        self._size = 0
        for turn in self._read(self.notes):
            if turn.kind is Kind.USER and turn.id not in self.notes.aside:
                self.prompts.append(hash(turn.text))
            elif turn.kind is Kind.INJECTED:
                self.made_up.add(hash(turn.text))
            elif turn.kind is Kind.DELEGATION and not (self.prompts or self.plan_heading):
                self.plan_heading = prompts.plan_heading(turn)
            if turn.time_ms:
                self.times.append(turn.time_ms)
            if turn.call and chat.project and len(self.folders_used) < _MAX_FOLDERS:
                self.folders_used.update(tools.folders_used(turn.call))
            if self._size <= _KEPT_BYTES:
                self._size += len(msgspec.json.encode(turn))
                self._kept.append(turn)

    def turns(self) -> Iterator[Turn]:
        return map(duplicate, self._kept) if self._size <= _KEPT_BYTES else self._read(Notes())

    def _read(self, notes: Notes) -> Iterator[Turn]:
        match self.copy.form:
            case "composer":
                turns = editor.composer_turns(self.copy.path, self._chat_id, notes)
            case "tab":
                turns = editor.tab_turns(self.copy.path, self._chat_id, notes.info)
            case "blobs":
                turns = blobs.turns(self.copy.path, self.copy.root_blob, notes)
            case "transcript":
                turns = transcript.turns(self.copy.path, notes.damage)
        return _identified(self._chat_id, turns)


def _identified(chat: str, turns: Iterable[Turn]) -> Iterator[Turn]:
    """Drop blank turns, name those that have no id yet, and give those without a time their prompt's.

    The stores share no ids, and transcripts have none. So a prompt is named after its chat and text, and what follows
    after that prompt: the same in every store, and different once a rewind has led to another prompt.
    """
    repeats: Counter[str] = Counter()
    counts: Counter[Kind] = Counter()
    anchor, last_call, time_ms = _digest(chat), "", None
    for turn in turns:
        if not (turn.text or turn.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)):
            continue
        if turn.kind is Kind.USER and not turn.id:
            repeats[digest := _digest(f"{chat} {turn.text}")] += 1
            turn.id = anchor = _digest(f"{digest} {repeats[digest]}")
            counts.clear()
            time_ms = None
        elif not turn.id:
            counts[turn.kind] += 1
            turn.id = f"{anchor}-{_ID_LETTERS[turn.kind]}{counts[turn.kind]}"
        if turn.kind is Kind.TOOL_CALL:
            turn.call_id = last_call = turn.call_id or turn.id
        elif turn.kind is Kind.TOOL_RESULT:
            turn.call_id = turn.call_id or last_call or turn.id
        turn.time_ms = time_ms = turn.time_ms or time_ms
        yield from prompts.by_author(turn)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class CursorConversation(Conversation):
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        readings: list[_Reading] = []
        lost: dict[str, SessionsError] = {}
        for copy in chat.copies:
            try:
                readings.append(_Reading(chat, copy))
            except SessionsError as error:
                if not _is_lasting(error):
                    raise
                lost[copy.path] = error
        if not readings:
            raise lost[chat.copies[0].path]
        self._best, self._readings = _fullest(readings), readings
        self.info, self.damage = _info(chat, readings), self._best.notes.damage
        for path, reason in lost.items():
            self.damage.add(path, f"this copy of the chat ({reason})")

    def history(self) -> Iterator[Turn]:
        return self._related(self._best.turns())

    def context(self) -> Iterator[Turn]:
        return (turn for turn in super().context() if turn.id not in self._best.notes.aside)

    def rewound(self) -> Iterator[Turn]:
        """What the stores keep beside the chat, and what follows a prompt that only another copy has.

        A store may hold a message in several versions, so what the history says too is left out.
        """
        known = {*self._best.prompts, *self._best.made_up}
        left = [duplicate(turn) for each in self._readings for turn in each.notes.rewound]
        for other in (each for each in self._readings if not known.issuperset(each.prompts)):
            is_unknown = False
            for turn in other.turns():
                is_unknown = hash(turn.text) not in known if turn.kind is Kind.USER else is_unknown
                left += [turn] * is_unknown
        if not left:
            return iter(())
        said = {hash(turn.body) for turn in self._best.turns()}
        distinct = {turn.body: turn for turn in left if turn.kind not in UNNUMBERED and hash(turn.body) not in said}
        for text, turn in distinct.items():
            turn.id = _digest(f"{self._chat.id} rewound {text}")
        return self._related(_identified(self._chat.id, distinct.values()))

    def _related(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        """A subagent's prompts are its parent's words, and a call that starts one names it."""
        for turn in turns:
            if turn.kind is Kind.USER and self.info.parent_id:
                turn.kind, turn.skill = Kind.DELEGATION, None
            elif turn.call and turn.call.kind is ToolKind.SUBAGENT and not turn.subagent_id:
                turn.subagent_id = self._subagents_by_prompt.get(text_at(turn.call.input, "prompt").strip())
            yield turn

    @cached_property
    def _subagents_by_prompt(self) -> dict[str, str]:
        """Only its prompt ties a subagent's transcript to the call that started it."""
        found = {}
        for child_id, path in self._chat.subagent_transcripts.items():
            if prompt := next((turn for turn in transcript.turns(path, Damage()) if turn.kind is Kind.USER), None):
                found[prompt.text] = child_id
        return found


def _is_lasting(error: SessionsError) -> bool:
    """Whether the fault is in the copy itself, whose mending changes the stamp. Only then may a poorer one stand in."""
    is_gone_or_unknown = error.code in (Code.STORE_MISSING, Code.UNKNOWN_SCHEMA)
    is_corrupt = isinstance(error.__cause__, apsw.CorruptError | apsw.NotADBError)
    return is_gone_or_unknown or is_corrupt or error.notice.code == "cursor_chat_damaged"


def _fullest(readings: list[_Reading]) -> _Reading:
    """The first, which is the richest, unless a later one has more prompts.

    A transcript does not mark the prompts that Cursor made up, so it gets no credit for those that a database marks.
    """
    made_up = {text for each in readings for text in each.made_up}
    return max(readings, key=lambda each: sum(text not in made_up for text in each.prompts))


def _info(chat: Chat, readings: list[_Reading]) -> Info:
    """What discovery and all the copies say, put together."""

    def first(field: str) -> Any:
        return next(filter(None, (getattr(each.info, field) for each in readings)), None)

    titles = [title.strip() for title in (chat.title, *(each.info.title for each in readings)) if title]
    title = next((title for title in titles if title and title not in _DEFAULT_TITLES), None)
    times = [time for each in readings for time in each.times]
    recorded = list(filter(None, [chat.updated_ms, first("updated_ms"), *times]))
    updated_ms = max(recorded) if recorded else _modified_ms(readings[0].copy.path)
    parent_id = chat.parent_id or first("parent_id")
    info = Info(
        title=title,
        title_source="store-db" if title else None,
        created_ms=chat.created_ms or first("created_ms") or min(times, default=updated_ms),
        updated_ms=updated_ms,
        model=first("model"),
        branch=first("branch"),
        parent_id=parent_id,
        is_subagent=bool(parent_id) or chat.id.startswith("agent-"),
        is_headless=chat.is_headless,
        is_archived=chat.is_archived,
        extra={"chatId": chat.id, **(first("extra") or {})},
    )
    for copy in (each.copy for each in readings):
        info.extra.setdefault("jsonlPath" if copy.form == "transcript" else "storeDbPath", copy.path)
        if copy.form == "blobs" and os.path.exists(meta_path(copy.path)):
            info.extra.setdefault("metaJsonPath", meta_path(copy.path))
    if not title and (heading := readings[0].plan_heading):
        info.title, info.title_source = heading, "plan"
    _place(info, chat, readings)
    return info


def _modified_ms(path: str) -> int:
    # Opening a database creates an empty log, which is no change.
    log = path + "-wal"
    return os.stat(log if os.path.exists(log) and os.path.getsize(log) else path).st_mtime_ns // 1_000_000


def _place(info: Info, chat: Chat, readings: list[_Reading]) -> None:
    """Set the workspace: as a store records it, else as the project's slug allows, else as the editor suggests."""
    placed = [each.info for each in readings if each.info.workspace]
    stated = [found.workspace for found in placed if found.workspace_confidence == "explicit"]
    info.workspace, info.workspace_source = chat.workspace or next(iter(stated), ""), "store-db"
    if info.workspace and not info.workspace.endswith(".code-workspace"):
        return
    info.workspace_confidence = "decoded"
    if info.workspace:  # A window on several folders goes by the folder of the file that lists them.
        info.workspace = info.workspace[: max(info.workspace.rfind("/"), info.workspace.rfind("\\"), 1)]
    elif chat.project:
        used = sorted(folder for each in readings for folder in each.folders_used)
        info.workspace, info.workspace_source = workspace.recover(chat.project, used), "project-key"
        if info.workspace and info.workspace == chat.project.trusted:
            info.workspace_confidence = "explicit"
    if placed and not info.workspace:
        info.workspace, info.workspace_source = placed[0].workspace, "store-db"


def open(source: Source) -> CursorConversation:
    return CursorConversation(source.facts_as(Chat))


def identify(env: Environment, path: str) -> Source | None:
    file = Path(path)
    if file.name == "store.db":
        with sqlite.reading(path) as database:
            is_chat = {"blobs", "meta"} <= sqlite.tables(database)
        chat = blobs.cli_chat(str(file.parent), path, files.database_stamp(path)) if is_chat else None
        return source_of(chat) if chat else None
    if not _begins_like_a_transcript(path):
        return None
    chat = Chat(file.stem, [Copy("transcript", path, str(file.parent), files.stamp(path))])
    if file.parent.name == "subagents":
        chat.parent_id = file.parent.parent.name
    for folder in file.parents:
        if folder.name == "agent-transcripts":
            chat.project = Project(slug(folder.parent.name), "", [], env.home)
    return source_of(chat)


def _begins_like_a_transcript(path: str) -> bool:
    for _, line in jsonl.lines(path, Damage(), end=1 << 16):
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if line and path.endswith(".txt"):
            return line == b"user:"
        record = ANY.decode_or(line)
        if isinstance(record, dict) and record.get("type") not in ("metadata", "turn_ended"):
            return "type" not in record and "role" in record and dig(record, "message", "content") is not None
    return False
