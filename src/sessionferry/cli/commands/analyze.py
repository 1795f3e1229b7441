from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.terminal import Terminal
from sessionferry.find.selection import Filters
from sessionferry.progress import Progress
from sessionferry.reports.evidence.analyze import analyze, needs_turns

EXAMPLES = (
    "sessions analyze --include-turns --extract-only --turn-query verify --turn-query check",
    "sessions analyze --include-turns --extract-only --days 30 --workspace .",
    "sessions analyze --provider codex --json",
)

_TURN_DEFAULTS = {"evidence_limit": 3, "pattern_limit": 10, "min_support": 2}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=options.count,
        default=10,
        metavar="N",
        help="rows per list of the analysis (default 10; 0: all)",
    )
    options.add_format(parser)
    options.add_redaction(parser)
    parser.add_argument("--include-turns", action="store_true", help="scan the prompts; all options below need it")
    group = parser.add_argument_group("evidence")
    group.add_argument("--extract-only", action="store_true", help="leave out the analysis of titles and first prompts")
    group.add_argument(
        "--turn-query", action="append", metavar="TERM", help="prompts with this word or text; repeat it for OR"
    )
    for flag, help_text in {
        "--evidence-limit": "table rows and examples (default 3; 0: all); JSON keeps every match",
        "--pattern-limit": "at most N patterns (default 10; 0: all)",
        "--min-support": "a pattern occurs in at least N conversations (default 2)",
    }.items():
        group.add_argument(flag, type=options.count, metavar="N", help=help_text)
    options.add_filters(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    if not arguments.include_turns:
        _refuse_turn_options(arguments)
    given = vars(arguments)
    limits = {name: default if given[name] is None else given[name] for name, default in _TURN_DEFAULTS.items()}
    found = analyze(
        options.filters_of(arguments),
        include_turns=arguments.include_turns,
        extract_only=arguments.extract_only,
        turn_queries=arguments.turn_query or (),
        limit=arguments.limit,
        evidence_limit=limits["evidence_limit"],
        pattern_limit=limits["pattern_limit"],
        min_support=limits["min_support"],
        redact=arguments.redact,
        env=terminal.env,
        progress=progress,
    )
    terminal.warn(found.warnings)
    if terminal.wants_json:
        terminal.json(found)
        return
    from sessionferry.cli.evidence_tables import show_report

    show_report(terminal, found, arguments.turn_query or [], limits["evidence_limit"])


def _refuse_turn_options(arguments: Namespace) -> None:
    for name in ("extract_only", "turn_query", *_TURN_DEFAULTS, *Filters.__struct_fields__):
        value = getattr(arguments, name)
        if name != "provider" and value is not None and value is not False:
            raise needs_turns("--" + name.replace("_", "-"))
