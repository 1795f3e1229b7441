"""Finding the transcripts: `sessions/--PATH--/TIME_ID.jsonl`, or all in one folder that the person has chosen."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.agents.pi import AGENT
from sessionferry.environment import Environment
from sessionferry.model import Source

SUFFIX = ".jsonl"
SESSIONS = "sessions"
SETTINGS = "settings.json"
FLAT_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
_SUBAGENT = "session.jsonl"
_TIME = r"\d{4}-\d\d-\d\dT[\d-]{12}Z_"


def agent_folder(env: Environment) -> str:
    return env.folder("PI_CODING_AGENT_DIR", ".pi", "agent")


def flat_folder(env: Environment) -> str | None:
    """The one folder for all workspaces, if one is set. A relative one lies in each workspace, and is not known."""
    chosen = env.variables.get(FLAT_VARIABLE)
    if not chosen and os.path.isfile(settings := os.path.join(agent_folder(env), SETTINGS)):
        from sessionferry.storage.decoding import ANY, text_at

        chosen = text_at(ANY.read_or(settings), "sessionDir")
    return env.absolute(chosen) if chosen and is_fixed(chosen) else None


def is_fixed(folder: str) -> bool:
    return (os.path.isabs(folder) or folder.startswith("~")) and "\0" not in folder


def active_root(env: Environment) -> str:
    """Where Pi looks and writes now."""
    return flat_folder(env) or agent_folder(env)


def roots(env: Environment) -> list[str]:
    return [root for root in locations(env) if os.path.isdir(root)]


def locations(env: Environment) -> list[str]:
    return list(dict.fromkeys([agent_folder(env), active_root(env)]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    if not (existing := roots(env)):
        return
    usual, flat = agent_folder(env), flat_folder(env)
    folders = {folder: usual for _, folder in subfolders(cache, os.path.join(usual, SESSIONS))}
    if flat in existing:
        folders[flat] = flat
    for folder, root in folders.items():
        listing = cache.listing(folder, SUFFIX)
        for name in listing.files:
            if stamped := listing.stamped(name, cache.warn):
                yield Source(AGENT.name, id_in(name), folder + os.sep + name, root, *stamped)
        for name in listing.others:
            if time_prefix(name):
                yield from _subagents(folder + os.sep + name, root, cache)


def _subagents(side_folder: str, root: str, cache: DiscoveryCache) -> Iterator[Source]:
    """Pi has none of its own. The extension pi-subagents keeps each as `TIME_ID/RUN/run-N/session.jsonl`."""
    for run in cache.entries(side_folder):
        for step in cache.entries(run.path):
            listing = cache.listing(step.path, SUFFIX)
            if _SUBAGENT in listing.files and (stamped := listing.stamped(_SUBAGENT, cache.warn)):
                session_id = f"{run.name}-{step.name}-{side_folder[-8:]}"
                yield Source(AGENT.name, session_id, step.path + os.sep + _SUBAGENT, root, *stamped)


def parent_id(path: str) -> str | None:
    *above, name = path.split(os.sep)
    return id_in(above[-3]) if name == _SUBAGENT and len(above) > 2 and time_prefix(above[-3]) else None


def time_prefix(name: str) -> str:
    found = re.match(_TIME, name)
    return found[0] if found else ""


def id_in(name: str) -> str:
    return name.removeprefix(time_prefix(name)).removesuffix(SUFFIX)
