"""A hand-off, or its check, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sessionferry.agents import AGENTS
from sessionferry.notices import counted

if TYPE_CHECKING:
    from sessionferry.operations.handoff.types import HandoffCheck, HandoffResult


def described(found: HandoffCheck | HandoffResult, is_done: bool = False) -> Iterator[str]:
    """What is written, what is lost, and the notes."""
    label, turns = AGENTS[found.provider].label, counted(found.plan.turn_count, "turn")
    what = {
        "new": f"{'Wrote' if is_done else 'Would write'} a new {label} conversation of {turns}",
        "chain": f"{'Appended' if is_done else 'Would append'} {turns} to its counterpart in {label}",
        "resume": f"It is up to date in {label}; nothing to write",
    }[found.plan.kind]
    model = f" It resumes on {found.model}" if found.model else ""
    yield f"{what} (about {counted(found.estimated_tokens, 'token')}).{model}"
    yield from (f"  {loss.count:>5,}  {loss.meaning}" for loss in found.losses)
    yield from (f"Note: {note}" for note in found.notes)
