"""Pointing conversations and their projects at a folder's new place, and copying them under new ids."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from sessionferry.agents.kit import provenance, sql
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.opencode import projects, records, schema, side_files, store
from sessionferry.agents.opencode.parts import require_database
from sessionferry.agents.opencode.projects import GLOBAL, Placement, as_in_columns
from sessionferry.agents.opencode.records import Origin
from sessionferry.agents.opencode.schema import V1, V2, Ids
from sessionferry.agents.opencode.stored import session_of
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import InsertRow, RowChange
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import notice
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import ANY, table_at, text_at
from sessionferry.storage.fields import FieldRewriter, Rules, only_text
from sessionferry.storage.sqlite import Database, Row

# What a project owns: each table's column with a path, and the columns that make a row unique.
_PROJECT_TABLES = {
    "project_directory": ("directory", ("project_id", "directory")),
    "worktree": ("directory", ("project_id", "directory")),
    "permission": ("resource", ("project_id", "action", "resource")),
    "workspace": ("directory", ("id",)),
}
# The table and the field that list the files a step changed.
_CHANGED_FILES = {V1: ("part", "files.*"), V2: ("session_message", "snapshot.files.*")}
_OWNED_TABLES = {
    V1: ("message", "part", "todo"),
    V2: ("session_message", "session_part", "blob_ref", "instruction_entry", "instruction_state", "event_sequence"),
}
_ID_COLUMNS = ("id", "session_id", "message_id", "aggregate_id", "parent_id")
_ID_FIELDS = (
    "parentID",
    "tail_start_id",
    "metadata.keepID",
    "state.attachments.*.sessionID",
    "state.attachments.*.messageID",
    *(
        f"{tool}state.metadata.{field}"
        for tool in ("", "content.*.")
        for field in ("sessionId", "sessionID", "parentSessionId")
    ),
)
# A copy is not shared, and not in the middle of a turn that the agent should take up again.
_CLEARED_COLUMNS = (
    "share_url",
    "workspace_id",
    "time_compacting",
    "time_suspended",
    "fork_session_id",
    "fork_boundary",
)


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    placements: list[Placement] = []
    stored_ids: set[str] = set()
    for path in store.databases(env):
        try:
            with sqlite.reading(path) as database:
                stored_ids.update(row["id"] for _, row in schema.sessions(database))
                found = projects.place_after_rename(env, database, rename)
                changes.extend(_rename_in_database(env, database, path, found, rename))
                placements += found
        except SessionsError as error:
            if error.code is not Code.UNREADABLE:
                raise
            warning = notice(
                "opencode_database_left",
                "{cause} Any OpenCode conversations in it stay with the old folder.",
                cause=error.notice,
            )
            changes.warnings.append(warning)
    for before, after in sorted({(each.before, each.after) for each in placements if each.takes_snapshots}):
        changes.steps += side_files.snapshot_steps(env, before, after, rename)
    changes.extend(side_files.legacy_changes(env, rename, stored_ids))
    count = len({each.id for each in changes.touched if each.id})
    if count and rename.keep_source:
        changes.summary.append(notice("opencode_copy", "OpenCode: copy {count:conversation}", count=count))
    elif count:
        changes.summary.append(notice("opencode_move", "OpenCode: move {count:conversation}", count=count))
    elif changes.steps:
        changes.summary.append(notice("opencode_move_project", "OpenCode: point its project at the new folder"))
    changes.extend(side_files.settings_changes(env, rename))
    return changes


def _rename_in_database(
    env: Environment, database: Database, path: str, placements: list[Placement], rename: Rename
) -> Changes:
    if not schema.layouts(database):
        warning = notice("opencode_layout_left", "{path} has an unfamiliar layout and is left as it is.", path=path)
        return Changes(warnings=[warning] if sqlite.tables(database) else [])
    if rename.keep_source:
        copier = _Copier(env, database, placements)
        rows, touched = copier.rows(rename.relocation), copier.copies(path)
    else:
        rows = _moved_rows(database, placements, rename.relocation, env.now_ms())
        places = {None: rename.folder_now} | {each.id: text_at(each.row, "directory") for each in placements}
        touched = [Touched(agent=store.NAME, root=path, id=name, workspace=place) for name, place in places.items()]
    if not rows:
        return Changes()
    schema.require_known_schema(database, path)
    return Changes(steps=sql.transaction(path, rows), touched=touched)


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, workspace = migration.source, migration.workspace
    require_database(source)
    # The same for the same UUID, so that an interrupted copy can be finished.
    new_id = "ses_" + blake2b(migration.id_seed.lower().encode(), digest_size=13).hexdigest()
    with sqlite.reading(source.path) as database:
        schema.require_known_schema(database, source.path)
        if any(row["id"] == new_id for _, row in schema.sessions(database)):
            hint = "Choose another id."
            raise failure(
                Code.EXISTS, "opencode_id_taken", "OpenCode has a conversation {id} already.", hint, id=new_id
            )
        copier = _Copier(env, database, projects.place_in_workspace(env, database, source.id, workspace))
        copier.new_ids[source.id] = new_id
        if migration.title:
            copier.titles[source.id] = migration.title
        changes = Changes(steps=sql.transaction(source.path, copier.rows(None)), touched=copier.copies(source.path))
    if subagents := len(changes.touched) - 1:
        summary = notice(
            "opencode_migrate_with_subagents",
            "OpenCode: copy the conversation and {count} of its subagents to {workspace}",
            count=subagents,
            workspace=workspace,
        )
    else:
        summary = notice("opencode_migrate", "OpenCode: copy the conversation to {workspace}", workspace=workspace)
    changes.summary.append(summary)
    if migration.copy_memory:
        hint = "Take AGENTS.md along with `--files`."
        changes.warnings.append(notice("opencode_no_memory", "OpenCode keeps no memory of its own.", hint))
    return Migrated(id=new_id, path=source.path, changes=changes)


def _moved_rows(
    database: Database, placements: list[Placement], relocation: Relocation, now_ms: int
) -> list[RowChange]:
    renamed = _renamed_projects(database, placements)
    arrivals = {each.after for each in placements if each.after.id not in (each.before.id, *renamed.values())}
    changes: list[RowChange] = [project.row(now_ms) for project in sorted(arrivals)]
    changes += _project_changes(database, relocation, renamed, placements)
    for each in placements:
        changes += sql.updates(each.layout.sessions, each.row, ["id"], each.columns())
        # Otherwise the old paths must stay: OpenCode's undo deletes a listed file that its snapshot lacks.
        if each.takes_snapshots:
            changes += _changed_file_updates(database, each, relocation)
    return changes


def _renamed_projects(database: Database, placements: list[Placement]) -> dict[str, str]:
    """Outside git, a 2.x project's id is made from its path. Its row goes along, if all its conversations do."""
    moving = {each.id for each in placements}
    staying = {row["project_id"] for _, row in schema.sessions(database) if row["id"] not in moving}
    existing = {row["id"] for row in sqlite.select(database, "project", only=("id",))}
    return {
        each.before.id: each.after.id
        for each in placements
        if each.layout is V2
        and not (each.before.is_git or each.after.is_git)
        and each.before.id not in (GLOBAL, *staying)
        and each.after.id not in existing
    }


