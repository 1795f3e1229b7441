"""What a person can ask of a hand-off, and what it reports."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct
from msgspec.structs import asdict, replace

from sessionferry.errors import Explained
from sessionferry.notices import Notice
from sessionferry.operations.outcome import Blocked


class HandoffOptions(Struct, frozen=True, kw_only=True):
    """The options of `sessions open` that shape the copy."""

    new: bool = False
    """Make a new conversation even if there is a counterpart."""
    full: bool = False
    """Carry the whole history, not only the context since the last compaction."""
    max_tokens: int | None = None
    """The budget; 0 for none. Default: what the target's model can take."""
    model: str | None = None
    redact: bool | None = None
    """Whether to mask secrets in the copy. Default: unless the target's model is certainly local."""
    cwd: str | None = None
    """The copy's workspace."""
    store: str | None = None
    """One of the target's several roots."""

    @property
    def wants_a_copy(self) -> bool:
        return replace(self, model=None, redact=self.redact or None) != HandoffOptions()

    def as_asked(self) -> dict[str, object]:
        """For the request's key. The default reads as the first release's did, so that its runs can be finished."""
        return asdict(self) | {"redact": "no" if self.redact is False else bool(self.redact)}

    def as_arguments(self) -> list[str]:
        arguments = ["--no-redact"] * (self.redact is False)
        for name, value in asdict(self).items():
            flag = "--" + name.replace("_", "-")
            arguments += [flag] if value is True else [] if value is None or value is False else [flag, str(value)]
        return arguments


class LossKind(Explained):
    """The values of `Loss.kind`."""

    REASONING = "reasoning", "reasoning blocks stay behind: another model cannot take them"
    INJECTED = "injected_context", "instructions and reminders about the source agent itself stay behind"
    AGENT_COMMAND = "agent_command", "commands to the source agent itself, such as /compact or /exit, stay behind"
    COMPACTED = "compacted", "turns from before the last compaction travel as its summary only (--full takes them)"
    OFF_BRANCH = "off_branch", "turns that the source's own model no longer got stay behind (--full takes them)"
    SUMMARY = "summary", "compaction summaries stay behind, since the turns themselves travel"
    SUBAGENT = "subagent", "subagents' own conversations stay behind; their tasks and answers travel"
    DAMAGED = "damaged_record", "records of the source could not be read"
    MISSING_RESULT = "missing_result", "tool calls had no result and get a marked stand-in"
    ORPHAN_RESULT = "orphan_result", "tool results had no call and are left out"
    UNFINISHED_CALL = "unfinished_call", "tool calls are still running and wait for the next hand-off"
    TOOL_OPTIONS = "tool_options", "tool calls lose options, such as a timeout, that the target's tool lacks"
    IMAGE = "image", "images or attachments stay behind: missing from the store, or more than the target can take"
    IMAGE_SHRUNK = "image_shrunk", "images are shrunk to the size that the target takes"
    OUTPUT_SHORTENED = "output_shortened", "tool outputs are shortened to fit the budget"
    TEXT_SHORTENED = "text_shortened", "messages are shortened to fit the budget"
    TURN_OMITTED = "turn_omitted", "older turns are left out to fit the budget"
    MATERIAL_OMITTED = "material_omitted", "older attached files, skills and reports are left out to fit the budget"
    SECRET_MASKED = "secret_masked", "secrets are masked"


_OF_ONE = {
    LossKind.REASONING: "reasoning block stays behind: another model cannot take it",
    LossKind.INJECTED: "instruction or reminder about the source agent itself stays behind",
    LossKind.AGENT_COMMAND: "command to the source agent itself, such as /compact or /exit, stays behind",
    LossKind.COMPACTED: "turn from before the last compaction travels as its summary only (--full takes it)",
    LossKind.OFF_BRANCH: "turn that the source's own model no longer got stays behind (--full takes it)",
    LossKind.SUMMARY: "compaction summary stays behind, since the turns themselves travel",
    LossKind.SUBAGENT: "subagent's own conversation stays behind; its task and answer travel",
    LossKind.DAMAGED: "record of the source could not be read",
    LossKind.MISSING_RESULT: "tool call had no result and gets a marked stand-in",
    LossKind.ORPHAN_RESULT: "tool result had no call and is left out",
    LossKind.UNFINISHED_CALL: "tool call is still running and waits for the next hand-off",
    LossKind.TOOL_OPTIONS: "tool call loses options, such as a timeout, that the target's tool lacks",
    LossKind.IMAGE: "image or attachment stays behind: missing from the store, or more than the target can take",
    LossKind.IMAGE_SHRUNK: "image is shrunk to the size that the target takes",
    LossKind.OUTPUT_SHORTENED: "tool output is shortened to fit the budget",
    LossKind.TEXT_SHORTENED: "message is shortened to fit the budget",
    LossKind.TURN_OMITTED: "older turn is left out to fit the budget",
    LossKind.MATERIAL_OMITTED: "older attached file, skill or report is left out to fit the budget",
    LossKind.SECRET_MASKED: "secret is masked",
}

Losses = Counter[LossKind]


class Loss(Struct, rename="camel"):
    """One way in which a copy holds less than its source."""

    kind: str
    count: int
    meaning: str
    """Worded to follow the count."""


def listed(losses: Losses) -> list[Loss]:
    counts = {kind: losses[kind] for kind in LossKind if losses[kind] > 0}
    return [Loss(kind.value, count, _OF_ONE[kind] if count == 1 else kind.meaning) for kind, count in counts.items()]


class HandoffPlan(Struct, rename="camel"):
    """What a hand-off writes."""

    kind: str
    """`new`, `chain` (append what is missing) or `resume` (write nothing)."""
    turn_count: int
    """The turns to write."""


class HandoffNotices(Struct):
    """A report's sentences as codes and fields, for a front end that has words of its own."""

    notes: list[Notice]
    warnings: list[Notice]


class _Report(Struct, kw_only=True, rename="camel", omit_defaults=True):
    ok: bool
    provider: str
    """The target."""
    source: str
    """`AGENT:ID`."""
    title: str
    cwd: str
    plan: HandoffPlan
    estimated_tokens: int
    """Of the target's whole context afterwards."""
    model: str | None = None
    secrets: int
    """How many travel unmasked."""
    losses: list[Loss]
    notes: list[str]
    warnings: list[str]
    local_to_cloud: bool = False
    """Resuming it sends turns that a local model made to a cloud model."""
    notices: HandoffNotices | None = None


class HandoffCheck(_Report, kw_only=True):
    """What a hand-off would do and lose."""

    writable: bool
    plan_id: str | None = None
    """Pass it on with `--plan`, and only this plan will run."""
    session_id: str | None = None
    """The counterpart, if it is appended to or resumed."""
    file_path: str | None = None
    blocked: Blocked | None = None


class HandoffResult(_Report, kw_only=True):
    """What a hand-off did, and how to resume the conversation."""

    session_id: str
    file_path: str
    cd: str
    resume_command: str
    command: str
    """`cd` and `resumeCommand`, quoted for the person's shell."""
    merged_turns: int
    """The turns that were written."""
    operation_id: str | None = None


class Counterpart(Struct, rename="camel"):
    provider: str
    session_id: str
    updated_at_ms: int | None
    is_newest: bool
    """It has the latest turn that was not merely copied."""
