"""Write docs/commands.md from the parsers, the result types, the error codes and the loss kinds.

Run it with the project's Python after changing any of them: python scripts/write_reference.py
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from argparse import Action
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, get_type_hints

from msgspec import inspect as shapes

from sessionferry.agents import AGENTS
from sessionferry.cli.commands import COMMANDS, Command
from sessionferry.cli.parsing import Parser, configured, is_per_agent
from sessionferry.errors import Code, SessionsError
from sessionferry.find.candidates import Candidates
from sessionferry.find.listing import SessionList
from sessionferry.find.search import SearchResult
from sessionferry.find.transcript import Export
from sessionferry.mcp.tools import TOOLS
from sessionferry.notices import Notice
from sessionferry.operations.backup.results import BackupResult, VerifyResult
from sessionferry.operations.handoff.types import HandoffCheck, HandoffResult, LossKind
from sessionferry.operations.log import OperationLog
from sessionferry.operations.migrate.files import WorkspaceFiles
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.restore.results import RestoreResult
from sessionferry.reports.blame import Blame
from sessionferry.reports.doctor.report import DoctorReport
from sessionferry.reports.evidence.results import Analysis, Audit, Extraction
from sessionferry.reports.stats import Stats
from sessionferry.reports.usage import UsageReport

REFERENCE = Path(__file__).parent.parent / "docs" / "commands.md"
RULES = Path(__file__).with_name("reference_rules.md")

RESULTS: dict[str, dict[str, type]] = {
    "resume": {"": Candidates},
    "list": {"": SessionList},
    "search": {"": SearchResult},
    "show": {"": Export},
    "export": {"": Export},
    "blame": {"": Blame},
    "usage": {"": UsageReport},
    "analyze": {"": Analysis, "--extract-only": Extraction},
    "audit": {"": Audit},
    "stats": {"": Stats},
    "reindex": {"": Stats},
    "open": {"": HandoffResult, "--check": HandoffCheck},
    "migrate": {"": Outcome, "--list-files": WorkspaceFiles},
    "rename": {"": Outcome},
    "log": {"": OperationLog},
    "undo": {"": Outcome},
    "backup": {"": BackupResult, "--verify": VerifyResult, "--forget": Outcome},
    "restore": {"": RestoreResult},
    "doctor": {"": DoctorReport, "--fix": Outcome},
    "skills": {"": Outcome},
}
"""Each command's JSON: as a rule, and with an option that changes its shape."""

UNTYPED_RESULTS = {
    "export": "With `-o FILE --json`, stdout gets `{ok, filePath, masked}`.",
    "demo": "JSON: `{ok, home, steps: [{arguments, result}]}`, each `result` as its command prints it.",
}

_SCALARS = {
    shapes.StrType: "string",
    shapes.IntType: "integer",
    shapes.FloatType: "number",
    shapes.BoolType: "boolean",
    shapes.NoneType: "null",
    shapes.AnyType: "any",
}


class Types:
    """Spells types, and remembers the structs that were named, so that each gets one section."""

    def __init__(self) -> None:
        self._named: dict[str, shapes.StructType] = {}

    def link(self, kind: Any) -> str:
        return self._spelled(shapes.type_info(kind))

    def sections(self) -> Iterator[str]:
        done: dict[str, str] = {}
        while waiting := self._named.keys() - done.keys():
            done |= {name: self._section(self._named[name]) for name in waiting}
        return (done[name] for name in sorted(done))

    def _spelled(self, shape: shapes.Type) -> str:
        match shape:
            case shapes.StructType(cls=struct):
                name = struct.__name__
                if self._named.setdefault(name, shape).cls is not struct:
                    raise ValueError(f"Two result types are called {name}; rename one.")
                return f"[{name}](#{name.lower()})"
            case shapes.CollectionType(item_type=item):
                return f"list of {self._spelled(item)}"
            case shapes.DictType(value_type=value):
                return f"map of {self._spelled(value)}"
            case shapes.UnionType(types=choices):
                return " or ".join(map(self._spelled, choices))
            case shapes.LiteralType(values=values):
                return " or ".join(f"`{value}`" for value in values)
        return _SCALARS[type(shape)]

    def _section(self, shape: shapes.StructType) -> str:
        struct, rows = shape.cls, []
        meanings = _field_docstrings(struct)
        for field in shape.fields:
            may_be_absent = struct.__struct_config__.omit_defaults and not field.required
            kind = self._spelled(field.type)
            if may_be_absent and field.default is None:
                kind = kind.removesuffix(" or null")
            rows.append([f"`{field.encode_name}`" + "?" * may_be_absent, kind, meanings.get(field.name, "")])
        about = _one_line(struct.__doc__ or "")
        return _blocks(f"### {struct.__name__}", about, _table(["Key", "Type", "Meaning"], rows))


