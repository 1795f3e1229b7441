"""From messages and the events of a step to turns, and who wrote what stands in the user's seat."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from typing import Any

from sessionferry.agents.kimi.records import TOOLS
from sessionferry.agents.kimi.store import subagent_id
from sessionferry.agents.kit.prompts import Wrappers, inside, shell_output_in
from sessionferry.agents.kit.spills import spilled
from sessionferry.model import (
    ASSISTANT,
    COMPACTION,
    DELEGATION,
    INJECTED,
    REASONING,
    TOOL_RESULT,
    USER,
    Image,
    Material,
    Turn,
)
from sessionferry.storage.decoding import ANY, dig, list_at, table_at, text_at

Json = dict[str, Any]

OLD_SUMMARY = "<system>Previous context has been compacted. Here is the compaction output:</system>"
_WITHOUT_ORIGIN = Wrappers(closing_tags="system system-reminder notification")
"""The retired CLI's messages, also once they are migrated, do not say where they come from."""
_AHEAD_OF_A_TASK = Wrappers(tags="git-context")
_MEDIA_NOTE = re.compile(
    r'<system>Image compressed to fit model limits:.*?</system>|\A\s*(<(image|video|audio|file) [^>]*path="[^>]*>'
    r"(</\2>)?|</(image|video|audio)>)\s*\Z",
    re.DOTALL,
)
_IMPORTED = "<system>The user has imported context from"
_MATERIAL = {
    "skill_activation": Material.SKILL,
    "task": Material.REPORT,
    "background_task": Material.REPORT,
    "hook_result": Material.REPORT,
}
_FEEDBACK = re.compile(
    r'(?:Tool "[^"]*" was not run because [^.]*\. Reason: |User rejected the plan\. Feedback:\n\n'
    r"|(?:<system>(?:ERROR: )?)?(?:The tool call is rejected by the user\.|User wants to revise the plan\.[^:]*?)"
    r"\s+User feedback: )(.+?)(?: Try a different approach — .*|</system>.*)?\Z",
    re.DOTALL,
)
_SPILL = re.compile(r"^output_path: .*[/\\]agents[/\\][^/\\]+[/\\](.+)$", re.MULTILINE)
_SPILL_NOTES = ("Tool output exceeded ", "[Per-line truncation occurred;")


def parts_of(content: object) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list_at(content)


def text_of(parts: list[Any]) -> str:
    return "\n".join(text for part in parts if (text := text_at(part, "text")))


def is_prompt(origin: object) -> bool:
    """Whether a message in the user's seat is one that the person sent."""
    return origin is None or text_at(origin, "kind") == "user" or text_at(origin, "trigger") == "user-slash"


