"""Planning moves, copies and deletions in Claude Code's store."""

from __future__ import annotations

import os

from sessionferry.agents.claude import copies, inventory, layout, memory, store
from sessionferry.agents.claude.inventory import Stored
from sessionferry.agents.claude.rename import Renaming
from sessionferry.agents.claude.rewriting import Rewriter
from sessionferry.agents.moving import Migrated, Migration, Rename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Source
from sessionferry.paths import Relocation
from sessionferry.storage.files import entries


def plan_rename(env: Environment, rename: Rename) -> Changes:
    return Renaming(env, store.default_root(env), rename).plan()


def plan_migration(env: Environment, migration: Migration) -> Migrated:
    original, root = _conversation(migration.source), migration.source.root
    new_id, workspace = migration.id_seed, migration.workspace
    _refuse_taken(root, new_id)
    folder = layout.project_folder(env, root, workspace)
    path = os.path.join(folder, new_id + store.SUFFIX)
    old_owner, new_owner = (
        layout.project_folder(env, root, memory.owner(place)) for place in (original.workspace or workspace, workspace)
    )
    name = os.path.basename
    entry_moves = {
        (name(original.folder), original.id): (name(folder), new_id),
        (name(old_owner), memory.FOLDER): (name(new_owner), memory.FOLDER),
    }
    rewriter = Rewriter(Relocation(original.workspace or workspace, workspace), entry_moves, {original.id: new_id})

    changes = _copy_memory(old_owner, new_owner) if migration.copy_memory else Changes()
    changes.steps += [
        copies.plan_subagent_copy(one, path, rewriter) for one in inventory.subagents_beside(original.path)
    ]
    changes.steps += copies.plan_copy(root, original, path, rewriter, workspace, migration.title)
    changes.touched.append(Touched(agent=store.NAME, root=root, id=new_id, workspace=workspace, is_new=True))
    changes.summary.append(f"Claude Code: copy the conversation to {path}")
    if original.is_headless:
        changes.warnings.append(f"Claude Code's picker hides headless conversations. Use: claude --resume {new_id}")
    return Migrated(id=new_id, path=path, changes=changes)


def plan_deletion(env: Environment, source: Source) -> Changes:
    stored = _conversation(source)
    paths = [
        stored.path,
        layout.side_folder(stored.path),
        *(subagent.path for subagent in inventory.subagents_beside(stored.path)),
    ]
    if _transcripts_named(source.root, source.id) == [stored.path]:  # A copy made by hand would share these.
        paths += [os.path.join(source.root, name, source.id) for name in copies.FOLDERS_BY_ID]
    return Changes(
        deletions=[RemovePath(path) for path in paths if os.path.lexists(path)],
        touched=[Touched(agent=store.NAME, root=source.root, id=source.id, workspace=stored.workspace)],
        summary=[f"Claude Code: delete {stored.path}"],
    )


def history_folder(env: Environment, root: str, workspace: str) -> str | None:
    return layout.project_folder(env, root, workspace)


def _conversation(source: Source) -> Stored:
    if source.id.startswith(store.SUBAGENT_PREFIX):
        raise SessionsError(
            Code.UNSUPPORTED,
            "A Claude Code subagent's conversation cannot be moved by itself.",
            "Move the conversation that started it, and it goes along.",
        )
    return inventory.look_at(source.path)


def _transcripts_named(root: str, session_id: str) -> list[str]:
    paths = (os.path.join(entry.path, session_id + store.SUFFIX) for entry in entries(os.path.join(root, "projects")))
    return [path for path in paths if os.path.lexists(path)]


def _refuse_taken(root: str, session_id: str) -> None:
    if taken := _transcripts_named(root, session_id):
        raise SessionsError(
            Code.EXISTS, f"Claude Code already has a conversation with this id: {taken[0]}", "Choose another id."
        )


def _copy_memory(old_folder: str, new_folder: str) -> Changes:
    source, target = os.path.join(old_folder, memory.FOLDER), os.path.join(new_folder, memory.FOLDER)
    if not os.path.isdir(source):
        return Changes(warnings=["Claude Code has no memory for the source workspace."])
    changes = memory.plan_transfer(source, target, keep_source=True)
    if changes.steps:
        changes.summary.append("Claude Code: copy the project memory")
    return changes
