"""Archiving and restoring WorkBuddy's conversations: the engine's files, then the app's rows."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from glob import escape, glob

from msgspec.structs import replace

from sessionferry.agents.keeping import Arrival, Kept, Placed, own_files
from sessionferry.agents.kit import sql
from sessionferry.agents.kit.project_copies import Batch, Rewriter, Route
from sessionferry.agents.kit.project_folders import SUFFIX, ProjectFolders, records_with
from sessionferry.agents.kit.project_keeping import ProjectKeeper
from sessionferry.agents.parts import StoredRow
from sessionferry.agents.workbuddy import layout, read
from sessionferry.agents.workbuddy.editions import DATABASE, EDITIONS, root_of
from sessionferry.agents.workbuddy.move import RecordRewriter, next_steps
from sessionferry.agents.workbuddy.parts import Folders, listed_in
from sessionferry.agents.workbuddy.registration import Registry, at_rest, registry_of
from sessionferry.errors import SessionsError
from sessionferry.model import Source

_BLOB = re.compile(rb'blob_id\\*"\s*:\s*\\*"([0-9a-f]{16,})')
_VERSION_TABLES = ("__workbuddy_drizzle_migrations", "migration_meta")


class Keeper(ProjectKeeper):
    def bases(self) -> dict[str, str]:
        return {edition.folder.lstrip("."): root_of(self.env, edition) for edition in EDITIONS}

    def open_folders(self, root: str) -> ProjectFolders:
        return Folders(self.env, root, listed_in(root))

    def parent_id(self, source: Source) -> str | None:
        return layout.parent_id(source.path)

    def collect(self, source: Source) -> Kept:
        kept = super().collect(source)
        lines = (
            line for file in own_files(kept.parts) if file.endswith(SUFFIX) for line in records_with(file, b"blob")
        )
        for digest in sorted({digest.decode() for line in lines for digest in _BLOB.findall(line)}):
            images = glob(os.path.join(escape(source.root), "blobs", digest[:2], f"{digest}.*"))
            kept.shared_files |= dict.fromkeys(path for path in images if not os.path.islink(path))
        # The transcript is worth keeping even if the database is damaged.
        with suppress(SessionsError), registry_of(source.root) as registry:
            if registry and (rows := registry.rows_of(source.id)):
                kept.parts.rows = rows
                kept.version_rows = sql.whole_tables(registry.database, DATABASE, _VERSION_TABLES)
        return kept

    def rewriter_for(self, arrival: Arrival, folders: ProjectFolders, batch: Batch, route: Route) -> Rewriter:
        return _Rewriter(folders, batch, route, partial(self.with_store_moved, arrival))

    def place(self, arrival: Arrival) -> Placed:
        placed, root = super().place(arrival), self.here(arrival, arrival.source.root)
        path, rows = os.path.join(root, DATABASE), arrival.kept.parts.rows
        with registry_of(root) as registry:
            if registry and not rows:
                _register_anew(registry, arrival, placed)
            elif rows:
                _register(registry, path, arrival, placed)
                placed.new_databases[path] = arrival.kept.parts.absolute(DATABASE)
        placed.changes.next_steps += next_steps(self.env, root, arrival.workspace)
        return placed


class _Rewriter(RecordRewriter):
    def __init__(self, folders: ProjectFolders, batch: Batch, route: Route, moved: Callable[[str], str]) -> None:
        super().__init__(folders, batch, route)
        self._moved = moved

    def new_spill_path(self, text: str) -> str:
        """Only the lines that name the file: the preview below them is the tool's own output."""
        heading, gap, preview = super().new_spill_path(text).partition("\n\n")
        return self._moved(heading) + gap + preview


def _register(registry: Registry | None, path: str, arrival: Arrival, placed: Placed) -> None:
    workspace = registry.as_listed(arrival.workspace) if registry else layout.app_spelling(arrival.workspace)
    here = {"cwd": workspace}
    if registry:
        registry.check_schema()
        with suppress(SessionsError):  # The app shows only the rows of the person who is signed in.
            here["user_id"] = registry.account()["user_id"]
    for row in reversed(arrival.kept.parts.rows):
        is_task = row.table == "sessions"
        placed.rows.append(replace(row, database=path, values=at_rest(row.values) | here if is_task else row.values))
        if is_task and not row.values.get("is_playground"):
            opened = {"last_opened_at": row.values["updated_at"]}
            placed.shared_rows.append(StoredRow(path, "workspaces", {"path": workspace}, opened))


def _register_anew(registry: Registry, arrival: Arrival, placed: Placed) -> None:
    """For a conversation that had no row when it was archived."""
    if not registry.session(arrival.source.id):
        info = read.open(arrival.source).info
        known = {"title": info.title, "created_at": info.created_ms, "updated_at": info.updated_ms}
        registry.add_session(arrival.source.id, arrival.workspace, known)
        placed.changes.steps += registry.steps()
