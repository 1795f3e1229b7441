"""Finding Cursor's conversations. One id can be in several stores, and is one conversation.

A Source's `facts` are a dict of whatever is known of these:

    stores      [format, path] of each copy, the richest first
    workspace   as a database or `meta.json` records it
    parent      a subagent's parent
    children    [id, transcript] of its subagents
    project     for a workspace that nothing records: [slug, trusted path, known paths with that slug, home]
    root        an SDK chat's root blob
    title, created, updated, archived, headless

Discovery's own are `window` (the editor's id of a workspace), `folder` (under `projects`), `subagents` and `row`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from sessionferry.agents.cursor import locations
from sessionferry.agents.cursor.locations import AGENT, TRANSCRIPT, checksum
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage import files

_MAX_NESTING = 8
_NAME = attrgetter("name")


def roots(env: Environment) -> list[str]:
    data = locations.data_folder(env)
    found = [data] if os.path.isdir(f"{data}{os.sep}projects") else []
    found += [root for root in locations.cli_folders(env) if _has_chats(root)]
    return list(dict.fromkeys(found + locations.editor_folders(env)))


def _has_chats(root: str) -> bool:
    return any(os.path.isdir(os.path.join(root, name)) for name in ("chats", "acp-sessions"))


def discover(env: Environment, cache: DiscoveryCache) -> list[Source]:
    data = locations.data_folder(env)
    projects = _entries(os.path.join(data, "projects"), cache)
    copies: list[Source] = []
    known_paths: set[str] = set()
    for root in locations.editor_folders(env):
        copies += _editor_chats(root, known_paths, cache)
    for root in locations.cli_folders(env):
        copies += _cli_chats(root, cache)
    transcripts: list[tuple[int, Source]] = []
    for project in projects:
        copies += _sdk_chats(data, project.path, cache)
        folder = f"{project.path}{os.sep}agent-transcripts"
        transcripts += _transcripts(data, folder, {"folder": project.path}, cache)
    copies += [source for _, source in sorted(transcripts, key=lambda pair: -pair[0])]
    merged = _merge(copies)
    _link_subagents(merged)
    return _with_projects(list(merged.values()), known_paths, env.home)


def _entries(folder: str, cache: DiscoveryCache) -> list[os.DirEntry[str]]:
    try:
        found = files.entries(folder)
    except OSError as error:
        cache.warn(f"{folder} cannot be read ({error.strerror}).")
        return []
    # Cursor's own names are ASCII, and a name that is not even Unicode could not be printed.
    return sorted([entry for entry in found if entry.name.isprintable()], key=_NAME)


def _transcripts(root: str, folder: str, facts: dict[str, Any], cache: DiscoveryCache) -> Iterator[tuple[int, Source]]:
    """`ID.jsonl`, `ID/ID.jsonl` and `ID/subagents/CHILD.jsonl`, or `.txt` in their place; each with its mtime."""
    for entry in _entries(folder, cache):
        stem, _, suffix = entry.name.rpartition(".")
        try:
            if stem and (
                suffix == "jsonl" or (suffix == "txt" and not os.path.exists(f"{folder}{os.sep}{stem}.jsonl"))
            ):
                status = entry.stat()
                own = {**facts, "stores": [[TRANSCRIPT, entry.path]]}
                stamp = files.stamp_of(status)
                yield status.st_mtime_ns, Source(AGENT, stem, entry.path, root, stamp, status.st_size, own)
            elif entry.is_dir(follow_symlinks=False):
                inner = {**facts, "parent": os.path.basename(folder)} if entry.name == "subagents" else facts
                yield from _transcripts(root, entry.path, inner, cache)
        except OSError as error:
            cache.warn(f"{entry.path} cannot be read ({error.strerror}).")


def _cli_chats(root: str, cache: DiscoveryCache) -> list[Source]:
    parents = [entry.path for entry in _entries(os.path.join(root, "chats"), cache)]
    chats = [chat for parent in [*parents, os.path.join(root, "acp-sessions")] for chat in _entries(parent, cache)]
    if not chats:
        return []
    stamps = {chat.path: _chat_stamp(chat.path + os.sep) for chat in chats}

    def find(previous: list[Source]) -> list[Source]:
        from sessionferry.agents.cursor import catalogs

        return catalogs.cli_chats(root, stamps, previous)

    return cache.remembered(f"{AGENT}:chats:{root}", checksum(stamps), find)


def _sdk_chats(root: str, project: str, cache: DiscoveryCache) -> Iterator[Source]:
    for folder in _entries(f"{project}{os.sep}sdk-agent-store", cache):
        for chat in _listed("sdk_chats", root, os.path.join(folder.path, "index.db"), cache):
            stamp = chat.stamp + files.database_stamp(chat.path)
            yield Source(AGENT, chat.id, chat.path, root, stamp, chat.size, chat.facts)


def _chat_stamp(prefix: str) -> str:
    return f"{files.database_stamp(prefix + 'store.db')} {files.stamp(prefix + 'meta.json')}"


def _listed(catalog: str, root: str, path: str, cache: DiscoveryCache, other_stamp: str = "") -> list[Source]:
    """What a database lists, by the function of this name in `catalogs`. That is imported only after a change."""

    def find(previous: list[Source]) -> list[Source]:
        from sessionferry.agents.cursor import catalogs

        return list(getattr(catalogs, catalog)(root, path, previous))

    stamp = files.database_stamp(path)
    has_titles = catalog not in ("composers", "window")
    return [] if stamp == "-" else cache.remembered(f"{AGENT}:{path}", stamp + other_stamp, find, has_titles)


def _editor_chats(root: str, known_paths: set[str], cache: DiscoveryCache) -> Iterator[Source]:
    window_paths: dict[str, str] = {}
    owners: dict[str, dict[str, Any]] = {}
    tabs = []
    for window in _entries(os.path.join(root, "workspaceStorage"), cache):
        folder_stamp = files.stamp(f"{window.path}{os.sep}workspace.json")
        for found in _listed("window", root, f"{window.path}{os.sep}state.vscdb", cache, folder_stamp):
            if found.id:
                tabs.append(found)
                continue
            window_paths[window.name] = found.facts["workspace"]
            owners.update(found.facts["owned"])
            for chat_id in found.facts["mentioned"]:
                owners.setdefault(chat_id, {"window": window.name})
    known_paths.update(window_paths.values())
    for chat in _listed("composers", root, os.path.join(root, "globalStorage", "state.vscdb"), cache):
        facts = {**owners.get(chat.id, {}), **chat.facts}
        if "workspace" not in facts and window_paths.get(facts.get("window", "")):
            facts["workspace"] = window_paths[facts["window"]]
        yield Source(AGENT, chat.id, chat.path, root, f"{chat.stamp} {facts.get('archived')}", chat.size, facts)
    yield from tabs


def _merge(copies: list[Source]) -> dict[str, Source]:
    """One Source per id, each with facts of its own. Earlier copies outrank later ones."""
    merged: dict[str, Source] = {}
    for copy in copies:
        if first := merged.get(copy.id):
            facts = {**copy.facts, **first.facts, "stores": first.facts["stores"] + copy.facts["stores"]}
            stamp = f"{first.stamp} {copy.stamp}"
            merged[copy.id] = Source(AGENT, copy.id, first.path, first.root, stamp, first.size + copy.size, facts)
        else:
            merged[copy.id] = Source(AGENT, copy.id, copy.path, copy.root, copy.stamp, copy.size, dict(copy.facts))
    return merged


def _link_subagents(sources: dict[str, Source]) -> None:
    """Either side may name the other, and a subagent works where its parent does."""
    for source in sources.values():
        for child in source.facts.get("subagents", ()):
            if child in sources and child != source.id:
                sources[child].facts.setdefault("parent", source.id)
    for source in sources.values():
        if not (ancestor := sources.get(source.facts.get("parent"))):
            continue
        if source.facts["stores"][-1][0] == TRANSCRIPT:
            ancestor.facts.setdefault("children", []).append([source.id, source.facts["stores"][-1][1]])
        for _ in range(_MAX_NESTING):
            if not ancestor or "workspace" in source.facts:
                break
            if "workspace" in ancestor.facts:
                source.facts["workspace"] = ancestor.facts["workspace"]
            ancestor = sources.get(ancestor.facts.get("parent"))


def _with_projects(sources: list[Source], known_paths: set[str], home: str) -> list[Source]:
    """Give the reader its clues to unrecorded workspaces, and put what came from elsewhere into the stamps."""
    unplaced = {facts["folder"] for s in sources if "folder" in (facts := s.facts) and "workspace" not in facts}
    projects = {}
    if unplaced:
        by_slug: dict[str, list[str]] = {}
        for path in sorted(known_paths.union(source.facts.get("workspace", "") for source in sources)):
            by_slug.setdefault(locations.slug(path), []).append(path)
        for folder in unplaced:
            slug = locations.slug(os.path.basename(folder))
            projects[folder] = [slug, _trusted_path(folder), by_slug.get(slug, []), str(home)]
    marks = {folder: checksum(project) for folder, project in projects.items()}
    finished = []
    for source in sources:
        facts = source.facts
        place = facts.get("workspace")
        if not place and "folder" in facts:
            facts["project"], place = projects[facts["folder"]], marks[facts["folder"]]
        children = checksum(facts["children"]) if "children" in facts else ""
        stamp = f"{source.stamp} {checksum(place)} {facts.get('parent')} {children}"
        finished.append(Source(AGENT, source.id, source.path, source.root, stamp, source.size, facts))
    return finished


def _trusted_path(project: str) -> str:
    from sessionferry.storage.decoding import ANY

    record = ANY.read_or(os.path.join(project, ".workspace-trusted"))
    path = record.get("workspacePath") if isinstance(record, dict) else None
    return path if isinstance(path, str) else ""