def _project_changes(
    database: Database, relocation: Relocation, renamed: dict[str, str], placements: list[Placement]
) -> Iterator[RowChange]:
    new_roots = {each.after.id: each.after.root for each in placements}
    bound_to_path = set()
    for row in sqlite.select(database, "project", only=("id", "worktree", "sandboxes", "vcs")):
        sandboxes = _rewritten(text_at(row, "sandboxes"), {"*": only_text(relocation.apply)})
        if row["id"] in renamed:
            new_id = renamed[row["id"]]
            new = {"id": new_id, "worktree": as_in_columns(new_roots[new_id]), "sandboxes": sandboxes}
            yield from sql.updates("project", row, ["id"], new)
        elif row["id"] != GLOBAL and row.get("vcs"):
            new = {"worktree": relocation.apply(text_at(row, "worktree")), "sandboxes": sandboxes}
            yield from sql.updates("project", row, ["id"], new)
        elif row["id"] != GLOBAL:
            bound_to_path.add(row["id"])
    for table, (column, unique) in _PROJECT_TABLES.items():
        if {"project_id", column, *unique} <= set(sqlite.columns(database, table)):
            rows = [row for row in sqlite.select(database, table) if row["project_id"] not in bound_to_path]
            yield from _owned_row_changes(table, rows, relocation, renamed)


def _owned_row_changes(
    table: str, rows: list[Row], relocation: Relocation, renamed: dict[str, str]
) -> Iterator[RowChange]:
    column, unique = _PROJECT_TABLES[table]
    taken = {tuple(row[name] for name in unique) for row in rows}
    for row in rows:
        new = {"project_id": renamed.get(row["project_id"], row["project_id"])}
        new[column] = row[column] and relocation.apply(text_at(row[column]))
        was, becomes = (tuple(each[name] for name in unique) for each in (row, row | new))
        if becomes != was and becomes in taken:  # The agent has run in the new folder already.
            yield sql.deletion(table, row, unique)
        else:
            taken.add(becomes)
            yield from sql.updates(table, row, unique, new)


def _changed_file_updates(database: Database, each: Placement, relocation: Relocation) -> Iterator[RowChange]:
    table, field = _CHANGED_FILES[each.layout]
    rules = {field: only_text(relocation.apply)}
    lists_files = """session_id = ? AND instr(data, '"files"')"""
    for row in sqlite.select(database, table, lists_files, each.id, only=("id", "data")):
        yield from sql.updates(table, row, ["id"], {"data": _rewritten(text_at(row, "data"), rules)})


