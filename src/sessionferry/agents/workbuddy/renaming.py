"""Planning a workspace's rename in one root."""

from __future__ import annotations

import os

from sessionferry import paths
from sessionferry.agents.moving import Rename
from sessionferry.agents.workbuddy import belongings, layout, memory, retention, selection, settings
from sessionferry.agents.workbuddy.database import is_deleted
from sessionferry.agents.workbuddy.editions import edition_of
from sessionferry.agents.workbuddy.pointers import Journey
from sessionferry.agents.workbuddy.registration import Registry
from sessionferry.agents.workbuddy.selection import Filed
from sessionferry.agents.workbuddy.store import NAME
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import MovePath, RemoveEmptyFolder, RemovePath, UpdateRow
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import files, sqlite
from sessionferry.storage.sqlite import Row


class RootRename:
    def __init__(self, env: Environment, root: str, rename: Rename, registry: Registry | None) -> None:
        self._env = env
        self._root = root
        self._rename = rename
        self._relocation = rename.relocation
        self._registry = registry
        self._label = edition_of(env, root).label
        self._changes = Changes()
        self._changed_ids: set[str | None] = set()
        self._rows = _session_rows(registry)
        listed = {session_id: row["cwd"] for session_id, row in self._rows.items()}
        # The new place too: someone may have renamed the history folder by hand, and nothing else.
        folders = selection.history_folders(root, [self._relocation.old, self._relocation.new])
        self._folders = {folder: list(selection.conversations_in(folder, listed)) for folder in folders}
        self._journeys = {
            conversation.path: self._journey(conversation, workspace)
            for folder, conversations in self._folders.items()
            for conversation in conversations
            if (workspace := self._affected_workspace(folder, conversation))
        }

    def plan(self) -> Changes:
        self._plan_conversations()
        for folder in self._folders:
            self._plan_history_folder(folder)
        if self._registry:
            self._plan_rows(self._registry)
        if not self._rename.keep_source:
            self._changes.steps += settings.moved_files(self._root, self._relocation)
        if not self._changes.steps and not self._changes.deletions:
            return Changes()
        self._describe()
        return self._changes

    def _affected_workspace(self, folder: str, conversation: Filed) -> str | None:
        if conversation.id in self._rename.leave:
            return None
        if self._rename.keep_source and is_deleted(self._rows.get(conversation.id, {})):
            return None
        # An empty transcript records nothing, and goes where the rest of its folder goes.
        known = [other.workspace for other in self._folders[folder] if other.workspace]
        candidates = [conversation.workspace] if conversation.workspace else known or self._sole_owner(folder)
        return candidates[0] if candidates and all(map(self._relocation.covers, candidates)) else None

    def _sole_owner(self, folder: str) -> list[str]:
        old = self._relocation.old
        return [old] if folder == layout.project_folder(self._root, old) else []

    def _journey(self, conversation: Filed, workspace: str) -> Journey:
        new_workspace = self._relocation.apply(workspace)
        new_id = self._env.new_uuid() if self._rename.keep_source else conversation.id
        folder = self._folder_for(new_workspace, os.path.dirname(conversation.path))
        return Journey(conversation, os.path.join(folder, f"{new_id}.jsonl"), new_id, new_workspace, self._relocation)

    def _folder_for(self, workspace: str, current: str) -> str:
        """Where the file system ignores case, a rename that changes only case leaves the folder as it is."""
        folder = layout.project_folder(self._root, workspace)
        return current if os.path.isdir(folder) and os.path.samefile(folder, current) else folder

    def _plan_conversations(self) -> None:
        companions = {journey.source.id: journey for journey in self._journeys.values()}
        if len({journey.path for journey in self._journeys.values()}) < len(self._journeys):
            hint = f"Look for two transcripts of the same name in {self._root}, and move one out of the store."
            raise SessionsError(Code.COLLISION, f"A {self._label} conversation is stored twice.", hint)
        is_copy = self._rename.keep_source
        for journey in self._journeys.values():
            if steps := (belongings.copied if is_copy else belongings.moved)(self._root, journey, companions):
                self._changes.steps += steps
                self._touch(journey.id, journey.workspace if is_copy else journey.source.workspace)

    def _touch(self, session_id: str | None, workspace: str) -> None:
        touched = Touched(
            agent=NAME, root=self._root, id=session_id, workspace=workspace, is_new=self._rename.keep_source
        )
        self._changes.touched.append(touched)
        self._changed_ids.add(session_id)

    def _targets(self, folder: str) -> list[str]:
        """The history folders that this one's conversations go to."""
        journeys = [self._journeys[item.path] for item in self._folders[folder] if item.path in self._journeys]
        targets = [os.path.dirname(journey.path) for journey in journeys]
        if not self._folders[folder] and self._sole_owner(folder):
            targets.append(self._folder_for(self._relocation.new, folder))
        return [target for target in dict.fromkeys(targets) if target != folder]

    def _plan_history_folder(self, folder: str) -> None:
        """What belongs to no conversation: the engine's memory, above all."""
        if not (targets := self._targets(folder)):
            return
        self._warn_of_sharing(folder, targets)
        is_vacated = not self._rename.keep_source and all(item.path in self._journeys for item in self._folders[folder])
        for path in self._unowned(folder):
            first, *others = places = [os.path.join(target, os.path.basename(path)) for target in targets]
            if is_vacated and not others and not os.path.lexists(first):
                self._changes.steps.append(MovePath(path, first))
            elif os.path.basename(path) == "memory":
                for place in places:
                    self._merge_memory(path, place)
                self._changes.deletions += [RemovePath(path)] * is_vacated
        self._changes.deletions += [RemoveEmptyFolder(folder)] * is_vacated

    def _unowned(self, folder: str) -> list[str]:
        owned = {path for item in self._folders[folder] for path in (item.path, *belongings.beside(item.path))}
        return sorted(entry.path for entry in files.entries(folder) if entry.path not in owned)

    def _merge_memory(self, source: str, target: str) -> None:
        folder = os.path.dirname(target)
        if os.path.exists(target) and folder in self._folders and self._targets(folder):
            hint = "Choose another name, or rename in two steps by way of one."
            raise SessionsError(Code.COLLISION, f"{target} would hold the memory of two moving workspaces.", hint)
        self._changes.steps += memory.merged(source, target)

    def _warn_of_sharing(self, folder: str, targets: list[str]) -> None:
        for shared in (folder, *targets):
            others = {
                item.workspace
                for item in self._folders.get(shared, [])
                if item.workspace and not any(paths.is_within(item.workspace, end) for end in self._ends)
            }
            self._changes.warnings += [
                f"{self._label} keeps {other} in the same history folder ({os.path.basename(shared)}). "
                "Its conversations stay where they are; the memory there is common to both."
                for other in sorted(others)
            ]

    @property
    def _ends(self) -> tuple[str, str]:
        return self._relocation.old, self._relocation.new

    def _plan_rows(self, registry: Registry) -> None:
        left = [row["cwd"] for session_id, row in self._rows.items() if session_id in self._rename.leave]
        settings.move_rows(registry, self._rename, left)
        journeys = {journey.source.id: journey for journey in self._journeys.values()}
        for session_id, row in self._rows.items():
            journey = journeys.get(session_id)
            workspace = self._row_workspace(row["cwd"], journey)
            if not self._rename.keep_source:
                if workspace != row["cwd"] and session_id not in self._rename.leave:
                    self._move_row(registry, row, workspace)
            elif journey and (whole := registry.session(session_id)):
                registry.clone_session(whole, journey.id, workspace, {})
        if self._journeys:
            registry.check_schema()
        self._changes.steps += registry.steps()

    def _row_workspace(self, listed: str, journey: Journey | None) -> str:
        """A row can name the folder by way of a link, where the transcript has its real path."""
        if journey and listed and not self._relocation.covers(listed):
            return paths.spelled_like(journey.workspace, listed)
        return self._relocation.apply(listed)

    def _move_row(self, registry: Registry, row: Row, workspace: str) -> None:
        registry.changes.append(UpdateRow("sessions", {"id": row["id"]}, {"cwd": row["cwd"]}, {"cwd": workspace}))
        if row["id"] not in self._changed_ids:
            self._touch(row["id"], row["cwd"])
        if not is_deleted(row) and not row.get("is_playground"):
            registry.add_workspace(workspace, self._env.now_ms())

    def _describe(self) -> None:
        count, is_copy = len(self._changes.touched), self._rename.keep_source
        what = f"{count} conversation{'s' * (count != 1)} and the" if count else "the"
        self._changes.summary.append(f"{self._label}: {'copy' if is_copy else 'move'} {what} workspace's settings")
        self._touch(None, self._relocation.new if is_copy else self._relocation.old)
        if not is_copy and (warning := retention.expiry_warning(self._env, self._root, self._journeys)):
            self._changes.warnings.append(f"{warning} {retention.remedy(self._root)}")


def _session_rows(registry: Registry | None) -> dict[str, Row]:
    if not registry or not registry.has("sessions", "id", "cwd"):
        return {}
    wanted = [name for name in ("id", "cwd", "deleted_at", "is_playground") if registry.has("sessions", name)]
    query = f"SELECT {', '.join(wanted)} FROM sessions WHERE typeof(cwd) = 'text'"
    return {row["id"]: row for row in sqlite.rows(registry.database, query)}
