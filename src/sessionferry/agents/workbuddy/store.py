"""Finding the transcripts, and what the app's database says about each."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator

from msgspec import Struct

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.linked_folders import second_names, subfolders
from sessionferry.agents.workbuddy.editions import DATABASE, EDITIONS, root_of
from sessionferry.environment import Environment
from sessionferry.model import Source, pack
from sessionferry.storage import files, sqlite
from sessionferry.storage.decoding import number_at, text_at

NAME = "workbuddy"
SUFFIX = ".jsonl"

_COLUMNS = "id cwd title custom_title model status created_at updated_at deleted_at is_background_automation"


class Task(Struct, frozen=True, array_like=True):
    """A conversation's row in the app's database. It reaches the reader as `Source.facts`."""

    cwd: str = ""
    title: str = ""
    custom_title: str = ""
    model: str = ""
    created_at: int = 0
    updated_at: int = 0
    is_deleted: bool = False
    is_archived: bool = False
    is_automation: bool = False


def roots(env: Environment) -> list[str]:
    found: dict[str, str] = {}
    for root in (root_of(env, edition) for edition in EDITIONS):
        if os.path.isdir(root):
            found.setdefault(os.path.realpath(root), root)
    return list(found.values())


def locations(env: Environment) -> list[str]:
    """The usual folders count even while a variable names another root, since other shells may not have it set."""
    usual = [os.path.join(env.home, edition.folder) for edition in EDITIONS]
    named = [root_of(env, edition) for edition in EDITIONS]
    return list(dict.fromkeys([*named, *usual, os.path.join(env.home, ".codebuddy.json")]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    roots_by_projects = {os.path.join(root, "projects"): root for root in roots(env)}
    tasks = {root: _recalled_tasks(root, cache) for root in roots_by_projects.values()}
    projects = [(parent, cache.listing(folder, SUFFIX)) for parent, folder in subfolders(cache, *roots_by_projects)]
    linked = second_names([project for _, project in projects])
    for parent, project in projects:
        root = roots_by_projects[parent]
        yield from (each for each in _in_project(root, project, tasks[root], cache) if each.path not in linked)


def _in_project(root: str, project: files.Listing, tasks: dict[str, Task], cache: DiscoveryCache) -> Iterator[Source]:
    """`ID.jsonl` and `ID/subagents/*.jsonl`. The app leaves the files of a deleted task where they are."""
    folder, listings = project.path, [project]
    for name in project.others:
        if not name.endswith((".json", ".ndjson")) and not (name in tasks and tasks[name].is_deleted):
            listings.append(cache.listing(os.path.join(folder, name, "subagents"), SUFFIX))
    others = set(project.others)
    for listing in listings:
        for name in listing.files:
            session_id = name.removesuffix(SUFFIX)
            task = tasks.get(session_id)
            if (task and task.is_deleted) or not (stamped := listing.stamped(name, cache.warn)):
                continue
            (stamp, size), facts = stamped, pack(task) if task else b""
            if (meta := f"{session_id}.meta.json") in others:
                stamp += " " + files.stamp(os.path.join(folder, meta))
            if session_id in others:  # The folder changes when long output is removed from it.
                stamp += " " + files.stamp(os.path.join(folder, session_id, "tool-results"))
            path = listing.path + os.sep + name
            yield Source(NAME, session_id, path, root, f"{stamp} {zlib.crc32(facts)}", size, facts)


def _recalled_tasks(root: str, cache: DiscoveryCache) -> dict[str, Task]:
    """Empty for the standalone engine, which keeps no database."""
    if not os.path.exists(path := os.path.join(root, DATABASE)):
        return {}
    key, stamp = f"{NAME} tasks {path}", files.database_stamp(path)
    return cache.recall(key, stamp, dict[str, Task], lambda _: tasks_in(path)) or {}


def tasks_in(path: str) -> dict[str, Task]:
    """By id. The `sessions` table has had 22, 30 and 40 columns, so any of them may be missing."""
    with sqlite.reading(path) as database:
        tables = sqlite.tables(database)
        rows = sqlite.select(database, "sessions", only=_COLUMNS.split()) if "sessions" in tables else []
        runs = sqlite.select(database, "automation_runs", only=["thread_id"]) if "automation_runs" in tables else []
    scheduled = {run.get("thread_id") for run in runs}
    return {
        row["id"]: Task(
            cwd=text_at(row, "cwd"),
            title=text_at(row, "title"),
            custom_title=text_at(row, "custom_title"),
            model=text_at(row, "model"),
            created_at=number_at(row, "created_at"),
            updated_at=number_at(row, "updated_at"),
            is_deleted=is_deleted(row),
            is_archived=text_at(row, "status").lower() == "archived",
            is_automation=row["id"] in scheduled or bool(row.get("is_background_automation")),
        )
        for row in rows
        if text_at(row, "id")
    }


def is_deleted(row: sqlite.Row) -> bool:
    """NULL is a live local conversation and -1 a live one in the cloud."""
    return isinstance(row.get("deleted_at"), int | float) and row["deleted_at"] > 0
