"""Which conversations a backup is about, and which of them have changed. With nothing new, this is all that runs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents import AGENTS
from sessionferry.archive.folder import MEMORY, Archive, is_snapshot
from sessionferry.archive.seen import Copy, Seen, hash_of, key_of, stamp_of
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.find.selection import Filters, Selection, with_selection
from sessionferry.index.access import all_sources, consult
from sessionferry.model import Source
from sessionferry.notices import Notice
from sessionferry.privacy import Exclusions
from sessionferry.progress import Progress
from sessionferry.storage.files import stamp


class Family(Struct):
    source: Source
    subagents: list[Source] = []
    private: list[Source] = []
    """Subagents that are excluded by themselves."""
    earlier: Copy | None = None

    @property
    def stamps(self) -> dict[int, int]:
        return {key_of(each): stamp_of(each) for each in (self.source, *self.subagents)}


class Survey(Struct):
    changed: list[Family] = []
    unchanged: list[Family] = []
    in_doubt: list[Source] = []
    """Those that cannot be read, so that nobody can tell whether they are excluded."""
    warnings: list[Notice] = []


def survey(env: Environment, archive: Archive, seen: Seen, filters: Filters, progress: Progress) -> Survey:
    found = Survey()
    sources = all_sources(env, filters.agents, found.warnings)
    is_private = _private_test(env, filters, found, progress) if Exclusions.of(env) else None
    wanted = _selected(env, filters, progress) if filters.is_narrowing else None
    forgotten = {name: archive.forgotten(name) for name in filters.agents}
    for family in families(env, sources, seen):
        source = family.source
        if source.id in forgotten[source.agent] or (is_private and is_private(source)):
            continue
        if wanted is not None and wanted.isdisjoint(each.reference for each in (source, *family.subagents)):
            continue
        if is_private:
            family.private = list(filter(is_private, family.subagents))
            family.subagents = [each for each in family.subagents if not is_private(each)]
        copy = family.earlier
        is_unchanged = copy and copy.stamps == family.stamps and copy.is_in_place(archive.path, source.agent)
        (found.unchanged if is_unchanged else found.changed).append(family)
    if filters.agents == list(AGENTS) and found.changed and not found.warnings:
        stored = set(map(key_of, sources))
        seen.conversations = {key: copy for key, copy in seen.conversations.items() if key in stored}
    return found


def notes_stamp(folder: str) -> dict[int, int]:
    """Empty if there are no notes."""
    files = (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)
    return {hash_of(file): hash_of(stamp(file)) for file in files}


def notes_have_changed(archive: Archive, seen: Seen, agent: str, folder: bytes) -> bool:
    copy, stamps = seen.memories.get(folder), notes_stamp(os.fsdecode(folder))
    return bool(stamps) and not (copy and copy.stamps == stamps and copy.is_in_place(archive.path, agent, MEMORY))


def families(env: Environment, sources: list[Source], seen: Seen) -> list[Family]:
    """Only a source that the last backup did not see is asked for its parent."""
    by_key = {key_of(source): source for source in sources}
    heads = {member: head for head, copy in seen.conversations.items() if head in by_key for member in copy.stamps}
    keeper_of = cache(lambda name: AGENTS[name].keeper(env))

    @cache
    def by_reference() -> dict[str, list[Source]]:
        found = defaultdict(list)
        for source in sources:
            found[source.reference].append(source)
        return found

    def parent_of(source: Source) -> int | None:
        try:
            parent_id = keeper_of(source.agent).parent_id(source)
        except (OSError, SessionsError):  # Archiving it by itself will say what is wrong.
            return None
        from sessionferry.storage.fields import shared_length

        # A conversation that was copied by hand has its id twice.
        parents = by_reference().get(f"{source.agent}:{parent_id}") if parent_id else None
        return key_of(max(parents, key=lambda each: shared_length(each.path, source.path))) if parents else None

    def head_of(key: int, line: tuple[int, ...]) -> int:
        if key not in heads:
            parent = parent_of(by_key[key])
            heads[key] = key if parent is None or parent in line else head_of(parent, (*line, parent))
        return heads[key]

    found = {
        key: Family(source, earlier=seen.conversations.get(key))
        for key, source in by_key.items()
        if head_of(key, (key,)) == key
    }
    for key in (key for key in by_key if key not in found):
        head = heads[key]
        while head not in found:  # What was once archived by itself has gained a parent.
            head = heads[head]
        found[head].subagents.append(by_key[key])
    return list(found.values())


def _private_test(env: Environment, filters: Filters, found: Survey, progress: Progress) -> Callable[[Source], bool]:
    """By the index's verdicts. What it has not judged counts as private."""
    known = consult(env, filters.agents, lambda index, _: list(index.all_details(filters.agents)), progress)
    stored = [each for each in known if not is_snapshot(each.source.path)]
    found.in_doubt = [each.source for each in stored if each.is_unreadable]
    public = {key_of(each.source) for each in stored if not (each.is_excluded or each.is_unreadable)}
    return lambda source: key_of(source) not in public


def _selected(env: Environment, filters: Filters, progress: Progress) -> set[str]:
    def references(selection: Selection) -> set[str]:
        entries = (selection.entries[row] for row in selection.active_rows())
        return {f"{entry.agent}:{entry.id}" for entry in entries}

    return with_selection(env, replace(filters, include_automation=True), references, progress)
