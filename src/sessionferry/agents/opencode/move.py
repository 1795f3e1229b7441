"""Moving, copying and deleting conversations."""

from __future__ import annotations

import os
from collections.abc import Iterator

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.opencode import placement, relocating, schema, snapshots, store, writable
from sessionferry.agents.opencode.copying import Copier
from sessionferry.agents.opencode.documents import legacy_directory
from sessionferry.agents.opencode.ids import session_id_from
from sessionferry.agents.opencode.placement import Placement
from sessionferry.agents.opencode.schema import text
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import ChangeRows, DeleteRow, PatchFile, RemovePath, RowChange
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.storage import files, sqlite
from sessionferry.storage.fields import FieldRewriter, only_text
from sessionferry.storage.patches import Patches
from sessionferry.storage.sqlite import Database

_REFERENCES = """
    SELECT child.name, link."from", coalesce(link."to", 'id')
    FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND link."table" = ?
"""


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    placements: list[Placement] = []
    stored_ids: set[str] = set()
    for path in store.databases(env):
        try:
            with sqlite.reading(path) as database:
                stored_ids.update(row["id"] for _, row in placement.sessions(database))
                found = placement.for_rename(env, database, rename)
                changes.extend(_rename_rows(env, database, path, found, rename))
                placements += found
        except SessionsError as error:
            if error.code is not Code.UNREADABLE:
                raise
            changes.warnings.append(f"{error.message} Any OpenCode conversations in it stay with the old folder.")
    for before, after in sorted({(each.before, each.after) for each in placements if each.takes_snapshots}):
        changes.steps += snapshots.steps(store.data_folder(env), before, after, rename)
    changes.extend(_rename_legacy_files(env, rename, stored_ids))
    if count := len({each.id for each in changes.touched if each.id}):
        verb = "copy" if rename.keep_source else "move"
        changes.summary.append(f"OpenCode: {verb} {count} conversation{'s' * (count != 1)}")
    elif changes.steps:
        changes.summary.append("OpenCode: point its project at the new folder")
    return changes


def _rename_rows(
    env: Environment, database: Database, path: str, placements: list[Placement], rename: Rename
) -> Changes:
    if not schema.layouts(database):
        return Changes(
            warnings=[f"{path} has an unfamiliar layout and is left as it is."] * bool(sqlite.tables(database))
        )
    rows: list[RowChange]
    if rename.keep_source:
        copier = Copier(env, database, placements)
        rows, touched = list(copier.rows(rename.relocation)), _copies(path, placements, copier)
    else:
        rows = relocating.row_changes(database, placements, rename.relocation, env.now_ms())
        places = {None: rename.folder_now} | {each.id: text(each.row["directory"]) for each in placements}
        touched = [Touched(agent=store.NAME, root=path, id=name, workspace=place) for name, place in places.items()]
    if not rows:
        return Changes()
    writable.require_known_schema(database, path, schema.layouts(database))
    return Changes(steps=[ChangeRows(path, tuple(rows))], touched=touched)


def _copies(path: str, placements: list[Placement], copier: Copier) -> list[Touched]:
    places = {(copier.new_ids[each.id], each.id): each.directory for each in placements}
    return [
        Touched(agent=store.NAME, root=path, id=name, workspace=place, is_new=True, copy_of=old)
        for (name, old), place in places.items()
    ]


def _rename_legacy_files(env: Environment, rename: Rename, stored_ids: set[str]) -> Changes:
    changes, storage = Changes(), store.legacy_folder(env)
    rewriter = FieldRewriter({"directory": only_text(rename.relocation.apply)})
    for session_id, path in store.legacy_sessions(storage, DiscoveryCache()):
        directory = "" if session_id in stored_ids or session_id in rename.leave else legacy_directory(path)
        if rename.relocation.apply(directory) != directory:
            changes.steps.append(PatchFile(path, Patches.of(rewriter.patches(b"".join(files.blocks(path))))))
            changes.touched.append(Touched(agent=store.NAME, root=storage, id=session_id, workspace=directory))
    if rename.keep_source and changes.steps:
        return Changes(warnings=[f"OpenCode: conversations from before 1.2 are not copied ({len(changes.steps)})."])
    return changes


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, new_id = migration.source, session_id_from(migration.id_seed)
    _require_database(source)
    with sqlite.reading(source.path) as database:
        writable.require_known_schema(database, source.path, schema.layouts(database))
        if schema.session_rows(database, new_id):
            raise SessionsError(Code.EXISTS, f"OpenCode has a conversation {new_id} already.", "Choose another id.")
        placements = placement.for_migration(env, database, source.id, migration.workspace)
        if not any(each.id == source.id for each in placements):
            raise schema.missing_conversation(source.path, source.id)
        copier = Copier(env, database, placements)
        copier.new_ids[source.id] = new_id
        if migration.title:
            copier.titles[source.id] = migration.title
        rows = copier.rows(relocation=None)
    touched = _copies(source.path, placements, copier)
    subagents = f" and {len(touched) - 1} of its subagents" if len(touched) > 1 else ""
    summary = [f"OpenCode: copy the conversation{subagents} to {migration.workspace}"]
    changes = Changes(steps=[ChangeRows(source.path, tuple(rows))], touched=touched, summary=summary)
    if migration.copy_memory:
        changes.warnings.append("OpenCode keeps no memory of its own; take AGENTS.md along with `--files`.")
    return Migrated(id=new_id, path=source.path, changes=changes)


def plan_deletion(env: Environment, source: Source) -> Changes:
    _require_database(source)
    rows: dict[str, DeleteRow] = {}
    with sqlite.reading(source.path) as database:
        writable.require_known_schema(database, source.path, schema.layouts(database))
        members = placement.family(database, source.id)
        for layout, row in members:
            owners = [(layout.sessions, "id"), ("event_sequence", "aggregate_id")]
            for table, column in owners:
                if database.table_exists(None, table):
                    for deletion in _with_dependents(database, table, column, row["id"]):
                        rows.setdefault(f"{deletion.table} {deletion.key}", deletion)
    places = {row["id"]: text(row["directory"]) for _, row in members}
    changes = Changes(deletions=[ChangeRows(source.path, tuple(rows.values()))])
    # A file that the import left behind would bring the conversation back.
    legacy = store.legacy_sessions(store.legacy_folder(env), DiscoveryCache())
    changes.deletions += [RemovePath(path) for session_id, path in legacy if session_id in places]
    changes.touched = [
        Touched(agent=store.NAME, root=source.root, id=name, workspace=at) for name, at in places.items()
    ]
    changes.summary.append(f"OpenCode: delete the original, {source.id}")
    return changes


def _with_dependents(database: Database, table: str, column: str, value: object) -> Iterator[DeleteRow]:
    """The matching rows, each after all that would cascade from it, so that undo can put everything back."""
    if not (found := schema.select(database, table, f"{sqlite.quoted(column)} = ?", value)):
        return
    references, key = database.execute(_REFERENCES, (table,)).fetchall(), schema.primary_key(database, table)
    for row in found:
        for child, child_column, parent_column in references:
            if child != table:
                yield from _with_dependents(database, str(child), str(child_column), row[str(parent_column)])
        yield relocating.deletion(table, key or tuple(row), row)


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return None


def _require_database(source: Source) -> None:
    if not store.is_in_database(source):
        message = f"{os.path.basename(source.path)} is not in OpenCode's database, so it cannot be migrated."
        hint = "Make a copy that OpenCode can resume with `sessions open ID --to opencode --new --cwd DEST`."
        raise SessionsError(Code.UNSUPPORTED, message, hint)
