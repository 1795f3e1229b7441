"""Who wrote what stands in the user's seat. docs/agents/codex.md has the same lists."""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from sessionferry.agents.codex.records import PAYLOADS, TEXT, Part, Payload, joined, parts_of
from sessionferry.agents.kit.prompts import Materials, Wrappers, command_in, inside
from sessionferry.model import DELEGATION, INJECTED, USER, Kind, Material
from sessionferry.storage.decoding import ANY, list_at, table_at, text_at

SUMMARY_OPENING = "Another language model started"

FRAGMENT_TAGS = (
    "environment_context", "user_instructions", "skill", "turn_aborted", "user_action", "subagent_notification",
    "agent_message_board_notification", "hook_prompt", "goal_context", "codex_internal_context", "recommended_plugins",
    "user_verification_notice",
)  # fmt: skip
FRAGMENT_OPENINGS = (
    "# AGENTS.md instructions",
    SUMMARY_OPENING,
    "Warning: apply_patch was requested",
    "Warning: The maximum number of unified exec",
    "Warning: Your account was flagged",
    "Side conversation boundary.",
)
"""With `FRAGMENT_TAGS`: what Codex itself tells its model as if the person had."""

APP_SECTIONS = (
    "# Context from my IDE setup:",
    "# Files mentioned by the user:",
    "# Files pasted by the user:",
    "# Applications mentioned by the user:",
    "# Selected text:",
    "# Diff comments:",
    "# Browser comments:",
    "# Response annotations:",
    "# Review findings:",
    "# Failing PR checks:",
    "# Pull request merge conflict:",
    "# Pull request repair instructions:",
    "# Worktree instructions:",
    "# In app browser:",
    "# Chrome tabs:",
    "# Page context:",
    "# MCP app context:",
    "# Suggested artifact action target:",
    "# Open LaTeX document",
    "## Prior conversation with Codex:",
    "## Referenced chats with Codex:",
    "## Referenced ChatGPT conversation:",
    "## Code review guidelines:",
    "## Pull request fix:",
    "## Pull request merge task:",
    "## Auto resolve merge:",
    "<in-app-browser-context",
    "<page-comment-context>",
)
"""What the app and the editor extension put ahead of the heading under which the person's request follows."""

IMPORTED_TAGS = (
    "system-reminder", "task-notification", "teammate-message", "local-command-stdout", "ide_opened_file",
    "ide_selection", "bash-stdout", "bash-stderr",
)  # fmt: skip
IMPORTED_OPENINGS = ("This session is being continued", "[Request interrupted by user")
"""With `IMPORTED_TAGS`: the other agent's wrappers, which Codex's importer takes for prompts."""

