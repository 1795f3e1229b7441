"""Reading the retired Kimi CLI: `wire.jsonl` has all that was shown, and `context.jsonl` only what the model gets."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import md5
from itertools import islice
from typing import Any

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kimi.messages import Json, TurnMaker, parts_of
from sessionferry.agents.kimi.records import added, state_of, usage_in
from sessionferry.agents.kimi.retired_store import CONTEXT, OLD_STATE, WORKSPACES, place_of
from sessionferry.agents.kimi.store import SESSIONS, parent_of
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import ASSISTANT, COMPACTION, INJECTED, REASONING, USER, Info, Source, Turn
from sessionferry.storage.decoding import ANY, Damage, Decoder, dig, list_at, table_at, text_at
from sessionferry.storage.jsonl import RecordFile

_RECORD: Decoder[Json] = Decoder(dict[str, Any])
_TOKENS = ("input_other", "output", "input_cache_read", "input_cache_creation")
_COMMAND = re.compile(r"/(?:(?:skill|flow):(\S+)|(compact|clear|reset|yolo|afk|plan|add-dir|export|import)(?!\S))")


class Transcript(Conversation):
    def __init__(self, source: Source) -> None:
        self.damage = Damage()
        self._source, self._parent_id = source, parent_of(source.id)
        self._context_path = os.path.join(os.path.dirname(source.path), CONTEXT)
        self._has_events, self._compactions, last_ms = False, 0, None
        for record in self._records(source.path):
            self._has_events |= text_at(record, "message", "type") == "TurnBegin"
            self._compactions += text_at(record, "message", "type") == "CompactionEnd"
            last_ms = _time_ms(record) or last_ms
        place = place_of(source)
        state = state_of(place) if not self._parent_id else {}
        older = ANY.read_or(os.path.join(place, OLD_STATE)) if not self._parent_id else None
        title = text_at(state, "custom_title") or text_at(older, "title").removeprefix("Untitled")
        self.info = Info(
            workspace=self._workspace(place),
            workspace_source="store-db",
            title=title or None,
            title_source="ai-title" if state.get("title_generated") else "custom-title",
            updated_ms=last_ms or os.stat(source.path).st_mtime_ns // 1_000_000,
            parent_id=self._parent_id,
            is_subagent=bool(self._parent_id),
            is_archived=state.get("archived") is True,
        )

    def history(self) -> Iterator[Turn]:
        if self._has_events:
            return self._shown()
        is_context = os.path.basename(self._source.path) != "wire.jsonl"
        return self._sent(self._source.path if is_context else self._context_path)

    def context(self) -> Iterator[Turn]:
        """A compaction keeps the last prompt, and `/clear` nothing."""
        start, prompt, kept = 0, -1, -1
        for at, turn in enumerate(self.history()):
            if turn.kind is COMPACTION:
                start, kept = at, prompt
            elif turn.is_local and turn.text.startswith(("/clear", "/reset")):
                start, prompt, kept = at, -1, -1
            elif turn.kind is USER and not turn.is_local:
                prompt = at
        yield from islice(self.history(), start, start + 1)
        yield from (turn for at, turn in enumerate(self.history()) if at > start or at == kept)

    def _records(self, path: str) -> Iterator[Json]:
        return (record for _, record in RecordFile(path, _RECORD, self.damage).scan())

    def _maker(self) -> TurnMaker:
        return TurnMaker(self._source.path, self._parent_id or self._source.id, bool(self._parent_id))

    def _sent(self, path: str) -> Iterator[Turn]:
        maker = self._maker()
        for number, record in enumerate(self._records(path) if os.path.isfile(path) else ()):
            if record.get("role") in ("user", "assistant", "tool"):
                for position, turn in enumerate(maker.of_message(record)):
                    turn.id = f"{self._source.id}-{number}.{position}"
                    yield turn

    def _shown(self) -> Iterator[Turn]:
        """A step's usage comes after its content, so its turns wait until the next one begins."""
        events, seen, step = _Events(self._maker()), Counter[int | None](), list[Turn]()
        compactions = 0
        for kind, payload, time_ms in _joined(self._records(self._source.path)):
            if kind in ("StepBegin", "TurnBegin"):
                yield from step
                step = []
            turns = events.turns(kind, payload)
            if kind == "CompactionEnd" and (compactions := compactions + 1) == self._compactions:
                turns = [turn for turn in islice(self._sent(self._context_path), 1) if turn.kind is COMPACTION]
            if kind == "StatusUpdate" and (usage := usage_in(payload.get("token_usage"), *_TOKENS)):
                written = (turn for turn in step if turn.call or turn.kind in (ASSISTANT, REASONING))
                if (first := next(written, None)) is None:
                    turns = [first := Turn(REASONING, "")]
                first.usage = added(first.usage, usage)
            for turn in turns:
                seen[time_ms] += 1  # A fork keeps the times.
                turn.id = f"{self._source.id if self._parent_id or not time_ms else 'cli'}-{time_ms}-{seen[time_ms]}"
                turn.time_ms = time_ms
                step.append(turn)
        yield from step

    def _workspace(self, place: str) -> str:
        """Its folder is named by a hash, which the list of workspaces or else the system prompt explains."""
        hashed, root = os.path.basename(os.path.dirname(place)), os.path.dirname(os.path.dirname(place))
        listed = ANY.read_or(os.path.join(root.removesuffix(SESSIONS), WORKSPACES))

        def candidates() -> Iterator[str]:
            yield from (text_at(each, "path") for each in list_at(listed, "work_dirs"))
            if os.path.isfile(context := os.path.join(place, CONTEXT)):
                for record in islice(self._records(context), 1):
                    yield from re.findall(r"working directory is `([^`]+)`", text_at(record, "content"))

        digests = ((path, md5(path.encode(), usedforsecurity=False).hexdigest()) for path in candidates())
        return next((path for path, digest in digests if hashed.endswith(digest)), "")


