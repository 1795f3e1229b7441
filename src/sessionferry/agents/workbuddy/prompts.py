"""Whose words a message holds. The app and the engine put much in the user's seat, and answers end up in results.

The lists come from the engine's program (2.163.0), and are the tables in docs/agents/workbuddy.md.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sessionferry.agents.kit.prompts import Materials, Typed, Wrappers, command_in, inside
from sessionferry.agents.workbuddy.records import Block, Record, text_of
from sessionferry.model import Kind, Material, Turn
from sessionferry.storage.decoding import list_at, text_at

CONTEXT_TAGS = {
    "Reminders, hooks and context": "system-reminder system_reminder additional_data user_info user-prompt-submit-hook",
    "A project's rules": "project-instructions project-file-rules project-tool-routing",
    "What the app attaches": "image_local_path work-summary todo-reference message-reference tdrive_attachments",
    "Output of commands": "local-command-stdout local-command-stderr bash-stdout bash-stderr",
    "A plan that `/plan` shows": "plan-file-path plan-content",
    "A subagent's preamble": "skill-preloaded fork-boilerplate",
    "An interruption": "turn_aborted",
    "Teammates": "teammate-message",
}
"""Typed text may follow these."""
NOTICE_TAGS = {
    "Background work": "task-notification agent-notification monitor-event",
    "A channel's event, unless it is a messenger's": "channel",
}
"""These claim the text to its end."""
SUMMARY_TAGS = {"A summary, even without a flag": "cb_summary conversation_history_summary"}
TYPED_IN = {
    "A prompt in the app": "user_query",
    "A slash command and its arguments": "command-name command-args",
    "`!command` and `#note`": "bash-input user-memory-input",
    "A message through a channel from a messenger": "wechat wecom telegram discord",
    "An answer to a question, unless it is an option that the model offered": "AskUserQuestion",
}

_CONTEXT = Wrappers(" ".join(CONTEXT_TAGS.values()), trailing_tags="system-reminder")
_NOTICES = Wrappers(closing_tags=" ".join(NOTICE_TAGS.values()))
_MATERIALS = Materials(
    {
        Material.FILE: "attached_files tdrive_attachments",
        Material.SELECTION: "message-reference todo-reference",
        Material.SKILL: "skill-preloaded manually_attached_skills",
        Material.OUTPUT: "bash-stdout bash-stderr",
        Material.REPORT: " ".join([*NOTICE_TAGS.values(), "teammate-message"]),
    }
)
_FILE_HINT = re.compile(
    r'\s*<system-reminder data-role="tool-hint">\s*((?:Called|Result of calling) the .*)</system-reminder>', re.DOTALL
)
_FILE_ADVICE = "\nWhenever you read a file, you should consider"
_COMMAND_TAGS = re.compile(r"\A(?:\s*<(command-[a-z]+)>.*?</\1>)+", re.DOTALL)
_QUERY = re.compile(r"<user_query(?:\s[^<>]*)?>")
_MESSENGER = re.compile(r'<channel source="[^"]*(?:wechat|wecom|telegram|discord)[^>]*>(.*)</channel>\s*', re.DOTALL)
_SUMMARY = re.compile(r'\s*<(?:cb_summary|conversation_history_summary|system-reminder data-role="compact-summary")')
_SUMMARY_TAG = re.compile(r"</?(?:cb_summary|conversation_history_summary|summary)\b[^<>]*>")
_SLASH_COMMAND = re.compile(r"/(\w[\w:.-]*)(?:\s|$)")


def message_turn(record: Record, blocks: list[Block]) -> Turn:
    """With its kind and its text, but no id, time or images yet."""
    stored = text_of(blocks)
    turn = Turn(Kind.INJECTED, "", stored)
    if record.mark is not None:  # A hand-off's copy is taken as it stands.
        turn.kind = Kind.ASSISTANT if record.role == "assistant" else Kind.USER
    elif _is_summary(record, stored):
        turn.kind, turn.text = Kind.COMPACTION, _SUMMARY_TAG.sub("", stored).strip() or stored
    elif record.role == "assistant":
        if not (record.is_internal or record.data.skip_run or stored == "Interrupted by user"):
            turn.kind = Kind.ASSISTANT
    elif record.role == "user" and not record.is_internal and (typed := _typed_in(record, blocks)):
        turn.kind, turn.text, turn.skill, turn.is_local = Kind.USER, typed.text, typed.skill, typed.is_local
    if turn.kind is Kind.INJECTED:
        turn.material = Material.REPORT if record.data.teammate_message else _MATERIALS.of(stored)
    turn.raw_text = stored if turn.text != stored else None
    return turn


def material_beside(prompt: Turn, blocks: list[Block]) -> Iterator[Turn]:
    """What the engine or the app put into a prompt's record: attached files, and a command's text. Without ids."""
    hints = [
        hint[1].rpartition(_FILE_ADVICE)[0] or hint[1]
        for block in blocks
        if (hint := _FILE_HINT.match(block.text or ""))
    ]
    if hints:
        yield Turn(Kind.INJECTED, "", "\n".join(map(str.strip, hints)), prompt.time_ms, material=Material.FILE)
    for block in blocks if prompt.skill and not prompt.is_local else ():
        text = block.text or ""
        is_expanded = block.as_typed != text or text.startswith("<command-")
        if is_expanded and (body := _COMMAND_TAGS.sub("", text).strip()):
            yield Turn(Kind.INJECTED, "", body, prompt.time_ms, material=Material.COMMAND)
    yield from _MATERIALS.beside(prompt)


def _is_summary(record: Record, text: str) -> bool:
    """Older versions flag an automatic one with `compactType` alone, as they do the request to go on, or not at all."""
    data = record.data
    if data.is_flagged_summary:
        return True
    if record.role != "user" or data.is_compact_internal or data.agent == "compact":
        return False
    return bool(_SUMMARY.match(text) or (data.compact_type and not text.lstrip().startswith("Please continue")))


def _typed_in(record: Record, blocks: list[Block]) -> Typed | None:
    """The person's share of a message. None if they have none, not even an image."""
    text = "\n".join(filter(None, (unwrapped(block.as_typed) for block in blocks)))
    if (command := command_in(text)) and command.text:
        return command._replace(is_local=bool(command.skill and record.data.skip_run))
    if text.startswith("<user-memory-input>"):
        return Typed("#" + inside("user-memory-input", text), is_local=True)
    if record.data.skip_run or not (text or any(block.is_image for block in blocks)):
        return None
    slash = _SLASH_COMMAND.match(text)
    return Typed(text, slash[1] if slash else None)


