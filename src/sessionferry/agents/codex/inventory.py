"""A store's threads as a move sees them: their files, their rows and who builds on whom."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from sessionferry.agents.codex import catalog, layout, read
from sessionferry.agents.codex.catalog import Facts
from sessionferry.agents.codex.layout import Rollout
from sessionferry.agents.codex.lineage import Header, read_header
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Source
from sessionferry.paths import Relocation


class Inventory:
    """Reads each rollout's first line, since nothing else says which forks depend on a thread."""

    def __init__(self, env: Environment, root: str) -> None:
        self.root = root
        self.warnings: list[str] = []
        self.rollouts = layout.rollouts(root, self.warnings.append)
        self.threads = layout.by_thread(self.rollouts.values())
        self.headers: dict[str, Header] = {}
        for rollout in self.rollouts.values():
            try:
                if header := read_header(rollout.path):
                    self.headers[rollout.id] = header
            except OSError as error:
                self.warnings.append(f"{rollout.path} cannot be read ({error.strerror}), so it stays as it is.")
        self._rows: dict[str, Source] = {}
        for path in reversed(layout.databases(env, root)):
            with suppress(SessionsError):  # Refused later, and only if something is to be written.
                self._rows |= {row.id: row for row in catalog.rows(root, path)}

    @cached_property
    def _indexed_names(self) -> dict[str, str]:
        return catalog.names(self.root)

    def name(self, thread_id: str) -> str:
        return self._facts(thread_id).name or self._indexed_names.get(thread_id, "")

    def live(self, thread_id: str) -> Rollout:
        row = self._rows.get(thread_id)
        return layout.live_rollout(self.threads[thread_id], row.path if row else "")

    def is_taken(self, thread_id: str) -> bool:
        return thread_id in self.threads or thread_id in self.rollouts or thread_id in self._rows

    def workspace(self, thread_id: str) -> str:
        """From its row, which Codex keeps up with the rollout. Only a thread without one has to be read."""
        return self.registered_workspace(thread_id) or self.recorded_workspace(thread_id)

    def registered_workspace(self, thread_id: str) -> str:
        return self._facts(thread_id).cwd

    def recorded_workspace(self, thread_id: str) -> str:
        return read.open(Source(layout.AGENT, thread_id, self.live(thread_id).path, self.root, "")).info.workspace

    def within(self, relocation: Relocation) -> list[str]:
        """The threads that work in the folder now, or started there."""
        found = []
        for thread_id, own in self.threads.items():
            folders = [header.cwd for file in own if (header := self.headers.get(file.id)) and header.cwd]
            folders.append(self.workspace(thread_id) if folders else self.registered_workspace(thread_id))
            if any(map(relocation.covers, folders)):
                found.append(thread_id)
        return sorted(found)

    def base_of(self, rollout_id: str) -> str | None:
        header = self.headers.get(rollout_id)
        return header.history_base.rollout_id if header and header.history_base else None

    def ancestry(self, rollout_id: str | None) -> Iterator[Rollout]:
        """The rollout, its base, and so on."""
        seen = set()
        while rollout_id in self.rollouts and rollout_id not in seen:
            seen.add(rollout_id)
            yield self.rollouts[rollout_id]
            rollout_id = self.base_of(rollout_id)

    def dependents(self, thread_ids: Collection[str]) -> list[Rollout]:
        """Other threads' rollouts that inherit from these threads, however indirectly."""
        others = (file for file in self.rollouts.values() if file.thread_id not in thread_ids)
        return [file for file in others if any(base.thread_id in thread_ids for base in self.ancestry(file.id))]

    def with_subagents(self, thread_id: str) -> list[str]:
        children: dict[str, list[str]] = {}
        for child in sorted(self.threads):
            header = self.headers.get(child) or Header()
            children.setdefault(header.parent_id or self._facts(child).parent_id, []).append(child)
        family = [thread_id]
        for parent in family:
            family += [child for child in children.pop(parent, []) if child not in family]
        return family

    def _facts(self, thread_id: str) -> Facts:
        return Facts.of(self._rows[thread_id]) if thread_id in self._rows else Facts()