class TurnMaker:
    """For one pass over a log. Its turns have no ids and times yet."""

    def __init__(self, path: str, session_id: str, is_subagent: bool) -> None:
        self._folder, self._session_id, self._is_subagent = os.path.dirname(path), session_id, is_subagent
        self._offered: dict[str, set[str]] = {}
        """The choices of each open question, which tell a picked answer from a typed one."""
        self._delegating: set[str] = set()

    def of_message(self, message: Json, is_copy: bool = False) -> list[Turn]:
        role, parts = message.get("role"), parts_of(message.get("content"))
        if is_copy:
            return [Turn(USER, "", text_of(parts), images=self._images(parts))]
        if role == "user":
            return list(self._in_users_seat(parts, message.get("origin")))
        if role == "tool":
            call_id = text_at(message, "toolCallId") or text_at(message, "tool_call_id")
            failed = message.get("isError") is True or text_of(parts[:1]).startswith("<system>ERROR")
            return self.of_result(call_id, parts, failed)
        if role != "assistant" or text_at(message, "origin", "kind") == "hook_result":
            return [Turn(INJECTED, "", text_of(parts))] if text_of(parts) else []
        turns = [turn for part in parts for turn in self.of_part(part)]
        for call in list_at(message, "toolCalls") or list_at(message, "tool_calls"):
            function = table_at(call, "function") or call
            arguments = text_at(function, "arguments")
            turns.append(
                self.of_call(text_at(call, "id"), text_at(function, "name"), ANY.decode_or(arguments, arguments))
            )
        return turns

    def of_event(self, event: Json, is_copy: bool) -> list[Turn]:
        call_id = text_at(event, "toolCallId")
        if event.get("type") == "tool.call":
            return [self.of_call(call_id, text_at(event, "name"), event.get("args"))]
        if event.get("type") == "tool.result":
            parts, failed = parts_of(dig(event, "result", "output")), dig(event, "result", "isError") is True
            return self.of_result(call_id, parts, failed, is_copy)
        return self.of_part(event.get("part"))

    def of_part(self, part: object) -> list[Turn]:
        kind, text = (REASONING, text_at(part, "think")) if dig(part, "think") else (ASSISTANT, text_at(part, "text"))
        return [Turn(kind, "", text)] if text.strip() else []

    def of_call(self, call_id: str, name: str, given: object) -> Turn:
        if name == "AskUserQuestion":
            options = (option for question in list_at(given, "questions") for option in list_at(question, "options"))
            self._offered[call_id] = {text_at(option, "label") for option in options}
        elif name == "Agent":
            self._delegating.add(call_id)
        return TOOLS.turn(TOOLS.call(name, given), call_id)

    def of_result(self, call_id: str, parts: list[Any], failed: bool, is_copy: bool = False) -> list[Turn]:
        """The result, and what the person typed into it: an answer of their own, or the reason for a refusal."""
        text = text_of(parts)
        turn = Turn(TOOL_RESULT, "", text, images=self._images(parts), call_id=call_id, failed=failed)
        if is_copy:
            return [turn]
        if call_id in self._delegating and (started := re.search(r"^agent_id: (\S+)", text[:500], re.MULTILINE)):
            turn.subagent_id = subagent_id(self._session_id, started[1])
        if whole := self._whole_output(text):
            turn.text, turn.raw_text = whole, text
        typed = []
        if (offered := self._offered.pop(call_id, None)) is not None:
            answers = map(text_at, table_at(ANY.decode_or(text_of(parts[-1:])), "answers").values())
            typed = [
                each for each in answers if each.strip() and not (each in offered or offered >= {*each.split(", ")})
            ]
        elif feedback := _FEEDBACK.match(text):
            turn.text, turn.raw_text, typed = text[: feedback.start(1)].rstrip(), text, [feedback[1]]
        return [turn, *(Turn(USER, "", words) for words in typed)]

    def _whole_output(self, text: str) -> str | None:
        is_preview = text.startswith(_SPILL_NOTES[0]) or _SPILL_NOTES[1] in text[-2000:]
        found = _SPILL.search(text) if is_preview else None
        return spilled(self._folder, *re.split(r"[/\\]", found[1])) if found and "\0" not in found[1] else None

    def _in_users_seat(self, parts: list[Any], origin: object) -> Iterator[Turn]:
        kind, text = text_at(origin, "kind"), text_of(parts)
        if kind == "shell_command":
            yield from _shell_escape(text, dig(origin, "isError") is True)
        elif kind == "compaction_summary" or (origin is None and text.startswith(OLD_SUMMARY)):
            yield Turn(COMPACTION, "", text.removeprefix(OLD_SUMMARY).strip(), raw_text=text)
        elif text.startswith(_IMPORTED):
            yield Turn(INJECTED, "", text, material=Material.FILE)
        elif text_at(origin, "name") == "subagent" or (origin is None and self._is_subagent):
            task = _WITHOUT_ORIGIN.strip(_AHEAD_OF_A_TASK.strip(text))
            yield (
                Turn(DELEGATION, "", task, raw_text=text if task != text else None)
                if task
                else Turn(INJECTED, "", text)
            )
        elif is_prompt(origin) and (origin is not None or _WITHOUT_ORIGIN.strip(text) or not text):
            yield from self._prompt(parts, origin)
        elif text:
            yield Turn(INJECTED, "", text, material=_MATERIAL.get(kind))

    def _prompt(self, parts: list[Any], origin: object) -> Iterator[Turn]:
        """The text of a skill or a command comes ahead of what was typed, one part for each."""
        bundled = list_at(origin, "skillActivations")
        skill, command = text_at(origin, "skillName"), text_at(origin, "commandName")
        loaded = len(bundled) or bool(skill or command)
        own = [_MEDIA_NOTE.sub("", text_at(part, "text")) for part in parts[loaded:]]
        if skill or command:
            name = f"skill:{skill}" if skill else f"{text_at(origin, 'pluginId')}:{command}"
            own.insert(0, f"/{name} {text_at(origin, 'skillArgs') or text_at(origin, 'commandArgs')}".rstrip())
        text, whole, images = "\n".join(filter(str.strip, own)), text_of(parts), self._images(parts)
        if text or images:
            invoked = skill or command or next((text_at(each, "skillName") for each in bundled), None)
            yield Turn(USER, "", text, raw_text=whole if whole != text else None, images=images, skill=invoked)
        for part in parts[:loaded]:
            yield Turn(INJECTED, "", text_at(part, "text"), material=Material.COMMAND if command else Material.SKILL)

    def _images(self, parts: list[Any]) -> tuple[Image, ...]:
        kinds = ((part, text_at(part, "type").removesuffix("_url")) for part in parts)
        return tuple(
            self._image(kind, text_at(part, f"{kind}Url", "url") or text_at(part, f"{kind}_url", "url"))
            for part, kind in kinds
            if kind in ("image", "audio", "video")
        )

    def _image(self, kind: str, url: str) -> Image:
        """A small one is in the log, a larger one in `blobs`, and an uploaded one in the conversation's `media`."""
        found = re.match(r"data:([^;,]+);base64,|blobref:([^;]+);(\w+)\Z|kimi-file://([\w-]+)", url)
        if kind != "image" or not found:
            return Image((found and (found[1] or found[2])) or f"{kind}/*", "")
        if found[1]:
            return Image(found[1], url[found.end() :])
        media_type, path = found[2], os.path.join(self._folder, "blobs", found[3] or "")
        if found[4]:
            media = os.path.join(self._folder, os.pardir, os.pardir, "media")
            described = ANY.read_or(os.path.join(media, "meta", f"{found[4]}.json"))
            media_type = text_at(described, "mediaType") or "image/*"
            path = os.path.join(media, os.path.basename(text_at(described, "key")))
        with suppress(FileNotFoundError):
            if os.path.isfile(path) and not os.path.islink(path):
                with open(path, "rb") as file:
                    return Image(media_type, b64encode(file.read()).decode())
        return Image(media_type, "")


def _shell_escape(text: str, failed: bool) -> Iterator[Turn]:
    if (output := shell_output_in(text)) is None:
        yield Turn(USER, "", "!" + unescape(inside("bash-input", text)), raw_text=text)
    else:
        yield Turn(INJECTED, "", unescape(output), raw_text=text, failed=failed, material=Material.OUTPUT)
