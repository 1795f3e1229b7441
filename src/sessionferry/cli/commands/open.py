from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable

from sessionferry.agents import AGENTS
from sessionferry.cli import options
from sessionferry.cli.outcomes import add_plan, show_blocked
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.operations.handoff.request import check_handoff, hand_off
from sessionferry.operations.handoff.resuming import launch
from sessionferry.operations.handoff.types import HandoffCheck, HandoffOptions, HandoffResult
from sessionferry.progress import Progress
from sessionferry.render.handoff import described

EXAMPLES = (
    "sessions open 3f2a --to opencode --check",
    "sessions open --to codex --launch",
    "sessions open 3f2a --to opencode --model ollama/qwen3 --max-tokens 24000",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "id",
        nargs="?",
        metavar="ID",
        help=f"{options.ID_HELP} (default: the calling agent's own, else this folder's latest)",
    )
    add("--to", choices=list(AGENTS), metavar="AGENT", help="the agent to go on in (default: its own)")
    add("--check", action="store_true", help="say what would be written and lost, and change nothing")
    add("--launch", action="store_true", help="then start the agent there")
    add("--new", action="store_true", help="make a new conversation even if there is a counterpart")
    add("--full", action="store_true", help="take all turns, not only those since the last compaction")
    add(
        "--max-tokens",
        type=options.count,
        metavar="N",
        help="fit into N tokens (default: what the model takes; 0: all)",
    )
    add(
        "--model",
        metavar="PROVIDER/MODEL",
        help="the model to resume on (default: a counterpart's own, else the target's)",
    )
    add("--redact", action=BooleanOptionalAction, help="mask secrets in the copy (default: unless the model is local)")
    add("--cwd", metavar="DIR", help="the copy's workspace")
    add("--store", metavar="DIR", help="one of the target's several roots (default: the one used last)")
    add("-y", "--yes", action="store_true", help="do not ask before a local model's turns go to a cloud model")
    add_plan(parser)
    options.add_wait(parser)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    env = terminal.env
    wanted = HandoffOptions(**{name: getattr(arguments, name) for name in HandoffOptions.__struct_fields__})
    if arguments.check:
        if arguments.launch:
            raise failure(Code.USAGE, "check_with_launch", "--check starts nothing.", "Leave out --check or --launch.")
        check = check_handoff(arguments.id, arguments.to, wanted, env=env, progress=progress)
        report(terminal, check)
        return 0 if check.writable else 1
    result = _with_consent(arguments, wanted, terminal, progress)
    report(terminal, result)
    terminal.wants_json = False  # The result is on stdout already.
    return launch(result, env=env) if arguments.launch else 0


def _with_consent(
    arguments: Namespace, wanted: HandoffOptions, terminal: Terminal, progress: Progress
) -> HandoffResult:
    """Nothing is sent before the resume, so a script that does not launch is only warned."""
    plan_id = arguments.plan
    may_go_to_cloud = arguments.yes or plan_id is not None or not (terminal.can_ask or arguments.launch)
    while True:
        try:
            return hand_off(
                arguments.id,
                arguments.to,
                wanted,
                wait=arguments.wait,
                plan_id=plan_id,
                local_to_cloud=may_go_to_cloud,
                env=terminal.env,
                progress=progress,
            )
        except SessionsError as error:
            must_ask = error.code is Code.CONFIRMATION_NEEDED and terminal.can_ask
            if not (must_ask or error.code is Code.PLAN_CHANGED):
                raise
            check = check_handoff(arguments.id, arguments.to, wanted, env=terminal.env, progress=progress)
            terminal.warn([error.message] if error.code is Code.PLAN_CHANGED and not arguments.plan else [])
            _describe(terminal, check, terminal.remark)
            if arguments.plan:
                raise
        terminal.confirm(f"Go on in {AGENTS[check.provider].label}?")
        plan_id, may_go_to_cloud = check.plan_id or "", True


def report(terminal: Terminal, found: HandoffCheck | HandoffResult) -> None:
    if terminal.wants_json:
        terminal.warn(found.warnings)
        terminal.json(found)
        return
    terminal.say(found.title, "bold")
    _describe(terminal, found, terminal.say)
    if isinstance(found, HandoffResult):
        terminal.show(["", "  " + terminal.paint(found.command, "cyan", "bold"), ""])
        if found.operation_id:
            terminal.say(f"To reverse it: sessions undo {found.operation_id}", "dim")
    elif found.blocked:
        show_blocked(terminal, found.blocked)
    else:
        terminal.say("Ready; nothing was changed. Run it again without --check.", "green")


def _describe(terminal: Terminal, found: HandoffCheck | HandoffResult, say: Callable[[str], None]) -> None:
    for line in described(found, is_done=isinstance(found, HandoffResult)):
        say(line)
    terminal.warn(found.warnings)
