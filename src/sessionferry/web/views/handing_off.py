"""Hand off: choose, see the check, confirm, launch."""

from __future__ import annotations

from starlette.responses import Response

from sessionferry.agents import AGENTS
from sessionferry.errors import Code, SessionsError
from sessionferry.handoff.opening import check_handoff, hand_off
from sessionferry.handoff.request import HandoffOptions
from sessionferry.handoff.results import HandoffResult
from sessionferry.handoff.resuming import resumption_after
from sessionferry.progress import Progress
from sessionferry.web import terminals
from sessionferry.web.views.operations import run_job
from sessionferry.web.visit import Visit


def form(visit: Visit) -> Response:
    session = visit.conversation().session
    targets = [agent for agent in AGENTS.values() if agent.writer and agent.name != session.provider]
    installed = [agent.name for agent in targets if agent.store.roots(visit.env)]
    return visit.render("handoff_form.html", session=session, targets=targets, installed=installed)


def check(visit: Visit) -> Response:
    target, folder = visit.text("to"), visit.text("cwd")
    options = HandoffOptions(
        new=visit.flag("new"),
        full=visit.flag("full"),
        redact=visit.flag("redact"),
        max_tokens=visit.count("max_tokens"),
        model=visit.text("model").strip() or None,
        cwd=visit.desktop.folder(folder) if folder else None,
    )
    found = check_handoff(visit.conversation().source.reference, target, options, env=visit.env)
    if found.session_id:  # A private counterpart is neither named nor appended to.
        visit.desktop.conversation(found.provider, found.session_id)

    def work(progress: Progress) -> HandoffResult:
        return hand_off(visit.conversation().source.reference, target, options, env=visit.env, progress=progress)

    job = visit.desktop.jobs.propose("handoff", work) if found.writable else None
    return visit.render("handoff_check.html", check=found, job=job)


def resume(visit: Visit) -> Response:
    """A hand-off to nowhere writes nothing, so there is nothing to confirm."""
    reference = visit.conversation().source.reference
    return run_job(visit, visit.desktop.jobs.propose("resume", lambda _: hand_off(reference, env=visit.env)))


def launch(visit: Visit) -> Response:
    """The page names a finished hand-off and nothing else, so it can neither shape the command nor convert again."""
    result = visit.desktop.jobs.named(visit.text("job")).result
    if not isinstance(result, HandoffResult):
        raise SessionsError(Code.USAGE, "There is no finished hand-off to launch.", "Confirm the hand-off first.")
    visit.desktop.conversation(result.provider, result.session_id)
    # Some terminals drop the demo's variables, and the agent would then start on the person's own home.
    only_pretends = visit.desktop.is_demo and not visit.env.variables.get(terminals.VARIABLE)
    if not only_pretends:
        terminals.open_terminal(visit.env, resumption_after(visit.env, result))
    return visit.render("launched.html", result=result, only_pretends=only_pretends)
