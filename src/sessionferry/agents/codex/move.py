"""Planning renames, migrations and deletions in Codex's store. Rollouts stay where they are: no path names them."""

from __future__ import annotations

import os
from contextlib import suppress

from sessionferry import paths
from sessionferry.agents.codex import config, database, desktop, layout, store
from sessionferry.agents.codex.copying import Copier, Copy, derived_id
from sessionferry.agents.codex.parts import Threads
from sessionferry.agents.codex.rewriting import Rewriter, change_screen_cache
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import DeleteRow, EditSharedFile, PatchFile, RemovePath, RenameKey, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.paths import Relocation
from sessionferry.storage import sqlite


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    for root in store.roots(env):
        inventory = Threads(env, root)
        selected = [id for id in inventory.within(rename.relocation.old) if id not in rename.leave]
        if selected:
            changes.extend((_copy_threads if rename.keep_source else _move_threads)(env, inventory, selected, rename))
        changes.extend(_move_settings(env, root, rename))
        if changes.steps:
            changes.warnings += inventory.warnings
    return changes


def _move_threads(env: Environment, inventory: Threads, selected: list[str], rename: Rename) -> Changes:
    own = [file for thread_id in selected for file in inventory.threads[thread_id]]
    dependents = inventory.dependents(set(selected))
    rewriter = Rewriter(inventory)
    rewriter.rewrite({file.id: None for file in dependents} | {file.id: rename.relocation for file in own})
    patched = {id: inventory.rollouts[id] for id, done in rewriter.done.items() if done.patches}
    steps: list[Step] = [PatchFile(file.path, rewriter.done[id].patches) for id, file in patched.items()]
    steps += rewriter.move_screen_cache(env)
    for path in database.writable_copies(env, inventory.root):
        with sqlite.reading(path) as opened:
            rows = list(database.rows_of(opened, "threads", "id", selected))
        wanted = (
            database.updates("threads", row, ["id"], rewriter.thread_columns(row, rename.relocation)) for row in rows
        )
        steps += database.transaction(path, [change for changes in wanted for change in changes])
    if not steps:
        return Changes()
    for id, file in patched.items():
        if header := inventory.headers.get(id):
            database.require_known_format(file.path, header)
    # A live fork reads its base by offset, so it is in the way even if its own file stays as it is.
    forks = sorted({file.thread_id for file in dependents})
    changes = _changing(inventory, selected + forks)
    changes.steps = steps
    changes.summary = [f"Codex: move {_count(len(selected), 'conversation')}"]
    if forks:
        changes.summary.append(f"Codex: keep {_count(len(forks), 'fork')} in other folders attached")
    return changes


def _copy_threads(env: Environment, inventory: Threads, selected: list[str], rename: Rename) -> Changes:
    seed = env.new_uuid()
    copies = {
        thread_id: Copy(
            id=derived_id(seed, thread_id),
            relocation=rename.relocation,
            name=inventory.name(thread_id),
            is_archived=layout.is_archived(inventory.live(thread_id).path),
        )
        for thread_id in selected
        if rename.relocation.covers(inventory.workspace(thread_id))
    }
    if not copies:
        return Changes()
    changes = Copier(env, inventory, copies).plan()
    changes.summary = [f"Codex: copy {_count(len(copies), 'conversation')}"]
    return changes


def _move_settings(env: Environment, root: str, rename: Rename) -> Changes:
    changes = Changes()
    if steps := _move_trust(root, rename):
        changes.steps += steps
        changes.summary.append(f"Codex: {'copy' if rename.keep_source else 'move'} the folder's trust")
    if rename.keep_source:
        return changes
    warnings: list[str] = []
    if steps := desktop.plan_rename(root, rename, warnings):
        changes.steps += steps
        changes.touched.append(Touched(agent=layout.AGENT, root=root, id=None, workspace=rename.relocation.old))
        changes.next_steps.append("Open the Codex app and check that the project shows its threads.")
    projects = _move_project_roots(env, root, rename.relocation)
    if steps or projects:
        changes.steps += projects
        changes.summary.append("Codex: point its projects at the new folder")
    changes.warnings += warnings if changes.steps else []
    return changes


def _move_trust(root: str, rename: Rename) -> list[Step]:
    path = os.path.join(root, layout.CONFIG)
    try:
        projects = config.table(config.read_toml(path), "projects")
    except SessionsError:
        with suppress(OSError), open(path, "rb") as file:
            if paths.folder_name(rename.relocation.old).encode(errors="replace") in file.read():
                raise
        return []
    moved = {old: rename.relocation.apply(old) for old in projects}
    edits = tuple(
        RenameKey(("projects",), old, new, rename.keep_source)
        for old, new in moved.items()
        if new not in projects or config.table(projects, old).keys() - config.table(projects, new).keys()
    )
    return [EditSharedFile(path, "toml", edits)] if edits else []


