"""Threads that Codex's own importer made from another agent's conversations, with every tool turn as a reply."""

from __future__ import annotations

import re

from sessionferry import paths
from sessionferry.model import ASSISTANT, INJECTED, TOOL_CALL, TOOL_RESULT, Kind, ToolCall, Turn
from sessionferry.storage.decoding import ANY, list_at, text_at

TASK_PREFIX = "external-import-turn-"

_NOTE = re.compile(
    r"\[external_agent_tool_(call|result)(?:: ([^\]\n]*))?\]\n(.*?)\n?\[/external_agent_tool_\1\]", re.DOTALL
)


def originals(ledger: str) -> dict[str, str]:
    """`AGENT:ID` of each imported thread's original, by the thread's id."""
    found = {}
    for record in list_at(ANY.read_or(ledger), "records"):
        if path := text_at(record, "source_path"):
            agent = "cursor" if "agent-transcripts" in path else "claude"
            found[text_at(record, "imported_thread_id")] = f"{agent}:{paths.folder_name(path).removesuffix('.jsonl')}"
    return found


def kind_of(reply: str) -> Kind:
    if reply == "<EXTERNAL SESSION IMPORTED>":
        return INJECTED
    note = _NOTE.match(reply)
    return ASSISTANT if note is None else TOOL_CALL if note[1] == "call" else TOOL_RESULT


def fill_tool_turn(turn: Turn, reply: str) -> None:
    if not (note := _NOTE.match(reply.strip())):
        return
    text = note[3] + note.string[note.end() :]
    if turn.kind is TOOL_CALL:
        turn.call = ToolCall(note[2] or "tool", {"input": text})
    else:
        turn.text, turn.failed = text, note[2] == "error"
