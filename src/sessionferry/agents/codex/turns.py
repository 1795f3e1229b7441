"""The second pass over a thread: an entry's record becomes a turn."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from sessionferry.agents.codex import prompts, tools
from sessionferry.agents.codex.entries import PROMPT_KINDS, Entry
from sessionferry.agents.codex.records import CONTENT, Content, Item, Part, Payload, Record, joined, parts_of, text_of
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.skimming import Skim
from sessionferry.model import ASSISTANT, COMPACTION, REASONING, TOOL_CALL, TOOL_RESULT, Turn
from sessionferry.storage.decoding import ANY, Damage
from sessionferry.storage.jsonl import Cursor, RecordFile

_MEMORY_CITATION = re.compile(r"\s*<oai-mem-citation>.*", re.DOTALL)


class EntryReader:
    def __init__(self, files: list[RecordFile[Record]], skim: Skim, damage: Damage) -> None:
        self._skim, self._damage = skim, damage
        # For the entries, for calls' items and for results' items, so that none has to go back.
        self._cursors = [(file.cursor(), file.cursor(), file.cursor()) for file in files]

    def turns_of(self, entry: Entry) -> tuple[Turn, ...]:
        own, of_calls, of_results = self._cursors[entry.segment]
        items = _items(of_calls if entry.kind is TOOL_CALL else of_results, entry) if entry.items else ()
        try:
            turn = _turn(entry, own.record_at(entry.offset), items, self._skim.brief)
        except OSError as error:
            # Next to damaged compressed data, one reading can get a little further than another. But of a file that
            # has gone or changed since the first pass, a part must not pass for the whole.
            if error.errno != errno.EIO:
                raise
            self._damage.add(error.filename, f"the rest ({error.strerror})")
            return ()
        return () if turn is None else (turn,)

    def is_wanted(self, entry: Entry) -> bool:
        line, unless = self._cursors[entry.segment][0].line_at(entry.offset), self._skim.unless
        if not unless or (entry.items and (entry.is_script or tools.may_be_truncated(line))):
            return True
        return unless(line) or (entry.kind is TOOL_CALL and unless(b"input"))  # Our name for free-text arguments.

    def close(self) -> None:
        for cursor in chain.from_iterable(self._cursors):
            cursor.close()


def _items(cursor: Cursor[Record], entry: Entry) -> Iterator[Item]:
    """They are read only if need be."""
    return filter(None, (cursor.record_at(offset).payload.item for offset in entry.items))


def _turn(entry: Entry, record: Record, items: Iterable[Item], brief: bool) -> Turn | None:
    """None if there is nothing to show."""
    payload = record.payload
    turn = Turn(entry.kind, entry.id, "", parse_ms(record.timestamp))
    turn.skill, turn.subagent_id = entry.skill, entry.subagent_id
    if entry.kind is TOOL_CALL:
        turn.call_id = text_of(payload.call_id) or text_of(payload.id) or entry.id
        if not brief:
            turn.call = tools.read_call(payload, items, record.exact_action)
    elif entry.kind is TOOL_RESULT:
        turn.call_id = text_of(payload.call_id)
        if not brief:
            _fill_result(turn, entry, payload, items)
    elif not _fill_message(turn, entry, record, brief):
        return None
    return turn if record.mark is None else provenance.restore(turn, record.mark)


def _fill_result(turn: Turn, entry: Entry, result: Payload, items: Iterable[Item]) -> None:
    content = CONTENT.decode_or(result.output) or _text_in_object(result)
    raw = joined(content)
    if isinstance(content, list):
        turn.images = prompts.images_in(content)
        if _starts_with_header(content):  # A header that is a part of its own may or may not end its line.
            raw = raw.replace("Output:\n\n", "Output:\n", 1)
    sent, failed = tools.unwrap_output(raw)
    turn.raw_text = raw if raw != sent else None
    turn.text = tools.with_script_output(sent, items) if entry.is_script else tools.untruncated(sent, items)
    turn.failed = failed or entry.has_failed_item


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
        turn.images = prompts.images_in(content) if isinstance(content, list) else ()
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