def _rewritten(document: str, rules: Rules) -> str:
    return FieldRewriter(rules).rewrite(document.encode()).decode(errors="replace")


class _Copier:
    """Makes the rows of copies: everything under new ids, with the references between them renewed."""

    def __init__(self, env: Environment, database: Database, placements: list[Placement]) -> None:
        self._database = database
        self._placements = placements
        self._ids = Ids(env)
        self._now_ms = env.now_ms()
        self.new_ids = {each.id: self._ids.session() for each in placements}
        """Old id to new. An upgraded conversation's two copies keep sharing theirs."""
        self.titles: dict[str, str] = {}

    def copies(self, root: str) -> list[Touched]:
        workspaces = {each.id: each.directory for each in self._placements}
        return [
            Touched(agent=store.NAME, root=root, id=self.new_ids[old], workspace=place, is_new=True, copy_of=old)
            for old, place in workspaces.items()
        ]

    def rows(self, relocation: Relocation | None) -> list[RowChange]:
        """With a relocation, undo history that goes along is pointed at the new folder."""
        arrivals = {each.after.id: each.after for each in self._placements}
        rows: list[RowChange] = [project.row(self._now_ms) for project in arrivals.values()]
        for each in self._placements:
            owned = [(table, self._owned_rows(each, table)) for table in _OWNED_TABLES[each.layout]]
            self._renew_ids(owned)
            rows.append(self._inserted(each.layout.sessions, self._session(each)))
            for table, found in owned:
                rows += (self._inserted(table, row) for row in self._with_new_data(each, found, relocation))
        return rows

    def _owned_rows(self, each: Placement, table: str) -> list[Row]:
        columns = sqlite.columns(self._database, table)
        owner = "session_id" if "session_id" in columns else "aggregate_id"
        order = {each.layout.messages: each.layout.order, "part": "id"}.get(table, "rowid")
        return sqlite.select(self._database, table, f"{owner} = ? ORDER BY {order}", each.id) if columns else []

    def _renew_ids(self, owned: list[tuple[str, list[Row]]]) -> None:
        for table, found in owned:
            new_id = self._ids.part if table == "part" else self._ids.message
            for row in found:
                if "id" in row and row["id"] not in self.new_ids:
                    self.new_ids[row["id"]] = new_id()

    def _session(self, each: Placement) -> Row:
        (row,) = sqlite.select(self._database, each.layout.sessions, "id = ?", each.id)
        new: Row = dict.fromkeys(_CLEARED_COLUMNS) | each.columns()
        new["title"] = self.titles.get(each.id, row["title"])
        if row.get("revert"):
            renewed = only_text(self._renewed)
            new["revert"] = _rewritten(text_at(row, "revert"), {"messageID": renewed, "partID": renewed})
        # With its original's lineage, its turns keep their identities.
        origin = Origin(self.new_ids[each.id], session_of(row).lineage, f"{store.NAME}:{each.id}")
        metadata = table_at(ANY.decode_or(text_at(row, "metadata"))) | {provenance.KEY: origin}
        # Early releases have no `metadata`, but `version` is free text.
        new["metadata" if "metadata" in row else "version"] = records.encode(metadata)
        return {name: new.get(name, value) for name, value in row.items()}

    def _with_new_data(self, each: Placement, found: list[Row], relocation: Relocation | None) -> Iterator[Row]:
        rules: dict[str, Any] = dict.fromkeys(_ID_FIELDS, only_text(self._renewed))
        if each.takes_snapshots and relocation:
            rules[_CHANGED_FILES[each.layout][1]] = only_text(relocation.apply)
        for row in found if each.takes_snapshots else filter(None, map(without_undo, found)):
            yield row | {"data": _rewritten(text_at(row, "data"), rules)} if "data" in row else row

    def _inserted(self, table: str, row: Row) -> InsertRow:
        row = row | {name: self._renewed(row[name]) for name in _ID_COLUMNS if name in row}
        return InsertRow(table, *sql.split(row, sql.key_columns(self._database, table)), watched=())

    def _renewed(self, old_id: str) -> str:
        return self.new_ids.get(old_id, old_id)


def without_undo(row: Row) -> Row | None:
    """For where its snapshots are not. Undoing a `patch` part without them would delete its files, so it goes."""
    data = text_at(row, "data")
    if '"patch"' in data and (part := records.PART.decode_or(data)) and part.type == "patch":
        return None
    emptied = {"snapshot": lambda snapshot: {} if isinstance(snapshot, dict) else snapshot}
    return row | {"data": _rewritten(data, emptied)} if '"snapshot"' in data else row
