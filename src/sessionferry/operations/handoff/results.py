"""What `open` reports."""

from __future__ import annotations

from msgspec import Struct

from sessionferry.notices import Notice
from sessionferry.operations.handoff.losses import Loss
from sessionferry.operations.outcome import Blocked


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
