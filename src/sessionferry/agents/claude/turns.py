"""From rows to turns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from sessionferry.agents.claude import authors, material, spills, tools
from sessionferry.agents.claude.outline import Queued
from sessionferry.agents.claude.records import (
    CONTENT,
    MEDIA_TYPES,
    NO_MODEL,
    TEXT,
    Block,
    CacheWrites,
    Outcome,
    Row,
    Tokens,
    texts_of,
)
from sessionferry.agents.claude.store import SUBAGENT_PREFIX
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.prompts import shell_output_in
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import (
    ASSISTANT,
    INJECTED,
    REASONING,
    TOOL_RESULT,
    USER,
    Image,
    Turn,
    Usage,
)
from sessionferry.storage.decoding import Decoder, number_at, text_at

_RESUME_FILLER = "No response requested."
_UUID_LENGTH = 36


class _Media(Struct):
    media_type: str = "application/octet-stream"
    data: str = ""


class _Rendered(Struct):
    content: str = ""


_MEDIA: Decoder[_Media] = Decoder(_Media)
_RENDERED: Decoder[list[_Rendered]] = Decoder(list[_Rendered])


class TurnMaker:
    """If it `is_skimming`, it leaves out what `Skimmable.skim` may."""

    def __init__(self, transcript: str, is_subagent: bool, is_skimming: bool) -> None:
        self._transcript = transcript
        self._is_subagent = is_subagent
        self._is_skimming = is_skimming
        self._follows_command = False
        """The last prompt or call invoked a command or a skill."""

    def of_row(self, row: Row) -> list[Turn]:
        """Of a row's blocks, one that gives no turn still has its number in the ids."""
        row_id, time_ms = _short_id(row), parse_ms(row.timestamp)
        found = [self._reply(block, row) for block in row.blocks] if row.type == "assistant" else self._message(row)
        model = row.message.model if row.message and row.message.model != NO_MODEL else None
        turns = []
        for position, turn in enumerate(found):
            if turn is not None:
                turn.id, turn.time_ms, turn.model = f"{row_id}.{position}" if position else row_id, time_ms, model
                if row.is_sidechain and not self._is_subagent:
                    turn.is_local = True
                if turn.kind is not INJECTED and turn.kind is not TOOL_RESULT:
                    self._follows_command = turn.skill is not None and not turn.is_local
                turns.append(provenance.restore(turn, row.mark) if row.mark else turn)
        return turns

    def of_queued(self, queued: list[Queued], next_row: Row) -> Iterator[Turn]:
        for position, item in enumerate(queued):
            yield Turn(USER, f"{_short_id(next_row)}.q{position}", item.text, parse_ms(item.time))

    def _reply(self, block: Block, row: Row) -> Turn | None:
        if block.type == "text" and block.text and not block.text.isspace():
            is_filler = block.text == _RESUME_FILLER and row.message and row.message.model == NO_MODEL
            return Turn(INJECTED if is_filler or row.is_api_error_message else ASSISTANT, "", block.text)
        if block.type == "tool_use":
            return tools.TOOLS.turn(tools.call_of(block, row.workdir), block.id or "")
        if block.type == "thinking" and not (self._is_skimming or row.mark):
            text = TEXT.decode_or(block.thinking, "")
            return Turn(REASONING, "", text) if text.strip() else None
        return None

    def _message(self, row: Row) -> Sequence[Turn | None]:
        """Results come first, then the text beside them, what the person typed into them, and last any material."""
        blocks = authors.blocks_in_users_seat(row)
        if not blocks:
            if row.attachment and (attached := material.in_attachment(row.attachment)):
                return [attached]
            text = "\n\n".join(part.content for part in _RENDERED.decode_or(row.rendered, []))
            return [Turn(INJECTED, "", text)] if row.type == "attachment" and text.strip() and not row.mark else []
        results = [self._result(block, row) for block in blocks if block.type == "tool_result"]
        turns = [turn for turn, _ in results]
        beside: list[Turn] = []
        if len(results) < len(blocks) and (
            said := authors.turns_in(row, blocks, self._is_subagent or bool(row.is_sidechain))
        ):
            said[0].images = () if self._is_skimming else _images(blocks)
            turns += said if row.mark or row.type != "user" else _with_shell_escape(said[0], row) + said[1:]
            if said[0].kind is INJECTED and not row.mark:
                said[0].material = material.kind_of(said[0].text, row, self._follows_command)
            elif not (self._is_skimming or row.mark):
                beside += material.beside(said[0], blocks)
        return turns + [Turn(USER, "", words) for _, typed in results for words in typed] + beside

    def _result(self, block: Block, row: Row) -> tuple[Turn, list[str]]:
        """The result, and the words that the person typed into it."""
        turn = Turn(TOOL_RESULT, "", call_id=block.tool_use_id or "", failed=bool(block.is_error))
        if isinstance(row.tool_use_result, Outcome) and isinstance(row.tool_use_result.agent_id, str):
            turn.subagent_id = SUBAGENT_PREFIX + row.tool_use_result.agent_id
        if self._is_skimming and not authors.may_hold_typed_words(block, row):
            return turn, []
        content = CONTENT.decode_or(block.content)
        if content is None and bytes(block.content) not in (b"", b"null"):
            content = bytes(block.content).decode(errors="replace")
        if isinstance(content, list):
            turn.images, content = (
                _images(content),
                "\n".join([*texts_of(content), *filter(None, map(material.plain_document, content))]),
            )
        turn.text = recorded = content or ""
        if not row.mark:
            turn.text = spills.whole_output(self._transcript, recorded) or authors.WRAPPERS.strip_trailing(recorded)
        turn.text, typed = authors.split_result(turn.text, block, row)
        turn.raw_text = recorded if turn.text != recorded else None
        return turn, typed


