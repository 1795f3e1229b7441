"""Finding Codex's threads: one source each, however many files and rows it has."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import stringzilla

from sessionferry.agents.codex import layout
from sessionferry.agents.codex.layout import AGENT, Rollout
from sessionferry.model import Source
from sessionferry.storage import files

if TYPE_CHECKING:
    from sessionferry.agents.kit.discovery import DiscoveryCache
    from sessionferry.environment import Environment


def roots(env: Environment) -> list[str]:
    root = layout.home(env)
    return [root] if os.path.isdir(root) else []


def locations(env: Environment) -> list[str]:
    root = layout.home(env)
    return list(dict.fromkeys([root, layout.database_folders(env, root)[0], env.folder("CODEX_SQLITE_HOME", root)]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    root = layout.home(env)
    folders = layout.rollout_folders(root, cache.warn)
    if not any(folder.files for folder in folders):
        return
    database = next(iter(layout.databases(env, root)), None)
    database_stamp = files.database_stamp(database) if database else ""
    names_stamp = files.stamp(os.path.join(root, layout.NAMES))
    if cache.is_indexed(AGENT, (folders, database, database_stamp, names_stamp)):
        return
    found, by_path = layout.rollouts_in(folders), {folder.path: folder for folder in folders}
    rows = _rows(root, database, database_stamp, cache) if database else {}
    names = _names(root, names_stamp, cache)
    bases = _bases(root, found, cache)
    for thread_id, own in layout.by_thread(found.values()).items():
        row = rows.get(thread_id)
        live = layout.live_rollout(own, row.path if row else "")
        folder, _, name = live.path.rpartition(os.sep)
        if not (stamped := by_path[folder].stamped(name, cache.warn)):
            continue
        (stamp, size), facts = stamped, {}
        if row:
            stamp, facts = f"{stamp} {row.stamp}", row.facts
        if thread_id in names:
            stamp, facts = f"{stamp} {names[thread_id]}", {"indexed_name": names[thread_id], **facts}
        if live.id in bases:
            inherited = _inherited_files(live, bases, found)
            stamp, facts = f"{stamp} {files.stamp(*inherited.values())}", {"bases": inherited, **facts}
        yield Source(AGENT, thread_id, live.path, root, stamp, size, facts)


def _rows(root: str, database: str, stamp: str, cache: DiscoveryCache) -> dict[str, Source]:
    def find(_: list[Source]) -> list[Source]:
        from sessionferry.agents.codex import catalog

        return catalog.rows(root, database)

    return {row.id: row for row in cache.remembered(f"codex rows {database}", stamp, find)}


def _names(root: str, stamp: str, cache: DiscoveryCache) -> dict[str, str]:
    def find(_: list[Source]) -> list[Source]:
        from sessionferry.agents.codex import catalog

        return [Source(AGENT, thread_id, "", "", "", facts=name) for thread_id, name in catalog.names(root).items()]

    return {named.id: named.facts for named in cache.remembered(f"codex names {root}", stamp, find)}


def _bases(root: str, found: dict[str, Rollout], cache: DiscoveryCache) -> dict[str, str]:
    """Which rollout goes on from which. That never changes, so each file's first line is looked at only once.

    Each answer is remembered as a source whose `path` is the base's id.
    """

    def find(earlier: list[Source]) -> list[Source]:
        from sessionferry.agents.codex.lineage import base_id

        known = {link.id: link.path for link in earlier}
        bases = {id: known[id] if id in known else base_id(file.path) for id, file in found.items()}
        return [Source(AGENT, id, base, "", "") for id, base in bases.items() if base is not None]

    stamp = str(stringzilla.hash(" ".join(found).encode(errors="replace")))
    links = cache.remembered(f"codex bases {root}", stamp, find, has_titles=False)
    return {link.id: link.path for link in links if link.path}


def _inherited_files(live: Rollout, bases: dict[str, str], found: dict[str, Rollout]) -> dict[str, str]:
    paths: dict[str, str] = {}
    rollout_id = bases[live.id]
    while rollout_id in found and rollout_id not in paths:
        paths[rollout_id] = found[rollout_id].path
        rollout_id = bases.get(rollout_id, "")
    return paths
