"""Finding the conversations: `session-state/ID/events.jsonl`, or `session-state/ID.jsonl` from early versions."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry.agents.copilot import AGENT
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage import files

VARIABLE = "COPILOT_HOME"
SESSIONS = "session-state"
EVENTS = "events.jsonl"
METADATA = "workspace.yaml"
TODOS = "session.db"
SUFFIX = ".jsonl"


def root_of(env: Environment) -> str:
    return env.folder(VARIABLE, ".copilot")


def roots(env: Environment) -> list[str]:
    return [root for root in locations(env) if os.path.isdir(root)]


def locations(env: Environment) -> list[str]:
    return [root_of(env)]


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    root = root_of(env)
    listing = cache.listing(os.path.join(root, SESSIONS), SUFFIX)
    found = set()
    for name in listing.others:
        folder = listing.path + os.sep + name + os.sep
        try:
            status = os.stat(folder + EVENTS)
        except (FileNotFoundError, NotADirectoryError):  # Nothing was ever said in it.
            continue
        except OSError as error:
            cache.warn(files.skipped(folder + EVENTS, error))
            continue
        found.add(name)
        stamp = f"{files.stamp_of(status)} {files.stamp(folder + METADATA)}"
        yield Source(AGENT.name, name, folder + EVENTS, root, stamp, status.st_size)
    for name in listing.files:
        if (session_id := name.removesuffix(SUFFIX)) not in found and (stamped := listing.stamped(name, cache.warn)):
            yield Source(AGENT.name, session_id, listing.path + os.sep + name, root, *stamped)


def folder_of(transcript: str) -> str | None:
    """A conversation's own. One from an early version has none."""
    folder, name = os.path.split(transcript)
    return folder if name == EVENTS else None
