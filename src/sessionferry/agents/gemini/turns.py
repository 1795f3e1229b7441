"""Making turns of messages, with their true authors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Raw, json

from sessionferry.agents.gemini.records import DROPPED, SHIELD, TOOLS, Call, Record
from sessionferry.agents.gemini.store import project_folder
from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.kit.genai import FunctionResponse, Part
from sessionferry.agents.kit.prompts import Wrappers, inside
from sessionferry.agents.kit.spills import spilled
from sessionferry.agents.kit.times import parse_ms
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
from sessionferry.storage.decoding import ANY, BadRecord, Damage, list_at, number_at, table_at, text_at

_WRAPPERS = Wrappers(
    tags="hook_context",
    closing_tags="session_context",
    starts=(
        "Here is the user's editor context as a JSON object.",
        "Here is a summary of changes in the user's editor context",
        "This is the Gemini CLI. We are setting up the context for our chat.",
        "- **Workspace Directories:**",
        "User has manually exited Plan Mode.",
        "System: Potential loop detected.",
        "System: Please continue.",
        "[System: You previously ",
        "[Function Response: ",
        "[Continuing from previous AI thoughts...]",
        "User hints:\n<user_input>",  # A subagent's copy of what the person typed to its parent.
    ),
)
_LAST_CHANCE = "You have one final chance to complete the task with a short grace period."
_BACKGROUND = "Background execution update:\n<background_output>"
_STEERING = "User steering update:\n<user_input>"
_SUMMARY = re.compile(
    r"\s*(?:(?:```\w*\s*)?(?:<scratchpad>.*?)?<(?:state_snapshot|intent_summary)>|### \[System Note: Conversation Hi)",
    re.DOTALL,
)
_STAND_INS = (genai.SUMMARY_RECEIVED, "[The previous response was interrupted before it completed.]")
_OWN_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\nThis produced the following result:\n```\n(.*)\n```\Z",
    re.DOTALL,
)
_UNTRUSTED = re.compile(r"<untrusted_context[^<>]*>\n(.*)\n</untrusted_context>\Z", re.DOTALL)
_SPILLED = re.compile(r"Output too large\. [^\n]*[\\/]tool-outputs[\\/](session-[\w-]+)[\\/]([\w.-]+)\n")
_FEEDBACK = re.compile(r"Plan rejected\. User feedback: (.*?)\n\nThe plan is stored at", re.DOTALL)


class Turns:
    """One pass over messages. A result is stored both in its call and in the next message, and is given once."""

    def __init__(self, source: Source, is_subagent: bool, damage: Damage) -> None:
        self._source, self._is_subagent, self._damage = source, is_subagent, damage
        self._answered: set[str] = set()
        self._last_prompt = ""

    def of(self, messages: Iterable[Record]) -> Iterator[Turn]:
        """A prompt waits for the next message, since a summary can have any form and only its receipt is sure."""
        held: list[Turn] = []
        for message in messages:
            try:
                turns = self._of_message(message)
            except BadRecord as reason:
                self._damage.add(f"{self._source.path}, message {message.id}", reason)
                continue
            if held and turns and turns[0].kind is INJECTED and turns[0].text == genai.SUMMARY_RECEIVED:
                held[0].kind = COMPACTION
            yield from held
            held = turns if message.type == "user" and message.mark is None else []
            yield from () if held else turns
        yield from held

    def _of_message(self, message: Record) -> list[Turn]:
        if message.type not in ("user", "gemini"):
            return []
        parts = genai.parts_of(message.content)
        turns = self._reply(message, parts) if message.type == "gemini" else self._in_users_seat(message, parts)
        time_ms = parse_ms(message.timestamp)
        for at, turn in enumerate(turns):
            turn.id, turn.time_ms = turn.id or f"{message.id}{f'.{at}' if at else ''}", turn.time_ms or time_ms
            if turn.kind is USER and self._is_subagent and not turn.origin:
                turn.kind, turn.skill = INJECTED if _LAST_CHANCE in turn.text else DELEGATION, None
        return turns

    def _in_users_seat(self, message: Record, parts: list[Part]) -> list[Turn]:
        text = genai.text_of(parts)
        if message.mark is not None:
            text = text.removeprefix(SHIELD) if DROPPED.match(text) else text
            return [provenance.restore(Turn(USER, "", text, images=genai.images_of(parts)), message.mark)]
        if results := list(genai.results_in(parts)):
            missing = (each for each in results if each[0].id not in self._answered)
            turns = [turn for response, attached in missing for turn in self._result(response, attached, Call())]
            return turns + [turn for part in parts for turn in _aside(part.text or "")]
        if turns := _aside(text):
            return turns
        if own := _OWN_COMMAND.match(text):
            command, output = (re.sub(r"\\([\\`])", r"\1", each) for each in own.groups())
            return [Turn(USER, "", f"!{command}", raw_text=text), Turn(INJECTED, "", output, material=Material.OUTPUT)]
        if parts and _SUMMARY.match(first := parts[0].text or ""):
            return [Turn(COMPACTION, "", first)]
        return self._prompt(message, [part for part in parts if not _is_appended_by_hook(part, parts)], text)

    def _prompt(self, message: Record, parts: list[Part], text: str) -> list[Turn]:
        """When the agent prompts its model on its own, `displayContent` repeats whatever began the round."""
        shown = genai.parts_of(message.display_content)
        typed = _WRAPPERS.strip(genai.text_of(shown)).strip() if shown else None
        if typed is not None and (typed in ("", self._last_prompt) or any(part.function_response for part in shown)):
            is_again = typed.startswith("/") or "@" in typed or (typed and typed in text)
            if not is_again or text == "Please continue." or not _WRAPPERS.strip(text):
                return [Turn(INJECTED, "", text)]
        turns = genai.prompt_turns(parts, _WRAPPERS, typed)
        if turns and turns[0].kind is USER:
            self._last_prompt = turns[0].text
        return turns

    def _reply(self, message: Record, parts: list[Part]) -> list[Turn]:
        text, key = genai.text_of(parts), message.id
        if text in _STAND_INS and not (message.model or message.mark):
            return [Turn(INJECTED, "", text)]
        noted = list_at(ANY.decode_or(message.thoughts))
        thoughts = ("\n".join(filter(None, (text_at(each, "subject"), text_at(each, "description")))) for each in noted)
        thought = "\n\n".join(thoughts) or genai.thoughts_of(parts)
        written = [Turn(REASONING, f"{key}.thought", thought)] if thought.strip() else []
        if text.strip():
            written.append(provenance.restore(Turn(ASSISTANT, f"{key}", text), message.mark))
        results = []
        self._answered = set()
        for at, call in enumerate(message.tool_calls or _calls_among(parts), 1):
            turn = TOOLS.turn(TOOLS.call(call.name, ANY.decode_or(call.args)), call.id, f"{key}.{at}")
            turn.subagent_id = text_at(call.agent_id) or None
            written.append(provenance.restore(turn, call.mark))
            for number, result in enumerate(self._result_of(call)):
                result.id, result.time_ms = f"{turn.id}.{number}", parse_ms(call.timestamp)
                results.append(result)
        if isinstance(message.tokens, dict):
            written = written or [Turn(REASONING, f"{key}.thought")]
            written[-1].usage = _usage(message.tokens)
        for turn in written:
            turn.model = text_at(message.model) or None
        return written + sorted(results, key=lambda turn: turn.kind is USER)

    def _result_of(self, call: Call) -> list[Turn]:
        """After a resume, each call of a reply may hold the results of them all."""
        parts = genai.parts_of(call.result)
        found = list(genai.results_in(parts))
        if own := [each for each in found if each[0].id == call.id] or found[:1]:
            response, attached = own[0]
        elif parts:
            response, attached = FunctionResponse(response=genai.text_of(parts)), parts
        else:
            return []
        response.id, response.name = call.id, call.name
        self._answered.add(call.id)
        return self._result(response, attached, call)

    def _result(self, response: FunctionResponse, attached: list[Part], call: Call) -> list[Turn]:
        """With what the person typed in answer to the call."""
        result = genai.result_turn(response, attached)
        result.failed |= call.status in ("error", "cancelled")
        if call.result_mark is not None:
            return [provenance.restore(result, call.result_mark)]
        result.subagent_id, stored = text_at(call.agent_id) or None, result.text
        if cited := _SPILLED.match(stored):
            # A copy has the file under its own id, and a fork shares its original's.
            folder = os.path.join(project_folder(self._source), "tool-outputs")
            own = spilled(folder, f"session-{self._source.id}", cited[2])
            result.text = own or spilled(folder, *cited.groups()) or stored
        if wrapped := _UNTRUSTED.match(result.text):
            result.text = wrapped[1]
        if (more := genai.text_of(attached, "\n")) and stored in ("", "Tool execution succeeded."):
            result.text = more
        result.raw_text = stored if stored != result.text else None
        if response.name == genai.SHELL_TOOL:
            genai.unframe_shell_output(result)
        elif response.name == "ask_user":
            questions = dict(enumerate(list_at(ANY.decode_or(call.args), "questions")))
            answers = table_at(ANY.decode_or(result.text), "answers")
            asked = ((question, text_at(answers, str(at))) for at, question in questions.items())
            return [result, *genai.typed_answers(result, asked)]
        elif response.name == "exit_plan_mode" and (feedback := _FEEDBACK.match(result.text)):
            return [result, *genai.typed_answers(result, [(None, feedback[1])])]
        return [result]


def _aside(text: str) -> list[Turn]:
    """What arrives while the model works, by itself or along with results."""
    if text.startswith(_STEERING):
        return [Turn(USER, "", inside("user_input", text), raw_text=text)]
    if text.startswith(_BACKGROUND):
        return [Turn(INJECTED, "", inside("background_output", text), material=Material.REPORT)]
    return []


def _is_appended_by_hook(part: Part, parts: list[Part]) -> bool:
    return part is not parts[0] and (part.text or "").startswith("<hook_context>")


def _calls_among(parts: list[Part]) -> list[Call]:
    calls = (part.function_call for part in parts if part.function_call)
    return [Call(call.id or "", call.name or "", Raw(json.encode(call.args))) for call in calls]


def _usage(tokens: object) -> Usage:
    cached = number_at(tokens, "cached")
    fresh = max(0, number_at(tokens, "input") - cached) + number_at(tokens, "tool")
    return Usage(fresh, number_at(tokens, "output") + number_at(tokens, "thoughts"), cached)
