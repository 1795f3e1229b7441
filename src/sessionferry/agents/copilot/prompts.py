"""Which words are the person's: in the user's seat, and in the results of tools that asked them something."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sessionferry.agents.kit.prompts import Wrappers
from sessionferry.model import Kind, Material, ToolCall, Turn
from sessionferry.storage.decoding import list_at, text_at

_CONTEXT = "current_datetime reminder system_reminder mode_changed_notice tools_changed_notice tagged_files"
_AS_SENT = Wrappers(_CONTEXT, trailing_tags=_CONTEXT)
_AS_SHOWN = Wrappers(
    "current_datetime", closing_tags="skill-context system_notification system_reminder user_shell_command_output"
)
_MATERIAL_BY_SOURCE = {"agent": Material.REPORT, "command": Material.COMMAND, "schedule": Material.COMMAND}
_SKILL = re.compile(r'<skill-context name="([^"\n]+)">')
_ANSWER = re.compile(r"User responded:\s(?!The user is not available to respond)(.+)", re.DOTALL)  # Autopilot's answer.
_PLAN_FEEDBACK = re.compile(
    r"Plan not approved\. User feedback:\s(.+?)(?:\n\nPlease update the plan based on this feedback.*)?", re.DOTALL
)
_REFUSAL = re.compile(r"The user rejected this tool call\. User feedback: (.+)", re.DOTALL)


def turns_of_message(data: dict[str, Any]) -> Iterator[Turn]:
    """`content` is what the screen shows, and `transformedContent` what the model got."""
    shown, source = text_at(data, "content"), text_at(data, "source")
    typed = _AS_SHOWN.strip(shown).removeprefix("[[PLAN]] ")
    if source not in ("", "user") or data.get("isAutopilotContinuation") or not (typed or data.get("attachments")):
        if shown:
            yield Turn(Kind.INJECTED, "", shown, material=_MATERIAL_BY_SOURCE.get(source.partition("-")[0]))
        return
    prompt = Turn(Kind.USER, "", typed, raw_text=shown if shown != typed else None)
    sent = _AS_SENT.strip(text_at(data, "transformedContent"))
    expansion = sent if typed.strip() not in sent else ""
    skill = _SKILL.search(expansion)
    prompt.skill = skill[1] if skill else None
    yield prompt
    if expansion:
        yield Turn(Kind.INJECTED, "", expansion, material=Material.SKILL if skill else Material.COMMAND)
    for attachment in list_at(data, "attachments"):
        if text_at(attachment, "type") == "selection":
            selected = f"{text_at(attachment, 'filePath')}\n{text_at(attachment, 'text')}"
            yield Turn(Kind.INJECTED, "", selected, material=Material.SELECTION)


def take_typed(result: Turn, call: ToolCall | None) -> str:
    """What the person typed in answer to a call. It leaves `…` in the result."""
    pattern = {"ask_user": _ANSWER, "exit_plan_mode": _PLAN_FEEDBACK}.get(call.name if call else "")
    found = (pattern and pattern.fullmatch(result.text)) or (result.failed and _REFUSAL.fullmatch(result.text))
    if not found or (call and _is_offered(found[1].strip(), call.input)):
        return ""
    result.text = f"{result.text[: found.start(1)]}…{result.text[found.end(1) :]}"
    return found[1].strip()


def _is_offered(answer: str, asked: object) -> bool:
    if isinstance(asked, dict | list):
        return any(_is_offered(answer, each) for each in (asked.values() if isinstance(asked, dict) else asked))
    return asked == answer