_FRAGMENTS = Wrappers(" ".join(FRAGMENT_TAGS), starts=FRAGMENT_OPENINGS)
_IMPORTED = Wrappers(" ".join(IMPORTED_TAGS), trailing_tags="system-reminder", starts=IMPORTED_OPENINGS)
MATERIALS = Materials(
    {
        Material.SKILL: "skill",
        Material.OUTPUT: "bash-stdout bash-stderr",
        Material.REPORT: "subagent_notification agent_message_board_notification user_action hook_prompt heartbeat"
        " task-notification teammate-message",
    }
)
_NOT_TYPED_LABELS = ("user.goal", "user.goal.omitted")
_REQUEST_HEADING = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_ANY_SECTION = re.compile(r"\n##? [A-Z][^\n]*:$|\{", re.MULTILINE)
_NEXT_SECTION = "|".join(map(re.escape, APP_SECTIONS))
_COMMENT = re.compile(
    rf"^Comment:\n(.*?)(?=^## (?:User Comment|Comment|Requested annotation) \d|^(?:{_NEXT_SECTION})|\Z)",
    re.DOTALL | re.MULTILINE,
)
_REVIEWERS_COMMENT = re.compile(r"\s*\[P\d\] ")
_IMAGE_CAPTION = re.compile(r"The next image (?:is untrusted page evidence|shows|was attached)[^\n]* Comment \d")
_ATTACHMENT = re.compile(r"^## (.+): (?:/|[A-Za-z]:[\\/]).*$", re.MULTILINE)
_PASTED_REQUEST = re.compile(
    r"[\\/]attachments[\\/]([\w-]+)[\\/]([^\\/\n]+\.txt)\n+Pasted text contains the user's request\."
)
_GOAL = re.compile(r'<codex_internal_context source="user_goal">\s*User set the goal: (".*")')
_PLAN_HEADING = re.compile(r"^\s*#+ (.+)", re.MULTILINE)
_OPENING_TAG = re.compile(r"\s*<([a-z][\w-]*)[^<>]*>")
_IMAGE_TAG = re.compile(r"<image(?: name=.*)?>|</image>")
_SHELL_ESCAPE = re.compile(r"\s*<user_shell_command>\s*<command>\s*(.*?)\s*</command>", re.DOTALL)
_SKILL = re.compile(r"\s*<skill>\s*<name>([^<]+)</name>")
_FOLDER = re.compile(r"\s*<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)


class Share(NamedTuple):
    """Whose a message is, and its text without the envelope."""

    kind: Kind
    text: str


def _answers(text: str) -> Share:
    """The questions beside them are the model's."""
    replies = ANY.decode_or(inside("send_user_message_question_reply", text))
    answers = [text_at(reply, "answer") for reply in (replies if isinstance(replies, list) else [replies])]
    return Share(USER, "\n".join(filter(None, answers)) or text)


def _input_of(kind: Kind) -> Callable[[str], Share]:
    return lambda text: Share(kind, html.unescape(inside("input", text)) or text)


def _spoken(text: str) -> Share:
    """When a voice call ends, Codex sends the rest of its transcript with an input of its own."""
    return Share(INJECTED, text) if "<source>transcript_tail_flush" in text else _input_of(USER)(text)


PLAN_OPENINGS = ("PLEASE IMPLEMENT THIS PLAN:", "A previous agent produced the plan below")
ENVELOPES: dict[str, Callable[[str], Share]] = {
    "<send_user_message_question_reply>": _answers,
    "<realtime_delegation>": _spoken,
    "<codex_delegation>": _input_of(DELEGATION),
    "<heartbeat>": lambda text: Share(INJECTED, text),
    **dict.fromkeys(PLAN_OPENINGS, lambda text: Share(DELEGATION, text)),
    "Generate a file named AGENTS.md that serves as a contributor guide": lambda _: Share(USER, "/init"),
}
"""By their openings, the messages that Codex's clients send just as they send a typed one."""
_ENVELOPE = re.compile(rf"\s*({'|'.join(map(re.escape, ENVELOPES))})")


def share_of(text: str, is_imported: bool = False) -> Share:
    """For a message that was sent as a prompt."""
    if is_imported:
        command = command_in(text)
        typed = command.text if command else _IMPORTED.strip(text)
        return Share(USER, typed) if typed else Share(INJECTED, text)
    context, text = _context_and_request(text)
    if (envelope := _envelope_of(text)) is not None:
        return ENVELOPES[envelope](text)
    return Share(USER, _with_comments(text, context) if context else text)


def _context_and_request(text: str) -> tuple[str, str]:
    # The app's sections change often, so one that is not listed counts too if it starts as they do.
    if (_ANY_SECTION.match(text) or text.lstrip().startswith((*APP_SECTIONS, "## My request"))) and (
        heading := _REQUEST_HEADING.search(text)
    ):
        return text[: heading.start()], text[heading.end() :].strip()
    return "", text


def material_beside(prompt: str, raw: str) -> tuple[Material, str] | None:
    """What the model got with a prompt, in the same message."""
    if shell_escape(raw):
        return (Material.OUTPUT, output) if (output := inside("result", raw)) else None
    if prompt == "/init":
        return Material.COMMAND, raw
    context = _context_and_request(raw)[0].strip()
    return (Material.SELECTION, context) if context else None


def _envelope_of(text: str) -> str | None:
    """An element that is never closed is the person's, who is writing about it."""
    found = _ENVELOPE.match(text)
    return found[1] if found and (found[1][0] != "<" or f"</{found[1][1:]}" in text) else None


def _with_comments(request: str, context: str) -> str:
    """The request, then what the person wrote beside a diff, a page or a reply. With neither, the files' names."""
    if caption := _IMAGE_CAPTION.search(request):
        request = request[: caption.start()]
    # The findings of Codex's own review are sent back in the same form, each with its priority.
    comments = [comment for comment in _COMMENT.findall(context) if not _REVIEWERS_COMMENT.match(comment)]
    annotations = list_at(ANY.decode_or(inside("response-annotations", context)))
    typed = [request, *(text_at(each, "annotation") for each in annotations), *comments]
    names = (TEXT.decode_or(label, label) for label in _ATTACHMENT.findall(context))
    return "\n\n".join(filter(None, map(str.strip, typed))) or "\n".join(names)


def pasted_request(text: str) -> tuple[str, str] | None:
    """The app keeps a long pasted prompt in a file. This is its folder below `attachments`, and its name."""
    found = _PASTED_REQUEST.search(text) if "Pasted text contains" in text else None
    return (found[1], found[2]) if found else None


def plan_heading(text: str) -> str:
    heading = _PLAN_HEADING.search(text) if text.lstrip().startswith(PLAN_OPENINGS) else None
    return heading[1].strip() if heading else ""


def offered_answers(arguments: object) -> list[str]:
    """The options of a `request_user_input` call, which are the model's words even when the person picks one."""
    options = (option for question in list_at(arguments, "questions") for option in list_at(question, "options"))
    return [text_at(option, "label") for option in options]


def typed_answers(output: object, offered: list[str]) -> str:
    answers = (text_at(each) for given in table_at(output, "answers").values() for each in list_at(given, "answers"))
    typed = (answer for answer in answers if answer not in (*offered, "None of the above", ""))
    return "\n".join(answer.removeprefix("user_note: ") for answer in typed)


def is_injected(text: str, is_shown: bool = False) -> bool:
    """On the screen, a tag that is never closed is the person's."""
    if not text or text.isspace() or (is_shown and text.lstrip().startswith("<") and "</" not in text):
        return False
    return not _FRAGMENTS.strip(text)


def typed_text(message: Payload, shown: bool = False) -> str | None:
    """The person's parts of a user-role message, or None if it has none.

    `shown` says that the screen has it as a prompt, so that tags around it are the person's own.
    """
    parts = parts_of(message.content)
    kinds = message.labels.content_item_kinds if message.labels else None
    if not kinds or len(kinds) != len(parts):
        kinds = ["unknown"] * len(parts)
    typed = [part for part, kind in zip(parts, kinds, strict=True) if _is_typed(part, kind, shown)]
    if len(parts) > 1:
        typed = [part for part in typed if not _IMAGE_TAG.fullmatch(part.text or "")]
    return joined(typed) if typed else None


def _is_typed(part: Part, kind: str, shown: bool) -> bool:
    if kind != "unknown":
        return kind.startswith("user.") and kind not in _NOT_TYPED_LABELS
    text = part.text or ""
    if is_injected(text, shown):
        return False
    tag = None if shown or _envelope_of(text) else _OPENING_TAG.match(text)
    return not (tag and text.rstrip().endswith(f"</{tag[1]}>"))


def goal_in(text: str) -> str:
    match = _GOAL.match(text)
    return text_at(TEXT.decode_or(match[1])) if match else ""


def shell_escape(text: str) -> str | None:
    match = _SHELL_ESCAPE.match(text)
    return f"!{match[1]}" if match else None


def loaded_skill(text: str) -> str | None:
    match = _SKILL.match(text)
    return match[1] if match else None


def stated_folder(text: str) -> str | None:
    match = _FOLDER.match(text)
    return match[1].strip() if match else None


def summary_in(text: str) -> str:
    """Without the paragraph that introduces every summary."""
    return (text.partition("\n")[2].strip() or text) if text.startswith(SUMMARY_OPENING) else text


def task_in(message: Payload) -> str:
    """What one agent asks of another. OpenAI's own models hand that over encrypted, leaving only the envelope."""
    envelope = joined(message.content)
    sealed = [part.encrypted_content for part in parts_of(message.content)]
    readable = [text for text in sealed if isinstance(text, str) and not text.startswith("gAAAA")]
    return "\n".join([envelope.partition("Payload:\n")[2], *readable]).strip() or envelope


def summary_of(compacted: Payload) -> str:
    """Empty where OpenAI's server compacted, since its summary is encrypted."""
    if message := text_at(compacted.message).strip():
        return message
    texts = (joined(kept.content) for kept in reversed(PAYLOADS.decode_or(compacted.replacement_history, [])))
    return next((text for text in texts if text.startswith(SUMMARY_OPENING)), "")
