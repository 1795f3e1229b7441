"""`sessions skills install`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from importlib import resources

from sessionferry.agents import AGENTS, agent_named
from sessionferry.engine.disk import nearest_existing
from sessionferry.engine.plan import Changes, Plan
from sessionferry.engine.steps import CreateFile, RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.outcome import Outcome, carry_out, preview
from sessionferry.operations.perform import request_key
from sessionferry.operations.skills import sealing
from sessionferry.progress import SILENT, Progress

FILE_NAME = "SKILL.md"


def shipped_skills() -> dict[str, bytes]:
    """Each skill's SKILL.md, by its name."""
    folders = sorted(resources.files("sessionferry.operations.skills").iterdir(), key=lambda folder: folder.name)
    return {folder.name: (folder / FILE_NAME).read_bytes() for folder in folders if (folder / FILE_NAME).is_file()}


def install_skills(
    agents: Sequence[str] = (), *, dry_run: bool = False, env: Environment | None = None, progress: Progress = SILENT
) -> Outcome:
    """Put the skills where these agents (default: all that are installed) look. An edited skill is left alone."""
    env = env or Environment.current()
    names = sorted({agent_named(name).name for name in agents})
    request = request_key("skills", names)
    if dry_run:
        return preview(env, request, lambda: _plan(env, names, request))
    return carry_out(env, request, lambda: _plan(env, names, request), None, False, progress)


def _plan(env: Environment, names: list[str], request: str) -> Plan:
    changes = Changes()
    planned: set[str] = set()
    for folder, label in _folders(env, names):
        wanted = {}
        for name, content in shipped_skills().items():
            # People link one agent's skills to another's.
            place = os.path.realpath(os.path.join(folder, name))
            if place not in planned:
                planned.add(place)
                wanted[name] = sealing.sealed(content)
        changes.extend(_plan_folder(folder, label, wanted))
    if changes.steps:
        changes.next_steps.append("Restart each agent, then ask it in your own words to find, hand off or move work.")
    if not shutil.which("sessions", path=env.variables.get("PATH", "")):
        changes.warnings.append("The skills run `sessions`, which is not on your PATH. Add its folder there.")
    command = ["skills", "install", *(word for name in names for word in ("--agent", name))]
    return Plan(kind="skills", request=request, title="Install the skills", command=command, changes=changes)


def _folders(env: Environment, names: list[str]) -> list[tuple[str, str]]:
    """Each with its agent's label."""
    found = []
    for agent in (AGENTS[name] for name in names or AGENTS):
        folders = agent.program().skill_install_folders(env)
        if names and not folders:
            raise SessionsError(Code.STORE_MISSING, f"{agent.label} has never run here.", "Start it once, then retry.")
        found += [(folder, agent.label) for folder in folders]
    if not found:
        raise SessionsError(Code.STORE_MISSING, "No agent has ever run here.", "Start one once, then retry.")
    return found


def _plan_folder(folder: str, label: str, skills: dict[str, bytes]) -> Changes:
    changes = Changes()
    done: dict[str, list[str]] = {"Add": [], "Upgrade": []}
    for name, content in skills.items():
        path = os.path.join(folder, name, FILE_NAME)
        installed = _content(path)
        if installed == content:
            continue
        if _is_free(path):
            changes.steps.append(CreateFile(path, content, private=False))
            done["Add"].append(name)
        elif installed and sealing.is_intact(installed) and not os.path.islink(path):
            changes.steps += [RemovePath(path), CreateFile(path, content, private=False)]
            done["Upgrade"].append(name)
        else:
            changes.warnings.append(
                f"{nearest_existing(path)} is left alone: it was edited, or is not from sessionferry. "
                "To get this version, move it away and install again."
            )
    changes.summary = [f"{verb} {', '.join(names)} for {label} in {folder}" for verb, names in done.items() if names]
    return changes


def _is_free(path: str) -> bool:
    return not os.path.lexists(path) and os.path.isdir(nearest_existing(path))


def _content(path: str) -> bytes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read()
