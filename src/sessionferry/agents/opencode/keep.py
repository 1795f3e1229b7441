"""Archiving and restoring OpenCode's conversations. Its database holds credentials too, so only rows are taken."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from msgspec.structs import replace

from sessionferry.agents import keeping
from sessionferry.agents.keeping import Arrival, Kept, Placed, parents_first
from sessionferry.agents.kit import sql
from sessionferry.agents.opencode import move, projects, schema, side_files, store
from sessionferry.agents.opencode.parts import require_database
from sessionferry.agents.opencode.program import layout_in_use
from sessionferry.agents.opencode.projects import Placement, Project, as_in_columns
from sessionferry.agents.opencode.schema import V1, V2, Layout
from sessionferry.agents.opencode.stored import legacy_directory
from sessionferry.agents.parts import Parts, StoredRow
from sessionferry.engine.plan import Touched
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import text_at
from sessionferry.storage.files import entries
from sessionferry.storage.sqlite import Database

_NOT_KEPT = ("session_share", "schedule", "job", "session_inbox", "session_input", "session_pending")
"""A share's secret, and work that the agent would take up by itself wherever the rows arrive."""
_REFERRED_TO = ("message", "session_message", "event_sequence")
_VERSION_TABLES = ("migration", "data_migration", "__drizzle_migrations")
_PROJECT_COLUMNS = ("id", "worktree", "vcs", "sandboxes", "time_created", "time_updated")
_AT_REST = ("share_url", "workspace_id", "time_compacting", "time_suspended")
_OUTPUT_FILE = re.compile(r"[\\/](tool-output|shell)((?:[\\/]+\w[\w.-]*)+)")
_HASH = re.compile(r"\b[0-9a-f]{64}\b")


class Keeper(keeping.Keeper):
    def bases(self) -> dict[str, str]:
        return {"database": store.main_database(self.env), "data": store.data_folder(self.env)}

    def parent_id(self, source: Source) -> str | None:
        if not store.is_in_database(source):
            return None  # Each of the old JSON folders' is kept by itself.
        return self._parents(source.path).get(source.id)

    def collect(self, source: Source) -> Kept:
        if not store.is_in_database(source):
            return Kept(parts=_legacy_parts(source))
        path, family = source.path, [source.id]
        for member in family:
            family += [each for each in self._children(path).get(member, ()) if each not in family]
        with sqlite.reading(path) as database:
            rows = list(self._rows(database, path, family))
            sessions = {row.key["id"]: row.values for row in rows if _is_session(row)}
            if source.id not in sessions:
                raise schema.missing_conversation(database, source.id)
            members = [
                Touched(agent=store.NAME, root=path, id=id, workspace=text_at(sessions[id], "directory"))
                for id in family
                if id in sessions
            ]
            upgrade = sql.rows_with(database, "kv", "key", ["migration.v1-v2"])
            return Kept(
                parts=Parts(base=os.path.dirname(path), conversations=members, rows=rows),
                shared_files=dict.fromkeys(self._output_files(rows)),
                shared_rows=list(_shared_rows(database, path, rows)),
                version_rows=[
                    *sql.whole_tables(database, path, _VERSION_TABLES),
                    *(StoredRow(path, "kv", *sql.split(row, ["key"])) for row in upgrade),
                ],
            )

    def place(self, arrival: Arrival) -> Placed:
        require_database(arrival.source)
        unpacked = arrival.source.path
        path = arrival.present.path if arrival.present and store.is_in_database(arrival.present) else None
        path = path or self.here(arrival, unpacked)
        placed = Placed(files=self.shared_files(arrival), new_databases={path: unpacked})
        model = path if os.path.exists(path) else self._new_databases.setdefault(path, unpacked)
        with sqlite.reading(unpacked) as theirs, sqlite.reading(model) as ours:
            schema.require_known_schema(ours, path)
            _require_layout(theirs, arrival.source.id, layout_in_use(self.env, model))
            placements = {
                (layout.sessions, row["id"]): self._placement(arrival, theirs, layout, row)
                for layout, row in schema.family(theirs, arrival.source.id)
            }
            tables = sqlite.tables(ours)
            if model == path:
                placed.old_rows = list(self._rows(ours, path, sorted({id for _, id in placements})))
        keeps_undo = all(each.takes_snapshots for each in placements.values())
        for row in parents_first(arrival.kept.parts.rows):
            if _is_session(row):
                at_rest = {name: None for name in _AT_REST if name in row.values}
                row = replace(row, values=row.values | at_rest | placements[row.table, row.key["id"]].columns())
            values = row.values if keeps_undo else move.without_undo(row.values)
            if values is not None and row.table in tables:
                placed.rows.append(replace(row, database=path, values=values))
        for project in {each.after for each in placements.values()}:
            inserted = project.row(self.env.now_ms())
            placed.shared_rows.append(StoredRow(path, "project", inserted.key, inserted.values))
        cited = (row for row in arrival.kept.shared_rows if row.table != "project" and row.table in tables)
        placed.shared_rows += (replace(row, database=path) for row in cited)
        return placed

    @cached_property
    def _new_databases(self) -> dict[str, str]:
        """Each with the unpacked one whose layout this plan gives it."""
        return {}

    @cached_property
    def _project_in(self) -> Callable[[str], Project | None]:
        return cache(lambda directory: projects.git_project(self.env, directory))

    @cached_property
    def _parents(self) -> Callable[[str], dict[str, str | None]]:
        def of(path: str) -> dict[str, str | None]:
            with sqlite.reading(path) as database:
                return {row["id"]: row.get("parent_id") for _, row in schema.sessions(database)}

        return cache(of)

    @cached_property
    def _children(self) -> Callable[[str], dict[str | None, list[str]]]:
        def of(path: str) -> dict[str | None, list[str]]:
            found: dict[str | None, list[str]] = {}
            for child, parent in sorted(self._parents(path).items()):
                found.setdefault(parent, []).append(child)
            return found

        return cache(of)

    def _rows(self, database: Database, path: str, ids: list[str]) -> Iterator[StoredRow]:
        """Each ahead of the rows that it refers to."""
        sessions = [layout.sessions for layout in schema.layouts(database)]
        owned = sorted(sqlite.tables(database) - {*_NOT_KEPT, *sessions}, key=lambda name: (name in _REFERRED_TO, name))
        for table in (*owned, *sessions):
            columns = ["id"] if table in sessions else sqlite.columns(database, table)
            for column in {"session_id", "aggregate_id", *["id"] * (table in sessions)}.intersection(columns):
                found = list(sql.rows_with(database, table, column, ids))
                key = sql.key_columns(database, table) if found else []
                yield from (StoredRow(path, table, *sql.split(row, key)) for row in found)

    def _output_files(self, rows: list[StoredRow]) -> Iterator[str]:
        """OpenCode keeps long output in files, for a week."""
        texts = (text_at(row.values, "data") for row in rows if row.table != "event")
        for text in (text for text in texts if "tool-output" in text or ".out" in text):
            for folder, below in _OUTPUT_FILE.findall(text):
                path = os.path.join(store.data_folder(self.env), folder, *re.findall(r"[^\\/]+", below))
                if os.path.isfile(path) and not os.path.islink(path):
                    yield path

    def _placement(self, arrival: Arrival, database: Database, layout: Layout, row: sqlite.Row) -> Placement:
        """A folder that is not here yet is taken to become a clone of the same repository."""
        before, recorded = projects.recorded_project(database, row), text_at(row, "directory")
        directory = as_in_columns(arrival.relocation.apply(recorded))
        if os.path.isdir(directory):
            after = self._project_in(directory) or projects.plain_project(directory, layout)
        elif before.is_git:
            after = before._replace(root=arrival.relocation.apply(before.root))
        else:
            after = projects.plain_project(directory, layout)
        has_snapshots = os.path.isdir(side_files.snapshot_folder(self.env, after))
        return Placement(
            layout, row, before, after, directory, arrival.is_from_here and after == before and has_snapshots
        )


