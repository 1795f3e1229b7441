"""Replaying events as turns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from msgspec.structs import replace

from sessionferry.agents.copilot import prompts
from sessionferry.agents.copilot.records import ALL_FILE_TOOLS, TOOLS, Event
from sessionferry.agents.copilot.usage import Totals, usage_of
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import Image, Kind, Material, ToolCall, Turn
from sessionferry.storage.decoding import list_at, number_at, table_at, text_at

Data = dict[str, Any]

_EXIT_STATUS = re.compile(r"<[^<>\n]* with exit code (-?\d+)>\s*\Z")


class Replay:
    """One pass over a conversation. `asset` gives the base64 of an image by its id."""

    def __init__(self, asset: Callable[[str], str]) -> None:
        self._asset = asset
        self._models: dict[str | None, str] = {}
        """The latest of each subagent, and under None the conversation's own."""
        self._calls: dict[str, ToolCall] = {}
        """Those that wait for their results."""
        self._skills: dict[str, str] = {}
        self._receipts: dict[str | None, Turn] = {}
        """By subagent: a request's usage, which is recorded ahead of its reply."""
        self._totals = Totals()
        self._event = Event("")
        self._subagent: str | None = None

    def turns_in(self, event: Event, key: str, model: str | None) -> list[Turn]:
        """`model` is that of a reply which names none. Raises BadRecord."""
        self._event, data = event, event.fields()
        self._subagent = event.agent_id or text_at(data, "parentToolCallId") or None
        if model:
            data["model"] = model
        turns, marks = list(self.HANDLERS[event.type](self, data)), iter(event.marks or ())
        for number, turn in enumerate(turns):
            turn.id = turn.id or (f"{key}.{number}" if number else key)
            turn.time_ms = turn.time_ms or parse_ms(event.timestamp)
            if self._subagent:
                turn.is_local, turn.material = True, None
            provenance.restore(turn, next(marks, None))
        return turns

    def unclaimed_usage(self) -> list[Turn]:
        return list(self._receipts.values())

    @property
    def _model(self) -> str | None:
        return self._models.get(self._subagent) or self._models.get(None)

    def _prompt(self, data: Data) -> Iterator[Turn]:
        if self._event.agent_id and text_at(data, "source").startswith("agent-"):
            yield Turn(Kind.DELEGATION, "", text_at(data, "content"))
            return
        is_copy = any(self._event.marks or ())
        for turn in [Turn(Kind.USER, "", text_at(data, "content"))] if is_copy else prompts.turns_of_message(data):
            if turn.kind is Kind.USER:
                turn.images = self._images(list_at(data, "attachments"))
                turn.kind = Kind.DELEGATION if self._event.agent_id else Kind.USER
            yield turn

    def _reply(self, data: Data) -> Iterator[Turn]:
        said = ((Kind.REASONING, text_at(data, "reasoningText")), (Kind.ASSISTANT, text_at(data, "content")))
        turns = [Turn(kind, "", text) for kind, text in said if text.strip()]
        turns += [self._call(each, "name") for each in list_at(data, "toolRequests") if isinstance(each, dict)]
        if any(self._event.marks or ()):
            return iter(turns)
        self._model_chosen(data)
        self._totals.add_reply(number_at(data, "outputTokens"))
        receipt = self._receipts.pop(self._event.agent_id, None)
        # A reply that comes in several messages has its one receipt ahead of the first.
        usage = receipt.usage if receipt else None if self._totals.has_receipts else usage_of(data)
        if usage:
            turns = turns or [Turn(Kind.INJECTED, "", is_local=True)]
            turns[0].usage = usage
        for turn in turns:
            turn.model = self._model or (receipt and receipt.model) or None
        return iter(turns)

    def _call(self, data: Data, name_key: str) -> Turn:
        name, given, call_id = text_at(data, name_key), data.get("arguments"), text_at(data, "toolCallId")
        call = TOOLS.call(text_at(given, "command") if name == ALL_FILE_TOOLS else name, given)
        self._calls[call_id] = call = replace(call, name=name or call.name)
        return TOOLS.turn(call, call_id)

    def _call_started(self, data: Data) -> Iterator[Turn]:
        if text_at(data, "toolCallId") not in self._calls:
            yield self._call(data, "toolName")

    def _command(self, data: Data) -> Iterator[Turn]:
        self._call(data, "toolName")
        yield Turn(Kind.USER, "", "!" + (text_at(data, "arguments", "command") or text_at(data, "toolName")))

    def _result(self, data: Data) -> Iterator[Turn]:
        text = text_at(data, "result", "content") or text_at(data, "error", "message") or text_at(data, "error")
        call_id = text_at(data, "toolCallId")
        call = self._calls.pop(call_id, None)
        if data.get("isUserRequested"):
            yield Turn(Kind.INJECTED, "", text, material=Material.OUTPUT if text else None)
            return
        images = self._images(list_at(data, "result", "binaryResultsForLlm"))
        result = Turn(Kind.TOOL_RESULT, "", text, images=images, call_id=call_id)
        status = _EXIT_STATUS.search(text[-100:]) if call and call.kind == "shell" else None
        has_exited_badly = number_at(data, "shellExecution", "exitCode") or (status and int(status[1]))
        result.failed = data.get("success") is False or bool(has_exited_badly)
        typed = "" if any(self._event.marks or ()) else prompts.take_typed(result, call)
        yield result
        if typed:
            yield Turn(Kind.USER, "", typed)

    def _skill(self, data: Data) -> Iterator[Turn]:
        """A second load only refers to the text of the first. One that the person asks for is in their message."""
        name = text_at(data, "name")
        text = self._skills[name] = text_at(data, "content") or self._skills.get(name, "")
        if text and data.get("trigger") != "user-invoked":
            yield Turn(Kind.INJECTED, "", f"{text_at(data, 'path') or name}\n{text}", material=Material.SKILL)

    def _notification(self, data: Data) -> Iterator[Turn]:
        is_about_task = text_at(data, "kind", "type") != "instruction_discovered"
        yield Turn(Kind.INJECTED, "", text_at(data, "content"), material=Material.REPORT if is_about_task else None)

    def _reasoning(self, data: Data) -> Iterator[Turn]:
        yield Turn(Kind.REASONING, "", text_at(data, "content"))

    def _task_complete(self, data: Data) -> Iterator[Turn]:
        """In autopilot this is the answer that the person sees."""
        if (summary := text_at(data, "summary")).strip() and data.get("success") is not False:
            yield Turn(Kind.ASSISTANT, "", summary, model=self._model)

    def _compaction(self, data: Data) -> Iterator[Turn]:
        if focus := text_at(data, "customInstructions"):
            yield Turn(Kind.USER, "", f"/compact {focus}", is_local=True)
        if summary := summary_in(data):
            spent = table_at(data, "compactionTokensUsed")
            model = text_at(spent, "model") or self._model
            yield Turn(Kind.COMPACTION, "", summary, model=model, usage=usage_of(spent))

    def _cleared(self, data: Data) -> Iterator[Turn]:
        if opening := text_at(data, "initialMessage"):
            yield Turn(Kind.DELEGATION, "", opening)

    def _receipt(self, data: Data) -> Iterator[Turn]:
        event, self._totals.has_receipts = self._event, True
        if unclaimed := self._receipts.pop(event.agent_id, None):
            yield unclaimed
        model, usage = text_at(data, "usage", "model") or None, usage_of(data.get("usage"))
        receipt = Turn(Kind.INJECTED, event.id, "", parse_ms(event.timestamp), is_local=True, model=model, usage=usage)
        self._receipts[event.agent_id] = receipt

    def _shutdown(self, data: Data) -> Iterator[Turn]:
        for model, usage in self._totals.close_run(data):
            yield Turn(Kind.INJECTED, "", is_local=True, model=model, usage=usage)

    def _model_chosen(self, data: Data) -> Iterator[Turn]:
        if model := model_in(data):
            self._models[self._subagent] = model
        return iter(())

    def _images(self, attachments: list[Any]) -> tuple[Image, ...]:
        """Of a text file Copilot sends only the path."""
        return tuple(
            Image(
                media_type, text_at(each, "data") or self._asset(text_at(each, "assetId")), text_at(each, "displayName")
            )
            for each in attachments
            if (media_type := text_at(each, "mimeType"))
        )

    HANDLERS: ClassVar[dict[str, Callable[[Replay, Data], Iterator[Turn]]]] = {
        "user.message": _prompt,
        "assistant.message": _reply,
        "assistant.reasoning": _reasoning,
        "tool.execution_start": _call_started,
        "tool.user_requested": _command,
        "tool.execution_complete": _result,
        "skill.invoked": _skill,
        "skill.invoked_ref": _skill,
        "system.notification": _notification,
        "session.task_complete": _task_complete,
        "session.compaction_complete": _compaction,
        "session.context_cleared": _cleared,
        "session.usage_record": _receipt,
        "session.shutdown": _shutdown,
        "session.start": _model_chosen,
        "session.resume": _model_chosen,
        "session.model_change": _model_chosen,
    }


def summary_in(compaction: Data) -> str:
    return text_at(compaction, "summaryContent") if compaction.get("success") is not False else ""


def model_in(data: Data) -> str:
    return text_at(data, "newModel") or text_at(data, "selectedModel") or text_at(data, "model")
