"""The turns in one entry, and which part of a prompt the person typed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Raw

from sessionferry.agents.pi.records import CONTENT, TOOLS, Block, Entry, Message, Tokens, model_name
from sessionferry.model import Image, Kind, Material, Turn, Usage

_SKILL = re.compile(r'<skill name="([^"\n]+)" location="[^"\n]+">\n.*?\n</skill>(?=\n\n|\Z)', re.DOTALL)
_FIRST_FILE = re.compile(r'<file name="(?:/|[A-Za-z]:[\\/]|\\\\)[^"\n]*">')
_FILE_END = "</file>\n"
_IMAGE_NOTE = re.compile(r"\[Image(?:: original| converted from| omitted:) .*\]")


def turns_in(entry: Entry) -> list[Turn]:
    """Without ids and times. Raises BadRecord."""
    message = entry.message or Message()
    match message.role or entry.type:
        case "user":
            turns = list(_prompt(_blocks(message.content), is_copy=any(entry.marks or ())))
        case "assistant":
            turns = list(_reply(message))
        case "toolResult":
            turns = [_of_blocks(Kind.TOOL_RESULT, _blocks(message.content))]
            turns[0].call_id, turns[0].failed = message.tool_call_id or "", bool(message.is_error)
        case "bashExecution":
            turns = _command(message)
        case "custom_message" | "custom" | "hookMessage" if message.content or entry.content:
            # What an extension hides from the person is, as a rule, instructions about the extension.
            turns = [_of_blocks(Kind.INJECTED, _blocks(message.content or entry.content))]
            turns[0].material = Material.REPORT if message.display or entry.display else None
        case "compaction":
            turns = [Turn(Kind.COMPACTION, "", entry.summary or "")]
        case "branch_summary":
            turns = [Turn(Kind.INJECTED, "", entry.summary or "", material=Material.REPORT)]
        case _:
            turns = []
    if usage := _usage(message.usage or entry.usage):
        # A request that was cut off, or that only kept a cache warm, has cost something and said nothing.
        turns = turns or [Turn(Kind.INJECTED, "", is_local=True, model=model_name(entry.provider, entry.model))]
        turns[0].usage = usage
    return turns


def _blocks(content: Raw) -> list[Block]:
    decoded = CONTENT.decode(content) if content else None
    return [Block("text", decoded)] if isinstance(decoded, str) else decoded or []


def _of_blocks(kind: Kind, blocks: list[Block]) -> Turn:
    text = "\n".join(block.text for block in blocks if block.type == "text" and block.text)
    images = (Image(block.mime_type or "image/png", block.data or "") for block in blocks if block.type == "image")
    return Turn(kind, "", text, images=tuple(images))


def _prompt(blocks: list[Block], is_copy: bool) -> Iterator[Turn]:
    turn = _of_blocks(Kind.USER, blocks)
    whole, attached = turn.text, None
    if not is_copy:
        turn.text = text = _without_image_notes(whole)
        if skill := _SKILL.match(text):
            turn.text, turn.skill = f"/skill:{skill[1]} {text[skill.end() + 2 :]}".rstrip(), skill[1]
            attached = Turn(Kind.INJECTED, "", skill[0], material=Material.SKILL)
        elif (first := _FIRST_FILE.search(text)) and (end := (text + "\n").rfind(_FILE_END)) >= first.end():
            # Piped text stands ahead of the files, and the prompt after them. A file may hold the closing tag too.
            end += len(_FILE_END)
            turn.text = "\n".join(filter(None, (text[: first.start()], text[end:])))
            attached = Turn(Kind.INJECTED, "", text[first.start() : end].rstrip(), material=Material.FILE)
        turn.raw_text = whole if whole != turn.text else None
    if turn.text.strip() or turn.images:
        yield turn
    if attached:
        yield attached


def _without_image_notes(text: str) -> str:
    typed, gap, last = text.rpartition("\n\n")
    return typed if gap and all(map(_IMAGE_NOTE.fullmatch, last.split("\n"))) else text


def _reply(message: Message) -> Iterator[Turn]:
    model = model_name(message.provider, message.model)
    for block in _blocks(message.content):
        if block.type == "toolCall":
            turn = TOOLS.turn(TOOLS.call(block.name or "", block.arguments), block.id or "")
        elif block.type == "text" and block.text and not block.text.isspace():
            turn = Turn(Kind.ASSISTANT, "", block.text)
        elif block.type == "thinking" and block.thinking:
            turn = Turn(Kind.REASONING, "", block.thinking)
        else:
            continue
        turn.model = model
        yield turn
    if message.error_message:
        yield Turn(Kind.INJECTED, "", message.error_message, is_local=True, model=model)


def _command(message: Message) -> list[Turn]:
    """The model never learns of a `!!command`."""
    is_local = bool(message.exclude_from_context)
    typed = Turn(Kind.USER, "", ("!!" if is_local else "!") + (message.command or ""), is_local=is_local)
    output = (message.output or "") + (f"\nExit code {message.exit_code}" if message.exit_code else "")
    material = None if is_local else Material.OUTPUT
    return [typed, Turn(Kind.INJECTED, "", output, is_local=is_local, material=material)] if output else [typed]


def _usage(tokens: Tokens | None) -> Usage | None:
    if not tokens or not any(counts := (tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)):
        return None
    sent, written, cache_read, cache_write = (count or 0 for count in counts)
    cost = tokens.cost.total if tokens.cost else None  # Zero where Pi knows no price.
    return Usage(sent, written, cache_read, cache_write, cost or None, tokens.cache_write_1h or 0)
