"""Turning any agent's turns into messages that every vendor's API accepts."""

from __future__ import annotations

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import asdict, astuple, replace

from sessionferry.agents.kit.tools import KIND_OF_ACTION
from sessionferry.agents.writing import Message, Prompt, Reply, ToolUse
from sessionferry.model import (
    ASSISTANT,
    FILLER,
    INJECTED,
    REASONING,
    TOOL_CALL,
    TOOL_RESULT,
    USER,
    Delete,
    Kind,
    Move,
    ToolCall,
    Turn,
)
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.operations.handoff.lineage import is_material
from sessionferry.operations.handoff.types import Losses, LossKind

NO_RESULT = "[sessionferry: no result was recorded for this call.]"
NO_OUTPUT = "(no output)"
SAME_RESULT = "[sessionferry: part of the same patch as the call before.]"

_MAX_CALLS_IN_REPLY = 32
_LOOK_AHEAD = 200
"""Messages to hold back while a call waits for its result."""

_PLAIN_NAMES: dict[type, str] = {Delete: "delete_file", Move: "move_file"}
"""Few agents have tools for these, so they travel as visible calls that say what was done."""
_UNANSWERED = Turn(TOOL_RESULT, "")


class MessageBuilder:
    """Pairs calls with results and drops what cannot travel. Turns come in with their identity as `origin`."""

    def __init__(self, losses: Losses, attachments: Attachments, is_source_live: Callable[[], bool]) -> None:
        self.postponed: set[str | None] = set()
        """Identities of a step that the source agent is still in."""
        self._losses = losses
        self._attachments = attachments
        self._is_source_live = is_source_live
        self._queue: deque[Message] = deque()
        self._waiting: dict[str, list[ToolUse]] = {}
        self._open: Reply | None = None

    def build(self, turns: Iterable[Turn]) -> Iterator[Message]:
        for turn in turns:
            self._take(turn)
            while len(self._queue) > 1 and (_is_answered(self._queue[0]) or len(self._queue) > _LOOK_AHEAD):
                yield self._closed(self._queue.popleft())
        self._postpone_running_calls()
        yield from map(self._closed, self._queue)

    def _take(self, turn: Turn) -> None:
        if turn.kind is REASONING:
            self._losses[LossKind.REASONING] += 1
        elif turn.kind is INJECTED and not is_material(turn):
            self._losses[LossKind.INJECTED] += 1
        elif turn.is_local:  # A command, or the turn of a subagent that is stored inline and counts by its task.
            self._losses[LossKind.AGENT_COMMAND] += turn.kind is USER
            self._losses[LossKind.SUBAGENT] += turn.kind is Kind.DELEGATION
        elif turn.kind is TOOL_CALL:
            self._take_call(turn)
        else:
            self._take_words(self._attachments.screened(turn) if turn.images else turn)

    def _take_words(self, turn: Turn) -> None:
        if turn.kind is TOOL_RESULT:
            self._take_result(turn)
        elif turn.kind is ASSISTANT and turn.text.strip():
            self._open = Reply(turn)
            self._queue.append(self._open)
        elif turn.text.strip() or turn.images:
            self._open = None
            self._queue.append(Prompt(turn))

    def _take_call(self, turn: Turn) -> None:
        if self._open is None or len(self._open.uses) >= _MAX_CALLS_IN_REPLY:
            self._open = Reply()
            self._queue.append(self._open)
        use = ToolUse(turn, _UNANSWERED)
        # Some local models give every call the same id: a result then answers the latest step.
        same_step = [each for each in self._waiting.get(turn.call_id, []) if any(each is x for x in self._open.uses)]
        self._waiting[turn.call_id] = [*same_step, use]
        self._open.uses.append(use)

    def _take_result(self, turn: Turn) -> None:
        waiting = self._waiting.get(turn.call_id)
        if not waiting:
            self._losses[LossKind.ORPHAN_RESULT] += 1
            return
        waiting.pop(0).result = turn
        if not waiting:
            del self._waiting[turn.call_id]
        if self._open and self._open.uses and _is_answered(self._open):
            self._open = None

    def _postpone_running_calls(self) -> None:
        last = self._queue[-1] if self._queue else None
        if isinstance(last, Reply) and not _is_answered(last) and self._is_source_live():
            self._losses[LossKind.UNFINISHED_CALL] += len(last.uses)
            self.postponed = {turn.origin for use in last.uses for turn in (use.call, use.result)}
            last.uses = []
            if last.text is None:
                self._queue.pop()

    def _closed(self, message: Message) -> Message:
        for use in message.uses if isinstance(message, Reply) else ():
            if use.result is _UNANSWERED:
                use.result = Turn(TOOL_RESULT, "", NO_RESULT, failed=True, origin=FILLER)
                if any(use is each for each in self._waiting.get(use.call.call_id, ())):
                    del self._waiting[use.call.call_id]
        return message


