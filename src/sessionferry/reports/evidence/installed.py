"""The skills and slash commands that lie where the agents look for them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.reports.evidence.results import Installation
from sessionferry.storage import files

_SKILL_FILE = "SKILL.md"
_DEEPEST = 4
"""Skills may be sorted into subfolders, and links may form a circle."""
_HEADER_CHARACTERS = 8192


class Inventory:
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
        setup, scope = AGENTS[agent].program(), "project" if workspace else "user"
        for folder in setup.skill_folders(env, workspace):
            for path in self._skills(folder, _DEEPEST):
                self._add(os.path.basename(os.path.dirname(path)), Installation("skill", scope, path, []), agent)
        for folder in setup.command_folders(env, workspace):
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
