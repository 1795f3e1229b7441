"""Moving or copying all that Claude Code keeps for a folder and its subfolders."""

from __future__ import annotations

import os
from collections import defaultdict
from itertools import filterfalse, takewhile

from sessionferry.agents.claude import copies, inventory, layout, memory, retention, shared_files, store
from sessionferry.agents.claude.inventory import Stored, is_same_folder
from sessionferry.agents.claude.rewriting import LISTING_FILE, Entry, Rewriter
from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import MovePath, PatchFile, RemoveEmptyFolder, Step
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.paths import is_same
from sessionferry.storage.files import entries


class Renaming:
    def __init__(self, env: Environment, root: str, rename: Rename) -> None:
        self._env = env
        self._root = root
        self._rename = rename
        self._relocation = rename.relocation
        self._config_file = layout.config_file(env, root)
        nearby = [
            stored
            for folder in inventory.folders_near(env, root, rename.relocation)
            for stored in inventory.transcripts_in(folder)
        ]
        self._going = [stored for stored in nearby if self._goes(stored)]
        self._staying = [stored for stored in nearby if stored.workspace and not self._goes(stored)]
        self._conversations = [stored for stored in self._going if not stored.is_subagent]
        self._configured = shared_files.configured_workspaces(self._config_file)
        self._neighbours = self._find_neighbours()
        self._new_ids = {stored.id: env.new_uuid() for stored in self._conversations if rename.keep_source}
        self._folder_moves = self._find_folder_moves()
        self._rewriter = Rewriter(rename.relocation, self._find_entry_moves(), self._new_ids)

    def plan(self) -> Changes:
        keep_source = self._rename.keep_source
        changes = self._plan_memory()
        changes.extend(self._plan_copies() if keep_source else self._plan_moves())
        changes.extend(self._plan_shared_files())
        if not (changes.steps or changes.deletions):
            return Changes()
        changes.warnings += self._shared_folder_warnings()
        if not keep_source:
            changes.touched.append(self._touched(None, self._relocation.old))
            changes.deletions += [RemoveEmptyFolder(folder) for folder in self._emptied_folders()]
        return changes

    def _is_moved(self, path: str) -> bool:
        return self._relocation.apply(path) != path

    def _goes(self, stored: Stored) -> bool:
        conversation_id = stored.session_id if stored.is_subagent else stored.id
        return self._is_moved(stored.workspace) and conversation_id not in self._rename.leave

    def _folder_of(self, workspace: str) -> str:
        return layout.project_folder(self._env, self._root, workspace)

    def _find_folder_moves(self) -> dict[str, str]:
        """For each workspace, and each folder above it that moves too: memory belongs to the git root."""
        workspaces = {self._relocation.old, *self._configured, *(stored.workspace for stored in self._going)}
        paths = {path for workspace in workspaces for path in takewhile(self._is_moved, inventory.upwards(workspace))}
        return {self._folder_of(path): self._folder_of(self._relocation.apply(path)) for path in sorted(paths)}

    def _target_folder(self, stored: Stored) -> str:
        # A transcript's first row can be from after a `cd`. It then lies with the folder it was started in.
        moving = takewhile(self._is_moved, inventory.upwards(stored.workspace))
        started_in = next((path for path in moving if self._folder_of(path) == stored.folder), stored.workspace)
        return self._folder_of(self._relocation.apply(started_in))

    def _find_entry_moves(self) -> dict[Entry, Entry]:
        name = os.path.basename
        moves = {(name(old), memory.FOLDER): (name(new), memory.FOLDER) for old, new in self._folder_moves.items()}
        for stored in self._conversations:
            new_id = self._new_ids.get(stored.id, stored.id)
            moves[name(stored.folder), stored.id] = (name(self._target_folder(stored)), new_id)
        return moves

    def _find_neighbours(self) -> dict[str, set[str]]:
        """For each project folder, the workspaces that have it and do not move."""
        neighbours = defaultdict(set)
        for stored in self._staying:
            neighbours[stored.folder].add(stored.workspace)
        for path in filterfalse(self._is_moved, self._configured):
            neighbours[self._folder_of(path)].add(path)
        return neighbours

    def _plan_memory(self) -> Changes:
        changes = Changes()
        holding = [
            (old, new)
            for old, new in self._folder_moves.items()
            if os.path.isdir(os.path.join(old, memory.FOLDER)) and not is_same_folder(old, new)
        ]
        for old, new in holding:
            if new in dict(holding):
                raise SessionsError(
                    Code.COLLISION,
                    f"Claude Code would keep the memory of two of these folders in one place: {new}",
                    "Choose another name, or rename in two steps by way of a third name.",
                )
            is_shared = bool(self._neighbours[old])
            if not is_shared or any(stored.folder == old for stored in self._going):
                source, target = os.path.join(old, memory.FOLDER), os.path.join(new, memory.FOLDER)
                changes.extend(memory.plan_transfer(source, target, self._rename.keep_source or is_shared))
        if changes.steps or changes.deletions:
            changes.summary.append(self._line("the project memory"))
        if self._conversations:
            changes.warnings += self._repository_warnings()
        return changes

    def _repository_warnings(self) -> list[str]:
        old, new = self._relocation.old, self._relocation.new
        if not os.path.isabs(old) or os.path.exists(os.path.join(self._rename.folder_now, ".git")):
            return []
        before, after = (memory.repository_of(os.path.dirname(path)) for path in (old, new))
        if before == after:
            return []
        return [f"Claude Code keeps memory per git repository: {new} will have that of {after or new}"]

    def _plan_moves(self) -> Changes:
        changes = Changes()
        taken: set[str] = set()
        for stored in self._going:
            side, target = layout.side_folder(stored.path), self._target_folder(stored)
            files = [os.path.join(side, name) for name in inventory.files_below(side)]
            changes.steps += self._patch([*files, stored.path])
            if not is_same_folder(stored.folder, target):
                changes.steps += [_move(path, target, taken) for path in (side, stored.path) if os.path.lexists(path)]
        changes.steps += self._move_leftovers(taken)
        if self._conversations:
            changes.touched = [self._touched(stored.id, stored.workspace) for stored in self._conversations]
            changes.summary.append(self._line(retention.conversations(len(self._conversations))))
        if old := retention.expiring(self._env, self._root, [stored.path for stored in self._conversations]):
            changes.warnings.append(f"{retention.warning(len(old))} {retention.remedy(self._root)}")
        return changes

    def _patch(self, paths: list[str]) -> list[Step]:
        files = [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]
        return [PatchFile(path, patches) for path in files if (patches := self._rewriter.patches(path))]

    def _move_leftovers(self, taken: set[str]) -> list[Step]:
        """What names no workspace, such as an empty transcript, goes along from a folder that nobody else has."""
        handled = {path for stored in self._going for path in (stored.path, layout.side_folder(stored.path))}
        steps: list[Step] = []
        for folder in self._emptied_folders():
            target = self._folder_moves[folder]
            for entry in sorted(entries(folder), key=lambda entry: entry.name):
                path = os.path.join(target, entry.name)
                if entry.name != memory.FOLDER and entry.path not in handled and _is_free(path, taken):
                    steps += self._patch([entry.path] if entry.name == LISTING_FILE else [])
                    steps.append(_move(entry.path, target, taken))
        return steps

    def _emptied_folders(self) -> list[str]:
        targets = set(self._folder_moves.values())
        return [
            old
            for old, new in self._folder_moves.items()
            if os.path.isdir(old) and not (old in targets or is_same_folder(old, new) or self._neighbours[old])
        ]

    def _plan_copies(self) -> Changes:
        changes = Changes()
        subagents = [stored for stored in self._going if stored.is_subagent]
        for stored in self._conversations:
            new_id, workspace = self._new_ids[stored.id], self._relocation.apply(stored.workspace)
            path = os.path.join(self._target_folder(stored), new_id + store.SUFFIX)
            for subagent in subagents:
                if subagent.session_id == stored.id:
                    changes.steps.append(copies.plan_subagent_copy(subagent, path, self._rewriter))
            changes.steps += copies.plan_copy(self._root, stored, path, self._rewriter, workspace)
            changes.touched.append(self._touched(new_id, workspace, is_new=True))
        if self._conversations:
            changes.summary.append(self._line(retention.conversations(len(self._conversations))))
        return changes

    def _plan_shared_files(self) -> Changes:
        stays_in_use = self._rename.keep_source or any(self._is_moved(stored.workspace) for stored in self._staying)
        changes = shared_files.plan_settings(self._config_file, self._relocation, keep_old=stays_in_use)
        if changes.steps:
            changes.summary.append(self._line("the folder's trust and settings"))
        if not stays_in_use:
            prompts = shared_files.plan_prompt_move(self._root, self._relocation)
        else:
            ids = {stored.id: self._new_ids.get(stored.id, stored.id) for stored in self._conversations}
            prompts = shared_files.plan_prompt_copy(self._root, self._relocation, ids)
        if prompts.steps:
            prompts.summary.append(self._line("the prompt history"))
        changes.extend(prompts)
        return changes

    def _shared_folder_warnings(self) -> list[str]:
        pairs = {(stored.workspace, stored.folder) for stored in self._going}
        pairs |= {(self._relocation.apply(stored.workspace), self._target_folder(stored)) for stored in self._going}
        return [
            f"Claude Code uses one folder, {os.path.basename(folder)}, for {workspace} and {', '.join(others)}: "
            "their conversations are kept apart, but their memory is shared."
            for workspace, folder in sorted(pairs)
            if (others := [other for other in sorted(self._neighbours[folder]) if not is_same(other, workspace)])
        ]

    def _line(self, what: str) -> str:
        return f"Claude Code: {'copy' if self._rename.keep_source else 'move'} {what}"

    def _touched(self, conversation_id: str | None, workspace: str, is_new: bool = False) -> Touched:
        return Touched(agent=store.NAME, root=self._root, id=conversation_id, workspace=workspace, is_new=is_new)


def _is_free(path: str, taken: set[str]) -> bool:
    return path not in taken and not os.path.lexists(path)


def _move(source: str, folder: str, taken: set[str]) -> Step:
    path = os.path.join(folder, os.path.basename(source))
    if not _is_free(path, taken):
        raise SessionsError(
            Code.COLLISION,
            f"Claude Code has one conversation in two places: {source} and {path}",
            "Move the copy that you do not want out of the projects folder, then try again.",
        )
    taken.add(path)
    return MovePath(source, path)
