"""The second pass over a thread: an entry's record becomes a turn."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sessionferry.agents import provenance
from sessionferry.agents.codex import prompts, tools
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entry
from sessionferry.agents.codex.records import CONTENT, Content, Item, Part, Payload, Record, joined, parts_of, text_of
from sessionferry.agents.times import parse_ms
from sessionferry.model import ASSISTANT, COMPACTION, REASONING, TOOL_CALL, TOOL_RESULT, Turn
from sessionferry.storage.decoding import ANY

_MEMORY_CITATION = re.compile(r"\s*<oai-mem-citation>.*", re.DOTALL)


def make_turn(entry: Entry, record: Record, events: Iterable[Record], brief: bool) -> Turn | None:
    """None if there is nothing to show. `events` are the records of the entry's items, and are read only if need be."""
    payload = record.payload
    turn = Turn(entry.kind, entry.id, "", parse_ms(record.timestamp))
    turn.skill, turn.subagent_id = entry.skill, entry.subagent_id
    if entry.kind is TOOL_CALL:
        turn.call_id = text_of(payload.call_id) or text_of(payload.id) or entry.id
        if not brief:
            turn.call = tools.read_call(payload, _items_of(events), record.exact_action)
    elif entry.kind is TOOL_RESULT:
        turn.call_id = text_of(payload.call_id)
        if not brief:
            _fill_result(turn, payload, _items_of(events))
    elif not _fill_message(turn, entry, record, brief):
        return None
    return turn if record.mark is None else provenance.restore(turn, record.mark)


def _items_of(events: Iterable[Record]) -> list[Item]:
    return [event.payload.item for event in events if event.payload.item]


def _fill_result(turn: Turn, result: Payload, items: list[Item]) -> None:
    parts = parts_of(CONTENT.decode_or(result.output) or _text_in_object(result))
    # A header that is a part of its own may or may not end its line.
    raw = joined(parts).replace("Output:\n\n", "Output:\n", 1) if _starts_with_header(parts) else joined(parts)
    turn.text, failed = tools.unwrap_output(raw)
    turn.raw_text = raw if raw != turn.text else None
    turn.text = tools.whole_output(turn.text, items, turn.call_id)
    turn.failed = failed or any(item.status in ("failed", "declined") for item in items)
    turn.images = prompts.images_in(parts)


def _starts_with_header(parts: list[Part]) -> bool:
    return len(parts) > 1 and bool(parts[1].text) and (parts[0].text or "").endswith("Output:\n")


def _text_in_object(result: Payload) -> str:
    """Early versions stored `{content, success}`."""
    output = ANY.decode_or(result.output)
    return text_of(output.get("content")) if isinstance(output, dict) else ""


def _fill_message(turn: Turn, entry: Entry, record: Record, brief: bool) -> bool:
    payload = record.payload
    content = _content_of(entry, payload)
    raw = joined(content)
    turn.text = text = raw if record.mark is not None else _without_wrappers(entry, payload, raw)
    if not brief:
        turn.raw_text = raw if raw != text else None
        turn.images = prompts.images_in(parts_of(content))
    return bool(text and not text.isspace()) or any(map(prompts.is_image, parts_of(content)))


def _content_of(entry: Entry, payload: Payload) -> Content:
    if entry.kind is COMPACTION:
        return prompts.summary_of(payload)
    if entry.kind is REASONING:
        return CONTENT.decode_or(payload.summary) or payload.content
    return payload.item.content if payload.item else payload.content or text_of(payload.message)


def _without_wrappers(entry: Entry, payload: Payload, raw: str) -> str:
    if entry.kind is ASSISTANT:
        return _MEMORY_CITATION.sub("", raw) if "<oai-mem-citation>" in raw else raw
    if entry.kind is COMPACTION:
        return prompts.summary_in(raw)
    if entry.kind not in PROMPT_KINDS:
        return raw
    if payload.type == "agent_message":
        return prompts.task_in(payload)
    typed = prompts.typed_text(payload, entry.is_shown)
    return prompts.shell_escape(raw) or prompts.request_in(raw if typed is None else typed)
