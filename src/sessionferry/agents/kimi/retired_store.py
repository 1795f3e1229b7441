"""Finding the retired Kimi CLI's conversations: `sessions/MD5/ID/` or, at first, `sessions/MD5/ID.jsonl`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

from sessionferry.agents.kimi.store import SESSIONS, STATE, WIRE, session_folders, source_at, subagent_id
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.model import Source
from sessionferry.storage.files import entries, stamp

CONTEXT, WORKSPACES, OLD_STATE = "context.jsonl", "kimi.json", "metadata.json"
MIGRATED_PREFIX = "ses_"


def discover(root: str, cache: DiscoveryCache, new_root: str, new_ids: Collection[str]) -> Iterator[Source]:
    """One that Kimi Code has migrated is left out, unless it holds turns that the migration lacks."""
    places = {os.path.basename(place).removesuffix(".jsonl"): place for place in reversed(_places(root, cache))}
    migrated = {id_: place for id_, place in places.items() if MIGRATED_PREFIX + id_ in new_ids}
    fuller = None
    if migrated:
        state = " ".join([*migrated, stamp(*(os.path.join(place, WIRE) for place in migrated.values()))])
        fuller = cache.recall(f"kimi {root}", state, list[str], lambda _: _fuller(migrated, new_root), has_titles=False)
    workspaces = stamp(os.path.join(root, WORKSPACES))
    for id_, place in places.items():
        if id_ not in migrated or id_ in (fuller or ()):
            yield from _sources(cache, root, id_, place, workspaces)


def _places(root: str, cache: DiscoveryCache) -> list[str]:
    return [each for each in session_folders(root, cache) if not re.search(r"(_sub)?_\d+\.jsonl$", each)]


def _sources(cache: DiscoveryCache, root: str, id_: str, place: str, workspaces: str) -> Iterator[Source]:
    if place.endswith(".jsonl"):
        yield from source_at(cache, id_, place, root, workspaces)
        return
    names = {entry.name for entry in cache.entries(place)}
    others = f"{workspaces} {stamp(*(os.path.join(place, name) for name in (CONTEXT, STATE, OLD_STATE)))}"
    yield from source_at(cache, id_, os.path.join(place, WIRE if WIRE in names else CONTEXT), root, others)
    logs = {name[8:-6]: os.path.join(place, name) for name in names if re.fullmatch(r"context_sub_\d+\.jsonl", name)}
    if "subagents" in names:
        logs |= {each.name: os.path.join(each.path, WIRE) for each in cache.entries(os.path.join(place, "subagents"))}
    for name, path in logs.items():
        yield from source_at(cache, subagent_id(id_, name), path, root, workspaces)


def _fuller(migrated: dict[str, str], new_root: str) -> list[str]:
    """A migration takes only the context: nothing from before a compaction or a clearing, and nothing said later."""
    from sessionferry.agents.kimi.records import state_of
    from sessionferry.agents.kit.times import parse_ms
    from sessionferry.storage.decoding import ANY, Damage, dig
    from sessionferry.storage.jsonl import lines

    copies = {os.path.basename(folder): folder for folder in session_folders(new_root, DiscoveryCache())}

    def is_fuller(id_: str, place: str) -> bool:
        if any(re.fullmatch(r"context_\d+\.jsonl", entry.name) for entry in entries(place)):
            return True
        wire = os.path.join(place, WIRE)
        prompts = (line for _, line in lines(wire, Damage()) if b"TurnBegin" in line) if os.path.isfile(wire) else ()
        times = (dig(ANY.decode_or(line), "timestamp") for line in prompts)
        imported_ms = parse_ms(dig(state_of(copies.get(MIGRATED_PREFIX + id_, "")), "custom", "imported_at"))
        return not imported_ms or any(isinstance(time, int | float) and time * 1000 > imported_ms for time in times)

    return [id_ for id_, place in migrated.items() if is_fuller(id_, place)]


def place_of(source: Source) -> str:
    """The conversation's folder or only file; for a subagent, its parent's. A loose file's is the folder it lies in."""
    below = os.path.relpath(source.path, start=os.path.join(source.root, SESSIONS)) if source.root else os.pardir
    if below.startswith(os.pardir):
        return os.path.dirname(source.path)
    return os.path.join(source.root, SESSIONS, *below.split(os.sep)[:2])