class _Events:
    def __init__(self, maker: TurnMaker) -> None:
        self._maker = maker
        self._is_command = False
        self._open_calls: dict[str, Turn] = {}

    def turns(self, kind: str, payload: Json) -> list[Turn]:
        if kind in ("TurnBegin", "SteerInput"):
            return self._prompt(payload.get("user_input"))
        if kind == "ContentPart":
            said = self._maker.of_part(payload)
            return [Turn(INJECTED, "", turn.text) for turn in said] if self._is_command else said
        if kind == "ToolCall":
            turns = self._maker.of_message({"role": "assistant", "tool_calls": [payload]})
            self._open_calls[turns[0].call_id] = turns[0]
            return turns
        if kind == "ToolResult":
            value, call_id = payload.get("return_value"), text_at(payload, "tool_call_id")
            is_error, output = dig(value, "is_error") is True, parts_of(dig(value, "output") or None)
            remark = parts_of(text_at(value, "message")) if is_error or not output else []
            self._open_calls.pop(call_id, None)
            return self._maker.of_result(call_id, remark + output, is_error)
        # The versions that name the call so record what a subagent used in its parent alone.
        if kind == "SubagentEvent" and (call := self._open_calls.get(text_at(payload, "task_tool_call_id"))):
            call.usage = added(call.usage, usage_in(dig(payload, "event", "payload", "token_usage"), *_TOKENS))
        return []

    def _prompt(self, content: object) -> list[Turn]:
        turns = self._maker.of_message({"role": "user", "content": content})
        command = _COMMAND.match(turns[0].text) if turns and turns[0].kind is USER else None
        self._is_command = bool(command and command[2])
        if command:
            turns[0].skill, turns[0].is_local = command[1], self._is_command
        return turns


def _joined(records: Iterator[Json]) -> Iterator[tuple[str, Json, int | None]]:
    """Each event's type, payload and time. The arguments of a call can follow it in pieces."""
    waiting: list[tuple[str, Json, int | None]] = []
    for record in records:
        kind, payload = text_at(record, "message", "type"), table_at(record, "message", "payload")
        if kind == "ToolCallPart" and waiting:
            function = table_at(waiting[0][1], "function")
            function["arguments"] = text_at(function, "arguments") + text_at(payload, "arguments_part")
            continue
        if kind in ("ToolCall", "StatusUpdate", "StepBegin", "TurnBegin"):
            yield from waiting
            waiting = []
        if waiting or kind == "ToolCall":  # An earlier call's result can come between the pieces.
            waiting.append((kind, payload, _time_ms(record)))
        else:
            yield kind, payload, _time_ms(record)
    yield from waiting


def _time_ms(record: Json) -> int | None:
    seconds = record.get("timestamp")
    return parse_ms(seconds * 1000) if isinstance(seconds, int | float) else None
