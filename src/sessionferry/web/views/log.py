"""The log of changes, and undoing one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from starlette.responses import Response

from sessionferry.engine.journal import Operation, operations
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.listing import list_sessions
from sessionferry.index.records import Session
from sessionferry.notices import Notice
from sessionferry.operations import log as operation_log
from sessionferry.operations.log import LoggedOperation
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.undo import undo
from sessionferry.privacy import Privacy
from sessionferry.progress import Progress
from sessionferry.web.context import PATIENCE_SECONDS, RequestContext
from sessionferry.web.views.operations import propose, without_private_folders


class Line(NamedTuple):
    operation: LoggedOperation
    job: str
    """Its kind, as the page's controls tell them apart."""
    title: Notice
    subject: Session | None


def log(context: RequestContext) -> Response:
    shown = _shown_operations(context.env)
    is_indexed = context.desktop.indexing.ends_within(PATIENCE_SECONDS)
    sessions = list_sessions(limit=0, env=context.env).sessions if shown and is_indexed else []
    known = {session.reference: session for session in sessions}
    for later in shown.values():  # Newest first, so a conversation that was moved twice is followed to its end.
        for each in later.touched:
            if each.copy_of and (copy := known.get(f"{each.agent}:{each.id}")):
                known.setdefault(f"{each.agent}:{each.copy_of}", copy)
    lines = [
        Line(
            logged, _job(operation), operation.title_notice, next(filter(None, map(known.get, _named(operation))), None)
        )
        for logged in operation_log.log(env=context.env).operations
        if (operation := shown.get(logged.operation_id))
    ]
    return context.render("log.html", lines=lines)


def _job(operation: Operation) -> str:
    if operation.undoes:
        return "undo"
    if operation.kind == "rename" and "--keep-source" in operation.command:
        return "copy"
    return "repair" if operation.kind == "rename" and "--history-only" in operation.command else operation.kind


def _named(operation: Operation) -> Iterator[str]:
    """The references of what it is about: the conversation in its title, and a copy of that."""
    yield from operation.title.split()
    if operation.kind in ("handoff", "migrate") or (operation.kind == "restore" and len(operation.touched) == 1):
        yield from (f"{each.agent}:{each.id}" for each in operation.touched)


def undo_form(context: RequestContext) -> Response:
    return context.render("plain_form.html", kind="undo")


def undo_plan(context: RequestContext) -> Response:
    chosen = context.text("operation")
    if chosen not in _shown_operations(context.env):
        raise failure(
            Code.NOT_FOUND, "operation_gone", "There is no operation {id!r}.", "Open the log again.", id=chosen
        )

    def act(dry_run: bool, plan_id: str | None, progress: Progress) -> Outcome:
        outcome = undo(chosen, dry_run=dry_run, plan_id=plan_id, env=context.env, progress=progress)
        return without_private_folders(outcome, Privacy(context.env))

    return propose(context, "undo", act)


def _shown_operations(env: Environment) -> dict[str, Operation]:
    privacy = Privacy(env)
    return {each.id: each for each in operations(env) if not (privacy and privacy.hides_operation(each))}
