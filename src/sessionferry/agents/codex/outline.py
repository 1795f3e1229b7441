"""The first pass over a thread: which records are turns, once twins are merged and undone turns are dropped.

Codex stores most text twice, as a `response_item` for the model and as an `event_msg` for the screen, in either
order, and some turns in only one of the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec import Raw

from sessionferry.agents.codex import imported, prompts
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entries, Entry, Import, Progress, Said, digest, head_of
from sessionferry.agents.codex.records import (
    TOKEN_COUNT,
    TOKENS,
    Header,
    Item,
    Payload,
    Record,
    Tokens,
    joined,
    parts_of,
)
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
from sessionferry.storage.decoding import ANY, Damage, number_at, text_at
from sessionferry.storage.jsonl import RecordFile

_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")
_UUID_LENGTH = 36
_MAX_UNPAIRED = 8
_COPYING_MS = 2000
_BEFORE_BOOKMARK = -1


class Outline:
    """Takes in a thread's records in order, and keeps an entry for each turn."""

    _file: RecordFile[Record]
    _record: Record
    """The one being taken in, which lies at `_offset`."""

    def __init__(self, header: Header, progress: Progress, damage: Damage, segment: int = 0) -> None:
        self.entries = Entries()
        self.undone: list[Entry] = []
        self.progress = progress
        self.revises_earlier_turns = False
        """Whether turns from before the bookmark have changed or gone."""
        self.has_other_context = header.is_subagent
        """Whether the model may get more or less than the history."""
        self._header = header
        self._damage = damage
        self._prompt_kind = DELEGATION if header.is_subagent else USER
        self._own_from_ordinal = header.subagent_history_start_ordinal or 0
        self._segment, self._offset = segment, 0
        self._tasks: set[str] = set()
        self._script_index: int | None = None
        for said in filter(None, [*progress.unpaired, progress.last_reply]):
            said.index = _BEFORE_BOOKMARK
        if progress.unbilled is not None:
            progress.unbilled = _BEFORE_BOOKMARK

    def begin_segment(self, number: int, header: Header) -> None:
        self._segment = number
        self._forget_calls()
        progress = self.progress
        progress.unpaired, progress.unbilled, progress.cwd, progress.in_review = [], None, "", False
        self._set_model(header.model_provider, "")
        if number:
            self._rescope(f"{header.id} {header.timestamp}")

    def _forget_calls(self) -> None:
        progress = self.progress
        progress.running, progress.failed, progress.script, self._script_index = {}, set(), None, None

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
        if not prompts.is_injected(text := text_at(event.message), is_shown=True):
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
            self._tool_ended(item_id, item.status)
        elif item.type == "EnteredReviewMode":
            self._start_review(item)
        elif item.type == "ExitedReviewMode":
            self._end_review(event)
        elif item.type == "SubAgentActivity" and not item_id.startswith("subagent-"):
            self.progress.spawned[item_id] = text_at(item.agent_thread_id)
        elif item.tool == "spawn_agent" and isinstance(item.receiver_thread_ids, list) and item.receiver_thread_ids:
            self.progress.spawned[item_id] = text_at(item.receiver_thread_ids[0])

    def _tool_event(self, event: Payload) -> None:
        self._tool_ended(text_at(event.call_id), event.status)

    def _tool_ended(self, call_id: str, status: object) -> None:
        progress = self.progress
        if call_id not in progress.running:
            if progress.script is None:
                return
            call_id = progress.script
        progress.running[call_id] += (self._offset,)
        if status in ("failed", "declined"):
            progress.failed.add(call_id)
        if call_id == progress.script and self._script_index is not None:
            self.entries[self._script_index].items = progress.running[call_id]

    def _start_review(self, event: Payload | Item) -> None:
        """What the screen has as prompts until the review ends is Codex's order to the reviewer."""
        self._append_typed(f"/review {text_at(event.user_facing_hint)}".rstrip()).starts_turn = True
        self.progress.in_review = True

    def _end_review(self, _: Payload) -> None:
        self.progress.in_review = False

    def _goal_event(self, event: Payload) -> None:
        self._set_goal(text_at(event.goal, "objective"), is_typed=event.goal_task is None)

    def _set_goal(self, objective: str, is_typed: bool) -> None:
        """A goal is told again whenever its status changes, and the model can set one too."""
        if objective and digest(objective) != self.progress.goal_digest:
            self.progress.goal_digest = digest(objective)
            if is_typed:
                self._append_typed(f"/goal {objective}")

    def _named(self, event: Payload) -> None:
        self.progress.title = text_at(event.thread_name) or self.progress.title

    def _reasoning(self, _: Payload) -> None:
        self._append(REASONING, "r").model = self.progress.full_model

    def _message_between_agents(self, message: Payload) -> None:
        is_task = self._header.is_subagent and joined(message.content).startswith("Message Type: NEW_TASK")
        self._append(DELEGATION if is_task else INJECTED, "m").starts_turn = is_task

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
        self._append_output(
            TOOL_CALL, "c", not TOOLS.may_load_skill("", bytes(call.arguments or call.input or call.action))
        )
        self._model_acted()
        call_id = text_at(call.call_id)
        self.progress.running[call_id] = ()
        if call.is_script:
            self.progress.script, self._script_index = call_id, len(self.entries) - 1
        elif call.name == "request_user_input" and self._record.mark is None:
            self.progress.offered_answers[call_id] = prompts.offered_answers(_json_in(call.arguments))

    def _result(self, result: Payload) -> None:
        call_id = text_at(result.call_id)
        entry = self._append(TOOL_RESULT, "o", is_plain_tool_turn=True)
        progress = self.progress
        entry.items = progress.running.pop(call_id, ())
        if progress.spawned:
            entry.subagent_id = progress.spawned.pop(call_id, None) or None
        if call_id == progress.script:
            entry.is_script, progress.script = True, None
        if call_id in progress.failed:
            entry.has_failed_item = True
            progress.failed.remove(call_id)
        offered = self.progress.offered_answers.pop(call_id, None)
        if offered is not None and (answers := prompts.typed_answers(_json_in(result.output), offered)):
            self._append_typed(answers)

    def _sent_prompt(self, message: Payload, is_marked: bool) -> None:
        whole = joined(message.content)
        if not is_marked and (command := prompts.shell_escape(whole)):
            self._append_prompt(command).starts_turn = False
            return
        typed = whole if is_marked else prompts.typed_text(message)
        if typed is None and prompts.is_injected(whole, is_shown=True):
            self._injected(whole)
            return
        self.progress.in_review &= typed is None
        said = self._prompt_said(whole if typed is None else typed, on_screen=False)
        if twin := self._take_twin(said):
            if entry := self._revise(twin):
                self._read_from_here(entry)  # Only the model's record has the images.
        elif typed is None:
            self._append(INJECTED, "u")
        else:
            self._append_prompt(typed)

    def _shown_prompt(self, text: str, skill: str | None) -> None:
        if self.progress.in_review:
            self._append(INJECTED, "v")
            return
        twin = self._take_twin(self._prompt_said(text, on_screen=True))
        if entry := self._revise(twin) if twin else self._append_prompt(text):
            if not entry.starts_turn:
                entry.kind, entry.starts_turn = self._author_of(text), True
            entry.skill, entry.is_shown = skill, True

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
                entry.kind, entry.starts_turn = INJECTED, False
        self._append(INJECTED, "i")
        self._set_goal(prompts.goal_in(text), is_typed=True)

    def _reply(self, text: str, item_id: str, on_screen: bool, in_parts: bool = False) -> None:
        if not (text := text.strip()):
            return
        self._model_acted()
        said = Said(False, on_screen, item_id, head_of(text), len(text), len(self.entries))
        twin = self._take_twin(said)
        if twin is None:
            entry = self._append_output(ASSISTANT, "a")
            if entry.imported:
                self._sort_imported_reply(entry, entry.imported, text)
            self.progress.last_reply = said
        # The screen's text lacks a proposed plan, and has each part of a message as a message of its own.
        elif not (on_screen or in_parts) and said.length > twin.length and (shorter := self._revise(twin)):
            self._read_from_here(shorter)

    def _sort_imported_reply(self, entry: Entry, task: Import, text: str) -> None:
        """The importer keeps no call ids, but a task's results come in the order of its calls."""
        entry.kind, counts = imported.kind_of(text), self.progress.counts
        counts[entry.kind] = counts.get(entry.kind, 0) + 1
        entry.imported = Import(task.time_ms, f"{entry.scope}-{counts[entry.kind]}")

    def _compaction(self, compacted: Payload) -> None:
        summary = prompts.summary_of(compacted)
        if not summary:
            return
        # The model's answer to the request for a summary is stored as a reply too.
        progress = self.progress
        reply, usage = progress.last_reply, progress.spare_usage
        if reply and summary[-reply.length :].startswith(reply.head) and self._revise(reply):
            usage, self._script_index = self.entries.pop(reply.index).usage, None
        progress.unpaired, progress.last_reply, self.has_other_context = [], None, True
        self._append_output(COMPACTION, "s").usage = usage
        progress.unbilled = None

    def _roll_back(self, event: Payload) -> None:
        count, progress, cut = number_at(event.num_turns), self.progress, len(self.entries)
        for index in reversed(range(cut)):
            if count <= 0:
                break
            if self.entries[index].starts_turn:
                count, cut = count - 1, index
        self.undone += self.entries.take_from(cut)
        self.revises_earlier_turns |= count > 0
        progress.unpaired, progress.last_reply, progress.unbilled = [], None, None
        self._forget_calls()

    def _end_task(self, _: Payload) -> None:
        self.progress.in_task = self.progress.in_review = False
        self.progress.imported_task = None

    def _start_task(self, event: Payload) -> None:
        progress, task_id = self.progress, text_at(event.turn_id)
        progress.last_reply = progress.unbilled = progress.spare_usage = None
        progress.imported_task = (
            Import(number_at(event.started_at) * 1000) if task_id.startswith(imported.TASK_PREFIX) else None
        )
        progress.in_task = len(task_id) >= _UUID_LENGTH and task_id not in self._tasks
        if progress.in_task:
            self._tasks.add(task_id)
            self._forget_calls()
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
        entry = self._append(self._author_of(text), "u")
        entry.starts_turn = True
        return entry

    def _author_of(self, text: str) -> Kind:
        progress = self.progress
        share = prompts.share_of(text, progress.imported_task is not None)
        if not (progress.has_prompt or progress.title):
            progress.title = prompts.plan_heading(share.text)
        progress.has_prompt = True
        return self._prompt_kind if share.kind is USER or self._record.mark is not None else share.kind

    def _append_typed(self, text: str) -> Entry:
        entry = self._append(self._prompt_kind, "t")
        entry.text = text
        return entry

    def _rescope(self, seed: str) -> None:
        self.progress.scope, self.progress.counts = digest(seed), {}

    def _append_output(self, kind: Kind, series: str, is_plain_tool_turn: bool = False) -> Entry:
        """What the model wrote, unless a hand-off copied it here."""
        progress, entry = self.progress, self._append(kind, series, is_plain_tool_turn)
        progress.spare_usage = None
        if self._record.mark is None and not entry.imported:
            entry.model, progress.unbilled = progress.full_model, len(self.entries) - 1
        return entry

    def _append(self, kind: Kind, series: str, is_plain_tool_turn: bool = False) -> Entry:
        progress = self.progress
        count = progress.counts[series] = progress.counts.get(series, 0) + 1
        is_parents = progress.in_parents_task
        if own_from := self._own_from_ordinal:
            is_parents |= (self._record.ordinal or own_from) < own_from
        entry = Entry(kind, progress.scope, series, count, self._segment, self._offset, is_parents)
        entry.imported = progress.imported_task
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


def _json_in(string: Raw) -> object:
    return ANY.decode_or(text_at(ANY.decode_or(string)))


_Handlers = dict[str | None, Callable[[Outline, Payload], None]]

_EVENTS: _Handlers = {
    "item_completed": Outline._item,
    "user_message": Outline._user_message,
    "agent_message": Outline._agent_message,
    **dict.fromkeys(("task_started", "turn_started"), Outline._start_task),
    **dict.fromkeys(("task_complete", "turn_complete"), Outline._end_task),
    "thread_settings_applied": Outline._settings,
    **dict.fromkeys(("exec_command_end", "patch_apply_end"), Outline._tool_event),
    "entered_review_mode": Outline._start_review,
    **dict.fromkeys(("exited_review_mode", "turn_aborted"), Outline._end_review),
    "thread_goal_updated": Outline._goal_event,
    "thread_name_updated": Outline._named,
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
