"""A hand-off as an operation: the writer's steps, and what must be remembered about them."""

from __future__ import annotations

import msgspec

from sessionferry.config import config_path
from sessionferry.engine.plan import Changes, Plan
from sessionferry.links import Link, Member
from sessionferry.model import UNNUMBERED, Info
from sessionferry.operations import written
from sessionferry.operations.exclusions import keep_private
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.reporting import result_of
from sessionferry.privacy import Exclusions


def plan_of(handoff: Handoff, request: str) -> Plan | None:
    """None if there is nothing to write."""
    if handoff.obstacle:
        raise handoff.obstacle
    if handoff.written is None:
        return None
    changes = _keeping_it_private(handoff)
    changes.extend(handoff.written.changes)
    changes.steps.append(handoff.lineage.links.step(_link(handoff)))
    return Plan(
        kind="handoff",
        request=request,
        title=f"Hand off {handoff.source.reference} to {handoff.target.label}",
        command=["open", handoff.source.reference, "--to", handoff.target.name, *handoff.asked.as_arguments()],
        changes=changes,
        details=msgspec.to_builtins({"result": result_of(handoff), written.KEY: _expectation(handoff)}),
    )


def _keeping_it_private(handoff: Handoff) -> Changes:
    """Copies of an excluded conversation are covered by their link; one that leaves an excluded folder is not."""
    exclusions, copy = Exclusions.of(handoff.env), handoff.copy()
    there = Info(workspace=handoff.workspace, copied_from=handoff.source.reference)
    is_exposed = exclusions.cover(handoff.source, handoff.info) and not exclusions.cover(copy, there)
    return keep_private(config_path(handoff.env), [copy.reference] if is_exposed else [])


def _link(handoff: Handoff) -> Link:
    payload, copy = handoff.payload, handoff.copy()
    return Link(
        number=handoff.lineage.links.next_number,
        kind="chain" if handoff.decision.counterpart else "new",
        source=handoff.member,
        target=Member.of(copy),
        target_root=copy.root,
        source_mark=payload.source_mark,
        shared_mark=handoff.decision.shared_mark,
        first_written=payload.carried[0].origin,
        last_written=payload.carried[-1].origin,
        is_partial=payload.is_partial,
        is_cut=payload.is_cut,
        full=handoff.options.full,
        redact=handoff.options.redact,
        from_local_model=handoff.is_source_local(),
    )


def _expectation(handoff: Handoff) -> written.WrittenConversation:
    copy = handoff.copy()
    before = len(handoff.lineage.places(Member.of(copy))) if handoff.decision.counterpart else 0
    numbered = [turn for turn in handoff.payload.turns if turn.kind not in UNNUMBERED]
    return written.WrittenConversation(
        agent=copy.agent,
        id=copy.id,
        root=copy.root,
        source=handoff.source.reference,
        source_path=handoff.source.path,
        source_mark=handoff.payload.source_mark,
        turn_count=before + len(numbered),
        last_identity=numbered[-1].origin,
    )
