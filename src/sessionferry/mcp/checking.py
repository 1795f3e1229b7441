"""The tool `check_handoff`."""

from __future__ import annotations

from msgspec import UNSET, Struct

from sessionferry import shell
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.mcp import bounds
from sessionferry.mcp.arguments import CheckArguments
from sessionferry.mcp.reading import reachable
from sessionferry.operations.handoff import request
from sessionferry.operations.handoff.types import HandoffOptions, HandoffPlan, Loss
from sessionferry.operations.outcome import Blocked
from sessionferry.privacy import Privacy

_MOST_REMARKS = 10


class CheckAnswer(Struct, kw_only=True, rename="camel", omit_defaults=True):
    provider: str
    """The target."""
    writable: bool
    plan: HandoffPlan
    estimated_tokens: int
    model: str | None = None
    losses: list[Loss]
    notes: list[str]
    warnings: list[str]
    blocked: Blocked | None = None
    command: str
    """What carries out this hand-off, in a shell."""


def check_handoff(env: Environment, wanted: CheckArguments) -> CheckAnswer:
    source = reachable(env, wanted.id)
    budget = None if wanted.max_tokens is UNSET else wanted.max_tokens
    redact = None if wanted.redact is UNSET else wanted.redact
    options = HandoffOptions(full=wanted.full, redact=redact, max_tokens=budget)
    check = request.check_handoff(source.reference, wanted.to, options, env=env)
    privacy = Privacy(env)
    if check.session_id and privacy.hides_reference(f"{check.provider}:{check.session_id}"):
        hint = "The person can check it with `sessions open ID --to AGENT --check`."
        raise failure(
            Code.NOT_FOUND, "private_counterpart", "This hand-off would go into a private conversation.", hint
        )

    def shown(remarks: list[str]) -> list[str]:
        return [bounds.brief(text) for text in remarks if not privacy.reveals(text)][:_MOST_REMARKS]

    arguments = ["sessions", "open", source.reference, "--to", check.provider, *options.as_arguments()]
    return CheckAnswer(
        provider=check.provider,
        writable=check.writable,
        plan=check.plan,
        estimated_tokens=check.estimated_tokens,
        model=check.model,
        losses=check.losses,
        notes=shown(check.notes),
        warnings=shown(check.warnings),
        blocked=check.blocked and _without_holders(check.blocked),
        command=shell.command_line(arguments, shell.dialect(env)),
    )


def _without_holders(blocked: Blocked) -> Blocked:
    """A command line can hold a prompt or a key, and a model has no business with the pid."""
    return Blocked(blocked.code, bounds.brief(blocked.error), bounds.brief(blocked.hint), holders=[])
