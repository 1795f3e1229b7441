"""Finding the event logs: `sessions/KEY/ID/agents/NAME/wire.jsonl`, where NAME is `main` or a subagent's."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry.agents.kimi import AGENT
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.files import skipped, stamp, stamp_of

SESSIONS, AGENTS, MAIN = "sessions", "agents", "main"
WIRE, STATE, INDEX = "wire.jsonl", "state.json", "session_index.jsonl"


def root_of(env: Environment) -> str:
    return env.folder("KIMI_CODE_HOME", ".kimi-code")


def retired_root(env: Environment) -> str:
    return env.folder("KIMI_SHARE_DIR", ".kimi")


def locations(env: Environment) -> list[str]:
    return list(dict.fromkeys([root_of(env), retired_root(env)]))


def roots(env: Environment) -> list[str]:
    return [root for root in locations(env) if os.path.isdir(root)]


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    root, ids = root_of(env), set()
    for folder in session_folders(root, cache):
        if (state := stamp(folder + os.sep + STATE)) != "-":  # Without it, Kimi Code does not list the folder.
            ids.add(session_id := os.path.basename(folder))
            for agent in cache.entries(folder + os.sep + AGENTS):
                id_ = session_id if agent.name == MAIN else subagent_id(session_id, agent.name)
                yield from source_at(cache, id_, agent.path + os.sep + WIRE, root, state)
    if os.path.isdir(os.path.join(retired_root(env), SESSIONS)):
        from sessionferry.agents.kimi import retired_store

        yield from retired_store.discover(retired_root(env), cache, root, ids)


def session_folders(root: str, cache: DiscoveryCache) -> Iterator[str]:
    for _, folder in subfolders(cache, os.path.join(root, SESSIONS)):
        if not os.path.basename(folder).startswith("."):
            yield from sorted(entry.path for entry in cache.entries(folder))


def source_at(cache: DiscoveryCache, id_: str, path: str, root: str, other_stamps: str) -> Iterator[Source]:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        cache.warn(skipped(path, error))
        return
    yield Source(AGENT.name, id_, path, root, f"{stamp_of(status)} {other_stamps}", status.st_size)


def subagent_id(session_id: str, name: str) -> str:
    """Its own name comes first, so that the start of a conversation's id never fits its subagents too."""
    return f"{name}@{session_id}"


def parent_of(id_: str) -> str | None:
    return id_.partition("@")[2] or None


def folder_of_wire(path: str) -> str | None:
    """The conversation's folder. None for a log that lies elsewhere, as the retired CLI's do."""
    agents = os.path.dirname(os.path.dirname(path))
    return os.path.dirname(agents) if os.path.basename(agents) == AGENTS else None
