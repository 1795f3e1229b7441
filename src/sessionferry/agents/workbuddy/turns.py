"""Making a turn of a record.

Images and long output lie in other files. They are looked for in the store itself, never at the absolute path that a
record names.
"""

from __future__ import annotations

import os
import re
from base64 import b64encode
from typing import Any

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.prompts import inside
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.workbuddy import layout, prompts
from sessionferry.agents.workbuddy.records import BLOCKS, TOOLS, Block, Record, blocks_of, text_of
from sessionferry.model import Image, Kind, Source, Turn, Usage
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, dig, list_at, number_at, text_at

_LARGEST_FILE_BYTES = 64 << 20
_DIGEST = re.compile(r"[0-9a-f]{64}")
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_SPILLED = re.compile(r"<persisted-output>\n[^\n]*[\\/]tool-results[\\/]([\w.-]+)\n")


def turn_of(record: Record, turn_id: str, source: Source) -> Turn | None:
    """None if the record says nothing. Raises BadRecord."""
    match record.type:
        case "function_call":
            turn = _call(record)
        case "function_call_result":
            turn = _result(record, source)
        case "reasoning":
            turn = Turn(Kind.REASONING, "", text_of(blocks_of(record.raw_content) or blocks_of(record.content)))
        case _:
            turn = _message(record, source)
    if not (turn.text.strip() or turn.images or turn.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)):
        return None
    turn.id, turn.time_ms = turn_id, parse_ms(record.timestamp)
    if record.mark is not None:
        return provenance.restore(turn, record.mark) if _may_carry(turn, record.mark) else turn
    if record.role == "assistant" or turn.kind in (Kind.TOOL_CALL, Kind.REASONING):
        turn.model, turn.usage = text_at(record.data.model) or None, _usage(record)
    return turn


def with_answers(result: Turn, asked: Any) -> list[Turn]:
    """The result of AskUserQuestion, then a turn for each answer that the person typed. `asked` is the call's input."""
    result.text, answers = prompts.split_answers(result.text, asked)
    typed = (Turn(Kind.USER, f"{result.id}-{at}", words, result.time_ms) for at, words in enumerate(answers, 1))
    return [result, *typed]


def _message(record: Record, source: Source) -> Turn:
    blocks = blocks_of(record.content)
    turn = prompts.message_turn(record, blocks)
    turn.images = _images(blocks, source.root)
    if turn.kind is Kind.USER and record.mark is None and layout.parent_id(source.path):
        turn.kind, turn.skill = Kind.DELEGATION, None
    return turn


def _call(record: Record) -> Turn:
    return TOOLS.turn(TOOLS.call(record.name or "", record.input), record.call_id or "")


def _result(record: Record, source: Source) -> Turn:
    details, blocks = ANY.decode_or(record.data.tool_result), blocks_of(record.output)
    stored = text_of(blocks)
    # An output with images is a list of blocks, stored as JSON text. A copy's text may only look like one.
    if '"image_blob_ref"' in stored and (record.mark is None or list_at(details, "content")):
        listed = BLOCKS.decode_or(stored, [])
        if any(block.is_image for block in listed):
            blocks, stored = listed, text_of(listed)
    text = _whole_output(stored, source.path) if record.mark is None else stored
    return Turn(
        Kind.TOOL_RESULT,
        "",
        text,
        raw_text=stored if text != stored else None,
        images=_images(blocks, source.root),
        call_id=record.call_id or "",
        failed=record.status == "incomplete" or bool(dig(details, "rawResponse", "is_error")),
        subagent_id=text_at(details, "subAgent", "sessionId") or None,
    )


def _whole_output(stored: str, transcript: str) -> str:
    """Without an error's wrapper, and in full if the record has only a preview and the file is still there."""
    if stored.startswith("<tool_use_error>") and stored.endswith("</tool_use_error>"):
        return inside("tool_use_error", stored) or stored
    cited = _SPILLED.match(stored)
    content = _content(os.path.join(layout.side_folder(transcript), "tool-results", cited[1])) if cited else b""
    return content.decode(errors="replace") or stored


def _images(blocks: list[Block], root: str) -> tuple[Image, ...]:
    return tuple(_image(block, root) for block in blocks if block.is_image)


def _image(block: Block, root: str) -> Image:
    if isinstance(block.image, str) and (inline := _DATA_URL.match(block.image)):
        return Image(inline[1], block.image[inline.end() :])
    reference = block.image or {"blob_id": block.blob_id, "mime": block.mime}
    digest, media_type = text_at(reference, "blob_id"), text_at(reference, "mime") or "image/png"
    content = _content(layout.blob_path(root, digest, media_type)) if _DIGEST.fullmatch(digest) else b""
    return Image(media_type, b64encode(content).decode())


def _content(path: str) -> bytes:
    """Empty if the file is gone, is huge, or is a link, which could lead out of the store."""
    if os.path.islink(path) or not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE_BYTES:
        return b""
    with files.open_stored(path) as file:
        return file.read()


def _usage(record: Record) -> Usage | None:
    """Only the last record of a reply has it. Its input includes the cached tokens, which each vendor names its way."""
    if not (usage := ANY.decode_or(record.data.usage)):
        return None
    vendor = ANY.decode_or(record.data.raw_usage)
    cached = sum(number_at(each, "cached_tokens") for each in list_at(usage, "inputTokensDetails"))
    read = max(cached, number_at(vendor, "cache_read_input_tokens"), number_at(vendor, "prompt_cache_hit_tokens"))
    written = number_at(vendor, "cache_creation_input_tokens") or number_at(vendor, "prompt_cache_write_tokens")
    fresh = max(0, number_at(usage, "inputTokens") - read - written)
    return Usage(fresh, number_at(usage, "outputTokens"), read, written)


def _may_carry(turn: Turn, mark: object) -> bool:
    """A damaged mark must not turn a message into a call that has no `call`, or the other way round."""
    tool_kinds = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    marked = str(mark).partition(" ")[0]
    return marked == turn.kind or (marked not in tool_kinds and turn.kind not in (*tool_kinds, Kind.REASONING))
