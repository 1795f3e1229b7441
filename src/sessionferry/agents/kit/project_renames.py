"""Renaming a workspace in a store of project folders. Side files go first, so that what is listed is complete."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.kit import memory
from sessionferry.agents.kit.project_copies import Batch, Rewriter, Route, copy_steps, touched_copy
from sessionferry.agents.kit.project_folders import ProjectFolders, Transcript, files_in, in_two_places, is_same_file
from sessionferry.agents.moving import Rename
from sessionferry.engine import disk
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, MovePath, PatchFile, RemoveEmptyFolder, RemovePath, Step
from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from sessionferry.storage.files import entries, is_link


class Renaming:
    """A folder's rename in one root."""

    def __init__(self, folders: ProjectFolders, rename: Rename, rewriter: type[Rewriter]) -> None:
        self.folders = folders
        self.rename = rename
        self._relocation = rename.relocation
        self._rewriter = rewriter
        self._taken: set[str] = set()
        # The new end too, because people rename project folders by hand.
        self._near = folders.folders_near(self._relocation.old, self._relocation.new)
        nearby = folders.with_blanks_placed(folders.transcripts_in(self._near, rename), self._relocation.old)
        self.staying = [each for each in nearby if each.workspace and not self._goes(each)]
        self._going = [self._route(each) for each in nearby if self._goes(each)]
        self.routes = [route for route in self._going if not route.original.parent_id]
        """Of the conversations, without their subagents."""
        self._targets = self._find_targets()
        self._neighbours = self._find_neighbours()
        self._linked = self._find_linked()
        self._whole = self._find_whole()
        slugs = {os.path.basename(old): os.path.basename(new) for old, new in self._targets.items()}
        # Records cite a project folder as their own workspace spells it, which may not be as the disk does.
        for route in self.routes:
            slugs.setdefault(folders.slug(route.original.workspace), folders.slug(route.workspace))
        self.batch = Batch(self._relocation, {route.original.id: route for route in self.routes}, slugs)

    def plan(self, own: Changes | None = None) -> Changes:
        """With what the agent keeps outside project folders, such as rows and settings, which comes last."""
        changes = self._plan_memory()
        changes.extend(self._plan_copies() if self.rename.keep_source else self._plan_moves())
        if own:
            filed = {each.id for each in changes.touched}
            changes.extend(replace(own, touched=[each for each in own.touched if each.id not in filed]))
        if not (changes.steps or changes.deletions):
            return Changes()
        if self.folders.memory:
            self._warn_of_sharing(changes)
        if not self.rename.keep_source:
            changes.touched.append(self.folders.touched(None, self._relocation.old))
            changes.deletions += self._remove_emptied(changes)
        return changes

    def is_moved(self, workspace: str) -> bool:
        return self._relocation.apply(workspace) != workspace

    def _goes(self, transcript: Transcript) -> bool:
        if self.rename.keep_source and not transcript.recorded:
            return False  # It holds nothing to copy.
        return self.is_moved(transcript.workspace) and (transcript.parent_id or transcript.id) not in self.rename.leave

    def _moving_folders(self, workspace: str) -> Iterator[str]:
        """The workspace, then each folder above it that moves too."""
        return takewhile(self.is_moved, _upwards(workspace))

    def _route(self, original: Transcript) -> Route:
        # A transcript's first record can be from after a `cd`. It then lies with the folder it was started in.
        filed = (each for each in self._moving_folders(original.workspace) if self._is_its(original.folder, each))
        folder = self.folders.folder_of(self._relocation.apply(next(filed, original.workspace)))
        new_id = self.folders.env.new_uuid() if self.rename.keep_source else original.id
        return Route(original, new_id, self._relocation.apply(original.workspace), folder)

    def _is_its(self, folder: str, workspace: str) -> bool:
        own = self.folders.folder_of(workspace)
        system = "win32" if paths.is_windows_path(workspace) else ""  # The store may have been carried from there.
        return paths.folded(own, system) == paths.folded(folder, system)

    def _find_targets(self) -> dict[str, str]:
        """From old to new project folder, for the folders above a workspace too: memory may belong to a git root."""
        folder_of = self.folders.folder_of
        known = {self._relocation.old, *self.folders.configured_workspaces()}
        known |= {route.original.workspace for route in self._going}
        moving = sorted({path for workspace in known for path in self._moving_folders(workspace)})
        targets = {folder_of(path): folder_of(self._relocation.apply(path)) for path in moving}
        own = (route for route in self._going if self._is_its(route.original.folder, route.original.workspace))
        return targets | {route.original.folder: route.folder for route in own}

    def _find_neighbours(self) -> dict[str, set[str]]:
        """For each project folder, the workspaces that stay and need it under this name."""
        neighbours = defaultdict(set)
        for each in self.staying:
            own = self.folders.folder_of(each.workspace)
            if own == each.folder or not is_same_file(own, each.folder):
                neighbours[each.folder].add(each.workspace)
        for workspace in self.folders.configured_workspaces():
            if not self.is_moved(workspace):
                neighbours[self.folders.folder_of(workspace)].add(workspace)
        return neighbours

    def _find_linked(self) -> set[str]:
        """The moving project folders that are links, or that another is a link to."""
        linked_to = {os.path.realpath(each) for each in self.folders.all_folders() if is_link(each)}
        return {old for old in self._targets if os.path.lexists(old) and os.path.realpath(old) in linked_to}

    def _find_whole(self) -> set[str]:
        """The linked folders that can simply be renamed, so that whoever shared them goes on doing so."""
        arriving = Counter(self._targets.values())
        arriving.update(each.folder for each in self._going if self._targets.get(each.original.folder) != each.folder)
        return {
            old
            for old in self._linked
            if not (self.rename.keep_source or self._neighbours[old] or arriving[old])
            and arriving[self._targets[old]] == 1
            and not os.path.lexists(self._targets[old])
        }

    def _is_shared(self, folder: str) -> bool:
        return bool(self._neighbours[folder]) or folder in self._linked

    def _plan_memory(self) -> Changes:
        changes = Changes()
        if not (name := self.folders.memory):
            return changes
        holding = {
            old: new
            for old, new in self._targets.items()
            if os.path.lexists(os.path.join(old, name)) and old not in self._whole and not is_same_file(old, new)
        }
        left = {route.original.folder for route in self._going}
        for old, new in holding.items():
            if new in holding:
                raise failure(
                    Code.COLLISION,
                    "two_memories_in_one_folder",
                    "{agent} would keep the memory of two of these folders in one place: {folder}",
                    "Choose another name, or rename in two steps by way of a third name.",
                    agent=self.folders.label,
                    folder=new,
                )
            if old in left or not self._neighbours[old]:
                plan = memory.plan_copy if self.rename.keep_source or self._is_shared(old) else memory.plan_move
                changes.extend(plan(self.folders, os.path.join(old, name), os.path.join(new, name), self.rename))
        return changes

    def _plan_copies(self) -> Changes:
        changes = Changes(touched=[touched_copy(self.folders, route) for route in self.routes])
        for route in self.routes:
            changes.steps += copy_steps(self._rewriter(self.folders, self.batch, route))
        if count := len(self.routes):
            label = self.folders.label
            changes.summary.append(
                notice("copy_transcripts", "{agent}: copy {count:conversation}", agent=label, count=count)
            )
        return changes

    def _plan_moves(self) -> Changes:
        changes = Changes()
        for route in self._going:
            original, before = route.original, len(changes.steps)
            own = [*self.folders.side_files(original), original.path]
            changes.steps += self._patch(route, [*own, *self.folders.files_by_id(original.id)])
            goes_whole = original.folder in self._whole and self._targets[original.folder] == route.folder
            for path in () if goes_whole else own:
                self._move(changes, path, original.carried(path, route.folder), may_stay=not original.recorded)
            if (goes_whole or len(changes.steps) > before) and not original.parent_id:
                changes.touched.append(self.folders.touched(original.id, original.workspace))
        self._move_leftovers(changes)
        changes.steps += [MovePath(old, self._targets[old]) for old in sorted(self._whole)]
        if count := len(changes.touched):
            label = self.folders.label
            changes.summary.append(
                notice("move_transcripts", "{agent}: move {count:conversation}", agent=label, count=count)
            )
        return changes

    def _patch(self, route: Route, parts: list[str]) -> list[Step]:
        """A link among the side files leads to something that is not this conversation's alone."""
        rewriter = self._rewriter(self.folders, self.batch, route)
        files = (file for part in parts for file in files_in(part) if os.path.isfile(file))
        own = (file for file in files if file == route.original.path or not is_link(file))
        steps: list[Step] = [PatchFile(file, patches) for file in own if (patches := rewriter.patches(file, None))]
        return steps + rewriter.more_steps()

    def _move(self, changes: Changes, source: str, path: str, may_stay: bool) -> None:
        is_taken = path in self._taken or os.path.lexists(path)
        if is_same_file(source, path) or (is_taken and may_stay):
            return
        if is_taken:
            raise in_two_places(self.folders.label, source, path)
        self._taken.add(path)
        if disk.same_disk(os.path.dirname(source), os.path.dirname(path)):
            changes.steps.append(MovePath(source, path))
        else:  # One of the two project folders is a link to another disk.
            changes.steps.append(CopyTree(source, path, keep_times=True))
            changes.deletions.append(RemovePath(source, path))

    def _vacated(self) -> dict[str, str]:
        """The project folders that nobody has afterwards, with where their content goes."""
        arriving = set(self._targets.values())
        return {
            old: new
            for old, new in self._targets.items()
            if os.path.isdir(old) and not (old in arriving or is_same_file(old, new) or self._is_shared(old))
        }

    def _move_leftovers(self, changes: Changes) -> None:
        """What belongs to no conversation, such as the agent's cache of its listing."""
        own = {path for each in self._going for path in (each.original.path, *self.folders.side_files(each.original))}
        workspace = self._relocation.old
        for old, new in self._vacated().items():
            holders = self.folders.holders_in(old)
            held = {entry.path for holder in holders for entry in entries(holder) if entry.name != self.folders.memory}
            for path in sorted(held.difference(own, holders)):
                if not os.path.lexists(place := new + path.removeprefix(old)):
                    leftover = Transcript(path, workspace, workspace, folder=old)
                    if not (os.path.isdir(path) or is_link(path)):
                        changes.steps += self._patch(Route(leftover, leftover.id, self._relocation.new, new), [path])
                    self._move(changes, path, place, may_stay=True)

    def _remove_emptied(self, changes: Changes) -> list[Step]:
        """Only those with nothing left: links into a removed folder are repointed, and links to a leftover must not."""
        gone = {step.source for step in changes.steps if isinstance(step, MovePath)}
        gone |= {step.path for step in changes.deletions}
        steps: list[Step] = []
        for old, new in self._vacated().items():
            for folder in self.folders.holders_in(old):
                is_plain = os.path.isdir(folder) and not is_link(folder)
                if is_plain and gone.issuperset(entry.path for entry in entries(folder)):
                    steps.append(RemoveEmptyFolder(folder, new + folder.removeprefix(old)))
                    gone.add(folder)
        return steps

    def _warn_of_sharing(self, changes: Changes) -> None:
        pairs = {(route.original.workspace, route.original.folder) for route in self._going}
        pairs |= {(route.workspace, route.folder) for route in self._going}
        for workspace, folder in sorted(pairs):
            if others := [other for other in sorted(self._neighbours[folder]) if not paths.is_same(other, workspace)]:
                changes.warnings.append(
                    notice(
                        "shared_project_folder",
                        "{agent} uses one folder, {folder}, for {workspace} and {others}: "
                        "their conversations are kept apart, but their memory is shared.",
                        agent=self.folders.label,
                        folder=os.path.basename(folder),
                        workspace=workspace,
                        others=others,
                    )
                )


def _upwards(path: str) -> Iterator[str]:
    """A recorded path of any system, then each folder above it."""
    while path:
        yield path
        path = path[: max(path.rfind("/"), path.rfind("\\"), 0)]
