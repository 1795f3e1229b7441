"""Finding transcripts, and what the app's database says about each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import stringzilla

from sessionferry.agents.workbuddy.editions import DATABASE, EDITIONS, root_of
from sessionferry.model import Source
from sessionferry.storage import files

if TYPE_CHECKING:
    from sessionferry.agents.kit.discovery import DiscoveryCache
    from sessionferry.environment import Environment

NAME = "workbuddy"
SUFFIX = ".jsonl"


def roots(env: Environment) -> list[str]:
    found: dict[str, str] = {}
    for root in (root_of(env, edition) for edition in EDITIONS):
        if os.path.isdir(root):
            found.setdefault(os.path.realpath(root), root)
    return list(found.values())


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    for root in roots(env):
        rows = {row.id: row for row in _rows(root, cache)}
        for project in _listed(os.path.join(root, "projects"), cache):
            yield from _in_project(root, project.path, rows, cache)


def _in_project(root: str, folder: str, rows: dict[str, Source], cache: DiscoveryCache) -> Iterator[Source]:
    entries = _listed(folder, cache)
    names = {entry.name for entry in entries}
    for entry in entries:
        session_id = entry.name.removesuffix(SUFFIX)
        row = rows.get(session_id)
        if row and row.facts.get("deleted"):
            continue
        if session_id != entry.name:
            stamp = row.stamp if row else ""
            if f"{session_id}.meta.json" in names:
                stamp += files.stamp(os.path.join(folder, f"{session_id}.meta.json"))
            yield from _source(root, entry, row.facts if row else None, stamp, cache)
        elif not entry.name.endswith((".json", ".ndjson")):
            for child in _listed(os.path.join(entry.path, "subagents"), cache):
                if child.name.endswith(SUFFIX):
                    yield from _source(root, child, None, "", cache)


def _source(root: str, entry: os.DirEntry[str], facts: Any, stamp: str, cache: DiscoveryCache) -> Iterator[Source]:
    try:
        status = entry.stat()
        if entry.is_file():
            stamp = f"{files.stamp_of(status)} {stamp}"
            yield Source(NAME, entry.name.removesuffix(SUFFIX), entry.path, root, stamp, status.st_size, facts)
    except OSError as error:
        cache.warn(f"Skipped {entry.path}: {error.strerror}")


def _listed(folder: str, cache: DiscoveryCache) -> list[os.DirEntry[str]]:
    try:
        return files.entries(folder)
    except OSError as error:
        cache.warn(f"Skipped {folder}: {error.strerror}")
        return []


def _rows(root: str, cache: DiscoveryCache) -> list[Source]:
    """One stand-in per `sessions` row, so that the cache can remember them while the database is unchanged."""
    path = os.path.join(root, DATABASE)
    if not os.path.exists(path):
        return []

    def find(_previous: list[Source]) -> list[Source]:
        from sessionferry.agents.workbuddy.database import session_facts

        return [
            Source(NAME, session_id, path, root, str(stringzilla.hash(repr(facts).encode())), facts=facts)
            for session_id, facts in session_facts(path).items()
        ]

    return cache.remembered(f"{NAME} {path}", files.database_stamp(path), find)
