"""Telling what a person typed from the wrappers that the app and the engine put around it."""

from __future__ import annotations

import re
from typing import NamedTuple

_INJECTED_TAGS = (
    "system-reminder|system_reminder|image_local_path|task-notification|teammate-message|turn_aborted|skill-preloaded"
    "|local-command-stdout|local-command-stderr|bash-stdout|bash-stderr|additional_data|user_info"
)
_OPENING = re.compile(rf"\s*<({_INJECTED_TAGS})(?:\s[^<>]*)?>")
_QUERY = re.compile(r"<user_query(?:\s[^<>]*)?>")
_SLASH_COMMAND = re.compile(r"/([\w][\w:.-]*)(?:\s|$)")


class Typed(NamedTuple):
    text: str
    command: str | None = None
    is_command: bool = False
    """A slash command or shell escape that the engine recognised, and so was typed even in a local record."""


def typed_in(texts: list[str]) -> Typed:
    """From the text blocks of one user record. The text is empty if all of it was injected."""
    text = "\n".join(part for part in map(_unwrapped, texts) if part.strip())
    if text.startswith(("<command-message>", "<command-name>")) and (name := inside("command-name", text)):
        name = name.removeprefix("/")
        return Typed(f"/{name} {inside('command-args', text)}".strip(), name, True)
    if text.startswith("<bash-input>") and (command := inside("bash-input", text)):
        return Typed(f"!{command}", None, True)
    slash = _SLASH_COMMAND.match(text)
    return Typed(text, slash[1] if slash else None)


def inside(tag: str, text: str) -> str:
    _, _, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip()


def summary_in(text: str) -> str:
    return re.sub(r"</?(?:conversation_history_summary|summary)>", "", text).strip() or text


def _unwrapped(text: str) -> str:
    """Wrappers count only at the start: further on, it is the person who is writing about them."""
    start = 0
    while (opening := _OPENING.match(text, start)) and (end := text.find(f"</{opening[1]}>", opening.end())) >= 0:
        start = end + len(opening[1]) + 3
    rest = text[start:].strip() if start else text
    # Between the app's reminders and the query there can be context under tags of any name.
    query = _QUERY.search(rest) if start else _QUERY.match(rest)
    if query and (end := rest.rfind("</user_query>")) >= query.end():
        return rest[query.end() : end].strip()
    return rest
