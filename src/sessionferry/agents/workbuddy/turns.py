"""Making one turn of one record."""

from __future__ import annotations

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.times import parse_ms
from sessionferry.agents.workbuddy import attachments, layout, prompts, tools
from sessionferry.agents.workbuddy.records import BLOCKS, TOOL_RESULT, Block, Record, ToolResult, blocks_of, text_at
from sessionferry.model import Kind, Source, ToolKind, Turn
from sessionferry.storage.decoding import BadRecord, Damage

_INTERRUPTED = "Interrupted by user"


class TurnReader:
    def __init__(self, source: Source, damage: Damage, brief: bool) -> None:
        self._source = source
        self._damage = damage
        self._brief = brief
        self._prompt_kind = Kind.DELEGATION if layout.parent_id(source.path) else Kind.USER

    def read(self, offset: int, record: Record, turn_id: str) -> Turn | None:
        turn = Turn(Kind.INJECTED, turn_id, time_ms=parse_ms(record.timestamp))
        try:
            if record.type == "function_call":
                self._fill_call(turn, record)
            elif record.type == "function_call_result":
                self._fill_result(turn, record)
            elif not (self._fill_message if record.type == "message" else self._fill_reasoning)(turn, record):
                return None
        except BadRecord as reason:
            self._damage.add(f"{self._source.path} at byte {offset}", reason)
            # A brief reading does not look at the output, and both must number the turns alike.
            if turn.kind is not Kind.TOOL_RESULT:
                return None
        if record.mark is not None and _may_carry(turn, record.mark):
            provenance.restore(turn, record.mark)
        return turn

    def _fill_reasoning(self, turn: Turn, record: Record) -> bool:
        if self._brief:
            return False
        turn.kind = Kind.REASONING
        turn.text = _text(blocks_of(record.raw_content)) or _text(blocks_of(record.content))
        return bool(turn.text.strip())

    def _fill_message(self, turn: Turn, record: Record) -> bool:
        blocks = blocks_of(record.content)
        stored = turn.text = _text(blocks)
        has_images = any(map(attachments.is_image, blocks))
        if not has_images and not stored.strip():
            return False
        if has_images and not self._brief:
            turn.images = attachments.images_in(blocks, self._source.root)
        if record.mark is not None:
            turn.kind = Kind.ASSISTANT if record.role == "assistant" else Kind.USER
        elif record.is_summary:
            turn.kind, turn.text = Kind.COMPACTION, prompts.summary_in(stored)
        elif record.role == "user":
            self._find_prompt(turn, record, blocks, has_images)
        elif record.role == "assistant" and not _is_internal(record) and not record.data.skip_run:
            turn.kind = Kind.INJECTED if stored == _INTERRUPTED else Kind.ASSISTANT
        if turn.text != stored:
            turn.raw_text = stored
        return True

    def _find_prompt(self, turn: Turn, record: Record, blocks: list[Block], has_images: bool) -> None:
        if _is_internal(record):
            return
        typed = prompts.typed_in([block.text for block in blocks if block.text])
        if typed.is_command or ((typed.text or has_images) and not record.data.skip_run):
            turn.kind, turn.text = self._prompt_kind, typed.text
            turn.skill = typed.command if turn.kind is Kind.USER else None
            turn.is_local = bool(typed.command and record.data.skip_run)

    def _fill_call(self, turn: Turn, record: Record) -> None:
        name = record.name or "unknown"
        turn.kind, turn.call_id = Kind.TOOL_CALL, record.call_id or ""
        turn.skill = tools.skill_loaded(name, record.arguments)
        if not self._brief:
            turn.call = tools.read_call(name, record.arguments)

    def _fill_result(self, turn: Turn, record: Record) -> None:
        turn.kind, turn.call_id = Kind.TOOL_RESULT, record.call_id or ""
        if tools.kind_of(record.name or "") is ToolKind.SUBAGENT:
            turn.subagent_id = text_at(_details(record).sub_agent, "sessionId") or None
        if self._brief:
            return
        details = _details(record)
        response = details.raw_response
        turn.failed = record.status == "incomplete" or (isinstance(response, dict) and bool(response.get("is_error")))
        blocks = blocks_of(record.output)
        turn.text = _text(blocks)
        # An output with images is a list of blocks, stored as JSON text. Marked text only looks like one.
        if '"image_blob_ref"' in turn.text and (record.mark is None or isinstance(details.content, list)):
            listed = BLOCKS.decode_or(turn.text, [])
            if any(map(attachments.is_image, listed)):
                blocks, turn.text = listed, _text(listed)
        turn.images = attachments.images_in(blocks, self._source.root)
        if record.mark is None and (output := self._unwrapped_output(turn.text)):
            turn.text, turn.raw_text = output, turn.text

    def _unwrapped_output(self, text: str) -> str | None:
        if text.startswith("<tool_use_error>") and text.endswith("</tool_use_error>"):
            return prompts.inside("tool_use_error", text)
        return attachments.spilled_output(text, self._source.path)


def _text(blocks: list[Block]) -> str:
    return "\n".join([block.text for block in blocks if block.text])


def _details(record: Record) -> ToolResult:
    details: ToolResult = TOOL_RESULT.decode_or(record.data.tool_result, ToolResult())
    return details


def _is_internal(record: Record) -> bool:
    data = record.data
    return data.agent == "compact" or bool(
        data.is_compact_internal or data.is_meta or data.is_additional_data or data.teammate_message
    )


def _may_carry(turn: Turn, mark: object) -> bool:
    """A damaged mark must not turn a message into a call that has no `call`, or the other way round."""
    tool_kinds = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    marked = str(mark).partition(" ")[0]
    return marked == turn.kind or (marked not in tool_kinds and turn.kind not in (*tool_kinds, Kind.REASONING))
