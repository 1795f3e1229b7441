"""Every way in which a copy can hold less than its source."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from sessionferry.errors import Explained


class LossKind(Explained):
    """The values of `Loss.kind`."""

    REASONING = "reasoning", "reasoning blocks stay behind: another model cannot take them"
    INJECTED = "injected_context", "pieces of context that the source agent injected stay behind"
    AGENT_COMMAND = "agent_command", "commands to the source agent itself, such as /compact or /exit, stay behind"
    COMPACTED = "compacted", "turns from before the last compaction travel as its summary only (--full takes them)"
    SUMMARY = "summary", "compaction summaries stay behind, since the turns themselves travel"
    SUBAGENT = "subagent", "subagents' own conversations stay behind; their calls and answers travel"
    DAMAGED = "damaged_record", "records of the source could not be read"
    MISSING_RESULT = "missing_result", "tool calls had no result and get a marked stand-in"
    ORPHAN_RESULT = "orphan_result", "tool results had no call and are left out"
    UNFINISHED_CALL = "unfinished_call", "tool calls are still running and wait for the next hand-off"
    TOOL_OPTIONS = "tool_options", "tool calls lose options, such as a timeout, that the target's tool lacks"
    IMAGE = "image", "images or attachments are missing from the store, or of a kind that the target cannot take"
    OUTPUT_SHORTENED = "output_shortened", "tool outputs are shortened to fit the budget"
    TEXT_SHORTENED = "text_shortened", "messages are shortened to fit the budget"
    TURN_OMITTED = "turn_omitted", "older turns are left out to fit the budget"
    SECRET_MASKED = "secret_masked", "secrets are masked"


Losses = Counter[LossKind]


class Loss(Struct, rename="camel"):
    """One way in which a copy holds less than its source."""

    kind: str
    count: int
    meaning: str


def listed(losses: Losses) -> list[Loss]:
    return [Loss(kind.value, losses[kind], kind.meaning) for kind in LossKind if losses[kind] > 0]
