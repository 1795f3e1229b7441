"""The first pass over a thread: which records are turns, once twins are merged and undone turns are dropped.

Codex stores most text twice, as a `response_item` for the model and as an `event_msg` for the screen, in either
order, and some turns in only one of the two.
"""

from __future__ import annotations

from sessionferry.agents.codex import prompts
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entry, Progress, Said, digest, head_of
from sessionferry.agents.codex.lineage import Header
from sessionferry.agents.codex.records import SCRIPT_TOOL, Item, Payload, Record, joined, parts_of, text_of
from sessionferry.agents.times import parse_ms
from sessionferry.model import Kind
from sessionferry.storage.decoding import BadRecord

_CALLS = frozenset({"function_call", "custom_tool_call", "local_shell_call", "web_search_call", "tool_search_call"})
_RESULTS = frozenset({"function_call_output", "custom_tool_call_output", "tool_search_output"})
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")
_UUID_LENGTH = 36
_MAX_UNPAIRED = 8
_COPYING_MS = 2000
_BEFORE_BOOKMARK = -1


class Outline:
    def __init__(self, header: Header, progress: Progress, segment: int = 0) -> None:
        self.entries: list[Entry] = []
        self.progress = progress
        self.revises_earlier_turns = False
        """Whether turns from before the bookmark have changed or gone."""
        self._header = header
        self._prompt_kind = Kind.DELEGATION if header.is_subagent else Kind.USER
        self._own_from_ordinal = header.subagent_history_start_ordinal or 0
        self._segment, self._offset = segment, 0
        self._is_parents = False
        self._tasks: set[str] = set()
        self._items: dict[str, tuple[int, ...]] = {}
        self._script: tuple[str, Entry] | None = None
        for said in filter(None, [*progress.unpaired, progress.last_reply]):
            said.index = _BEFORE_BOOKMARK

    def begin_segment(self, number: int, header: Header) -> None:
        self._segment = number
        self._items, self._script = {}, None
        progress = self.progress
        progress.unpaired = []
        progress.cwd = progress.provider = ""
        self._rescope(f"{header.id} {header.timestamp}")

    def add(self, offset: int, record: Record) -> None:
        """Raises BadRecord for a record that should be a turn and cannot be."""
        self._offset = offset
        payload = record.payload or record
        if type(record.timestamp) is str:
            self.progress.last_time = record.timestamp
        if self._own_from_ordinal:
            self._is_parents = (record.ordinal or self._own_from_ordinal) < self._own_from_ordinal
        if record.type == "event_msg":
            if payload.type != "token_count":  # One line in five.
                self._event(payload)
        elif record.type == "response_item" or record.payload is None:
            self._response_item(record, payload)
        elif record.type == "turn_context":
            self.progress.model = text_of(payload.model) or self.progress.model
        elif record.type == "compacted":
            self._compaction(payload)
        elif record.type == "session_meta":
            self._copied_header(text_of(payload.id))

    def _copied_header(self, thread_id: str) -> None:
        """A legacy fork starts with its own header and then a copy of its parent's file, header included."""
        if not (self.progress.counts or self.progress.in_task or self._segment):
            self.progress.scope = digest(thread_id)
            self.progress.has_copied_header = thread_id != self._header.id

    def _event(self, event: Payload) -> None:
        progress = self.progress
        match event.type:
            case "item_completed" if event.item:
                self._item(event.item)
            case "user_message" if not prompts.is_injected(text := text_of(event.message)):
                self._shown_prompt(text, None)
            case "agent_message":
                self._reply(text_of(event.message), "", on_screen=True)
            case "task_started" | "turn_started":
                self._start_task(text_of(event.turn_id))
            case "task_complete" | "turn_complete":
                progress.in_task = False
            case "thread_settings_applied" if event.thread_settings:
                progress.cwd = text_of(event.thread_settings.cwd) or progress.cwd
                progress.model = text_of(event.thread_settings.model) or progress.model
                progress.provider = text_of(event.thread_settings.model_provider_id)
            case "thread_rolled_back" if isinstance(event.num_turns, int):
                self._roll_back(event.num_turns)
            case "collab_agent_spawn_end":
                progress.spawned[text_of(event.call_id)] = text_of(event.new_thread_id)

    def _item(self, item: Item) -> None:
        item_id = text_of(item.id)
        if item.type == "AgentMessage":
            self._reply(joined(item.content), item_id, on_screen=True)
        elif item.type == "UserMessage":
            parts = parts_of(item.content)
            skill = next((text_of(part.name) for part in parts if part.type == "skill"), None)
            self._shown_prompt(joined(parts), skill or None)
        elif item.type in _TOOL_ITEMS:
            if item_id in self._items:
                self._items[item_id] += (self._offset,)
            elif self._script:
                self._script[1].items += (self._offset,)
        elif item.type == "SubAgentActivity" and not item_id.startswith("subagent-"):
            self.progress.spawned[item_id] = text_of(item.agent_thread_id)
        elif item.tool == "spawn_agent" and isinstance(item.receiver_thread_ids, list) and item.receiver_thread_ids:
            self.progress.spawned[item_id] = text_of(item.receiver_thread_ids[0])

    def _response_item(self, record: Record, item: Payload) -> None:
        kind = text_of(item.type)
        if kind in _CALLS:
            self._call(item)
        elif kind in _RESULTS:
            self._result(text_of(item.call_id))
        elif kind == "reasoning":
            self._append(Kind.REASONING, "r")
        elif kind == "agent_message":
            is_task = self._header.is_subagent and joined(item.content).startswith("Message Type: NEW_TASK")
            self._append(Kind.DELEGATION if is_task else Kind.INJECTED, "m")
        elif kind == "message":
            if not isinstance(item.content, list):
                raise BadRecord("a message whose content is not a list")
            if item.role == "user":
                self._sent_prompt(item, is_marked=record.mark is not None)
            elif item.role != "assistant":
                self._append(Kind.INJECTED, "i")
            elif not (record.metadata and record.metadata.compaction_output):
                self._reply(joined(item.content), text_of(item.id), on_screen=False, in_parts=len(item.content) > 1)

    def _call(self, call: Payload) -> None:
        entry = self._append(Kind.TOOL_CALL, "c")
        self._model_acted()
        call_id = text_of(call.call_id)
        self._items[call_id] = ()
        if call.name == SCRIPT_TOOL and call.type == "custom_tool_call":
            self._script = call_id, entry

    def _result(self, call_id: str) -> None:
        entry = self._append(Kind.TOOL_RESULT, "o")
        entry.items = self._items.pop(call_id, ())
        entry.subagent_id = self.progress.spawned.pop(call_id, None) or None
        if self._script and self._script[0] == call_id:
            entry.items, self._script = self._script[1].items, None

    def _sent_prompt(self, message: Payload, is_marked: bool) -> None:
        whole = joined(message.content)
        if not is_marked and (command := prompts.shell_escape(whole)):
            self._append_prompt(command)
            return
        typed = whole if is_marked else prompts.typed_text(message)
        if typed is None and prompts.is_injected(whole):
            self._injected(whole)
            return
        said = self._said(whole if typed is None else typed, "", is_prompt=True, on_screen=False)
        if twin := self._take_twin(said):
            if entry := self._revise(twin):
                entry.offset = self._offset  # Only the model's record has the images.
        elif typed is None:
            self._append(Kind.INJECTED, "u")
        else:
            self._append_prompt(typed)

    def _shown_prompt(self, text: str, skill: str | None) -> None:
        said = self._said(text, "", is_prompt=True, on_screen=True)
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
                entry.kind = Kind.INJECTED
        self._append(Kind.INJECTED, "i")

    def _reply(self, text: str, item_id: str, on_screen: bool, in_parts: bool = False) -> None:
        if not text or text.isspace():
            return
        self._model_acted()
        said = self._said(text, item_id, is_prompt=False, on_screen=on_screen)
        twin = self._take_twin(said)
        if twin is None:
            self._append(Kind.ASSISTANT, "a")
            self.progress.last_reply = said
        # The screen's text lacks a proposed plan, and has each part of a message as a message of its own.
        elif not (on_screen or in_parts) and said.length > twin.length and (entry := self._revise(twin)):
            entry.offset = self._offset

    def _compaction(self, compacted: Payload) -> None:
        summary = prompts.summary_of(compacted)
        if not summary:
            return
        # The model's answer to the request for a summary is stored as a reply too.
        reply = self.progress.last_reply
        if reply and summary[-reply.length :].startswith(reply.head) and self._revise(reply):
            del self.entries[reply.index]
        self.progress.unpaired, self.progress.last_reply = [], None
        self._append(Kind.COMPACTION, "s")

    def _roll_back(self, prompt_count: int) -> None:
        starts = [index for index, entry in enumerate(self.entries) if entry.kind in PROMPT_KINDS]
        if starts and prompt_count > 0:
            del self.entries[starts[max(0, len(starts) - prompt_count)] :]
        self.revises_earlier_turns |= len(starts) < prompt_count
        self.progress.unpaired, self.progress.last_reply = [], None

    def _start_task(self, task_id: str) -> None:
        progress = self.progress
        progress.last_reply = None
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

    def _append(self, kind: Kind, series: str) -> Entry:
        progress = self.progress
        count = progress.counts[series] = progress.counts.get(series, 0) + 1
        entry = Entry(kind, progress.scope, series, count, self._segment, self._offset)
        entry.is_parents = self._is_parents or progress.in_parents_task
        self.entries.append(entry)
        return entry

    def _model_acted(self) -> None:
        progress = self.progress
        progress.has_reply = True
        if progress.unpaired and progress.unpaired[0].is_prompt:
            progress.unpaired = []

    def _said(self, text: str, item_id: str, is_prompt: bool, on_screen: bool) -> Said:
        text = text.strip()
        return Said(is_prompt, on_screen, item_id, head_of(text), len(text), len(self.entries))

    def _take_twin(self, said: Said) -> Said | None:
        """The message's twin. If it has none yet, it waits for one as the entry that is appended next."""
        unpaired = self.progress.unpaired
        for position, earlier in enumerate(unpaired):
            if earlier.is_twin_of(said):
                return unpaired.pop(position)
        unpaired.append(said)
        del unpaired[:-_MAX_UNPAIRED]
        return None

    def _revise(self, said: Said) -> Entry | None:
        if said.index == _BEFORE_BOOKMARK:
            self.revises_earlier_turns = True
            return None
        return self.entries[said.index]