def unwrapped(text: str) -> str:
    """What the person typed of a text; empty if nothing."""
    if messenger := _MESSENGER.fullmatch(text):
        return messenger[1].strip()
    rest = _CONTEXT.strip(text)
    # Between the app's reminders and the query there can be context under tags of any name.
    is_enveloped = text.lstrip().startswith("<") and (rest != text or not _NOTICES.strip(rest))
    query = _QUERY.search(rest) if is_enveloped else _QUERY.match(rest)
    if query and (end := rest.rfind("</user_query>")) >= query.end():
        rest = rest[query.end() : end].strip()
    return _NOTICES.strip(rest if rest == text else rest.rstrip())


def split_answers(result: str, asked: Any) -> tuple[str, list[str]]:
    """The result of AskUserQuestion with `…` for what the person typed, and those words. `asked` is its input.

    Each line reads ` · QUESTION → ANSWER`. Options that were picked are joined with commas, with typed text last.
    """
    offered = {text_at(each, "question"): list_at(each, "options") for each in list_at(asked, "questions")}
    if not offered:
        return result, []
    first, *parts = re.split(rf"(?m)^( · ({'|'.join(map(re.escape, offered))}) → )", result)
    kept, typed = [first], []
    for lead, question, answer in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        labels = sorted((text_at(option, "label") for option in offered[question]), key=len, reverse=True)
        picks = re.match(rf"(?:(?:{'|'.join(map(re.escape, labels))})(?:, ?|\s*\Z))*", answer)
        if picks and (words := answer[picks.end() :].strip()):
            typed.append(words)
            answer = f"{picks[0]}…{answer[len(answer.rstrip()) :]}"
        kept += [lead, answer]
    return "".join(kept), typed
