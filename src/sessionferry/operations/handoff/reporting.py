"""What a person is told about a hand-off. The check and the result share one report, so they cannot differ."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from sessionferry.errors import Code, SessionsError
from sessionferry.links import Member
from sessionferry.notices import texts
from sessionferry.operations.guard import Blocked
from sessionferry.operations.handoff import losses
from sessionferry.operations.handoff.planning import Handoff
from sessionferry.operations.handoff.results import HandoffCheck, HandoffPlan, HandoffResult
from sessionferry.operations.handoff.resuming import resumption
from sessionferry.redact import mask


def check_of(handoff: Handoff, blocked: Blocked | None) -> HandoffCheck:
    counterpart = handoff.decision.counterpart
    return HandoffCheck(
        **_report(handoff),
        writable=blocked is None,
        session_id=counterpart.id if counterpart else None,
        file_path=counterpart.path if counterpart else None,
        blocked=blocked and Blocked.by(with_way_round(handoff, blocked.as_error())),
    )


def result_of(handoff: Handoff) -> HandoffResult:
    copy = handoff.copy()
    resume = resumption(handoff.env, copy, handoff.workspace, _model(handoff))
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
    return SessionsError(error.code, error.message, f"{error.hint} --new makes a new conversation now.", error.holders)


def _model(handoff: Handoff) -> str | None:
    return handoff.options.model or handoff.destination.model


def _report(handoff: Handoff) -> dict[str, Any]:
    payload, written = handoff.payload, handoff.written
    return {
        "ok": True,
        "provider": handoff.target.name,
        "source": handoff.source.reference,
        "title": mask(handoff.title()),
        "cwd": handoff.workspace,
        "plan": HandoffPlan(handoff.decision.kind, len(payload.carried)),
        "estimated_tokens": payload.estimated_tokens,
        "model": _model(handoff),
        "secrets": payload.secrets,
        "losses": losses.listed(payload.losses),
        "notes": handoff.decision.notes
        + _budget_note(handoff)
        + (texts(written.changes.next_steps) if written else []),
        "warnings": list(dict.fromkeys(_warnings(handoff))),
    }


def _warnings(handoff: Handoff) -> list[str]:
    payload, written = handoff.payload, handoff.written
    warnings = texts([*handoff.destination.warnings, *payload.warnings, *(written.changes.warnings if written else [])])
    if payload.secrets:
        warnings.append(f"Likely secrets travel with it ({payload.secrets}); --redact masks them.")
    if not handoff.is_target_local() and _carries_local_work(handoff):
        warnings.append(f"Turns from a local model will be sent to {handoff.target.label}'s cloud model on resume.")
    return warnings + handoff.lineage.conversation(handoff.member).damage.notes


def _carries_local_work(handoff: Handoff) -> bool:
    """From the source's own model, or from one that an earlier hand-off came from."""
    agents = {link.source.agent for link in handoff.lineage.links.of(handoff.member) if link.from_local_model}
    agents |= {handoff.source.agent} if handoff.is_source_local() else set()
    return any((turn.origin or "").partition(":")[0] in agents for turn in handoff.payload.carried)


def _budget_note(handoff: Handoff) -> list[str]:
    if not handoff.payload.is_cut:
        return _earlier_cuts(handoff)
    destination = handoff.destination
    if handoff.options.max_tokens is not None:
        whose = "--max-tokens"
    else:
        whose = "what the model's configuration allows" if destination.context_tokens else "the default"
    limit = f" and {destination.max_turns:,} records" if destination.max_turns else ""
    return [f"It is fitted into {handoff.payload.budget:,} tokens ({whose}){limit}; --max-tokens N changes that."]


def _earlier_cuts(handoff: Handoff) -> list[str]:
    """What a budget left out before is not missing, but the person may want it now."""
    counterpart = handoff.decision.counterpart
    member = Member.of(counterpart or handoff.source)
    cuts = [link for link in handoff.lineage.links.of(member) if link.target == member and link.is_cut]
    if not cuts:
        return []
    whose = "The counterpart" if counterpart else "The source"
    again = f"sessions open {cuts[-1].source} --to {handoff.target.name} --new --max-tokens 0"
    return [f"{whose} was once cut to fit a budget. For a whole copy: {again}"]