def _move_project_roots(env: Environment, root: str, relocation: Relocation) -> list[Step]:
    steps = []
    for path in layout.databases(env, root):
        changes: list[RowChange] = []
        # A damaged database is refused where the folder has threads, and is no obstacle where it has none.
        with suppress(SessionsError), sqlite.reading(path) as opened:
            key = database.key_columns(opened, "project_roots")
            for row in sqlite.rows(opened, "SELECT * FROM project_roots") if key else ():
                if isinstance(row.get("path"), str):
                    changes += database.updates("project_roots", row, key, {"path": relocation.apply(row["path"])})
        steps += database.transaction(path, changes)
    if steps:
        database.writable_copies(env, root)
    return steps


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source = migration.source
    inventory = _inventory_with(env, source)
    relocation = Relocation(inventory.recorded_workspace(source.id), migration.workspace)
    copies = {
        thread_id: Copy(
            id=derived_id(migration.id_seed, thread_id), relocation=relocation, name=inventory.name(thread_id)
        )
        for thread_id in inventory.with_subagents(source.id)
    }
    main = copies[source.id]
    main.id, main.name = migration.id_seed, migration.title or main.name
    copier = Copier(env, inventory, copies)
    changes = copier.plan()
    subagents = f" and {_count(len(copies) - 1, 'subagent')}" if len(copies) > 1 else ""
    changes.summary = [f"Codex: copy the conversation{subagents} to {migration.workspace}"]
    if migration.copy_memory:
        changes.warnings.append("Codex keeps one memory for all folders, so there is none to copy.")
    return Migrated(id=main.id, path=copier.path(inventory.live(source.id)), changes=changes)


def plan_deletion(env: Environment, source: Source) -> Changes:
    inventory = _inventory_with(env, source)
    family = inventory.with_subagents(source.id)
    if dependents := inventory.dependents(family):
        raise SessionsError(
            Code.HAS_DEPENDENTS,
            f"The Codex thread {dependents[0].thread_id} is a fork of {source.id} and reads its earlier turns from it.",
            "Leave out --delete-source, or delete the fork in Codex first.",
        )
    files = [file for thread_id in family for file in inventory.threads[thread_id]]

    def cached(opened: sqlite.Database, table: str, key: list[str]) -> list[RowChange]:
        rows = database.rows_of(opened, table, "thread_id", [file.id for file in files])
        return [DeleteRow(table, *database.split_row(row, key)) for row in rows]

    changes = _changing(inventory, family)
    for path in database.writable_copies(env, source.root):
        with sqlite.reading(path) as opened:
            changes.deletions += database.transaction(path, _registration(opened, family))
    changes.deletions += change_screen_cache(env, source.root, cached)
    both_forms = (path for file in files for path in (file.path, file.path + ".zst"))
    changes.deletions += [RemovePath(path) for path in both_forms if os.path.exists(path)]
    changes.summary = [f"Codex: delete the conversation {source.id}"]
    return changes


def _registration(opened: sqlite.Database, thread_ids: list[str]) -> list[RowChange]:
    """Every row about these threads, with their own last."""
    others = sorted(sqlite.tables(opened) - {"threads"})
    places = [(table, column) for table in others for column in ("thread_id", "child_thread_id")]
    return [
        DeleteRow(table, *database.split_row(row, database.key_columns(opened, table) or list(row)))
        for table, column in [*places, ("threads", "id")]
        for row in database.rows_of(opened, table, column, thread_ids)
    ]


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return None


def _inventory_with(env: Environment, source: Source) -> Threads:
    inventory = Threads(env, source.root)
    if not any(os.path.samefile(file.path, source.path) for file in inventory.threads.get(source.id, [])):
        hint = "Bring it in with `sessions open PATH --to codex --new --cwd FOLDER` instead."
        raise SessionsError(Code.UNSUPPORTED, f"{source.path} is not in Codex's store.", hint)
    return inventory


def _changing(inventory: Threads, thread_ids: list[str]) -> Changes:
    root = inventory.root
    return Changes(
        touched=[Touched(agent=layout.AGENT, root=root, id=id, workspace=inventory.workspace(id)) for id in thread_ids],
        locks=[layout.lock_path(root, id) for id in thread_ids],
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
