"""A store's threads as a change sees them: their files, their rows, and who builds on whom."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from sessionferry.agents.codex import config, database, read, store
from sessionferry.agents.codex.records import Header, read_header
from sessionferry.agents.codex.store import Facts, Rollout
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Kind, Source
from sessionferry.notices import Notice, notice
from sessionferry.paths import is_within
from sessionferry.storage import sqlite
from sessionferry.storage.files import skipped


class Threads:
    """Reads each rollout's first line, since nothing else says which forks depend on a thread."""

    def __init__(self, env: Environment, root: str) -> None:
        self.root = root
        self.rollouts = store.rollouts(root, listing := DiscoveryCache())
        self.files = store.by_thread(self.rollouts.values())
        self.headers: dict[str, Header] = {}
        unreadable = listing.notices
        for rollout in self.rollouts.values():
            try:
                if header := read_header(rollout.path):
                    self.headers[rollout.id] = header
            except OSError as error:
                unreadable.append(skipped(rollout.path, error))
        self.warnings = [_unreadable(cause) for cause in unreadable]
        self._rows: dict[str, Facts] = {}
        for path in reversed(store.databases(env, root)):
            with suppress(SessionsError):  # Refused later, and only if something is to be written.
                self._rows |= store.thread_rows(path)

    @cached_property
    def _indexed_names(self) -> dict[str, str]:
        return store.indexed_names(self.root)

    def row(self, thread_id: str) -> Facts:
        return self._rows.get(thread_id) or Facts()

    def name(self, thread_id: str) -> str:
        return self.row(thread_id).name or self._indexed_names.get(thread_id, "")

    def live(self, thread_id: str) -> Rollout:
        return store.live_rollout(self.files[thread_id], self.row(thread_id).rollout_path)

    def is_taken(self, thread_id: str) -> bool:
        return thread_id in self.files or thread_id in self.rollouts or thread_id in self._rows

    def open(self, thread_id: str) -> read.Thread:
        return read.open(Source(store.AGENT, thread_id, self.live(thread_id).path, self.root, ""))

    def workspace(self, thread_id: str) -> str:
        """From its row, which Codex keeps up with the rollout. Only a thread without one has to be read."""
        return self.row(thread_id).cwd or self.open(thread_id).info.workspace

    def touched(self, thread_id: str) -> Touched:
        return Touched(agent=store.AGENT, root=self.root, id=thread_id, workspace=self.workspace(thread_id))

    def within(self, folder: str) -> list[str]:
        """The threads that work in the folder now, or started there."""
        found = []
        for thread_id, own in self.files.items():
            folders = [header.cwd for file in own if (header := self.headers.get(file.id)) and header.cwd]
            folders.append(self.workspace(thread_id) if folders else self.row(thread_id).cwd)
            if any(is_within(each, folder) for each in folders):
                found.append(thread_id)
        return sorted(found)

    def left_behind(self) -> list[str]:
        """The threads whose rows lead Codex to where the home used to be."""
        return [
            id for id in sorted(self.files) if database.is_left_behind(self.row(id).rollout_path, self.live(id).path)
        ]

    def base_of(self, rollout_id: str) -> str | None:
        header = self.headers.get(rollout_id)
        return header.history_base.rollout_id if header and header.history_base else None

    def ancestry(self, rollout_id: str) -> list[Rollout]:
        return list(store.ancestry(rollout_id, self.rollouts, self.base_of))

    def dependents(self, thread_ids: Collection[str]) -> list[Rollout]:
        """Other threads' rollouts that inherit from these threads, however indirectly."""
        others = (file for file in self.rollouts.values() if file.thread_id not in thread_ids)
        return [file for file in others if any(base.thread_id in thread_ids for base in self.ancestry(file.id))]

    def parent_of(self, thread_id: str) -> str:
        return (self.headers.get(thread_id) or Header()).parent_id or self.row(thread_id).parent_id

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for child in sorted(self.files):
            children.setdefault(self.parent_of(child), []).append(child)
        return children

    def with_subagents(self, thread_id: str) -> list[str]:
        family = [thread_id]
        for parent in family:
            family += [child for child in self._children.get(parent, []) if child not in family]
        return family

    def row_from_rollout(self, thread_id: str) -> sqlite.Row:
        """For a thread that was never registered, such as a file brought over from another machine."""
        header = self.headers[self.live(thread_id).id]
        thread = self.open(thread_id)
        info = thread.info
        preview = next((turn.text for turn in thread.history() if turn.kind is Kind.USER), "")
        return database.new_thread_row(preview, info.created_ms or 0, info.updated_ms or 0) | {
            "cwd": info.workspace,
            "source": info.extra.get("source", "cli"),
            "model_provider": str(header.model_provider or config.VENDOR),
            "history_mode": header.history_mode or "legacy",
        }


def _unreadable(cause: Notice) -> Notice:
    return notice(
        "codex_unreadable_stays", "What cannot be read in Codex's store stays as it is ({cause}).", cause=cause
    )


def threads_around(env: Environment, source: Source) -> Threads:
    """The store's threads, of which the source must be one."""
    threads = Threads(env, source.root)
    if not any(os.path.samefile(file.path, source.path) for file in threads.files.get(source.id, [])):
        hint = "Bring it in with `sessions open PATH --to codex --new --cwd FOLDER` instead."
        raise failure(
            Code.UNSUPPORTED, "codex_outside_store", "{path} is not in Codex's store.", hint, path=source.path
        )
    return threads


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    stores = (Threads(env, root) for root in store.roots(env))
    return [threads.touched(thread_id) for threads in stores for thread_id in threads.within(folder)]


def parts(env: Environment, source: Source) -> Parts:
    threads, root = threads_around(env, source), source.root
    family = threads.with_subagents(source.id)
    live = threads.live(source.id)
    files = sorted((file for id in family for file in threads.files[id]), key=lambda file: file != live)
    both_forms = (path for file in files for path in (file.path, file.path + ".zst") if os.path.exists(path))
    bases = (base.thread_id for file in files for base in threads.ancestry(file.id))
    rows = [row for path in database.writable_copies(env, root) for _, row in rows_of(root, path, family)]
    for path in store.databases(env, root, store.SCREEN_DATABASE):
        rows += (row for _, row in rows_of(root, path, [file.id for file in files]))
    return Parts(
        base=root,
        conversations=[threads.touched(id) for id in family],
        files=[os.path.relpath(path, root) for path in both_forms],
        rows=rows,
        depends_on=[id for id in dict.fromkeys(bases) if id not in family],
        needed_by=sorted({file.thread_id for file in threads.dependents(family)}),
        locks=[os.path.relpath(store.lock_path(root, id), root) for id in family],
    )


def rows_of(root: str, path: str, ids: list[str] | None) -> Iterator[tuple[str, StoredRow]]:
    """Those of these threads, or of all, each with its thread's id."""
    name = os.path.relpath(path, root)
    with sqlite.reading(path) as opened:
        for table in database.tables_to_delete_from(opened):
            key, columns = sql.key_columns(opened, table), sqlite.columns(opened, table)
            for column in ["id"] if table == "threads" else ["thread_id", "child_thread_id"]:
                if column in columns:
                    found = sqlite.select(opened, table) if ids is None else sql.rows_with(opened, table, column, ids)
                    yield from ((row[column], StoredRow(name, table, *sql.split(row, key))) for row in found)
