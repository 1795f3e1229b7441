"""Planning renames and migrations in Codex's store. Rollouts stay where they are: no path names their folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from uuid import NAMESPACE_URL, uuid5

from msgspec import Struct

from sessionferry.agents.codex import config, database, desktop, store
from sessionferry.agents.codex.parts import Threads, threads_around
from sessionferry.agents.codex.rewriting import Rewriter
from sessionferry.agents.kit import sql
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import CopyFile, InsertRow, PatchFile, RowChange, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import notice
from sessionferry.paths import Relocation, is_within
from sessionferry.storage import sqlite

_NOT_COPIED = ("project_id", "is_pinned", "thread_section_id", "section_position", "section_entered_at_ms")
"""The source's place in the app's sidebar."""
_TIME_IN_UUID = len("01234567-89ab")


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes, relocation = Changes(), rename.relocation
    for root in store.roots(env):
        threads = Threads(env, root)
        selected = [id for id in threads.within(relocation.old) if id not in rename.leave]
        if selected:
            changes.extend((_copy_threads if rename.keep_source else _move_threads)(env, threads, selected, relocation))
        changes.extend(_follow_in_settings(root, rename))
        if not rename.keep_source:
            changes.extend(_follow_in_projects(env, root, rename))
            if selected or any(relocation.covers(threads.row(id).rollout_path) for id in threads.left_behind()):
                changes.extend(register_rollouts_here(env, threads))
        changes.warnings += threads.warnings
    return changes if changes.steps else Changes()


def _move_threads(env: Environment, threads: Threads, selected: list[str], relocation: Relocation) -> Changes:
    own = [file for thread_id in selected for file in threads.files[thread_id]]
    dependents = threads.dependents(set(selected))
    rewriter = Rewriter(threads)
    rewriter.rewrite({file.id: None for file in dependents} | {file.id: relocation for file in own})

    def rows(opened: sqlite.Database, _: str) -> Iterator[RowChange]:
        for row in sql.rows_with(opened, "threads", "id", selected):
            yield from sql.updates("threads", row, ["id"], rewriter.thread_columns(row, relocation))

    steps: list[Step] = []
    for id, done in rewriter.done.items():
        if done.patches:
            steps.append(PatchFile(threads.rollouts[id].path, done.patches))
            if id in threads.headers:
                database.require_known_format(threads.rollouts[id].path, threads.headers[id])
    steps += rewriter.move_screen_cache(env) + database.change_state(env, threads.root, rows)
    if not steps:
        return Changes()
    # A live fork reads its base by offset, so it is in the way even if its own file stays as it is.
    forks = sorted({file.thread_id for file in dependents})
    changes = Changes(
        steps=steps,
        touched=[threads.touched(id) for id in selected + forks],
        locks=[store.lock_path(threads.root, id) for id in selected + forks],
        summary=[notice("codex_move", "Codex: move {count:conversation}", count=len(selected))],
    )
    if forks:
        changes.summary.append(
            notice("codex_keep_forks", "Codex: keep {count:fork} in other folders attached", count=len(forks))
        )
    return changes


def register_rollouts_here(env: Environment, threads: Threads) -> Changes:
    """After the home was moved or copied, Codex would find no rollout, or go on with the one in the old home.

    That holds for every thread alike, whichever folder it works in.
    """

    def rows(opened: sqlite.Database, _: str) -> Iterator[RowChange]:
        for row in sqlite.select(opened, "threads", only=("id", "rollout_path")):
            if own := threads.files.get(row["id"]):
                live = store.live_rollout(own, registered := str(row["rollout_path"]))
                if database.is_left_behind(registered, live.path):
                    yield from sql.updates("threads", row, ["id"], {"rollout_path": live.path.removesuffix(".zst")})

    if not (steps := database.change_state(env, threads.root, rows)):
        return Changes()
    summary = notice(
        "codex_register_here",
        "Codex: look for its conversations in {root}, not where its home was before",
        root=threads.root,
    )
    return Changes(steps=steps, summary=[summary])


def _follow_in_settings(root: str, rename: Rename) -> Changes:
    if not (steps := [step for path in config.settings_files(root) for step in config.plan_rename(path, rename)]):
        return Changes()
    if rename.keep_source:
        return Changes(
            steps=steps, summary=[notice("codex_copy_settings", "Codex: copy the folder's trust and settings")]
        )
    return Changes(steps=steps, summary=[notice("codex_move_settings", "Codex: move the folder's trust and settings")])


def _follow_in_projects(env: Environment, root: str, rename: Rename) -> Changes:
    changes = desktop.plan_rename(root, rename)
    if changes.steps:
        changes.touched.append(Touched(agent=store.AGENT, root=root, id=None, workspace=rename.relocation.old))
        changes.next_steps.append(
            notice("codex_check_app", "Open the Codex app and check that the project shows its threads.")
        )

    def rows(opened: sqlite.Database, _: str = "") -> Iterator[RowChange]:
        key = sql.key_columns(opened, "project_roots")
        for row in sqlite.select(opened, "project_roots") if key else ():
            if isinstance(row.get("path"), str):
                yield from sql.updates("project_roots", row, key, {"path": rename.relocation.apply(row["path"])})

    is_project = False
    for path in store.databases(env, root):
        # A damaged database is refused where the folder has threads, and is no obstacle where it has none.
        with suppress(SessionsError), sqlite.reading(path) as opened:
            is_project |= any(rows(opened))
    if is_project:
        changes.steps += database.change_state(env, root, rows)
    if changes.steps:
        changes.summary.append(
            notice("codex_move_projects", "Codex: point its projects and automations at the new folder")
        )
    return changes


def _copy_threads(env: Environment, threads: Threads, selected: list[str], relocation: Relocation) -> Changes:
    seed = env.new_uuid()
    copies = {
        id: _Copy(_derived_id(seed, id), relocation, threads.name(id), store.is_archived(threads.live(id).path))
        for id in selected
        if relocation.covers(threads.workspace(id))
    }
    if not copies:
        return Changes()
    changes = _Copier(env, threads, copies).plan()
    changes.summary.append(notice("codex_copy", "Codex: copy {count:conversation}", count=len(copies)))
    return changes


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, folder = migration.source, migration.workspace
    threads = threads_around(env, source)
    relocation = Relocation(threads.open(source.id).info.workspace, folder)
    copies = {
        id: _Copy(_derived_id(migration.id_seed, id), relocation, threads.name(id))
        for id in threads.with_subagents(source.id)
    }
    copies[source.id] = _Copy(migration.id_seed, relocation, migration.title or threads.name(source.id))
    copier = _Copier(env, threads, copies)
    changes = copier.plan()
    if subagents := len(copies) - 1:
        summary = notice(
            "codex_migrate_family",
            "Codex: copy the conversation and {count:subagent} to {folder}",
            count=subagents,
            folder=folder,
        )
    else:
        summary = notice("codex_migrate", "Codex: copy the conversation to {folder}", folder=folder)
    changes.summary.append(summary)
    if migration.copy_memory:
        changes.warnings.append(
            notice("codex_one_memory", "Codex keeps one memory for all folders, so there is none to copy.")
        )
    return Migrated(id=migration.id_seed, path=copier.path(threads.live(source.id)), changes=changes)


class _Copy(Struct):
    id: str
    relocation: Relocation
    name: str
    is_archived: bool = False


def _derived_id(seed: str, old_id: str) -> str:
    return str(uuid5(NAMESPACE_URL, f"{seed}/{old_id}"))


class _Copier:
    """A copy takes all of its thread's files. Its base stays another thread's, or becomes that thread's copy."""

    def __init__(self, env: Environment, threads: Threads, copies: dict[str, _Copy]) -> None:
        self._env = env
        self._threads = threads
        self._copies = copies
        self._rollouts = [file for thread_id in copies for file in threads.files[thread_id]]
        self._new_ids = {thread_id: copy.id for thread_id, copy in copies.items()}
        for file in self._rollouts:
            # With its time, which decides between a thread's files when no row does.
            suffix = _derived_id(copies[file.thread_id].id, file.id)[_TIME_IN_UUID:]
            self._new_ids.setdefault(file.id, file.id[:_TIME_IN_UUID] + suffix)
        self._rewriter = Rewriter(threads, self._new_ids)

    def path(self, file: store.Rollout) -> str:
        copy = self._copies[file.thread_id]
        return store.rollout_path(self._threads.root, file.started, copy.id, self._new_ids[file.id], copy.is_archived)

    def plan(self) -> Changes:
        env, threads, copies = self._env, self._threads, self._copies
        if taken := [id for id in self._new_ids.values() if threads.is_taken(id)]:
            raise failure(
                Code.EXISTS, "codex_id_taken", "Codex has a thread {id} already.", "Choose another id.", id=taken[0]
            )
        for live in map(threads.live, copies):
            database.require_known_format(live.path, threads.headers.get(live.id))
        self._rewriter.rewrite({file.id: copies[file.thread_id].relocation for file in self._rollouts})
        steps: list[Step] = [
            CopyFile(threads.rollouts[id].path, self.path(threads.rollouts[id]), done.patches, done.size)
            for id, done in self._rewriter.done.items()
        ]
        steps += self._rewriter.copy_screen_cache(env)
        steps += database.change_state(env, threads.root, self._rows)
        steps += database.index_name(env, threads.root, {copy.id: copy.name for copy in copies.values()})
        touched = [
            Touched(
                agent=store.AGENT, root=threads.root, id=copy.id, workspace=copy.relocation.new, is_new=True, copy_of=id
            )
            for id, copy in copies.items()
        ]
        return Changes(steps=steps, touched=touched)

    def _rows(self, opened: sqlite.Database, path: str) -> Iterator[RowChange]:
        for thread_id in self._copies:
            yield database.insert_thread(opened, path, self._thread_row(opened, thread_id))
        for table, column in (("thread_spawn_edges", "child_thread_id"), ("thread_dynamic_tools", "thread_id")):
            for row in sql.rows_with(opened, table, column, self._copies):
                ids = {name: self._new_ids.get(id, id) for name, id in row.items() if name.endswith("thread_id")}
                yield InsertRow(table, *sql.split(row | ids, sql.key_columns(opened, table)), watched=())

    def _thread_row(self, opened: sqlite.Database, thread_id: str) -> sqlite.Row:
        copy = self._copies[thread_id]
        row = next(sql.rows_with(opened, "threads", "id", [thread_id]), None)
        row = row or self._threads.row_from_rollout(thread_id) | {"archived": int(copy.is_archived)}
        row = {name: value for name, value in row.items() if name not in _NOT_COPIED}
        row |= self._rewriter.thread_columns(row, copy.relocation)
        row |= {"id": copy.id, "rollout_path": self.path(self._threads.live(thread_id)), "name": copy.name or None}
        if not is_within(str(row["cwd"]), copy.relocation.new):  # The row was behind its rollout.
            row["cwd"] = copy.relocation.apply(self._threads.open(thread_id).info.workspace)
        if parent := row.get("attached_thread_parent_id"):
            row["attached_thread_parent_id"] = self._new_ids.get(parent, parent)
        return row if copy.is_archived else row | {"archived": 0, "archived_at": None}
