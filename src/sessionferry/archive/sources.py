"""The conversations that exist only in the archive, as sources like any other. Their path is their snapshot's."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive.folder import Archive, Shelf, scratch_folder
from sessionferry.archive.mapping import Mapping
from sessionferry.archive.opening import Archived
from sessionferry.archive.seen import hash_of
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError, explain
from sessionferry.model import Source, pack
from sessionferry.notices import Notice
from sessionferry.storage import files


class _Summary(Struct, array_like=True):
    """What a conversation's fullest snapshot says of it, and why any other cannot be read."""

    stamp: str
    troubles: list[Notice] = []
    name: str = ""
    made_ms: int = 0
    home: str = ""
    workspaces: dict[str, str] = {}
    """By id, its own and its subagents'."""
    transcript: str = ""
    size: int = 0
    originals: dict[str, str] = {}


def only_in_archive(
    env: Environment, cache: DiscoveryCache, archive: Archive, agent: str, stored: Collection[str]
) -> list[Source]:
    """`stored` has the ids that the agent's stores have."""
    shelf = archive.shelf(agent)
    if not (ids := [each for each in shelf.snapshots if each not in stored]):
        return []
    try:
        archive.require_known_format()
    except SessionsError as error:
        cache.warn(error.notice)
        return []
    found = {each.id: each for each in sources_of(env, cache, agent, shelf, ids, Mapping(env))}
    return [source for source in found.values() if source.id not in stored and source.id not in shelf.forgotten]


def sources_of(
    env: Environment, cache: DiscoveryCache, agent: str, shelf: Shelf, ids: list[str], mapping: Mapping
) -> Iterator[Source]:
    """These conversations, each followed by its subagents."""
    scratch, stamps = scratch_folder(env), {each: files.stamp(*shelf.paths(each)) for each in ids}

    def find(known: dict[str, _Summary] | None) -> dict[str, _Summary]:
        kept = {each: summary for each, summary in (known or {}).items() if summary.stamp == stamps.get(each)}
        return {each: kept.get(each) or _summary(shelf.paths(each), agent, scratch, stamps[each]) for each in stamps}

    key, stamp = f"archive {agent}", str(hash_of(repr((shelf.folder, stamps))))
    summaries = cache.recall(key, stamp, dict[str, _Summary], find, has_titles=False) or {}
    bases, root = AGENTS[agent].keeper(env).bases(), os.path.dirname(shelf.folder)
    for owner, summary in summaries.items():
        for trouble in summary.troubles:
            cache.warn(trouble)
        base, *below = summary.transcript.split("/")
        store, path = bases.get(base, ""), os.path.join(shelf.folder, summary.name)
        to_this_home = paths.Relocation(summary.home, env.home)
        originals = {each: to_this_home.apply(workspace) for each, workspace in summary.originals.items()}
        common = Archived(scratch, store=store, transcript=os.path.join(store, *below), originals=originals)
        for session_id, workspace in summary.workspaces.items():
            if session_id == owner or session_id not in summaries:
                recorded = workspace or summary.workspaces[owner]
                moves = mapping.moves(recorded, summary.home, summary.made_ms)
                facts = pack(replace(common, workspace=recorded, moves=moves))
                # Equal sizes keep a family together when the index shares out its work.
                size = summary.size // len(summary.workspaces)
                yield Source(agent, session_id, path, root, f"{summary.stamp} {moves}", size, facts)


def _summary(snapshots: list[str], agent: str, scratch: str, stamp: str) -> _Summary:
    from sessionferry.archive.comparing import versions
    from sessionferry.archive.snapshots import manifest_of

    errors: list[SessionsError] = []
    if len(snapshots) > 1:
        found, errors = versions(snapshots, agent, scratch)
        snapshots = [unpacked.path for unpacked, _ in found]
    summary = _Summary(stamp, [error.notice for error in errors])
    for path in snapshots[:1]:
        try:
            manifest = manifest_of(path)
        except (OSError, SessionsError) as error:
            return _Summary(stamp, [explain(error).notice])
        return replace(
            summary,
            name=os.path.basename(path),
            made_ms=manifest.made_ms,
            home=manifest.origin.home,
            workspaces={manifest.id: manifest.workspace} | manifest.subagents,
            transcript=manifest.transcript,
            size=manifest.size,
            originals=manifest.originals,
        )
    return summary
