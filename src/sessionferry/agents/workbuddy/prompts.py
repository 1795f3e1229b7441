"""Telling what a person typed from what the app and the engine put around it."""

from __future__ import annotations

import re

from sessionferry.agents.kit.prompts import Typed, Wrappers, command_in
from sessionferry.agents.workbuddy.records import Block, Record

_WRAPPERS = Wrappers(
    "system-reminder system_reminder image_local_path task-notification teammate-message turn_aborted skill-preloaded "
    "local-command-stdout local-command-stderr bash-stdout bash-stderr additional_data user_info"
)
_QUERY = re.compile(r"<user_query(?:\s[^<>]*)?>")
_SLASH_COMMAND = re.compile(r"/(\w[\w:.-]*)(?:\s|$)")


def typed_in(record: Record, blocks: list[Block]) -> Typed | None:
    """The person's share of a message in the user's seat. None if they have none, not even an image."""
    if record.is_internal:
        return None
    text = "\n".join(filter(None, (_unwrapped(block.text) for block in blocks if block.text)))
    if (command := command_in(text)) and command.text:
        return command._replace(is_local=bool(command.skill and record.data.skip_run))
    if record.data.skip_run or not (text or any(block.is_image for block in blocks)):
        return None
    slash = _SLASH_COMMAND.match(text)
    return Typed(text, slash[1] if slash else None)


def _unwrapped(text: str) -> str:
    rest = _WRAPPERS.strip(text)
    # Between the app's reminders and the query there can be context under tags of any name.
    query = _QUERY.match(rest) if rest == text else _QUERY.search(rest)
    if query and (end := rest.rfind("</user_query>")) >= query.end():
        return rest[query.end() : end].strip()
    return rest if rest == text else rest.rstrip()


def summary_in(text: str) -> str:
    return re.sub(r"</?(?:conversation_history_summary|summary)>", "", text).strip() or text
