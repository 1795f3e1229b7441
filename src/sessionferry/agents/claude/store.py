"""Finding Claude Code's transcripts. There is no index: a file in a project folder is a conversation."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sessionferry.agents.claude.layout import settings_files
from sessionferry.agents.kit.linked_folders import second_names, subfolders
from sessionferry.model import Source
from sessionferry.storage.files import Listing, is_link, stamp

if TYPE_CHECKING:
    from sessionferry.agents.kit.discovery import DiscoveryCache
    from sessionferry.environment import Environment

NAME = "claude"
SUFFIX = ".jsonl"
SUBAGENT_PREFIX = "agent-"
TITLE_FILE = "custom-title.json"
META_SUFFIX = ".meta.json"


def default_root(env: Environment) -> str:
    return env.folder("CLAUDE_CONFIG_DIR", ".claude")


def roots(env: Environment) -> list[str]:
    root = default_root(env)
    return [root] if os.path.isdir(root) else []


def locations(env: Environment) -> list[str]:
    """`.claude.json` is in the home, unless CLAUDE_CONFIG_DIR is set, which another shell may not have."""
    in_home = [os.path.join(env.home, name) for name in (".claude", ".claude.json", ".claude.json.backup")]
    root = default_root(env)
    return list(dict.fromkeys([root, *settings_files(env, root), *in_home]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    root = default_root(env)
    projects = [cache.listing(folder, SUFFIX) for _, folder in subfolders(cache, os.path.join(root, "projects"))]
    side_folders = [each.path + os.sep + name for each in projects for name in each.others if name != "memory"]
    titles = {folder + SUFFIX: stamp(folder + os.sep + TITLE_FILE) for folder in side_folders}
    nested = [each for folder in side_folders for each in _with_subfolders(folder + os.sep + "subagents", cache)]
    if cache.is_indexed(NAME, (projects, titles, nested)):
        return
    linked = second_names(projects)
    for project in projects:
        for name in project.files:
            if (path := project.path + os.sep + name) not in linked:
                yield from _source(root, project, name, titles.get(path, "-"), cache)
    for folder in nested:
        others = set(folder.others)
        for name in folder.files:
            if name.startswith(SUBAGENT_PREFIX):
                # All that is read of the meta file is fixed when it is made, so it needs no stat.
                has_meta = name.removesuffix(SUFFIX) + META_SUFFIX in others
                yield from _source(root, folder, name, "meta" if has_meta else "-", cache)


def _with_subfolders(folder: str, cache: DiscoveryCache) -> Iterator[Listing]:
    yield (listing := cache.listing(folder, SUFFIX))
    for name in listing.others:
        if not (name.startswith(SUBAGENT_PREFIX) or name == "model-calls" or is_link(folder + os.sep + name)):
            yield from _with_subfolders(folder + os.sep + name, cache)


def _source(root: str, folder: Listing, name: str, side_stamp: str, cache: DiscoveryCache) -> list[Source]:
    if not (stamped := folder.stamped(name, cache.warn)):
        return []
    own_stamp, size = stamped
    path = folder.path + os.sep + name
    return [Source(NAME, name.removesuffix(SUFFIX), path, root, f"{own_stamp} {side_stamp}", size)]
