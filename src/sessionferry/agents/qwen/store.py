"""Finding `projects/SLUG/chats/ID.jsonl`, its archived ones, and `projects/SLUG/subagents/ID/agent-NAME.jsonl`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sessionferry import paths
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.hashed_folders import project_hash
from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.agents.qwen import AGENT
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage import files
from sessionferry.storage.decoding import ANY, text_at

SUFFIX = ".jsonl"
EARLY_SUFFIX = ".json"
LEDGER = ".ledger.jsonl"
RUNTIME = ".runtime.json"
CHATS, ARCHIVE, SUBAGENTS = "chats", os.path.join("chats", "archive"), "subagents"


def home_of(env: Environment) -> str:
    """Where its settings are, and its conversations too unless it is told of another folder."""
    return env.folder("QWEN_HOME", ".qwen")


def root_in_use(env: Environment) -> str:
    if chosen := env.variables.get("QWEN_RUNTIME_DIR"):
        return env.absolute(chosen)
    if os.path.isfile(settings := os.path.join(home_of(env), "settings.json")):
        from sessionferry.storage import jsonc

        chosen = text_at(jsonc.read(settings), "advanced", "runtimeOutputDir")
    # A relative one lies in each workspace, where it is not searched.
    is_fixed = chosen and "\0" not in chosen and (os.path.isabs(chosen) or chosen.startswith("~"))
    return env.absolute(chosen) if chosen and is_fixed else home_of(env)


def roots(env: Environment) -> list[str]:
    found = (root for root in (home_of(env), root_in_use(env)) if os.path.isdir(root))
    return list({os.path.realpath(root): root for root in found}.values())


def locations(env: Environment) -> list[str]:
    return list(dict.fromkeys([root_in_use(env), home_of(env), os.path.join(env.home, ".qwen")]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    for root in roots(env):
        yield from _early(root, cache)
    for projects, folder in subfolders(cache, *(os.path.join(root, "projects") for root in roots(env))):
        subagents = (entry.path for entry in cache.entries(os.path.join(folder, SUBAGENTS)))
        for place in (os.path.join(folder, CHATS), os.path.join(folder, ARCHIVE), *subagents):
            listing = cache.listing(place, SUFFIX)
            others = set(listing.others)
            for name in listing.files:
                if not name.endswith(LEDGER) and (stamped := listing.stamped(name, cache.warn)):
                    session_id, (stamp, size) = name.removesuffix(SUFFIX), stamped
                    for side in others.intersection((session_id + RUNTIME, f"{session_id}.meta.json")):
                        stamp += " " + files.stamp(os.path.join(place, side))
                    yield Source(AGENT.name, session_id, place + os.sep + name, os.path.dirname(projects), stamp, size)


def _early(root: str, cache: DiscoveryCache) -> Iterator[Source]:
    """Several files can have one session id, and the agent resumes none, so each goes by its name."""
    for _, folder in subfolders(cache, os.path.join(root, "tmp")):
        listing = cache.listing(os.path.join(folder, CHATS), EARLY_SUFFIX)
        for name in listing.files:
            if name.startswith("session-") and (stamped := listing.stamped(name, cache.warn)):
                yield Source(AGENT.name, name.removesuffix(EARLY_SUFFIX), listing.path + os.sep + name, root, *stamped)


def slug(workspace: str) -> str:
    """The agent counts a character beyond U+FFFF as two."""
    spelled = workspace.lower() if paths.is_windows_path(workspace) else workspace
    return re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", spelled)


def scratch_folder(root: str, workspace: str) -> str:
    """It holds the history of prompts and commands, and long output."""
    return os.path.join(root, "tmp", project_hash(workspace.lower() if paths.is_windows_path(workspace) else workspace))


def parent_id(path: str) -> str | None:
    above, name = os.path.split(os.path.dirname(path))
    return name if os.path.basename(above) == SUBAGENTS else None


def workspace_of(path: str, recorded: str) -> str:
    """Where the agent lists it. That is not the first record's folder after `/cd`, or in one of its own worktrees."""
    folder = os.path.basename(
        re.split(r"[\\/](?:chats(?:[\\/]archive)?|subagents[\\/][^\\/]+)\Z", os.path.dirname(path))[0]
    )
    if slug(recorded) == folder:
        return recorded
    repository = re.sub(r"(.+)[\\/]\.qwen[\\/]worktrees[\\/].*", r"\1", recorded)
    moved_to = text_at(ANY.read_or(path.removesuffix(SUFFIX) + RUNTIME), "work_dir")
    return next((each for each in (moved_to, repository) if each and slug(each) == folder), recorded)
