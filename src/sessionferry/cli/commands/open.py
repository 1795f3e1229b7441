from __future__ import annotations

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace

from sessionferry.agents import AGENTS
from sessionferry.cli import options
from sessionferry.cli.outcomes import show_blocked
from sessionferry.cli.terminal import Terminal
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.handoff.opening import check_handoff, hand_off
from sessionferry.operations.handoff.request import HandoffOptions
from sessionferry.operations.handoff.results import HandoffCheck, HandoffResult
from sessionferry.operations.handoff.resuming import resumption_after
from sessionferry.progress import Progress
from sessionferry.render.plain import counted

EXAMPLES = (
    "sessions open 3f2a --to opencode --check",
    "sessions open --to codex --launch",
    "sessions open 3f2a --to opencode --model ollama/qwen3 --max-tokens 24000",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help=f"{options.ID_HELP} (default: this folder's latest)")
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
    add("--model", metavar="PROVIDER/MODEL", help="the model to resume on (default: the target's configured one)")
    add("--redact", action="store_true", help="mask secrets in the copy")
    add("--cwd", metavar="DIR", help="the copy's workspace")
    add("--store", metavar="DIR", help="one of the target's several roots (default: the one used last)")
    options.add_wait(parser)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    env = terminal.env
    wanted = HandoffOptions(**{name: getattr(arguments, name) for name in HandoffOptions.__struct_fields__})
    if arguments.check:
        if arguments.launch:
            raise SessionsError(Code.USAGE, "--check starts nothing.", "Leave out --check or --launch.")
        check = check_handoff(arguments.id, arguments.to, wanted, env=env, progress=progress)
        report(terminal, check)
        return 0 if check.writable else 1
    result = hand_off(arguments.id, arguments.to, wanted, wait=arguments.wait, env=env, progress=progress)
    report(terminal, result)
    return _launch(terminal, result) if arguments.launch else 0


def report(terminal: Terminal, found: HandoffCheck | HandoffResult) -> None:
    if terminal.wants_json:
        terminal.warn(found.warnings)
        terminal.json(found)
        return
    terminal.say(found.title, "bold")
    terminal.say(_headline(found))
    for loss in found.losses:
        terminal.say(f"  {loss.count:>5,}  {loss.meaning}", "dim")
    for note in found.notes:
        terminal.say(f"Note: {note}")
    terminal.warn(found.warnings)
    if isinstance(found, HandoffResult):
        terminal.show(["", "  " + terminal.paint(found.command, "cyan", "bold"), ""])
        if found.operation_id:
            terminal.say(f"To reverse it: sessions undo {found.operation_id}", "dim")
    elif found.blocked:
        show_blocked(terminal, found.blocked)
    else:
        terminal.say("Ready; nothing was changed. Run it again without --check.", "green")


def _headline(found: HandoffCheck | HandoffResult) -> str:
    label, turns = AGENTS[found.provider].label, counted(found.plan.turn_count, "turn")
    is_done = isinstance(found, HandoffResult)
    what = {
        "new": f"{'Wrote' if is_done else 'Would write'} a new {label} conversation of {turns}",
        "chain": f"{'Appended' if is_done else 'Would append'} {turns} to its counterpart in {label}",
        "resume": f"It is up to date in {label}; nothing to write",
    }[found.plan.kind]
    return f"{what} (about {found.estimated_tokens:,} tokens)." + (
        f" It resumes on {found.model}" if found.model else ""
    )


def _launch(terminal: Terminal, result: HandoffResult) -> int:
    resume = resumption_after(terminal.env, result)
    variables = {**terminal.env.variables, **resume.variables, "PWD": resume.cwd}
    program = shutil.which(resume.arguments[0], path=variables.get("PATH"))
    if program is None:
        terminal.wants_json = False  # The result is on stdout already.
        hint = f"The conversation is ready. Install it, then run: {resume.command}"
        raise SessionsError(Code.LAUNCH_FAILED, f"`{resume.arguments[0]}` is not on your PATH.", hint)
    sys.stdout.flush()
    if os.name == "nt":
        import subprocess

        return subprocess.call([program, *resume.arguments[1:]], cwd=resume.cwd, env=variables)
    os.chdir(resume.cwd)
    return os.execve(program, resume.arguments, variables)