def _is_answered(message: Message) -> bool:
    return isinstance(message, Prompt) or all(use.result is not _UNANSWERED for use in message.uses)


class Finisher:
    """Makes the messages that do travel legal: ids, names, times, and one action to a call."""

    def __init__(self, losses: Losses, first_ms: int, now_ms: int) -> None:
        self._losses = losses
        self._latest_ms = now_ms - 1
        self._time_ms = min(first_ms, self._latest_ms)
        self._calls = 0

    def finish(self, message: Message) -> Message:
        finished: Message
        if isinstance(message, Prompt):
            finished = Prompt(_plain(message.turn))
        else:
            text = message.text and _plain(message.text)
            finished = Reply(text, [part for use in message.uses for part in self._uses(use)])
        for turn in finished.turns():
            self._time_ms = turn.time_ms = min(max(turn.time_ms or 0, self._time_ms), self._latest_ms)
        return finished

    def _uses(self, use: ToolUse) -> Iterator[ToolUse]:
        call = use.call.call or ToolCall("tool", {})
        self._losses[LossKind.MISSING_RESULT] += use.result.origin == FILLER and use.call.origin != FILLER
        self._losses[LossKind.SUBAGENT] += bool(use.call.subagent_id or use.result.subagent_id)
        self._losses[LossKind.TOOL_OPTIONS] += _has_more_than_its_action(call)
        result = _plain(use.result)
        # The parts of a split patch share its identity, so they count as the one turn that they were.
        for number, part in enumerate(_parts(call)):
            self._calls += 1
            call_id = "call_" + hashlib.sha256(f"{use.call.origin} {self._calls}".encode()).hexdigest()[:24]
            yield ToolUse(
                replace(_plain(use.call), call=part, call_id=call_id, text=""),
                replace(result, call_id=call_id, text=SAME_RESULT, images=())
                if number
                else replace(result, call_id=call_id, text=result.text or NO_OUTPUT),
            )


def _plain(turn: Turn) -> Turn:
    text = turn.text if turn.text.strip() else ""
    return replace(turn, text=text, raw_text=None, skill=None, subagent_id=None, usage=None)


def _parts(call: ToolCall) -> list[ToolCall]:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "tool"
    if len(call.actions) <= 1:
        actions = tuple(each for each in call.actions if type(each) not in _PLAIN_NAMES)
        return [replace(call, name=name, actions=actions)]
    return [
        ToolCall(
            _PLAIN_NAMES.get(type(each), name),
            asdict(each),
            KIND_OF_ACTION[type(each)],
            () if type(each) in _PLAIN_NAMES else (each,),
        )
        for each in call.actions
    ]


def _has_more_than_its_action(call: ToolCall) -> bool:
    if len(call.actions) != 1:
        return False
    return sum(map(bool, call.input.values())) > sum(map(bool, astuple(call.actions[0])))
