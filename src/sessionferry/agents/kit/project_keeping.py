"""Archiving and restoring in stores shaped `projects/SLUG/ID.jsonl`, with the rewriter that moves their records."""

from __future__ import annotations

import os
import re
from functools import cached_property

from sessionferry.agents.keeping import Arrival, Keeper, Kept, Placed, PlacedFile, own_files, split_at_base
from sessionferry.agents.kit import memory
from sessionferry.agents.kit.project_copies import Batch, Rewriter, Route
from sessionferry.agents.kit.project_folders import ProjectFolders
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree
from sessionferry.model import Source
from sessionferry.storage.patches import Patches


class ProjectKeeper(Keeper):
    """An agent's subclass gives `open_folders` and `rewriter`."""

    rewriter: type[Rewriter] = Rewriter

    def open_folders(self, root: str) -> ProjectFolders:
        raise NotImplementedError

    def folders(self, root: str) -> ProjectFolders:
        if root not in self._folders:
            self._folders[root] = self.open_folders(root)
        return self._folders[root]

    @cached_property
    def _folders(self) -> dict[str, ProjectFolders]:
        return {}

    def collect(self, source: Source) -> Kept:
        folders = self.folders(source.root)
        parts = folders.parts(source)
        return Kept(parts=parts, memory=_memory_of(folders, parts.conversations[0].workspace))

    def place(self, arrival: Arrival) -> Placed:
        theirs = self.open_folders(arrival.source.root)
        ours = self.folders(self.here(arrival, arrival.source.root))
        original = theirs.conversation(arrival.source)
        if arrival.present:
            folder = ours.conversation(arrival.present).folder
        else:
            folder = ours.folder_of(arrival.workspace) if arrival.workspace else self.here(arrival, original.folder)
        route = Route(original, original.id, arrival.workspace, folder)
        owner = ours.memory_owner(arrival.workspace)
        memory_slugs = {theirs.slug(theirs.memory_owner(original.workspace)): ours.slug(owner)}
        rewriter = self.rewriter_for(arrival, theirs, Batch(arrival.relocation, {route.id: route}, memory_slugs), route)
        is_moved = arrival.workspace != original.workspace or arrival.bases != self.bases()

        def placed(file: str, is_shared: bool = False) -> PlacedFile:
            is_beside = file.startswith(original.folder + os.sep)
            path = folder + file.removeprefix(original.folder) if is_beside else self.here(arrival, file)
            patches = rewriter.patches(file, None) if is_moved and not is_shared else Patches()
            return PlacedFile(file, path, patches, is_shared=is_shared)

        own = [placed(file) for file in own_files(arrival.kept.parts)]
        shared = [placed(file, is_shared=True) for file in arrival.kept.shared_files]
        copies = (step for step in rewriter.more_steps() if isinstance(step, CopyTree))
        shared += [PlacedFile(step.source, self.here(arrival, step.path), is_shared=True) for step in copies]
        return Placed(files=[*shared, *reversed(own)], memory=_memory_of(ours, arrival.workspace))

    def plan_memory(self, unpacked: str, folder: str) -> Changes:
        name, _ = split_at_base(self.bases(), folder)
        return memory.plan_copy(self.folders(self.bases()[name]), unpacked, folder)

    def rewriter_for(self, arrival: Arrival, folders: ProjectFolders, batch: Batch, route: Route) -> Rewriter:
        """For an agent whose records also name the store itself, which `moved` maps."""
        return self.rewriter(folders, batch, route)

    def with_store_moved(self, arrival: Arrival, text: str) -> str:
        """With each path into the old machine's project folders as it is here."""
        roots = "|".join(map(re.escape, arrival.bases.values()))
        path = rf"(?:{roots})[\\/]projects[\\/][^\\/\n]+(?:[\\/][\w-]+(?:\.\w+)*)+"
        return re.sub(path, lambda found: self.moved(arrival, found[0]), text)


def _memory_of(folders: ProjectFolders, workspace: str) -> str | None:
    if not (folders.memory and workspace):
        return None
    return os.path.join(folders.folder_of(folders.memory_owner(workspace)), folders.memory)
