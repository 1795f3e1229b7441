"""Telling what the person typed from what Codex puts in the user's seat."""

from __future__ import annotations

import re

from sessionferry.agents.codex.records import PAYLOADS, Part, Payload, joined, parts_of
from sessionferry.storage.decoding import text_at

SUMMARY_OPENING = "Another language model started"

_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<(?:environment_context|user_instructions|skill|turn_aborted|user_action"
    r"|subagent_notification|hook_prompt|goal_context|codex_internal_context|recommended_plugins|heartbeat)[ >]"
    rf"|{SUMMARY_OPENING}|Warning: (?:apply_patch was requested|The maximum number of unified exec))"
)
_OPENING_TAG = re.compile(r"\s*<([a-z][\w-]*)[^<>]*>")
_IMAGE_TAG = re.compile(r"<image(?: name=.*)?>|</image>")
_SHELL_ESCAPE = re.compile(r"\s*<user_shell_command>\s*<command>\s*(.*?)\s*</command>", re.DOTALL)
_SKILL = re.compile(r"\s*<skill>\s*<name>([^<]+)</name>")
_EDITOR_PREAMBLE = re.compile(
    r"\s*# (?:Context from my IDE setup|Files mentioned by the user|In app browser|Selected text|Diff comments):"
    r".*?^## My request(?: for Codex)?:\s*",
    re.DOTALL | re.MULTILINE,
)
_FOLDER = re.compile(r"\s*<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)


def is_injected(text: str) -> bool:
    return _INJECTED.match(text) is not None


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
        return kind.startswith("user.")
    text = part.text or ""
    if is_injected(text):
        return False
    tag = None if shown else _OPENING_TAG.match(text)
    return not (tag and text.rstrip().endswith(f"</{tag[1]}>"))


def request_in(text: str) -> str:
    """Without the open files and selections that the editor extension and the app put first."""
    preamble = _EDITOR_PREAMBLE.match(text)
    return text[preamble.end() :] if preamble else text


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
