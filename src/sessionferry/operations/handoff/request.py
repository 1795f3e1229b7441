"""`sessions open` as an operation: the writer's steps, what is remembered about them, and their verification."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents import AGENTS, agent_named
from sessionferry.archive.folder import is_snapshot
from sessionferry.config import config_path
from sessionferry.engine.journal import Journal
from sessionferry.engine.plan import Changes, Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.find.lookup import locate
from sessionferry.links import Link, Member
from sessionferry.model import UNNUMBERED, Kind, Turn
from sessionferry.notices import notice
from sessionferry.operations.copies import WrittenConversation, numbered_turns
from sessionferry.operations.exclusions import keep_private
from sessionferry.operations.handoff import restoring
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.reporting import check_of, result_of, with_way_round
from sessionferry.operations.handoff.source import current_conversation
from sessionferry.operations.handoff.types import HandoffCheck, HandoffOptions, HandoffResult, LossKind
from sessionferry.operations.outcome import Blocked
from sessionferry.operations.run import Request, predict, request_key, require_agreed, run, unfinished_plan_id
from sessionferry.privacy import Exclusions, Privacy
from sessionferry.progress import SILENT, Progress
from sessionferry.typed_paths import as_meant


def check_handoff(
    session: str | None = None,
    to: str | None = None,
    options: HandoffOptions | None = None,
    *,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> HandoffCheck:
    """What `hand_off` would do and lose, and whether it could write. Changes nothing."""
    request = _Request(env or Environment.current(), session, to, options, progress)
    handoff = request.work_out()
    if handoff.obstacle:
        return check_of(handoff, Blocked.by(handoff.obstacle), None)
    plan = plan_of(handoff, request.key)
    if request.restores_first:
        return check_of(handoff, restoring.obstacle(handoff), plan.id)
    blocked = predict(handoff.env, plan) if plan.changes.steps or not request.is_resume else None
    return check_of(handoff, blocked, unfinished_plan_id(request) or plan.id)


def hand_off(
    session: str | None = None,
    to: str | None = None,
    options: HandoffOptions | None = None,
    *,
    wait: bool = False,
    plan_id: str | None = None,
    local_to_cloud: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> HandoffResult:
    """Give a conversation to the agent `to`, and say how to resume it.

    Without `session`, it takes the calling agent's own, or else the latest of the current folder or a parent.
    Without `to`, it only says how to resume it where it is; a transcript outside any store is imported first.
    `wait` waits for a running agent or another operation instead of failing.
    With `local_to_cloud=False`, it raises `confirmation_needed` where a local model's turns would go to a cloud model.
    """
    request = _Request(env or Environment.current(), session, to, options, progress, local_to_cloud)
    operation_id = None
    try:
        plan = request.plan() if request.is_resume else None
        if plan and not (plan.changes.steps or unfinished_plan_id(request)):  # Then no other operation is in the way.
            require_agreed(plan.id, plan_id)
            if request.latest and request.restores_first:
                return restoring.restore_and_resume(request.latest, wait, progress)
        else:
            operation_id = run(request, plan_id, wait, progress).operation_id
    except SessionsError as error:
        raise with_way_round(request.latest, error) if request.latest else error from None
    if operation_id and request.verified:
        return replace(request.verified.result, operation_id=operation_id)
    assert request.latest
    return result_of(request.latest)


class _Request(Request):
    def __init__(
        self,
        env: Environment,
        session: str | None,
        to: str | None,
        options: HandoffOptions | None,
        progress: Progress,
        local_to_cloud: bool = True,
    ) -> None:
        options = options or HandoffOptions()
        if options.max_tokens is not None and options.max_tokens < 0:
            hint = "Give a number of tokens, or 0 for all."
            raise failure(Code.USAGE, "negative_budget", "--max-tokens cannot be negative.", hint)
        if to is None and options.wants_a_copy and not options.cwd:
            template = "These options shape a copy, and none was asked for."
            raise failure(Code.USAGE, "options_need_target", template, "Add --to AGENT.")
        self.env, self._local_to_cloud = env, local_to_cloud
        self._options = replace(
            options,
            cwd=options.cwd and os.path.realpath(env.absolute(as_meant(env, options.cwd))),
            store=options.store and env.absolute(options.store),
        )
        target = agent_named(to) if to is not None else None
        self._source = current_conversation(env, progress) if session is None else locate(env, session)
        self._target = target or AGENTS[self._source.agent]
        self.key = request_key("open", self._source.reference, self._target.name, self._options.as_asked())
        self.latest: Handoff | None = None
        """None while an interrupted run is being finished."""
        self.verified: HandoffDetails | None = None
        self.restores_first = False

    @property
    def is_resume(self) -> bool:
        return self._target.name == self._source.agent and not self._options.wants_a_copy

    def work_out(self) -> Handoff:
        handoff = Handoff(self.env, self._source, self._target, self._options)
        is_own = handoff.decision.counterpart is self._source
        self.restores_first = is_own and (is_snapshot(self._source.path) or restoring.is_behind(handoff))
        return handoff

    def plan(self) -> Plan:
        self.latest = self.work_out()
        plan = plan_of(self.latest, self.key)
        if not self._local_to_cloud and self.latest.sends_local_turns_to_cloud():
            raise failure(
                Code.CONFIRMATION_NEEDED,
                "local_to_cloud_unconfirmed",
                "This would send turns from a local model to {agent}'s cloud model.",
                "See the plan with --check, then add --yes.",
                agent=self._target.label,
            )
        return plan

    def verify(self, journal: Journal) -> None:
        self.verified = journal.operation.details_as(HandoffDetails)
        written = self.verified.written
        copy = written.require(self.env)
        if self.latest is None:  # The turns are not at hand, but their count and the last of them are.
            if written.was_worked_in(copy):
                raise written.mismatch("it does not end on the turns that were written")
            return
        expected = [turn for turn in self.latest.payload.turns if turn.kind not in UNNUMBERED]
        count, found = 0, Counter[tuple[Kind, str | None, str]]()
        for count, turn in enumerate(numbered_turns(copy), 1):
            if count > written.turn_count - len(expected):
                found.update(_tally([turn]))
        if count != written.turn_count:
            raise written.mismatch(f"it has {count} turns, not {written.turn_count}")
        if found != _tally(expected):
            raise written.mismatch("its turns differ from the ones that were written")


def _tally(turns: Iterable[Turn]) -> Counter[tuple[Kind, str | None, str]]:
    tools = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
    return Counter((turn.kind, turn.origin, "" if turn.kind in tools else turn.text.strip()) for turn in turns)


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
    source = handoff.source.reference if handoff.is_stored else handoff.source.path
    return Plan(
        kind="handoff",
        request=request,
        title=notice(
            "handoff_title", "Hand off {id} to {agent}", id=handoff.source.reference, agent=handoff.target.label
        ),
        command=["open", source, "--to", handoff.target.name, *handoff.asked.as_arguments()],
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
        model=handoff.asked.model,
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
