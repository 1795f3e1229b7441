"""Renaming a workspace, and copying or deleting one conversation."""

from __future__ import annotations

import os

from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.agents.workbuddy import belongings, layout, memory, read, selection, store
from sessionferry.agents.workbuddy.editions import EDITIONS, edition_of
from sessionferry.agents.workbuddy.encode import title_record
from sessionferry.agents.workbuddy.pointers import Journey
from sessionferry.agents.workbuddy.registration import Registry, registry_of
from sessionferry.agents.workbuddy.renaming import RootRename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.paths import Relocation
from sessionferry.storage import files
from sessionferry.storage.jsonl import encode_lines
from sessionferry.storage.sqlite import Row


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return layout.project_folder(root, workspace)


def plan_rename(env: Environment, rename: Rename) -> Changes:
    changes = Changes()
    for root in store.roots(env):
        in_root = _rename_in(env, root, rename)
        if in_root.touched:
            in_root.next_steps += _next_steps(env, root, rename.relocation.new)
        changes.extend(in_root)
    return changes


def knows_workspace(env: Environment, root: str, workspace: str) -> bool:
    """Whether renaming it would change anything under this root."""
    trial = Rename(relocation=Relocation(workspace, f"{workspace}~"), folder_now=workspace)
    try:
        return bool(_rename_in(env, root, trial).touched)
    except SessionsError:
        return True


def _rename_in(env: Environment, root: str, rename: Rename) -> Changes:
    try:
        with registry_of(root) as registry:
            return RootRename(env, root, rename, registry).plan()
    except SessionsError as error:
        # A broken database stands in the way only of a folder that has history here.
        if error.code is not Code.UNREADABLE or RootRename(env, root, rename, None).plan().touched:
            raise
        return Changes(warnings=[error.message])


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    source, workspace, new_id = migration.source, migration.workspace, migration.id_seed
    _check_movable(env, source)
    conversation = _filed(source)
    journey = Journey(conversation, layout.transcript_path(source.root, workspace, new_id), new_id, workspace, None)
    title = encode_lines([title_record(env, new_id, workspace, migration.title)] if migration.title else [])
    changes = Changes(
        touched=[Touched(agent=store.NAME, root=source.root, id=new_id, workspace=workspace, is_new=True)],
        summary=[f"{edition_of(env, source.root).label}: copy the conversation to {workspace}"],
        next_steps=_next_steps(env, source.root, workspace),
    )
    with registry_of(source.root) as registry:
        _check_free(source.root, new_id, registry)
        if migration.copy_memory and (notes := _memory_steps(journey)):
            changes.steps += notes
            changes.summary.append(f"Merge the workspace's memory into that of {workspace}")
        changes.steps += belongings.copied(source.root, journey, {conversation.id: journey}, title)
        if registry:
            _register_copy(registry, migration)
            changes.steps += registry.steps()
    return Migrated(id=new_id, path=journey.path, changes=changes)


def plan_deletion(env: Environment, source: Source) -> Changes:
    _check_movable(env, source)
    changes = Changes(
        touched=[Touched(agent=store.NAME, root=source.root, id=source.id, workspace=_filed(source).workspace)],
        summary=[f"{edition_of(env, source.root).label}: delete the conversation {source.id}"],
    )
    with registry_of(source.root) as registry:
        if registry:
            registry.check_schema()
            registry.delete_session(source.id)
            changes.deletions += registry.steps()
    changes.deletions += belongings.removed(source.root, source.id, source.path)
    return changes


def _filed(source: Source) -> selection.Filed:
    return selection.filed(source.path, read.open(source).info.workspace)


def _check_movable(env: Environment, source: Source) -> None:
    if parent_id := layout.parent_id(source.path):
        hint = f"Name the conversation that started it: {parent_id}"
        raise SessionsError(Code.UNSUPPORTED, "A subagent moves only with its conversation.", hint)
    if source.root not in store.roots(env):
        hint = "Bring it in with `sessions open FILE --to workbuddy --cwd FOLDER`."
        raise SessionsError(Code.UNSUPPORTED, f"{source.path} is not in a WorkBuddy store.", hint)


def _check_free(root: str, session_id: str, registry: Registry | None) -> None:
    projects = files.entries(os.path.join(root, "projects"))
    is_filed = any(os.path.lexists(os.path.join(project.path, session_id + store.SUFFIX)) for project in projects)
    if is_filed or belongings.by_id(root, session_id) or (registry and registry.session(session_id)):
        raise SessionsError(Code.EXISTS, f"The id {session_id} is taken.", "Give another --session-id, or none.")


def _memory_steps(journey: Journey) -> list[Step]:
    """The engine keeps memory in the history folder, and the app its daily notes in the workspace."""
    pairs = [(os.path.dirname(journey.source.path), os.path.dirname(journey.path))]
    if old := journey.source.workspace:
        pairs += [(os.path.join(old, item.folder), os.path.join(journey.workspace, item.folder)) for item in EDITIONS]
    return [step for pair in pairs for step in memory.merged(*(os.path.join(folder, "memory") for folder in pair))]


def _register_copy(registry: Registry, migration: Migration) -> None:
    values: Row = {"is_playground": 0, "status": "completed"}
    if migration.title:
        values |= {"title": migration.title, "custom_title": migration.title}
    if row := registry.session(migration.source.id):
        registry.clone_session(row, migration.id_seed, registry.spelled(migration.workspace), values)
    else:
        info = read.open(migration.source).info
        known = {"title": info.title, "created_at": info.created_ms, "updated_at": info.updated_ms}
        registry.add_session(migration.id_seed, migration.workspace, known | values)


def _next_steps(env: Environment, root: str, workspace: str) -> list[str]:
    edition = edition_of(env, root)
    if not edition.is_app:
        return []
    return [
        f"Quit {edition.label} fully (from the tray too) and open it again. Before you delete anything by hand, "
        f"check that {workspace} is in the sidebar, and that its tasks open and have their files."
    ]