def _field_docstrings(struct: type) -> dict[str, str]:
    """Python drops the string below a field, so it is read from the source."""
    found = {}
    for each in reversed(struct.__mro__):
        if each.__module__.startswith("sessionferry"):
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(each))).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[name] = _one_line(text)
    return found


def _command(command: Command, types: Types) -> str:
    parser = configured(command, Parser(add_help=False))
    positionals = [_spelling(action) for action in parser._actions if not action.option_strings]
    has_options = len(positionals) < len(parser._actions)
    usage = " ".join(["sessions", command.name, *positionals, *["[options]"] * has_options])
    forms = [f"`sessions {alias}`" for alias in command.aliases]
    forms += [f"`sessions AGENT {command.name}`"] * is_per_agent(command)
    rows = [[f"`{_spelling(action)}`", (action.help or "").replace("%%", "%")] for action in parser._actions]
    shown = "; ".join(
        f"with `{option}`, {types.link(kind)}" if option else types.link(kind)
        for option, kind in RESULTS.get(command.name, {}).items()
    )
    return _blocks(
        f"### `{command.name}`",
        f"{command.summary}: `{usage}`" + "".join(f". Also {form}" for form in forms),
        _table(["Argument", "Meaning"], rows),
        "\n".join(["```sh", *command.load().EXAMPLES, "```"]),
        shown and f"JSON: {shown}.",
        UNTYPED_RESULTS.get(command.name, ""),
    )


def _spelling(action: Action) -> str:
    value = str(action.metavar or "|".join(action.choices or [action.dest.upper()]))
    if action.option_strings:
        return ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(str(action.nargs), value)


def _tool(name: str, types: Types) -> str:
    tool = TOOLS[name]
    rows = []
    for key, value in tool.schema["properties"].items():
        kind = f"list of {value['items']['type']}" if "items" in value else value["type"]
        default = f" (default {value['default']})" if value.get("default") else ""
        rows.append([f"`{key}`" + "?" * (key not in tool.schema["required"]), kind, value["description"] + default])
    answer = types.link(get_type_hints(tool.run)["return"])
    table = _table(["Argument", "Type", "Meaning"], rows)
    return _blocks(f"### Tool `{name}`", tool.description, table, f"JSON: {answer}.")


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [titles, *rows]]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]]) if lines[1:] else ""


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()


def reference() -> str:
    types = Types()
    contents = [[each.group, f"[`{each.name}`](#{each.name})", each.summary] for each in COMMANDS]
    codes = [[f"`{code}`", str(SessionsError(code, Notice("", "")).exit_status), code.meaning] for code in Code]
    blocks = [
        "<!-- Written by scripts/write_reference.py. Change the code or scripts/reference_rules.md, and run it. -->",
        "# Command reference",
        _table(["Job", "Command", "Does"], contents),
        "AGENT is one of " + ", ".join(f"`{agent.name}` ({agent.label})" for agent in AGENTS.values()) + ".",
        RULES.read_text(encoding="utf-8").strip(),
    ]
    for group, commands in groupby(COMMANDS, lambda command: command.group):
        blocks += [f"## {group}", *(_command(command, types) for command in commands)]
    blocks += [
        "## MCP tools",
        "[Access for agents](agent-access.md) shows how to connect. A `?` marks an argument that may be left out.",
        *(_tool(name, types) for name in TOOLS),
        "## Error codes",
        _table(["`code`", "Exit status", "Meaning"], codes),
        "## Loss kinds",
        "What a hand-off reports under `losses`. Each meaning follows a count.",
        _table(["`kind`", "Meaning"], [[f"`{kind}`", kind.meaning] for kind in LossKind]),
        "## JSON types",
        "A `?` marks a key that is left out when it is unknown, false, zero or empty.",
        *types.sections(),
    ]
    return _blocks(*blocks) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8", newline="\n")
