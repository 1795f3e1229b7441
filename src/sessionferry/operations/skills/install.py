"""`sessions skills install`."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from importlib import resources

from sessionferry.agents import AGENTS, agent_named
from sessionferry.engine.disk import nearest_existing
from sessionferry.engine.plan import Changes, Plan
from sessionferry.engine.steps import CreateFile, RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from sessionferry.operations.outcome import Outcome
from sessionferry.operations.run import Request, preview, request_key, run
from sessionferry.progress import SILENT, Progress
from sessionferry.storage.files import is_link

FILE_NAME = "SKILL.md"
# Installed files carry these words for good: with other words, none of them would be upgraded again.
_SEAL = b"\n<!-- From `sessions skills install`, which replaces this file only while it is unedited. sha256:"


def shipped_skills() -> dict[str, bytes]:
    """Each skill's SKILL.md, by its name."""
    folders = sorted(resources.files("sessionferry.operations.skills").iterdir(), key=lambda folder: folder.name)
    return {folder.name: (folder / FILE_NAME).read_bytes() for folder in folders if (folder / FILE_NAME).is_file()}


def install_skills(
    agents: Sequence[str] = (), *, dry_run: bool = False, env: Environment | None = None, progress: Progress = SILENT
) -> Outcome:
    """Put the skills where these agents (default: all that are installed) look. An edited skill is left alone."""
    env = env or Environment.current()
    request = _Installation(env, sorted({agent_named(name).name for name in agents}))
    return preview(request) if dry_run else run(request, None, False, progress)


class _Installation(Request):
    def __init__(self, env: Environment, names: list[str]) -> None:
        self.env, self._names = env, names
        self.key = request_key("skills", names)

    def plan(self) -> Plan:
        changes = Changes()
        planned: set[str] = set()
        for folder, label in _folders(self.env, self._names):
            wanted = {}
            for name, content in shipped_skills().items():
                # People link one agent's skills to another's.
                place = os.path.realpath(os.path.join(folder, name))
                if place not in planned:
                    planned.add(place)
                    wanted[name] = sealed(content)
            changes.extend(_plan_folder(folder, label, wanted))
        if changes.steps:
            template = "Restart each agent, then ask it in your own words to find, hand off or move work."
            changes.next_steps.append(notice("restart_agents", template))
        if not shutil.which("sessions", path=self.env.variables.get("PATH", "")):
            template = "The skills run `sessions`, which is not on your PATH."
            changes.warnings.append(notice("not_on_path", template, "Add its folder there."))
        command = ["skills", "install", *(word for name in self._names for word in ("--agent", name))]
        title = notice("skills_title", "Install the skills")
        return Plan(kind="skills", request=self.key, title=title, command=command, changes=changes)


def _folders(env: Environment, names: list[str]) -> list[tuple[str, str]]:
    """Each with its agent's label."""
    found = []
    for agent in (AGENTS[name] for name in names or AGENTS):
        folders = agent.program().skill_install_folders(env)
        if names and not folders:
            raise failure(
                Code.STORE_MISSING,
                "agent_never_ran",
                "{agent} has never run here.",
                "Start it once, then retry.",
                agent=agent.label,
            )
        found += [(folder, agent.label) for folder in folders]
    if not found:
        raise failure(Code.STORE_MISSING, "no_agent_ran", "No agent has ever run here.", "Start one once, then retry.")
    return found


def _plan_folder(folder: str, label: str, skills: dict[str, bytes]) -> Changes:
    changes = Changes()
    added, upgraded = [], []
    for name, content in skills.items():
        path = os.path.join(folder, name, FILE_NAME)
        installed = _content(path)
        if installed == content:
            continue
        if _is_free(path):
            changes.steps.append(CreateFile(path, content, private=False))
            added.append(name)
        elif installed and _is_intact(installed) and not is_link(path):
            changes.steps += [RemovePath(path), CreateFile(path, content, private=False)]
            upgraded.append(name)
        else:
            template = "{path} is left alone: it was edited, or is not from sessionferry."
            hint = "To get this version, move it away and install again."
            changes.warnings.append(notice("skill_left_alone", template, hint, path=nearest_existing(path)))
    where = {"agent": label, "folder": folder}
    if added:
        changes.summary.append(notice("add_skills", "Add {names} for {agent} in {folder}", names=added, **where))
    if upgraded:
        template = "Upgrade {names} for {agent} in {folder}"
        changes.summary.append(notice("upgrade_skills", template, names=upgraded, **where))
    return changes


def sealed(content: bytes) -> bytes:
    """With a checksum as its last line, which tells our file from an edited one, also in a person's dotfiles."""
    return content + _SEAL + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


def _is_intact(installed: bytes) -> bool:
    return sealed(installed.rpartition(_SEAL)[0]) == installed


def _is_free(path: str) -> bool:
    return not os.path.lexists(path) and os.path.isdir(nearest_existing(path))


def _content(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read()
