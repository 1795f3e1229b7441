from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.found import remark_on_rest, shown_ids
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.progress import Progress
from sessionferry.render.plain import age, counted
from sessionferry.reports.evidence.audit import audit
from sessionferry.reports.evidence.results import SkillUsage

EXAMPLES = ("sessions audit --days 90 --include-subagents", "sessions audit --workspace . --json")


def configure(parser: ArgumentParser) -> None:
    help_text = "examples per skill in JSON (default 3; 0: all)"
    parser.add_argument("--evidence-limit", type=options.count, default=3, metavar="N", help=help_text)
    options.add_format(parser)
    options.add_redaction(parser)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    found = audit(
        options.filters_of(arguments),
        evidence_limit=arguments.evidence_limit,
        redact=arguments.redact,
        env=terminal.env,
        progress=progress,
    )
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    scanned = counted(found.scanned_sessions, "conversation")
    if found.skills:
        ids = shown_ids(terminal, (example.session_id for skill in found.skills for example in skill.examples))
        terminal.show(table(terminal, _COLUMNS, [_row(skill, ids, terminal.env.now_ms()) for skill in found.skills]))
        installed = [skill for skill in found.skills if skill.installed]
        unused = sum(not skill.examples for skill in installed)
        terminal.remark(f"{len(installed):,} installed, {unused:,} of them with no use in {scanned}.")
    else:
        terminal.remark(f"No skill or slash command is installed, and none was used in {scanned}.")
    if not any(skill.examples for skill in found.skills):
        remark_on_rest(terminal, 0, 0, found.hidden)


_COLUMNS = (
    Column("Name", cut="end"),
    Column("Typed", align_right=True),
    Column("Loaded", align_right=True),
    Column("Installed for", "magenta", cut="end"),
    Column("Last use", "dim"),
    Column("Where", "cyan"),
)


def _row(skill: SkillUsage, ids: dict[str, str], now_ms: int) -> list[str]:
    latest = next(iter(skill.examples), None)
    return [
        skill.name,
        f"{skill.typed:,}",
        f"{skill.loaded:,}",
        ", ".join(skill.agents) or "-",
        age(skill.last_used_at_ms, now_ms) if latest else "unused",
        f"{ids[latest.session_id]} --turn {latest.turn_index}" if latest else "",
    ]
