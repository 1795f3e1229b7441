"""Reading an event log: one pass to learn what was undone and compacted, then the records that count."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kimi import AGENT, records, retired, store
from sessionferry.agents.kimi.messages import TurnMaker, is_prompt, parts_of, text_of
from sessionferry.agents.kimi.records import HEAD, RECORD, Head, Record, added, usage_in
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.environment import Environment
from sessionferry.model import COMPACTION, REASONING, Info, Source, Turn, Usage
from sessionferry.storage.decoding import ANY, Damage, dig, number_at, table_at, text_at
from sessionferry.storage.files import stamp
from sessionferry.storage.jsonl import RecordFile, first_lines

_TOKENS = ("inputOther", "output", "inputCacheRead", "inputCacheCreation")


class _Step(Struct, gc=False):
    """One request to the model. Versions differ on whether its usage comes before its content or after."""

    model: str | None
    usage: Usage | None = None
    last_offset: int = -1


class _Entry(Struct, gc=False):
    offset: int
    id: str
    step: _Step | None = None
    starts_message: bool = True
    is_prompt: bool = False
    is_undo_point: bool = False
    is_imported: bool = False


class Log(Conversation):
    def __init__(self, source: Source) -> None:
        self.damage = Damage()
        self._source = source
        self._file = RecordFile(source.path, RECORD, self.damage)
        self._history: list[_Entry] = []
        self._context: list[_Entry] = []
        self._rewound: list[_Entry] = []
        self._step = _Step(None)
        self._summarising: Usage | None = None
        self._compacted_at = -1
        self._model: str | None = None
        self._started_ms = self._last_ms = 0
        self._unnamed: Counter[int] = Counter()
        for offset, record in self._file.scan():
            self._take(offset, record)
        self._rewound.sort(key=lambda entry: entry.offset)
        state = records.state_of(folder) if (folder := store.folder_of_wire(source.path)) else {}
        self._imported_from = text_at(state, "custom", "kimi_cli_session_id")
        self.info = self._describe(state, records.workspace_of(folder) if folder else "")

    def history(self) -> Iterator[Turn]:
        return self._turns(self._history)

    def context(self) -> Iterator[Turn]:
        return self._turns(self._context)

    def rewound(self) -> Iterator[Turn]:
        return self._turns(self._rewound)

    def _take(self, offset: int, record: Record) -> None:
        match record.type:
            case records.MESSAGE:
                self._take_message(offset, record, HEAD.decode_or(record.message))
            case records.EVENT:
                self._take_event(offset, record, HEAD.decode_or(record.event))
            case records.COMPACTION:
                self._compact(offset, record)
            case "context.undo":
                self._undo(number_at(record.count))
            case "context.clear":
                self._context = []
            case "usage.record" if record.usage_scope in (None, "turn"):
                self._step.usage = added(self._step.usage, usage_in(record.usage, *_TOKENS))
                self._step.model = self._model = self._step.model or text_at(record.model) or None
            case "usage.record":
                self._summarising = added(self._summarising, usage_in(record.usage, *_TOKENS))
            case "llm.request":  # Only this has the model's real name; the others have its alias in the settings.
                self._step.model = self._model = text_at(record.model) or self._model
            case "profile.bind" | "config.update":
                self._model = text_at(record.model_alias) or self._model
            case "metadata":
                self._started_ms = parse_ms(record.created_at) or 0

    def _take_message(self, offset: int, record: Record, head: Head | None) -> None:
        if head is None:
            self.damage.add(f"{self._source.path} at byte {offset}", "a record without its message")
            return
        entry = self._add(offset, record, head.id)
        entry.is_prompt = head.role == "user" and is_prompt(head.origin)
        entry.is_undo_point = entry.is_prompt and dig(head.origin, "inTurn") is not True
        entry.is_imported = record.time is None

    def _take_event(self, offset: int, record: Record, head: Head | None) -> None:
        if head is None:
            self.damage.add(f"{self._source.path} at byte {offset}", "a record without its event")
        elif head.type == "step.end":
            self._step.usage = self._step.usage or usage_in(head.usage, *_TOKENS)
        elif head.type == "tool.result":
            self._add(offset, record, head.uuid)
        elif head.type in ("step.begin", "content.part", "tool.call"):
            if is_first := head.type == "step.begin":
                self._step = _Step(None if record.mark else self._model)
            entry = self._add(offset, record, head.uuid)
            entry.step, entry.starts_message, self._step.last_offset = self._step, is_first, offset

    def _add(self, offset: int, record: Record, native_id: object) -> _Entry:
        time_ms = parse_ms(record.time) or 0
        self._last_ms = max(self._last_ms, time_ms)
        if not (id_ := text_at(native_id)):
            # A fork keeps the times, but not the offsets. Subagents of one swarm can start in the same millisecond.
            self._unnamed[time_ms] += 1
            agent = self._source.id.partition("@")[0] if store.parent_of(self._source.id) else store.MAIN
            id_ = f"{agent}-{self._started_ms:x}-{time_ms:x}-{self._unnamed[time_ms]}"
        self._history.append(entry := _Entry(offset, id_))
        self._context.append(entry)
        return entry

    def _compact(self, offset: int, record: Record) -> None:
        """Kimi Code keeps the first and the last prompts ahead of the summary. Early versions kept a tail after it."""
        before, summary = self._context[:], self._add(offset, record, None)
        summary.step, self._summarising = _Step(self._model, self._summarising, offset), None
        if record.kept_user_message_count is None:
            starts = [at for at, entry in enumerate(before) if entry.starts_message]
            tail = starts[max(number_at(record.compacted_count) or number_at(record.count), 0) :]
            self._context = [summary, *before[tail[0] :]] if tail else [summary]
        else:
            prompts, head = [each for each in before if each.is_prompt], number_at(record.kept_head_user_message_count)
            first_of_tail = max(len(prompts) - number_at(record.kept_user_message_count) + head, head)
            self._context = [*prompts[:head], *prompts[first_of_tail:], summary]
        self._compacted_at = offset

    def _undo(self, count: int) -> None:
        """Back to before the last so many prompts. Like Kimi Code, it does nothing if a summary is in the way."""
        points = [each.offset for each in self._context if each.is_undo_point and each.offset > self._compacted_at]
        if 0 < count <= len(points):
            while self._context and self._context[-1].offset >= points[-count]:
                self._context.pop()
                self._rewound.append(self._history.pop())

    def _turns(self, entries: list[_Entry]) -> Iterator[Turn]:
        parent_id = store.parent_of(self._source.id)
        maker, billed = TurnMaker(self._source.path, parent_id or self._source.id, bool(parent_id)), None
        with closing(self._file.cursor()) as cursor:
            for entry in entries:
                record, step = cursor.record_at(entry.offset), entry.step
                turns = _turns_in(maker, record)
                if step and step.usage and step is not billed and (turns or entry.offset == step.last_offset):
                    turns = turns or [Turn(REASONING, "")]  # A reply that said nothing was paid for too.
                    turns[0].usage, billed = step.usage, step
                for position, turn in enumerate(turns):
                    turn.id = f"{entry.id}.{position}" if position else entry.id
                    turn.time_ms, turn.model = parse_ms(record.time), step.model if step else None
                    if entry.is_imported and self._imported_from:
                        turn.time_ms = self._started_ms or None
                        turn.origin = f"{AGENT.name}:{self._imported_from}#imported-{turn.id}"
                    yield provenance.restore(turn, record.mark)

    def _describe(self, state: dict[str, object], workspace: str) -> Info:
        parent_id, title = store.parent_of(self._source.id), text_at(state, "title")
        original = text_at(state, "forkedFrom") or self._imported_from
        is_titled = state.get("titleKind") != "replaceable" and title not in ("", "New Session")
        is_custom = state.get("titleKind") == "custom" or state.get("isCustomTitle") is True
        return Info(
            workspace=workspace,
            title=title if is_titled and not parent_id else None,
            title_source="custom-title" if is_custom else "ai-title",
            created_ms=(None if parent_id else parse_ms(state.get("createdAt"))) or self._started_ms or None,
            updated_ms=self._last_ms or parse_ms(state.get("updatedAt")) or self._started_ms or None,
            model=self._model,
            parent_id=parent_id,
            copied_from=f"{AGENT.name}:{original}"
            if original
            else text_at(state, "custom", records.COPIED_FROM) or None,
            is_subagent=bool(parent_id),
            is_archived=state.get("archived") is True,
        )


def _turns_in(maker: TurnMaker, record: Record) -> list[Turn]:
    if record.type == records.MESSAGE:
        return maker.of_message(table_at(ANY.decode_or(record.message)), bool(record.mark))
    if record.type == records.EVENT:
        return maker.of_event(table_at(ANY.decode_or(record.event)), bool(record.mark))
    whole = text_at(record.context_summary) or None
    summary = text_at(record.summary) or text_of(parts_of(dig(record.summary, "content"))) or whole or ""
    return [Turn(COMPACTION, "", summary, raw_text=whole)]


def open(source: Source) -> Conversation:
    return retired.Transcript(source) if is_retired(source) else Log(source)


def is_retired(source: Source) -> bool:
    if source.path.startswith(source.root + os.sep + store.SESSIONS + os.sep):
        return not store.folder_of_wire(source.path)
    return _format_of(source.path) == "retired"


def identify(env: Environment, path: str) -> Source | None:
    if not (os.path.isfile(path) and _format_of(path)):
        return None
    folder, agent = store.folder_of_wire(path), os.path.basename(os.path.dirname(path))
    name = os.path.basename(folder) if folder else os.path.splitext(os.path.basename(path))[0]
    id_ = store.subagent_id(name, agent) if folder and agent != store.MAIN else name
    return Source(AGENT.name, agent if id_ in ("wire", "context") else id_, path, store.root_of(env), stamp(path))


def _format_of(path: str) -> str | None:
    for record in map(ANY.decode_or, first_lines(path, 20)):
        if text_at(record, "type").startswith(("context.append_", "turn.prompt", "profile.bind")):
            return "log"
        if text_at(record, "message", "type") == "TurnBegin" or text_at(record, "role") == "_checkpoint":
            return "retired"
    return None
