"""Showing a plan, asking for consent, and reporting what was done."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.guard import PASSING
from sessionferry.operations.outcome import Blocked, Outcome

Act = Callable[[bool, str | None], Outcome]
"""Takes `dry_run` and `plan_id`."""


def add_plan(parser: ArgumentParser) -> None:
    help_text = "run only if the plan is still the one with this `planId`, as a dry run or a check gave it"
    parser.add_argument("--plan", metavar="PLAN_ID", help=help_text)


def plan_then_do(arguments: Namespace, terminal: Terminal, act: Act, must_ask: bool) -> int:
    if arguments.dry_run:
        plan = act(True, None)
        _report(terminal, plan)
        return 1 if plan.blocked else 0
    agreed = getattr(arguments, "plan", None)
    asks = must_ask and not arguments.yes and agreed is None
    while True:
        shown = _ask(arguments, terminal, act(True, None)) if asks else None
        try:
            _report(terminal, act(False, shown.plan_id if shown else agreed), bool(shown and shown.steps))
        except SessionsError as error:
            if error.code is not Code.PLAN_CHANGED:
                raise
            if not asks:
                _show_plan(terminal, act(True, None), terminal.remark)
                raise
            terminal.warn([error.message])
        else:
            return 0


def _ask(arguments: Namespace, terminal: Terminal, plan: Outcome) -> Outcome:
    if plan.blocked and not (arguments.wait and Code(plan.blocked.code) in PASSING):
        raise plan.blocked.as_error()
    if plan.steps:
        _show_plan(terminal, plan, terminal.remark if terminal.wants_json else terminal.say)
        terminal.confirm("Finish it?" if plan.resumed else "Go ahead?")
    return plan


def show_blocked(terminal: Terminal, blocked: Blocked) -> None:
    holders = "".join(f"\n  {holder.command} (pid {holder.pid})" for holder in blocked.holders)
    terminal.remark(blocked.error + holders, "Blocked:", "red")
    terminal.remark(blocked.hint, "Hint:", "cyan")


def _show_plan(terminal: Terminal, outcome: Outcome, say: Callable[[str], None]) -> None:
    title = outcome.title + (" (interrupted earlier)" if outcome.resumed else "")
    for line in [title, *(f"  - {step}" for step in outcome.steps)]:
        say(line.replace(f" {terminal.env.home}{os.sep}", f" ~{os.sep}") if terminal.is_screen else line)
    terminal.warn(outcome.warnings)


def _report(terminal: Terminal, outcome: Outcome, plan_was_shown: bool = False) -> None:
    if terminal.wants_json:
        terminal.warn([] if plan_was_shown else outcome.warnings)
        terminal.json(outcome)
        return
    if not plan_was_shown:
        _show_plan(terminal, outcome, terminal.say)
    if outcome.dry_run:
        terminal.say("Dry run: nothing was changed." if outcome.steps else "Dry run: nothing to do.", "dim")
        if outcome.blocked:
            show_blocked(terminal, outcome.blocked)
        return
    terminal.say("Done." if outcome.operation_id or outcome.steps else "Nothing to do.", "green", "bold")
    if outcome.session_id:
        terminal.say(f"New conversation: {outcome.session_id}\nResume it: sessions open {outcome.session_id} --launch")
    for step in outcome.next_steps:
        terminal.say(f"Next: {step}")
    if outcome.can_undo:
        terminal.say(f"To reverse it: sessions undo {outcome.operation_id}", "dim")
