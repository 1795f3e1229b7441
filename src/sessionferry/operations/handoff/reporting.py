"""What a person is told about a hand-off. The check and the result share one report, so they cannot differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sessionferry.errors import Code, SessionsError, failure
from sessionferry.links import Member
from sessionferry.notices import Notice, distinct, notice, texts
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.resuming import resumption
from sessionferry.operations.handoff.types import HandoffCheck, HandoffNotices, HandoffPlan, HandoffResult, listed
from sessionferry.operations.outcome import Blocked
from sessionferry.redact import mask


def check_of(handoff: Handoff, blocked: Blocked | None, plan_id: str | None) -> HandoffCheck:
    counterpart = handoff.decision.counterpart
    return HandoffCheck(
        **_report(handoff),
        writable=blocked is None,
        plan_id=plan_id,
        session_id=counterpart.id if counterpart else None,
        file_path=counterpart.path if counterpart else None,
        blocked=blocked and Blocked.by(with_way_round(handoff, blocked.as_error())),
    )


def result_of(handoff: Handoff) -> HandoffResult:
    copy = handoff.copy()
    resume = resumption(handoff.env, copy, handoff.workspace, handoff.model)
    return HandoffResult(
        **_report(handoff),
        session_id=copy.id,
        file_path=copy.path,
        cd=resume.cd,
        resume_command=resume.resume_command,
        command=resume.command,
        merged_turns=len(handoff.payload.carried),
    )


def with_way_round(handoff: Handoff, error: SessionsError) -> SessionsError:
    """Name `--new`, where only the counterpart being open is in the way."""
    if error.code is not Code.AGENT_RUNNING or handoff.written is None:
        return error
    as_new = [replace(each, is_new=True) for each in handoff.written.changes.touched]
    if handoff.target.program().blocker(handoff.env, as_new):
        return error
    hint = "{cause.hint} --new makes a new conversation now."
    return failure(error.code, "counterpart_is_open", "{cause}", hint, holders=error.holders, cause=error.notice)


def _report(handoff: Handoff) -> dict[str, Any]:
    payload, written = handoff.payload, handoff.written
    to_cloud = handoff.sends_local_turns_to_cloud()
    notes = [
        *handoff.decision.notes,
        *_budget_notes(handoff),
        *_instruction_notes(handoff),
        *(written.changes.next_steps if written else []),
    ]
    notices = HandoffNotices(distinct(notes), distinct(_warnings(handoff, to_cloud)))
    return {
        "ok": True,
        "provider": handoff.target.name,
        "source": handoff.source.reference,
        "title": mask(handoff.title()),
        "cwd": handoff.workspace,
        "plan": HandoffPlan(handoff.decision.kind, len(payload.carried)),
        "estimated_tokens": payload.estimated_tokens,
        "model": handoff.model,
        "secrets": payload.secrets,
        "losses": listed(payload.losses),
        "notes": texts(notices.notes),
        "warnings": texts(notices.warnings),
        "local_to_cloud": to_cloud,
        "notices": notices,
    }


def _warnings(handoff: Handoff, to_cloud: bool) -> Iterator[Notice]:
    payload, written = handoff.payload, handoff.written
    yield from [*handoff.destination.warnings, *payload.warnings, *(written.changes.warnings if written else [])]
    if not handoff.is_target_local() and (count := payload.secrets + _secrets_in_counterpart(handoff)):
        template = "Its cloud model will see {count:likely secret}."
        yield notice("secrets_travel", template, "--new --redact makes a copy in which they are masked.", count=count)
    if to_cloud:
        template = "Turns from a local model will be sent to {agent}'s cloud model on resume."
        yield notice("local_to_cloud", template, agent=handoff.target.label)
    yield from handoff.retention_warnings
    yield from handoff.lineage.conversation(handoff.member).damage.notices


def _secrets_in_counterpart(handoff: Handoff) -> int:
    """It may have been made for a local model."""
    member = Member.of(handoff.decision.counterpart) if handoff.decision.counterpart else None
    return sum(link.secrets_carried or 0 for link in handoff.lineage.links.all if link.target == member)


def _instruction_notes(handoff: Handoff) -> Iterator[Notice]:
    if handoff.instruction_files and handoff.written:
        yield notice(
            "instructions_unread",
            "{agent} does not read the project's instructions in {files}, so the copy tells its model to.",
            agent=handoff.target.label,
            files=handoff.instruction_files,
        )


def _budget_notes(handoff: Handoff) -> Iterator[Notice]:
    if not handoff.payload.is_cut:
        yield from _earlier_cuts(handoff)
        return
    destination, hint = handoff.destination, "--max-tokens N changes that."
    if handoff.asked.max_tokens is not None:
        yield notice(
            "fitted_as_asked", "It is fitted into {budget:,} tokens (--max-tokens).", budget=handoff.payload.budget
        )
    elif destination.context_tokens:
        template = "It is fitted into {budget:,} tokens (what the model's configuration allows)."
        yield notice("fitted_to_model", template, hint, budget=handoff.payload.budget)
    else:
        template = "It is fitted into {budget:,} tokens (the default)."
        yield notice("fitted_to_default", template, hint, budget=handoff.payload.budget)
    if destination.max_turns:
        template = "{agent} loads {count:record} at most."
        yield notice("record_limit", template, agent=handoff.target.label, count=destination.max_turns)


def _earlier_cuts(handoff: Handoff) -> Iterator[Notice]:
    """What a budget left out before is not missing, but the person may want it now."""
    counterpart = handoff.decision.counterpart
    member = Member.of(counterpart or handoff.source)
    if cuts := [link for link in handoff.lineage.links.of(member) if link.target == member and link.is_cut]:
        hint = "For a whole copy: sessions open {id} --to {to} --new --max-tokens 0"
        again = {"id": cuts[-1].source, "to": handoff.target.name}
        if counterpart:
            yield notice("counterpart_was_cut", "The counterpart was once cut to fit a budget.", hint, **again)
        else:
            yield notice("source_was_cut", "The source was once cut to fit a budget.", hint, **again)