def _is_session(row: StoredRow) -> bool:
    return row.table in (V1.sessions, V2.sessions)


def _shared_rows(database: Database, path: str, rows: list[StoredRow]) -> Iterator[StoredRow]:
    """Its projects, without their settings, and the attachments and instructions that it names by their hash."""
    for project in sorted({row.values["project_id"] for row in rows if _is_session(row)}):
        for row in sqlite.select(database, "project", "id = ?", project, only=_PROJECT_COLUMNS):
            yield StoredRow(path, "project", *sql.split(row, ["id"]))
    attachments = {row.key.get("hash") for row in rows if row.table == "blob_ref"}
    instructions = {each for row in rows if row.table.startswith("instruction_") for each in _HASH.findall(str(row))}
    for table, hashes in (("blob", attachments), ("instruction_blob", instructions)):
        for row in sql.rows_with(database, table, "hash", hashes) if hashes else ():
            yield StoredRow(path, table, *sql.split(row, ["hash"]))


def _require_layout(database: Database, session_id: str, wanted: Layout) -> None:
    if wanted not in schema.session_rows(database, session_id):
        raise failure(
            Code.UNKNOWN_SCHEMA,
            "opencode_other_layout",
            "It was archived from another major version of OpenCode than {line}.x, which is in use here.",
            "`sessions open {id} --to opencode --new` makes a copy that this one can resume.",
            line=wanted.line,
            id=session_id,
        )


def _legacy_parts(source: Source) -> Parts:
    messages = os.path.join(source.root, "message", source.id)
    parts = (os.path.join(source.root, "part", each.name.removesuffix(".json")) for each in entries(messages))
    itself = Touched(agent=store.NAME, root=source.root, id=source.id, workspace=legacy_directory(source.path))
    return Parts(base=source.root, conversations=[itself], files=[source.path, messages, *parts])
