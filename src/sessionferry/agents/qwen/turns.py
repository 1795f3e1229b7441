"""Making turns of records, with their true authors."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.kit.genai import Part
from sessionferry.agents.kit.prompts import Wrappers
from sessionferry.agents.kit.spills import spilled
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.qwen import store
from sessionferry.agents.qwen.records import TOOLS, Record
from sessionferry.model import (
    ASSISTANT,
    COMPACTION,
    DELEGATION,
    INJECTED,
    REASONING,
    USER,
    Material,
    Source,
    Turn,
    Usage,
)
from sessionferry.storage.decoding import ANY, list_at, number_at, text_at

_WRAPPERS = Wrappers(tags="system-reminder", starts=("System: Please continue.", "[Function Response: "))
_HOOK_CONTEXT = "<qwen:user-prompt-submit-context>"
_TYPED = (None, "mid_turn_user_message", "realtime_message")
_MATERIAL = {"notification": Material.REPORT, "cron": Material.COMMAND, "goal_runtime": Material.COMMAND}
_RESUME = "\n\nResume the prior task using the summary above."
_SPILLED = re.compile(
    r"(?:Tool output was too large and has been truncated\.|<persisted-output>)\n"
    r"[^\n]*saved to: [^\n]*[\\/]([0-9a-f]{64})[\\/]((?:tool-results[\\/])?[\w.-]+)\n"
)


class Turns:
    """One pass over a transcript's records."""

    def __init__(self, source: Source, workspace: str, model: str | None, subagents: Mapping[str, str]) -> None:
        """`model` is for records that name none. `subagents` has their ids by the calls that started them."""
        self._source, self._workspace, self._model, self._subagents = source, workspace, model, subagents
        self._questions: dict[str, list[Any]] = {}

    def of(self, record: Record, typed: str | None) -> list[Turn]:
        """`typed` is the command of which a prompt is the expansion. Raises BadRecord."""
        parts = genai.parts_of(record.message.parts) if record.message else []
        match record.type:
            case "user":
                turns = _prompt(record, parts, typed)
            case "assistant":
                turns = self._reply(record, parts)
            case "tool_result":
                turns = [turn for result in genai.results_in(parts) for turn in self._result(record, *result)]
            case _:
                turns = _of_system(record)
        time_ms = parse_ms(record.timestamp)
        for at, turn in enumerate(turns):
            turn.id, turn.time_ms = f"{record.uuid}.{at}" if at else record.uuid, time_ms
        return turns

    def _reply(self, record: Record, parts: list[Part]) -> list[Turn]:
        turns = [Turn(REASONING, "", thought)] if (thought := genai.thoughts_of(parts)).strip() else []
        if (text := genai.text_of(parts)).strip():
            turns.append(provenance.restore(Turn(ASSISTANT, "", text), record.mark))
        marks = dict(enumerate(list_at(record.call_marks)))
        for at, call in enumerate(part.function_call for part in parts if part.function_call):
            turn = TOOLS.turn(TOOLS.call(call.name or "", call.args), call.id or "")
            turn.subagent_id = self._subagents.get(turn.call_id)
            if call.name == "ask_user_question":
                self._questions[turn.call_id] = list_at(call.args, "questions")
            turns.append(provenance.restore(turn, marks.get(at)))
        if isinstance(usage := ANY.decode_or(record.usage_metadata), dict):
            turns = turns or [Turn(REASONING, "")]
            turns[-1].usage = _usage(usage)
        for turn in turns:
            turn.model = text_at(record.model) or self._model
        return turns

    def _result(self, record: Record, response: genai.FunctionResponse, attached: list[Part]) -> list[Turn]:
        """With what the person typed in answer to the call."""
        result = genai.result_turn(response, attached)
        if record.mark is not None:
            return [provenance.restore(result, record.mark)]
        result.failed |= bool(record.tool_call_result and record.tool_call_result.status in ("error", "cancelled"))
        result.subagent_id = self._subagents.get(result.call_id)
        if (cited := _SPILLED.match(result.text)) and (whole := self._whole_output(*cited.groups())):
            result.text, result.raw_text = whole, result.text
        if response.name == genai.SHELL_TOOL:
            genai.unframe_shell_output(result)
        if not (questions := self._questions.get(result.call_id)):
            return [result]
        headed = {text_at(each, "header") or f"Question {at}": each for at, each in enumerate(questions, 1)}
        _, *found = re.split(rf"(?m)^\*\*({'|'.join(map(re.escape, headed))})\*\*: ", result.text)
        answers = ((headed[header], answer.strip()) for header, answer in zip(found[::2], found[1::2], strict=True))
        return [result, *genai.typed_answers(result, answers)]

    def _whole_output(self, scratch_name: str, name: str) -> str | None:
        """The folder that the record names has moved if the workspace has."""
        now, names = store.scratch_folder(self._source.root, self._workspace), re.split(r"[\\/]", name)
        return spilled(now, *names) or spilled(os.path.dirname(now), scratch_name, *names)


def _prompt(record: Record, parts: list[Part], typed: str | None) -> list[Turn]:
    if record.mark is not None:
        return [provenance.restore(Turn(USER, "", genai.text_of(parts), images=genai.images_of(parts)), record.mark)]
    if record.subtype not in _TYPED:
        return [Turn(INJECTED, "", genai.text_of(parts, "\n"), material=_MATERIAL.get(record.subtype or ""))]
    shown = text_at(ANY.decode_or(record.system_payload), "displayText")
    parts = [part for part in parts if not (part.text or "").lstrip().startswith(_HOOK_CONTEXT)]
    turns = genai.prompt_turns(parts, _WRAPPERS, typed or shown or None)
    if record.is_sidechain and turns and turns[0].kind is USER:
        is_report = record.external_input_kind == "notification"
        turns[0].kind, turns[0].material = (INJECTED, Material.REPORT) if is_report else (DELEGATION, None)
    return turns


def _of_system(record: Record) -> list[Turn]:
    if record.subtype == "chat_compression" and (summary := summary_in(compressed_history(record))):
        return [Turn(COMPACTION, "", summary)]
    if record.subtype == "slash_command" and (command := command_in(record)):
        return [Turn(USER, "", command, skill=command.split()[0].lstrip("/"), is_local=True)]
    return []


def command_in(record: Record) -> str:
    payload = ANY.decode_or(record.system_payload)
    return text_at(payload, "rawCommand").strip() if text_at(payload, "phase") == "invocation" else ""


def compressed_history(record: Record) -> list[Any]:
    return list_at(ANY.decode_or(record.system_payload), "compressedHistory")


def summary_in(history: list[Any]) -> str:
    """Empty if only old output was cleared, as `/compress-fast` does."""
    texts = ["".join(text_at(part, "text") for part in list_at(content, "parts")[:1]) for content in history[:2]]
    return texts[0].partition(_RESUME)[0] if texts[1:] == [genai.SUMMARY_RECEIVED] else ""


def _usage(usage: object) -> Usage:
    """Some providers count reasoning among the output and others beside it, but the total always has it once."""
    prompt, cached = number_at(usage, "promptTokenCount"), number_at(usage, "cachedContentTokenCount")
    said = number_at(usage, "candidatesTokenCount")
    output = min(said + number_at(usage, "thoughtsTokenCount"), number_at(usage, "totalTokenCount") - prompt)
    return Usage(max(0, prompt - cached), max(said, output), cached)
