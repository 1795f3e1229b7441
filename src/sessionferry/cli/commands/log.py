from __future__ import annotations

from argparse import ArgumentParser, Namespace

from sessionferry.cli import options
from sessionferry.cli.table import Column, table
from sessionferry.cli.terminal import Terminal
from sessionferry.operations.log import log
from sessionferry.progress import Progress
from sessionferry.render.plain import age, counted, size

EXAMPLES = ("sessions log", "sessions log --prune 30")

_COLUMNS = (
    Column("Operation", "cyan"),
    Column("When", "dim"),
    Column("Status"),
    Column("Backups", "dim", align_right=True),
    Column("What", cut="end"),
)


def configure(parser: ArgumentParser) -> None:
    prune_help = "forget finished operations older than DAYS, with their backups; they can then not be undone"
    parser.add_argument("--prune", type=options.days, metavar="DAYS", help=prune_help)
    options.add_format(parser)


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    env = terminal.env
    found = log(prune_days=arguments.prune, env=env)
    if terminal.wants_json:
        terminal.json(found)
        return
    if arguments.prune is not None:
        terminal.say(f"Pruned {counted(found.pruned, 'operation')}.")
    if not found.operations:
        terminal.remark("No operations.")
        return
    rows = [
        [
            each.operation_id,
            age(each.started_at_ms, env.now_ms()),
            each.status.replace("rolledBack", "rolled back"),
            size(each.backup_bytes),
            each.title.replace(f" {env.home}/", " ~/"),
        ]
        for each in found.operations
    ]
    terminal.show(table(terminal, _COLUMNS, rows))
    terminal.remark(f"Backups take {size(found.backup_bytes)} in {found.folder}")
    terminal.warn(
        [
            f"{each.operation_id} is unfinished. To finish it: {each.command}"
            for each in found.operations
            if each.status == "unfinished"
        ]
    )
