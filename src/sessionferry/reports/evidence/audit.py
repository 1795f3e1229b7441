"""`sessions audit`: the installed skills and slash commands, and how often each is used."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.times import iso
from sessionferry.environment import Environment
from sessionferry.find.copies import once_each
from sessionferry.find.masking import shown_text
from sessionferry.find.selection import Filters, Selection, limited, with_selection
from sessionferry.find.snippets import snippet
from sessionferry.index.records import TurnRef
from sessionferry.model import Kind
from sessionferry.progress import SILENT, Progress
from sessionferry.reports.evidence.matching import Citations
from sessionferry.reports.evidence.results import Audit, Installation, SkillExample, SkillUsage
from sessionferry.storage import files

_SKILL_FILE = "SKILL.md"
_DEEPEST = 4
"""Skills may be sorted into subfolders, and links may form a circle."""
_HEADER_CHARACTERS = 8192


class _Use(Struct, gc=False):
    row: int
    turn: TurnRef
    name: str

    @property
    def is_typed(self) -> bool:
        return self.turn.kind == Kind.USER


def audit(
    filters: Filters | None = None,
    *,
    evidence_limit: int = 3,
    redact: bool = True,
    env: Environment | None = None,
    progress: Progress = SILENT,
) -> Audit:
    """Everything that is installed or was used, each with up to `evidence_limit` examples; 0 means all."""
    # Always with subagents: a skill that only they load is in use, and people delete skills on this answer.
    filters, env = replace(filters or Filters(), include_subagents=True), env or Environment.current()

    def query(selection: Selection) -> Audit:
        installed = _Installed(env, filters.agents, _workspaces(env, filters, selection))
        uses: dict[str, list[_Use]] = {name: [] for name in installed.by_name}
        for use in _uses(selection):
            uses.setdefault(installed.name_of(use.name), []).append(use)
        cited = {name: limited(found, evidence_limit) for name, found in uses.items()}
        examples = _examples(selection, cited, redact)
        skills = [
            _usage(shown_text(name, redact), uses[name], installed.by_name.get(name, []), examples[name])
            for name in sorted(uses, key=lambda name: (-len(uses[name]), name))
        ]
        return Audit(
            provider=filters.provider or "all",
            scanned_sessions=len(selection.entries),
            skills=skills,
            hidden=selection.hidden,
            warnings=selection.warnings + installed.warnings,
        )

    return with_selection(env, filters, query, progress)


def _workspaces(env: Environment, filters: Filters, selection: Selection) -> list[str]:
    folders = {entry.workspace for entry in selection.entries.values()}
    # The skills of a folder that was asked for are unused if it has no conversations.
    folders.update(env.absolute(folder) for folder in (filters.workspace, filters.repo) if folder)
    return sorted(folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder))


def _uses(selection: Selection) -> list[_Use]:
    """Newest first."""
    entries = selection.entries
    found = (
        _Use(row, use.turn, use.name)
        for row, use in selection.index.skill_uses(selection.include_rewound)
        if row in entries
    )
    uses = once_each((use for use in found if selection.in_period(use.row, use.turn.time_ms)), entries)
    return sorted(uses, key=lambda use: (-(use.turn.time_ms or entries[use.row].updated_ms), -use.turn.index))


def _examples(selection: Selection, cited: dict[str, list[_Use]], redact: bool) -> dict[str, list[SkillExample]]:
    typed = {(use.row, use.turn.id) for uses in cited.values() for use in uses if use.is_typed}
    hits = selection.index.scan("prompts", {row for row, _ in typed}, [[]], selection.include_rewound)
    prompts = {place: selection.index.text(hit) for hit in hits if (place := (hit.row, hit.turn.id)) in typed}
    citations = Citations(selection)

    def example(use: _Use) -> SkillExample:
        text = shown_text(prompts.get((use.row, use.turn.id)) or use.name, redact)
        how = "typed" if use.is_typed else "loaded"
        return SkillExample(**citations.of(use), text=snippet(text, [use.name]), use=how)

    return {name: [example(use) for use in uses] for name, uses in cited.items()}


def _usage(name: str, uses: list[_Use], installations: list[Installation], examples: list[SkillExample]) -> SkillUsage:
    typed = sum(use.is_typed for use in uses)
    last_ms = max((use.turn.time_ms for use in uses if use.turn.time_ms), default=None)
    return SkillUsage(
        name=name,
        typed=typed,
        loaded=len(uses) - typed,
        last_used_at=iso(last_ms) if last_ms else None,
        last_used_at_ms=last_ms,
        installed=bool(installations),
        agents=list(dict.fromkeys(agent for each in installations for agent in each.agents)),
        installations=installations,
        examples=examples,
    )


class _Installed:
    """The skills and slash commands that lie where the agents look for them."""

    def __init__(self, env: Environment, agents: Collection[str], workspaces: Collection[str]) -> None:
        self.by_name: dict[str, list[Installation]] = {}
        self.warnings: list[str] = []
        self._by_path: dict[str, Installation] = {}
        self._declared: dict[str, str] = {}
        self._listings: dict[str, list[os.DirEntry[str]]] = {}
        for workspace in (None, *workspaces):
            for agent in agents:
                self._look(env, agent, workspace)
        # Agents read each other's folders, so one that was never used here would seem to have skills.
        present = [agent for agent in agents if AGENTS[agent].program().skill_install_folders(env)]
        for installation in self._by_path.values():
            installation.agents = [each for each in installation.agents if each in present] or installation.agents

    def name_of(self, invoked: str) -> str:
        """What a use counts for. Agents put a plugin or a folder before the name, as in `git:commit`."""
        for name in (invoked, re.split("[:/]", invoked)[-1]):
            if name in self.by_name:
                return name
            if name in self._declared:
                return self._declared[name]
        return invoked

    def _look(self, env: Environment, agent: str, workspace: str | None) -> None:
        program, scope = AGENTS[agent].program(), "project" if workspace else "user"
        for folder in program.skill_folders(env, workspace):
            for path in self._skills(folder, _DEEPEST):
                self._add(os.path.basename(os.path.dirname(path)), Installation("skill", scope, path, []), agent)
        for folder in program.command_folders(env, workspace):
            for path in self._commands(folder, _DEEPEST):
                self._add(os.path.basename(path).removesuffix(".md"), Installation("command", scope, path, []), agent)

    def _add(self, name: str, found: Installation, agent: str) -> None:
        installation = self._by_path.setdefault(os.path.realpath(found.path) + os.sep + name, found)
        if installation is found:
            self.by_name.setdefault(name, []).append(found)
            if found.kind == "skill" and (declared := _declared_name(found.path)):
                self._declared.setdefault(declared, name)
        if agent not in installation.agents:
            installation.agents.append(agent)

    def _skills(self, folder: str, depth: int) -> Iterator[str]:
        for entry in self._entries(folder):
            if os.path.isfile(path := os.path.join(entry.path, _SKILL_FILE)):
                yield path
            elif depth > 1 and entry.name not in (".git", "node_modules") and os.path.isdir(entry.path):
                yield from self._skills(entry.path, depth - 1)

    def _commands(self, folder: str, depth: int) -> Iterator[str]:
        for entry in self._entries(folder):
            if entry.name.endswith(".md") and os.path.isfile(entry.path):
                yield entry.path
            elif depth > 1 and not entry.name.startswith(".") and os.path.isdir(entry.path):
                yield from self._commands(entry.path, depth - 1)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(files.entries(folder), key=lambda entry: entry.name)
            except OSError as error:
                self._listings[folder] = []
                self.warnings.append(f"{folder}: skipped ({error.strerror})")
        return self._listings[folder]


def _declared_name(path: str) -> str | None:
    """Some agents know a skill by the name in its header, others by its folder."""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_HEADER_CHARACTERS)
        header = text.partition("\n---")[0] if text.startswith("---") else ""
        if found := re.search(r"""^name: *["']?([^\s"']+)""", header, re.MULTILINE):
            return found[1]
    return None
