from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import shtab

from sessionferry.agents import AGENTS
from sessionferry.cli.commands import COMMANDS, Command
from sessionferry.cli.parsing import Parser, configured, is_per_agent
from sessionferry.cli.terminal import Terminal
from sessionferry.environment import Environment
from sessionferry.find.masking import shown_session
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.progress import SILENT, Progress
from sessionferry.render.cells import fitted
from sessionferry.render.plain import one_line

if TYPE_CHECKING:
    from argparse import _SubParsersAction

EXAMPLES = (
    "sessions completion bash > ~/.local/share/bash-completion/completions/sessions",
    "sessions completion zsh > ~/.zfunc/_sessions",
    "sessions completion fish > ~/.config/fish/completions/sessions.fish",
)

_MOST_IDS = 200

# Each shell asks this command for the ids that start as the word under the cursor does.
_ID_FUNCTIONS = {
    "bash": """_sessions_ids_KIND() {
  sessions completion bash --ids KIND --starting="$1" 2>/dev/null
}""",
    "zsh": """_sessions_ids_KIND() {
  local -a ids=(${(f)"$(sessions completion zsh --ids KIND --starting="$PREFIX" 2>/dev/null)"})
  _describe -V KIND ids || _files
}""",
    "fish": """function _sessions_ids_KIND
  set -l start (commandline -ct | string replace -r '^--[^=]*=' '')
  command -q sessions; and sessions completion fish --ids KIND --starting="$start" 2>/dev/null
end""",
}
_IDS_BY_METAVAR = {"ID": "conversations", "OPERATION": "operations"}


def configure(parser: ArgumentParser) -> None:
    shells = ("bash", "zsh", "fish")
    parser.add_argument("shell", choices=shells, metavar="SHELL", help=", ".join(shells))
    ids_help = "for the script itself: print the newest ids of this kind instead"
    parser.add_argument("--ids", choices=list(_IDS_BY_METAVAR.values()), help=ids_help)
    parser.add_argument("--starting", default="", metavar="TEXT", help="only the ids that start so")


def run(arguments: Namespace, terminal: Terminal, progress: Progress) -> None:
    shell = arguments.shell
    if arguments.ids:
        # A shell may expand what it is given, and a store could hold any id.
        plain = (each for each in _ids(terminal.env, arguments.ids, arguments.starting) if _is_plain(each[0]))
        for id_, title in plain:
            about = fitted(one_line(title), 60)
            print({"bash": id_, "zsh": f"{id_}:{about}", "fish": f"{id_}\t{about}"}[shell])
        return
    functions = "\n".join(_ID_FUNCTIONS[shell].replace("KIND", kind) for kind in _IDS_BY_METAVAR.values())
    print(shtab.complete(_whole_parser(), shell, preamble=functions))


def _is_plain(id_: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", id_))


def _ids(env: Environment, kind: str, start: str) -> list[tuple[str, str]]:
    """With their titles, newest first."""
    if kind == "operations":
        from sessionferry.operations.log import log

        undoable = [each for each in log(env=env).operations if each.can_undo and each.operation_id.startswith(start)]
        return [(each.operation_id, each.title) for each in undoable[:_MOST_IDS]]

    def query(selection: Selection) -> list[tuple[str, str]]:
        entries = [each for each in selection.entries.values() if each.id.startswith(start)][:_MOST_IDS]
        return [(each.id, shown_session(selection.index.session(each.row), True).heading) for each in entries]

    return with_selection(env, Filters(), query, SILENT)


def _whole_parser() -> ArgumentParser:
    """Every command in one tree. Only shtab needs that: a real run builds the one parser that it uses."""
    root = Parser(prog="sessions")
    root.add_argument("-V", "--version", action="store_true", help="print the version")
    first_word = _add_commands(root, COMMANDS)
    per_agent = list(filter(is_per_agent, COMMANDS))
    for agent in AGENTS.values():
        parser = first_word.add_parser(agent.name, help=f"Only {agent.label}", description=f"Only {agent.label}")
        _add_commands(parser, per_agent)
    return root


def _add_commands(parent: Parser, commands: Sequence[Command]) -> _SubParsersAction[Parser]:
    choices, completers = parent.add_subparsers(dest="command"), _completers()
    for command in commands:
        for name in (command.name, *command.aliases):
            for action in configured(command, choices.add_parser(name, help=command.summary))._actions:
                if action.metavar in completers:
                    vars(action)["complete"] = completers[str(action.metavar)]
    return choices


def _completers() -> dict[str, object]:
    """By metavar."""
    names = {metavar: f"_sessions_ids_{kind}" for metavar, kind in _IDS_BY_METAVAR.items()}
    ids = {metavar: {"bash": name, "zsh": name, "fish": f"({name})"} for metavar, name in names.items()}
    return {"FILE": shtab.FILE, **dict.fromkeys(("DIR", "PATH", "OLD", "NEW", "DEST"), shtab.DIRECTORY), **ids}