def usage_in(row: Row) -> Usage | None:
    if row.mark or not row.message or not isinstance(used := row.message.usage, Tokens):
        return None
    counts = (used.input_tokens, used.output_tokens, used.cache_read_input_tokens, used.cache_creation_input_tokens)
    for_an_hour = used.cache_creation.ephemeral_1h_input_tokens if isinstance(used.cache_creation, CacheWrites) else 0
    fresh, output, read, written = map(number_at, counts)
    return Usage(fresh, output, read, written, hour_cache_write_tokens=number_at(for_an_hour))


def unsaid(row: Row) -> list[Turn]:
    """Holds the usage of a reply that was broken off before its first word."""
    usage, model = usage_in(row), row.message.model if row.message else None
    if usage is None or usage == Usage(0, 0):
        return []
    return [Turn(REASONING, f"{_short_id(row)}.u", "", parse_ms(row.timestamp), model=model, usage=usage)]


def _with_shell_escape(turn: Turn, row: Row) -> list[Turn]:
    """People type `!pytest` to show the model its output, so that is a call and its result like any other."""
    if turn.raw_text and turn.raw_text.startswith("<bash-input>"):
        command = turn.text.removeprefix("!")
        return [turn, tools.TOOLS.turn(tools.TOOLS.call("Bash", {"command": command}), row.uuid or "")]
    if turn.kind is INJECTED and (output := shell_output_in(turn.text)) is not None:
        return [Turn(TOOL_RESULT, "", output, raw_text=turn.text, call_id=row.parent_uuid or "")]
    return [turn]


def _short_id(row: Row) -> str:
    uuid = row.uuid or ""
    return uuid[:8] + uuid[-8:] if len(uuid) == _UUID_LENGTH else uuid


def _images(blocks: list[Block]) -> tuple[Image, ...]:
    return tuple(_image(block) for block in blocks if block.type in MEDIA_TYPES and not material.plain_document(block))


def _image(block: Block) -> Image:
    media = _MEDIA.decode_or(block.source, _Media())
    return Image(media.media_type, media.data if block.type == "image" else "", text_at(block.title))
