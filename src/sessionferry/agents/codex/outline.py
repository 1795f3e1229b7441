"""The first pass over a thread: which records are turns, once twins are merged and undone turns are dropped.

Codex stores most text twice, as a `response_item` for the model and as an `event_msg` for the screen, in either
order, and some turns in only one of the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from hashlib import blake2b

from msgspec import Struct

from sessionferry.agents.codex import prompts
from sessionferry.agents.codex.records import TOKEN_COUNT, TOKENS, Header, Payload, Record, Tokens, joined, parts_of
from sessionferry.agents.codex.tools import TOOLS
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import (
    ASSISTANT,
    COMPACTION,
    DELEGATION,
    INJECTED,
    REASONING,
    TOOL_CALL,
    TOOL_RESULT,
    USER,
    Kind,
    Usage,
)
from sessionferry.storage.decoding import Damage, number_at, text_at
from sessionferry.storage.jsonl import RecordFile

PROMPT_KINDS = (USER, DELEGATION)

_HEAD_LENGTH = 80
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")
_UUID_LENGTH = 36
_MAX_UNPAIRED = 8
_COPYING_MS = 2000
_BEFORE_BOOKMARK = -1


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
    is_shown: bool = False
    is_script: bool = False
    has_failed_item: bool = False

    @property
    def id(self) -> str:
        """Made when asked for, since a huge thread has a million entries."""
        return f"{self.scope}{self.series}{self.count}"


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
    unpaired: list[Said] = []
    last_reply: Said | None = None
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


class Outline:
    """Takes in a thread's records in order, and keeps an entry for each turn."""

    _file: RecordFile[Record]
    _record: Record
    """The one being taken in, which lies at `_offset`."""

    def __init__(self, header: Header, progress: Progress, damage: Damage, segment: int = 0) -> None:
        self.entries: list[Entry] = []
        self.undone: list[Entry] = []
        self.progress = progress
        self.revises_earlier_turns = False
        """Whether turns from before the bookmark have changed or gone."""
        self._header = header
        self._damage = damage
        self._prompt_kind = DELEGATION if header.is_subagent else USER
        self._own_from_ordinal = header.subagent_history_start_ordinal or 0
        self._segment, self._offset = segment, 0
        self._tasks: set[str] = set()
        self._items: dict[str, tuple[int, ...]] = {}
        self._failed_items: set[int] = set()
        self._script: tuple[str, Entry] | None = None
        for said in filter(None, [*progress.unpaired, progress.last_reply]):
            said.index = _BEFORE_BOOKMARK
        if progress.unbilled is not None:
            progress.unbilled = _BEFORE_BOOKMARK

    def begin_segment(self, number: int, header: Header) -> None:
        self._segment = number
        self._items, self._failed_items, self._script = {}, set(), None
        progress = self.progress
        progress.unpaired, progress.unbilled, progress.cwd = [], None, ""
        self._set_model(header.model_provider, "")
        if number:
            self._rescope(f"{header.id} {header.timestamp}")

    def take(self, file: RecordFile[Record], records: Iterable[tuple[int, Record]]) -> None:
        progress, self._file = self.progress, file
        for offset, record in records:
            if type(record.timestamp) is str:
                progress.last_time = record.timestamp
            if record.type == "event_msg":
                handle = _EVENTS.get(record.payload.type)
            elif record.type == "response_item":
                handle = _RESPONSE_ITEMS.get(record.payload.type)
            else:
                handle = _OTHERS.get(text_at(record.type))
            if handle is not None:
                self._offset, self._record = offset, record
                handle(self, record.payload)

    def _copied_header(self, header: Payload) -> None:
        """A legacy fork starts with its own header and then a copy of its parent's file, header included."""
        if not (self.progress.counts or self.progress.in_task or self._segment):
            self.progress.scope = digest(text_at(header.id))
            self.progress.has_copied_header = text_at(header.id) != self._header.id

    def _turn_context(self, context: Payload) -> None:
        if context.model != self.progress.model:
            self._set_model("", context.model)

    def _settings(self, event: Payload) -> None:
        if settings := event.thread_settings:
            self.progress.cwd = text_at(settings.cwd) or self.progress.cwd
            self._set_model(settings.model_provider_id, settings.model)

    def _set_model(self, provider: object, model: object) -> None:
        progress = self.progress
        progress.provider, progress.model = text_at(provider) or progress.provider, text_at(model) or progress.model
        progress.full_model = f"{progress.provider}/{progress.model}".removeprefix("/") if progress.model else None

    def _usage_record(self, record: Payload) -> None:
        if tokens := TOKENS.decode_or(record.usage):
            self.progress.is_usage_recorded = True
            self._bill(tokens)

    def _token_count(self, event: Payload) -> None:
        """Codex repeats the event whenever its rate limits change. Only a new running total means a new reply."""
        progress, count = self.progress, TOKEN_COUNT.decode_or(event.info)
        if count and self._record.mark is None and count.total_token_usage.total_tokens != progress.total_tokens:
            progress.total_tokens = count.total_token_usage.total_tokens
            if not progress.is_usage_recorded:
                self._bill(count.last_token_usage)
            progress.is_usage_recorded = False

    def _bill(self, tokens: Tokens) -> None:
        # Without output it is an estimate: Codex's own, or one of ours that has no mark or has lost it.
        if tokens.output_tokens <= 0:
            return
        progress, read, written = self.progress, tokens.cached_input_tokens, tokens.cache_write_input_tokens
        usage = Usage(max(tokens.input_tokens - read - written, 0), tokens.output_tokens, read, written)
        if progress.unbilled is None:
            progress.spare_usage = usage
        elif progress.unbilled == _BEFORE_BOOKMARK:
            self.revises_earlier_turns = True
        else:
            self.entries[progress.unbilled].usage = usage
        progress.unbilled = None

    def _user_message(self, event: Payload) -> None:
        if not prompts.is_injected(text := text_at(event.message)):
            self._shown_prompt(text, None)

    def _agent_message(self, event: Payload) -> None:
        self._reply(text_at(event.message), "", on_screen=True)

    def _spawned(self, event: Payload) -> None:
        self.progress.spawned[text_at(event.call_id)] = text_at(event.new_thread_id)

    def _item(self, event: Payload) -> None:
        if (item := event.item) is None:
            return
        item_id = text_at(item.id)
        if item.type == "AgentMessage":
            self._reply(joined(item.content), item_id, on_screen=True)
        elif item.type == "UserMessage":
            parts = parts_of(item.content)
            skill = next((text_at(part.name) for part in parts if part.type == "skill"), None)
            self._shown_prompt(joined(parts), skill or None)
        elif item.type in _TOOL_ITEMS:
            if item.status in ("failed", "declined"):
                self._failed_items.add(self._offset)
            if item_id in self._items:
                self._items[item_id] += (self._offset,)
            elif self._script:
                self._script[1].items += (self._offset,)
        elif item.type == "SubAgentActivity" and not item_id.startswith("subagent-"):
            self.progress.spawned[item_id] = text_at(item.agent_thread_id)
        elif item.tool == "spawn_agent" and isinstance(item.receiver_thread_ids, list) and item.receiver_thread_ids:
            self.progress.spawned[item_id] = text_at(item.receiver_thread_ids[0])

    def _reasoning(self, _: Payload) -> None:
        self._append(REASONING, "r").model = self.progress.full_model

    def _message_between_agents(self, message: Payload) -> None:
        is_task = self._header.is_subagent and joined(message.content).startswith("Message Type: NEW_TASK")
        self._append(DELEGATION if is_task else INJECTED, "m")

    def _message(self, message: Payload) -> None:
        content, record = message.content, self._record
        if not isinstance(content, list):
            self._damage.add(f"{self._file.path} at byte {self._offset}", "a message whose content is not a list")
        elif message.role == "user":
            self._sent_prompt(message, is_marked=record.mark is not None)
        elif message.role != "assistant":
            self._append(INJECTED, "i")
        elif not (record.metadata and record.metadata.compaction_output):
            self._reply(joined(content), text_at(message.id), on_screen=False, in_parts=len(content) > 1)

    def _call(self, call: Payload) -> None:
        entry = self._append_output(
            TOOL_CALL, "c", not TOOLS.may_load_skill("", bytes(call.arguments or call.input or call.action))
        )
        self._model_acted()
        call_id = text_at(call.call_id)
        self._items[call_id] = ()
        if call.is_script:
            self._script = call_id, entry

    def _result(self, result: Payload) -> None:
        call_id = text_at(result.call_id)
        entry = self._append(TOOL_RESULT, "o", is_plain_tool_turn=True)
        entry.items = self._items.pop(call_id, ())
        if self.progress.spawned:
            entry.subagent_id = self.progress.spawned.pop(call_id, None) or None
        if self._script and self._script[0] == call_id:
            entry.items, entry.is_script, self._script = self._script[1].items, True, None
        entry.has_failed_item = not self._failed_items.isdisjoint(entry.items)

    def _sent_prompt(self, message: Payload, is_marked: bool) -> None:
        whole = joined(message.content)
        if not is_marked and (command := prompts.shell_escape(whole)):
            self._append_prompt(command)
            return
        typed = whole if is_marked else prompts.typed_text(message)
        if typed is None and prompts.is_injected(whole):
            self._injected(whole)
            return
        said = self._prompt_said(whole if typed is None else typed, on_screen=False)
        if twin := self._take_twin(said):
            if entry := self._revise(twin):
                self._read_from_here(entry)  # Only the model's record has the images.
        elif typed is None:
            self._append(INJECTED, "u")
        else:
            self._append_prompt(typed)

    def _shown_prompt(self, text: str, skill: str | None) -> None:
        said = self._prompt_said(text, on_screen=True)
        twin = self._take_twin(said)
        if entry := self._revise(twin) if twin else self._append_prompt(text):
            entry.kind, entry.skill, entry.is_shown = self._prompt_kind, skill, True

    def _injected(self, text: str) -> None:
        progress = self.progress
        if skill := prompts.loaded_skill(text):
            prompt = next((entry for entry in reversed(self.entries) if entry.kind in PROMPT_KINDS), None)
            if prompt:
                prompt.skill = prompt.skill or skill
            self.revises_earlier_turns |= prompt is None
        elif not progress.stated_cwd and (folder := prompts.stated_folder(text)):
            progress.stated_cwd = folder
            # Codex starts with the project's instructions and then the environment. Neither is shown.
            follows_instructions = not progress.has_reply and progress.unpaired and not progress.unpaired[-1].on_screen
            if follows_instructions and (entry := self._revise(progress.unpaired.pop())):
                entry.kind = INJECTED
        self._append(INJECTED, "i")

    def _reply(self, text: str, item_id: str, on_screen: bool, in_parts: bool = False) -> None:
        if not (text := text.strip()):
            return
        self._model_acted()
        said = Said(False, on_screen, item_id, text[:_HEAD_LENGTH], len(text), len(self.entries))
        twin = self._take_twin(said)
        if twin is None:
            self._append_output(ASSISTANT, "a")
            self.progress.last_reply = said
        # The screen's text lacks a proposed plan, and has each part of a message as a message of its own.
        elif not (on_screen or in_parts) and said.length > twin.length and (entry := self._revise(twin)):
            self._read_from_here(entry)

    def _compaction(self, compacted: Payload) -> None:
        summary = prompts.summary_of(compacted)
        if not summary:
            return
        # The model's answer to the request for a summary is stored as a reply too.
        progress = self.progress
        reply, usage = progress.last_reply, progress.spare_usage
        if reply and summary[-reply.length :].startswith(reply.head) and self._revise(reply):
            usage = self.entries.pop(reply.index).usage
        progress.unpaired, progress.last_reply = [], None
        self._append_output(COMPACTION, "s").usage = usage
        progress.unbilled = None

    def _roll_back(self, event: Payload) -> None:
        count, progress, cut = number_at(event.num_turns), self.progress, len(self.entries)
        for index in reversed(range(cut)):
            if count <= 0:
                break
            if self.entries[index].kind in PROMPT_KINDS:
                count, cut = count - 1, index
        self.undone += self.entries[cut:]
        del self.entries[cut:]
        self.revises_earlier_turns |= count > 0
        progress.unpaired, progress.last_reply, progress.unbilled = [], None, None

    def _end_task(self, _: Payload) -> None:
        self.progress.in_task = False

    def _start_task(self, event: Payload) -> None:
        progress, task_id = self.progress, text_at(event.turn_id)
        progress.last_reply = progress.unbilled = progress.spare_usage = None
        progress.in_task = len(task_id) >= _UUID_LENGTH and task_id not in self._tasks
        if progress.in_task:
            self._tasks.add(task_id)
            progress.scope, progress.counts, progress.spawned = digest(task_id), {}, {}
        if self._header.is_subagent and progress.has_copied_header and not self._own_from_ordinal:
            # A legacy subagent does not say where the copy ends, but a task's id starts with its time.
            started = f"{parse_ms(self._header.timestamp) or 0:012x}"
            progress.in_parents_task = progress.in_task and task_id.replace("-", "") < started

    def _append_prompt(self, text: str) -> Entry:
        progress = self.progress
        if not progress.in_task:
            # Early versions have no task ids. A fork's copy is written at once, and what comes later is its own.
            age = (parse_ms(progress.last_time) or 0) - (parse_ms(self._header.timestamp) or 0)
            owner = self._header.id if progress.has_copied_header and age > _COPYING_MS else ""
            self._rescope(f"{progress.scope} {owner} {head_of(text)}")
        progress.unpaired = [said for said in progress.unpaired if said.is_prompt]
        progress.last_reply = None
        return self._append(self._prompt_kind, "u")

    def _rescope(self, seed: str) -> None:
        self.progress.scope, self.progress.counts = digest(seed), {}

    def _append_output(self, kind: Kind, series: str, is_plain_tool_turn: bool = False) -> Entry:
        """What the model wrote, unless a hand-off copied it here."""
        progress, entry = self.progress, self._append(kind, series, is_plain_tool_turn)
        progress.spare_usage = None
        if self._record.mark is None:
            entry.model, progress.unbilled = progress.full_model, len(self.entries) - 1
        return entry

    def _append(self, kind: Kind, series: str, is_plain_tool_turn: bool = False) -> Entry:
        progress = self.progress
        count = progress.counts[series] = progress.counts.get(series, 0) + 1
        is_parents = progress.in_parents_task
        if own_from := self._own_from_ordinal:
            is_parents |= (self._record.ordinal or own_from) < own_from
        entry = Entry(kind, progress.scope, series, count, self._segment, self._offset, is_parents)
        self.entries.append(entry)
        if is_plain_tool_turn and self._record.mark is None:
            entry.is_plain_tool_turn = True
        else:
            self._file.keep(self._offset, self._record)
        return entry

    def _read_from_here(self, entry: Entry) -> None:
        entry.offset = self._offset
        self._file.keep(self._offset, self._record)

    def _model_acted(self) -> None:
        progress = self.progress
        progress.has_reply = True
        if progress.unpaired and progress.unpaired[0].is_prompt:
            progress.unpaired = []

    def _prompt_said(self, text: str, on_screen: bool) -> Said:
        return Said(True, on_screen, "", head_of(text), len(text.strip()), len(self.entries))

    def _take_twin(self, said: Said) -> Said | None:
        """The message's twin. If it has none yet, it waits for one as the entry that is appended next."""
        unpaired = self.progress.unpaired
        for earlier in unpaired:
            if earlier.is_twin_of(said):
                unpaired.remove(earlier)
                return earlier
        unpaired.append(said)
        if len(unpaired) > _MAX_UNPAIRED:
            del unpaired[0]
        return None

    def _revise(self, said: Said) -> Entry | None:
        if said.index == _BEFORE_BOOKMARK:
            self.revises_earlier_turns = True
            return None
        return self.entries[said.index]


_Handlers = dict[str | None, Callable[[Outline, Payload], None]]

_EVENTS: _Handlers = {
    "item_completed": Outline._item,
    "user_message": Outline._user_message,
    "agent_message": Outline._agent_message,
    **dict.fromkeys(("task_started", "turn_started"), Outline._start_task),
    **dict.fromkeys(("task_complete", "turn_complete"), Outline._end_task),
    "thread_settings_applied": Outline._settings,
    "token_count": Outline._token_count,
    "thread_rolled_back": Outline._roll_back,
    "collab_agent_spawn_end": Outline._spawned,
}
_RESPONSE_ITEMS: _Handlers = {
    "message": Outline._message,
    "agent_message": Outline._message_between_agents,
    "reasoning": Outline._reasoning,
    **dict.fromkeys(
        ("function_call", "custom_tool_call", "local_shell_call", "web_search_call", "tool_search_call"), Outline._call
    ),
    **dict.fromkeys(("function_call_output", "custom_tool_call_output", "tool_search_output"), Outline._result),
}
_OTHERS: _Handlers = {
    "session_meta": Outline._copied_header,
    "turn_context": Outline._turn_context,
    "token_usage_record": Outline._usage_record,
    "compacted": Outline._compaction,
}
