"""Hand off: choose, see the check, confirm, launch."""

from __future__ import annotations

from starlette.responses import Response

from sessionferry.agents import AGENTS
from sessionferry.errors import Code, failure
from sessionferry.operations.handoff.request import check_handoff, hand_off
from sessionferry.operations.handoff.resuming import resumption_after
from sessionferry.operations.handoff.types import HandoffOptions, HandoffResult
from sessionferry.progress import Progress
from sessionferry.web import terminals
from sessionferry.web.context import RequestContext
from sessionferry.web.views.operations import run_job


def form(context: RequestContext) -> Response:
    session = context.conversation().session
    targets = [agent for agent in AGENTS.values() if agent.can_write and agent.name != session.provider]
    installed = [agent.name for agent in targets if agent.store.roots(context.env)]
    targets.sort(key=lambda agent: agent.name not in installed)
    return context.render("handoff_form.html", session=session, targets=targets, installed=installed)


def check(context: RequestContext, is_again: bool = False) -> Response:
    target, folder = context.text("to"), context.text("cwd").strip()
    options = HandoffOptions(
        new=context.flag("new"),
        full=context.flag("full"),
        redact={"mask": True, "carry": False}.get(context.text("secrets")),
        max_tokens=context.count("max_tokens"),
        model=context.text("model").strip() or None,
        cwd=context.desktop.folder(folder, context.conversation().session.workspace_path) if folder else None,
    )
    found = check_handoff(context.conversation().source.reference, target, options, env=context.env)
    if found.session_id:  # A private counterpart is neither named nor appended to.
        context.desktop.conversation(found.provider, found.session_id)

    def work(progress: Progress) -> HandoffResult:
        return hand_off(
            context.conversation().source.reference,
            target,
            options,
            plan_id=found.plan_id,
            env=context.env,
            progress=progress,
        )

    job = None
    if found.writable:
        job = context.desktop.jobs.propose("handoff", work, lambda: check(context, is_again=True))
        job.needs_second_look = found.local_to_cloud
    return context.render("handoff_check.html", check=found, job=job, is_again=is_again)


def resume(context: RequestContext) -> Response:
    """A hand-off to nowhere writes nothing, so there is nothing to confirm."""
    session = context.conversation().session
    if session.only_in_archive:  # It would be restored without a plan.
        raise failure(Code.UNSUPPORTED, "restore_first", "It exists only in the archive.", "“Restore” it first.")
    reference = session.reference
    return run_job(context, context.desktop.jobs.propose("resume", lambda _: hand_off(reference, env=context.env)))


def launch(context: RequestContext) -> Response:
    """The page names a finished hand-off and nothing else, so it can neither shape the command nor convert again."""
    result = context.desktop.jobs.named(context.text("job")).result
    if not isinstance(result, HandoffResult):
        raise failure(
            Code.USAGE, "nothing_to_launch", "There is no finished hand-off to launch.", "Confirm the hand-off first."
        )
    context.desktop.conversation(result.provider, result.session_id)
    # Some terminals drop the demo's variables, and the agent would then start on the person's own home.
    only_pretends = context.desktop.is_demo and not context.env.variables.get(terminals.VARIABLE)
    if not only_pretends:
        terminals.open_terminal(context.env, resumption_after(context.env, result))
    return context.render("launched.html", result=result, only_pretends=only_pretends)
