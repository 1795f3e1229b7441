"""From rows to turns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from sessionferry.agents.claude import prompts, spills, tools
from sessionferry.agents.claude.queued import Queued
from sessionferry.agents.claude.records import CONTENT, NO_MODEL, TEXT, Block, Origin, Outcome, Row, as_blocks
from sessionferry.agents.claude.store import SUBAGENT_PREFIX
from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.prompts import shell_output_in
from sessionferry.agents.kit.times import parse_ms
from sessionferry.model import (
    ASSISTANT,
    COMPACTION,
    DELEGATION,
    INJECTED,
    REASONING,
    TOOL_RESULT,
    USER,
    Image,
    Kind,
    Turn,
    Usage,
)
from sessionferry.storage.decoding import ANY, Decoder, number_at

_RESUME_FILLER = "No response requested."
_MEDIA_TYPES = ("image", "document")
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
        self._prompt_kind = DELEGATION if is_subagent else USER
        self._is_skimming = is_skimming

    def of_row(self, row: Row) -> list[Turn]:
        """Of a row's blocks, one that gives no turn still has its number in the ids."""
        blocks, row_id, time_ms = row.blocks, _short_id(row), parse_ms(row.timestamp)
        found = [self._reply(block, row) for block in blocks] if row.type == "assistant" else self._message(blocks, row)
        model = row.message.model if row.message and row.message.model != NO_MODEL else None
        turns = []
        for position, turn in enumerate(found):
            if turn is not None:
                turn.id, turn.time_ms = f"{row_id}.{position}" if position else row_id, time_ms
                turn.model = model
                turns.append(provenance.restore(turn, row.mark) if row.mark else turn)
        return turns

    def of_queued(self, queued: list[Queued], next_row: Row) -> Iterator[Turn]:
        for position, item in enumerate(queued):
            if turn := self._prompt([Block("text", item.text)]):
                turn.id, turn.time_ms = f"{_short_id(next_row)}.q{position}", parse_ms(item.time)
                yield turn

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

    def _message(self, blocks: list[Block], row: Row) -> Sequence[Turn | None]:
        if row.type != "user":
            return [self._aside(row)]
        turns = [self._result(block, row) for block in blocks if block.type == "tool_result"]
        if len(turns) < len(blocks) and (turn := self._prompt(blocks, _stated_kind(row), row.origin)):
            turns += [turn] if row.mark else _with_shell_escape(turn, row)
        return turns

    def _aside(self, row: Row) -> Turn | None:
        attachment = row.attachment
        if row.type == "system" and row.subtype == "local_command":
            return self._prompt(as_blocks(CONTENT.decode_or(row.content)))
        if row.type != "attachment" or not attachment:
            return None
        if attachment.type == "queued_command":
            is_injected = attachment.is_meta or attachment.command_mode == "task-notification"
            blocks = as_blocks(CONTENT.decode_or(attachment.prompt))
            return self._prompt(blocks, INJECTED if is_injected else None, attachment.origin)
        text = "\n\n".join(part.content for part in _RENDERED.decode_or(row.rendered, []))
        return Turn(INJECTED, "", text) if text.strip() and not row.mark else None

    def _prompt(self, blocks: list[Block], kind: Kind | None = None, origin: Origin | str | None = None) -> Turn | None:
        """With a `kind`, the text is taken as it stands."""
        pieces = _texts(blocks)
        whole = "\n\n".join(pieces)
        has_media = any(block.type in _MEDIA_TYPES for block in blocks)
        if not (has_media or whole.strip()):
            return None
        turn = Turn(kind or INJECTED, "", whole, images=() if self._is_skimming else _images(blocks))
        author = origin.kind if isinstance(origin, Origin) else origin
        if kind or author not in (None, "human"):
            return turn
        if author is None and whole.startswith(prompts.SUMMARY_START):
            turn.kind = COMPACTION
            return turn
        typed = prompts.typed_in(pieces)
        if typed.text or has_media:
            turn.kind, turn.text, turn.skill = self._prompt_kind, typed.text, typed.skill
            turn.is_local = typed.is_local
            turn.raw_text = whole if whole != typed.text else None
        elif author == "human":  # They typed what looks like a wrapper.
            turn.kind = self._prompt_kind
        return turn

    def _result(self, block: Block, row: Row) -> Turn:
        turn = Turn(TOOL_RESULT, "", call_id=block.tool_use_id or "", failed=bool(block.is_error))
        if isinstance(row.tool_use_result, Outcome) and isinstance(row.tool_use_result.agent_id, str):
            turn.subagent_id = SUBAGENT_PREFIX + row.tool_use_result.agent_id
        if self._is_skimming:
            return turn
        content = CONTENT.decode_or(block.content)
        if content is None and bytes(block.content) not in (b"", b"null"):
            content = bytes(block.content).decode(errors="replace")
        if isinstance(content, list):
            turn.images, content = _images(content), "\n".join(_texts(content))
        turn.text = recorded = content or ""
        if not row.mark:
            turn.text = spills.whole_output(self._transcript, recorded) or prompts.WRAPPERS.strip_trailing(recorded)
            turn.raw_text = recorded if turn.text != recorded else None
        return turn


def usage_in(row: Row) -> Usage | None:
    if row.mark or not row.message or row.message.model == NO_MODEL or not (usage := ANY.decode_or(row.message.usage)):
        return None
    keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(*(number_at(usage, key) for key in keys))


def _with_shell_escape(turn: Turn, row: Row) -> list[Turn]:
    """People type `!pytest` to show the model its output, so that is a call and its result like any other."""
    if turn.raw_text and turn.raw_text.startswith("<bash-input>"):
        command = turn.text.removeprefix("!")
        return [turn, tools.TOOLS.turn(tools.TOOLS.call("Bash", {"command": command}), row.uuid or "")]
    if turn.kind is INJECTED and (output := shell_output_in(turn.text)) is not None:
        return [Turn(TOOL_RESULT, "", output, raw_text=turn.text, call_id=row.parent_uuid or "")]
    return [turn]


def _stated_kind(row: Row) -> Kind | None:
    if row.is_compact_summary:
        return COMPACTION
    if row.is_meta:
        return INJECTED
    return USER if row.mark else None


def _short_id(row: Row) -> str:
    uuid = row.uuid or ""
    return uuid[:8] + uuid[-8:] if len(uuid) == _UUID_LENGTH else uuid


def _texts(blocks: list[Block]) -> list[str]:
    return [block.text for block in blocks if block.text and block.type == "text"]


def _images(blocks: list[Block]) -> tuple[Image, ...]:
    return tuple(_image(block) for block in blocks if block.type in _MEDIA_TYPES)


def _image(block: Block) -> Image:
    media = _MEDIA.decode_or(block.source, _Media())
    return Image(media.media_type, media.data if block.type == "image" else "")
