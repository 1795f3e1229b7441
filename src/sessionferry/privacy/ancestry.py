"""Where a conversation's turns came from, according to the stores, the links and the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive.folder import Archive, is_snapshot
from sessionferry.archive.opening import Archived, open_source
from sessionferry.archive.sources import only_in_archive
from sessionferry.engine.journal import Operation, operations
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, explain, failure
from sessionferry.links import Links
from sessionferry.model import UNNUMBERED, Info, Source
from sessionferry.notices import Notice


class Ancestry:
    """Looks into a store, and opens a conversation, only when asked about it, and then once."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._originals: dict[str, set[str]] = defaultdict(set)
        self.last_workspaces: dict[str, str] = {}
        """Of originals, which may have been deleted since."""
        self.copied_along: dict[str, str] = {}
        """For each copy whose original `rename --keep-source` did not record, the folder that it came from."""
        self._warnings: dict[str, list[Notice]] = {}
        self.store = cache(self._store)
        self._infos: dict[tuple[str, str], Info] = {}
        self._by_first_turn = cache(self._group_by_first_turn)
        self._read_links(Links(env))
        for operation in reversed(operations(env)):
            if operation.status not in ("undone", "rolledBack"):
                self._read_operation(operation)

    def sources(self, reference: str) -> list[Source]:
        """None if it has been deleted; several if copies of it keep its id."""
        agent, _, id_ = reference.partition(":")
        return self.store(agent).get(id_, []) if agent in AGENTS else []

    def knows(self, reference: str) -> bool:
        return reference in self._originals or reference in self.last_workspaces or bool(self.sources(reference))

    def info(self, source: Source) -> Info:
        if (key := (source.id, source.path)) not in self._infos:
            self._infos[key] = open_source(source).info
        return self._infos[key]

    def require_gone(self, reference: str) -> None:
        """It may only seem to be, in a store that could not be read."""
        if warnings := self._warnings.get(reference.partition(":")[0]):
            raise failure(
                Code.UNREADABLE,
                "privacy_unknown",
                "A conversation may be private, since the one that it came from cannot be read. {cause}",
                "Try again, or see `sessions doctor`.",
                cause=warnings[0],
            )

    def recorded(self, reference: str) -> set[str]:
        """Those that operations copied its turns from."""
        return self._originals.get(reference, set())

    def parents(self, source: Source, info: Info) -> Iterator[str]:
        """Those that started it, that it was forked from, or that its turns were copied from."""
        yield from self.recorded(source.reference)
        if is_snapshot(source.path):  # It may have been made on another machine, of whose operations we know nothing.
            originals = source.facts_as(Archived).originals
            self.last_workspaces = {each: at for each, at in originals.items() if at} | self.last_workspaces
            yield from originals
        if info.parent_id:
            yield f"{source.agent}:{info.parent_id}"
        if info.copied_from:
            yield info.copied_from
        if (folder := self.copied_along.get(source.reference)) and (first := _first_turn(source)):
            yield from self._by_first_turn(source.agent, folder).get(first, ())

    def may_be_fork(self, source: Source, of: Source) -> bool:
        """Some forks do not say that they are one, but they start as their original does."""
        first = _first_turn(source)
        return (
            first is not None and first == _first_turn(of) and not self._descends_from(of.reference, source.reference)
        )

    def _descends_from(self, reference: str, ancestor: str) -> bool:
        line = [reference]
        for each in line:
            parents = (parent for source in self.sources(each) for parent in self.parents(source, self.info(source)))
            line += {*self.recorded(each), *parents}.difference(line)
        return ancestor in line

    def _read_links(self, links: Links) -> None:
        for copies in links.copies():
            self.last_workspaces |= copies.workspaces
            for copy, original in copies.originals.items():
                self._originals[copy].add(original)
        for link in links.stored:
            self._originals[str(link.target)].add(str(link.source))
            if link.source_workspace:
                self.last_workspaces.setdefault(str(link.source), link.source_workspace)

    def _read_operation(self, operation: Operation) -> None:
        """Version 0.1 left no other trace of its copies."""
        touched = {f"{each.agent}:{each.id}": each for each in operation.touched if each.id}
        if operation.kind == "migrate" and (written := operation.details.get("written")):
            copy = f"{written['agent']}:{written['id']}"
            self._originals[copy].add(written["source"])
            if folder := self.copied_along.get(written["source"]):  # That copy's turns may now be in this one only.
                self.copied_along[copy] = folder
            if deleted := touched.get(written["source"]):
                self.last_workspaces.setdefault(written["source"], deleted.workspace)
        elif operation.kind == "rename" and (request := operation.details["rename"]).get("keep_source"):
            back = paths.Relocation(request["new"], request["old"])
            for reference, each in touched.items():
                if each.is_new and reference not in self._originals:
                    self.copied_along[reference] = back.apply(each.workspace)

    def _store(self, agent: str) -> dict[str, list[Source]]:
        discovery = DiscoveryCache()
        by_id: dict[str, list[Source]] = {}
        try:
            for source in AGENTS[agent].store.discover(self._env, discovery):
                by_id.setdefault(source.id, []).append(source)
            # A damaged file in the archive is no reason to doubt that a conversation is gone.
            for source in only_in_archive(self._env, DiscoveryCache(), Archive.of(self._env), agent, by_id):
                by_id[source.id] = [source]
        except (OSError, SessionsError) as error:
            discovery.warn(explain(error).notice)
        self._warnings[agent] = discovery.notices
        return by_id

    def _group_by_first_turn(self, agent: str, folder: str) -> dict[str | None, list[str]]:
        groups: dict[str | None, list[str]] = {}
        for sources in self.store(agent).values():
            for source in sources:
                if paths.is_within(self.info(source).workspace, folder):
                    groups.setdefault(_first_turn(source), []).append(source.reference)
        return groups


def _first_turn(source: Source) -> str | None:
    """The identity of a conversation's first turn, which its copies share."""
    history = open_source(source).history()
    return next((turn.identity(source.agent) for turn in history if turn.kind not in UNNUMBERED), None)
