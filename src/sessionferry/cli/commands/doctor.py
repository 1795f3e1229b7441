from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from sessionferry.agents import AGENTS
from sessionferry.agents.program import Finding
from sessionferry.cli import options
from sessionferry.cli.outcomes import add_plan, plan_then_do
from sessionferry.cli.terminal import Style, Terminal
from sessionferry.find.selection import Filters
from sessionferry.operations.fix.request import fix
from sessionferry.operations.outcome import Outcome
from sessionferry.progress import Progress
from sessionferry.render.plain import age, counted, from_home, one_line
from sessionferry.reports.doctor.report import AgentReport, DoctorReport, doctor
from sessionferry.reports.doctor.stranded import StrandedWorkspace

EXAMPLES = ("sessions doctor", "sessions doctor --json", "sessions doctor --fix --dry-run")

_COLOURS: dict[str, Style] = {"ok": "green", "note": "cyan", "warning": "yellow"}
_INDENT = " " * len("  warning  ")
_MOST_OF_A_KIND = 10


def configure(parser: ArgumentParser) -> None:
    fix_help = "apply the mendings that need no choice, such as stopping the deletion of old conversations"
    parser.add_argument("--fix", action="store_true", help=fix_help)
    options.add_consent(parser)
    add_plan(parser)
    options.add_format(parser)
    options.add_provider(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> int:
    filters = Filters(provider=arguments.provider)

    def act(dry_run: bool, plan_id: str | None) -> Outcome:
        return fix(filters, dry_run=dry_run, wait=arguments.wait, plan_id=plan_id, env=terminal.env, progress=progress)

    if arguments.fix:
        return plan_then_do(arguments, terminal, act, must_ask=True)
    report = doctor(filters, env=terminal.env, progress=progress)
    if terminal.wants_json:
        terminal.json(report)
    else:
        _show(terminal, report)
    return 0


def _show(terminal: Terminal, report: DoctorReport) -> None:
    for agent in report.agents:
        terminal.show([*_agent(terminal, agent), ""])
    if report.stranded:
        terminal.say("History whose folder is gone", "bold")
        terminal.show(line for each in report.stranded[:_MOST_OF_A_KIND] for line in _stranded(terminal, each))
        terminal.show([*_rest(terminal, len(report.stranded)), ""])
    terminal.say(f"sessionferry {report.version}", "bold")
    folders = {"index": report.cache_folder, "state": report.state_folder, "archive": report.archive_folder}
    for label, path in ({"config": report.config_file} | folders).items():
        terminal.show([_row(terminal, label, from_home(path, terminal.env.home))])
    terminal.show([*_findings(terminal, report.findings), ""])
    terminal.say(_verdict(report), "bold")


def _row(terminal: Terminal, label: str, text: str) -> str:
    return "  " + terminal.paint(f"{label:<7}", _COLOURS.get(label, "dim")) + "  " + one_line(text)


def _agent(terminal: Terminal, agent: AgentReport) -> Iterator[str]:
    name = one_line(" ".join(filter(None, [AGENTS[agent.provider].label, agent.version])))
    facts = counted(agent.conversations, "conversation") if agent.stores else "no store found"
    facts += f"; {agent.only_in_archive:,} only in the archive" if agent.only_in_archive else ""
    yield terminal.paint(name, "bold") + terminal.paint(f": {facts}", "dim")
    yield from (_row(terminal, "store", from_home(store, terminal.env.home)) for store in agent.stores)
    yield from _findings(terminal, agent.findings)


def _findings(terminal: Terminal, findings: list[Finding]) -> Iterator[str]:
    for code in dict.fromkeys(finding.code for finding in findings):
        alike = [finding for finding in findings if finding.code == code]
        for finding in alike[:_MOST_OF_A_KIND]:
            yield _row(terminal, finding.level, finding.message)
            yield from (_INDENT + terminal.paint(f"- {one_line(example)}", "dim") for example in finding.examples)
            if finding.hint:
                yield _INDENT + terminal.paint(one_line(finding.hint), "cyan")
        yield from _rest(terminal, len(alike))


def _rest(terminal: Terminal, total: int) -> Iterator[str]:
    if total > _MOST_OF_A_KIND:
        yield terminal.paint(f"  and {total - _MOST_OF_A_KIND:,} more like this; --json lists all", "dim")


def _stranded(terminal: Terminal, workspace: StrandedWorkspace) -> Iterator[str]:
    env = terminal.env
    counts = ", ".join(f"{count:,} in {AGENTS[name].label}" for name, count in workspace.conversations.items())
    facts = f": {counts}; last used {age(workspace.updated_at_ms, env.now_ms())}"
    yield "  " + terminal.paint(one_line(from_home(workspace.path, env.home)), "blue") + terminal.paint(facts)
    if guess := workspace.guess:
        yield one_line(f"    Probably at {from_home(guess.path, env.home)} now: {guess.reason}.")
    if workspace.command:
        yield f"    {'If so' if guess else 'If it was moved'}: " + terminal.paint(workspace.command, "cyan")
    else:
        yield "    This history cannot be moved, but it can still be searched and handed off with --cwd."


def _verdict(report: DoctorReport) -> str:
    findings = report.findings + [finding for agent in report.agents for finding in agent.findings]
    warnings = sum(finding.level == "warning" for finding in findings)
    counts = [counted(warnings, "warning")] if warnings else []
    counts += [counted(len(report.stranded), "folder") + " gone"] if report.stranded else []
    if counts:
        return ", ".join(counts) + "."
    if not any(agent.stores for agent in report.agents):
        return "No agent's history was found. `sessions demo` makes one to try."
    return "Nothing needs mending."
