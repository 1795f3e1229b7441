"""Copying threads under new ids, for a migration and for a rename that keeps its source."""

from __future__ import annotations

from uuid import NAMESPACE_URL, uuid5

from msgspec import Struct

from sessionferry.agents.codex import database, layout, read
from sessionferry.agents.codex.config import VENDOR
from sessionferry.agents.codex.parts import Threads
from sessionferry.agents.codex.rewriting import Rewriter
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CopyFile, InsertRow, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Kind, Source
from sessionferry.paths import Relocation, is_within
from sessionferry.storage import sqlite

_NOT_COPIED = ("project_id", "is_pinned", "thread_section_id", "section_position", "section_entered_at_ms")
"""The source's place in the app's sidebar."""
_TIME_IN_UUID = len("01234567-89ab")


class Copy(Struct, kw_only=True):
    id: str
    relocation: Relocation
    name: str
    is_archived: bool = False


def derived_id(seed: str, old_id: str) -> str:
    return str(uuid5(NAMESPACE_URL, f"{seed}/{old_id}"))


class Copier:
    """A copy takes all of its thread's files. Its base stays another thread's, or becomes that thread's copy."""

    def __init__(self, env: Environment, inventory: Threads, copies: dict[str, Copy]) -> None:
        self._env = env
        self._inventory = inventory
        self._copies = copies
        self._rollouts = [file for thread_id in copies for file in inventory.threads[thread_id]]
        self._new_ids = {thread_id: copy.id for thread_id, copy in copies.items()}
        for file in self._rollouts:
            # With its time, which decides between a thread's files when no row does.
            suffix = derived_id(copies[file.thread_id].id, file.id)[_TIME_IN_UUID:]
            self._new_ids.setdefault(file.id, file.id[:_TIME_IN_UUID] + suffix)
        self._rewriter = Rewriter(inventory, self._new_ids)

    def path(self, file: layout.Rollout) -> str:
        copy = self._copies[file.thread_id]
        return layout.rollout_path(
            self._inventory.root, file.started, copy.id, self._new_ids[file.id], copy.is_archived
        )

    def plan(self) -> Changes:
        env, inventory = self._env, self._inventory
        if taken := [id for id in self._new_ids.values() if inventory.is_taken(id)]:
            raise SessionsError(Code.EXISTS, f"Codex has a thread {taken[0]} already.", "Choose another id.")
        for thread_id in self._copies:
            live = inventory.live(thread_id)
            database.require_known_format(live.path, inventory.headers.get(live.id))
        databases = database.writable_copies(env, inventory.root)
        self._rewriter.rewrite({file.id: self._copies[file.thread_id].relocation for file in self._rollouts})
        steps: list[Step] = [
            CopyFile(inventory.rollouts[id].path, self.path(inventory.rollouts[id]), done.patches, done.size)
            for id, done in self._rewriter.done.items()
        ]
        steps += self._rewriter.copy_screen_cache(env)
        for path in databases:
            with sqlite.reading(path) as opened:
                steps += database.transaction(path, self._rows(opened, path))
        steps += database.index_name(env, inventory.root, {copy.id: copy.name for copy in self._copies.values()})
        touched = [
            Touched(agent=layout.AGENT, root=inventory.root, id=copy.id, workspace=copy.relocation.new, is_new=True)
            for copy in self._copies.values()
        ]
        return Changes(steps=steps, touched=touched)

    def _rows(self, opened: sqlite.Database, path: str) -> list[RowChange]:
        rows: list[RowChange] = [
            database.insert_thread(opened, path, self._thread_row(opened, id)) for id in self._copies
        ]
        for table, column in (("thread_spawn_edges", "child_thread_id"), ("thread_dynamic_tools", "thread_id")):
            for row in database.rows_of(opened, table, column, self._copies):
                ids = {name: self._new_ids.get(id, id) for name, id in row.items() if name.endswith("thread_id")}
                rows.append(
                    InsertRow(table, *database.split_row(row | ids, database.key_columns(opened, table)), watched=())
                )
        return rows

    def _thread_row(self, opened: sqlite.Database, thread_id: str) -> sqlite.Row:
        copy = self._copies[thread_id]
        row = next(database.rows_of(opened, "threads", "id", [thread_id]), None) or self._row_from_rollout(thread_id)
        row = {name: value for name, value in row.items() if name not in _NOT_COPIED}
        row |= self._rewriter.thread_columns(row, copy.relocation)
        row |= {"id": copy.id, "rollout_path": self.path(self._inventory.live(thread_id)), "name": copy.name or None}
        if not is_within(str(row["cwd"]), copy.relocation.new):  # The row was behind its rollout.
            row["cwd"] = copy.relocation.apply(self._inventory.recorded_workspace(thread_id))
        if parent := row.get("attached_thread_parent_id"):
            row["attached_thread_parent_id"] = self._new_ids.get(parent, parent)
        return row if copy.is_archived else row | {"archived": 0, "archived_at": None}

    def _row_from_rollout(self, thread_id: str) -> sqlite.Row:
        """For a thread that was never registered, such as a file brought over from another machine."""
        live = self._inventory.live(thread_id)
        header = self._inventory.headers[live.id]
        thread = read.open(Source(layout.AGENT, thread_id, live.path, self._inventory.root, ""))
        info = thread.info
        preview = next((turn.text for turn in thread.history(brief=True) if turn.kind is Kind.USER), "")
        return database.new_thread_row(preview, info.created_ms or 0, info.updated_ms or 0) | {
            "cwd": info.workspace,
            "source": info.extra.get("source", "cli"),
            "model_provider": str(header.model_provider or VENDOR),
            "history_mode": header.history_mode or "legacy",
            "archived": int(self._copies[thread_id].is_archived),
        }
