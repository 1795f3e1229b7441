"""A hand-off as an operation: the writer's steps, and what must be remembered about them."""

from __future__ import annotations

import zlib

from msgspec import Struct

from sessionferry.config import config_path
from sessionferry.engine.plan import Changes, Plan
from sessionferry.links import Link, Member
from sessionferry.model import UNNUMBERED
from sessionferry.notices import notice
from sessionferry.operations.copies import WrittenConversation
from sessionferry.operations.exclusions import keep_private
from sessionferry.operations.handoff.losses import LossKind
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.reporting import result_of
from sessionferry.operations.handoff.results import HandoffResult
from sessionferry.privacy import Exclusions, Privacy


class HandoffDetails(Struct):
    """Stored in the journal."""

    result: HandoffResult
    written: WrittenConversation


def plan_of(handoff: Handoff, request: str) -> Plan:
    """It has no steps if there is nothing to write."""
    if handoff.obstacle:
        raise handoff.obstacle
    result, changes, counterpart = result_of(handoff), Changes(), handoff.decision.counterpart
    if handoff.written:
        changes.extend(_keeping_it_private(handoff))
        changes.extend(handoff.written.changes)
        changes.steps.append(handoff.lineage.links.step(_link(handoff)))
    place = (counterpart and counterpart.id, handoff.destination.root, handoff.workspace, handoff.model)
    content = [(turn.origin, zlib.crc32(turn.body.encode(errors="replace"))) for turn in handoff.payload.turns]
    return Plan(
        kind="handoff",
        request=request,
        title=notice(
            "handoff_title", "Hand off {id} to {agent}", id=handoff.source.reference, agent=handoff.target.label
        ),
        command=["open", handoff.source.reference, "--to", handoff.target.name, *handoff.asked.as_arguments()],
        changes=changes,
        details=HandoffDetails(result, _expectation(handoff)) if handoff.written else None,
        basis=(result.plan, result.local_to_cloud, place, content),
    )


def _keeping_it_private(handoff: Handoff) -> Changes:
    """Copies of an excluded conversation are covered by their link; one that leaves an excluded folder is not."""
    privacy = Privacy(handoff.env)
    is_exposed = privacy.hides(handoff.source, handoff.info) and not (
        privacy.hides_folder(handoff.workspace) or Exclusions.of(handoff.env).names(handoff.source.reference)
    )
    return keep_private(config_path(handoff.env), [handoff.copy().reference] if is_exposed else [])


def _link(handoff: Handoff) -> Link:
    payload, copy = handoff.payload, handoff.copy()
    return Link(
        number=handoff.lineage.links.next_number,
        kind="chain" if handoff.decision.counterpart else "new",
        source=handoff.member,
        target=Member.of(copy),
        target_root=copy.root,
        source_workspace=handoff.info.workspace,
        source_mark=payload.source_mark,
        shared_mark=handoff.decision.shared_mark,
        first_written=payload.carried[0].origin,
        last_written=payload.carried[-1].origin,
        is_partial=payload.is_partial,
        is_cut=payload.is_cut,
        full=handoff.options.full,
        redact=handoff.is_masking_asked,
        secrets_masked=payload.losses[LossKind.SECRET_MASKED],
        secrets_carried=payload.secrets,
        from_local_model=handoff.has_local_turns(),
    )


def _expectation(handoff: Handoff) -> WrittenConversation:
    copy = handoff.copy()
    before = len(handoff.lineage.places(Member.of(copy))) if handoff.decision.counterpart else 0
    numbered = [turn for turn in handoff.payload.turns if turn.kind not in UNNUMBERED]
    return WrittenConversation(
        agent=copy.agent,
        id=copy.id,
        root=copy.root,
        source=handoff.source.reference,
        source_path=handoff.source.path,
        source_mark=handoff.payload.source_mark,
        turn_count=before + len(numbered),
        last_identity=numbered[-1].origin,
    )
