"""Archiving and restoring. A conversation comes back with a fresh time, or the agent would delete it again."""

from __future__ import annotations

import os
from functools import cached_property

from sessionferry.agents import keeping
from sessionferry.agents.gemini import move, parts, store
from sessionferry.agents.gemini.parts import Folders
from sessionferry.agents.keeping import Arrival, Kept, Placed, PlacedFile, own_files
from sessionferry.agents.parts import Parts
from sessionferry.engine.plan import Changes
from sessionferry.model import Source


class Keeper(keeping.Keeper):
    def bases(self) -> dict[str, str]:
        return {"store": store.home_of(self.env), "sandbox": store.sandbox_root(self.env)}

    def parent_id(self, source: Source) -> str | None:
        return source.facts_as(store.Facts).parent_id

    def collect(self, source: Source) -> Kept:
        """Without the files that the agent has copied to newer ones: one that is too old takes the others with it."""
        folder = store.project_folder(source)
        files = [os.path.relpath(path, source.root) for path in (*parts.files_read(source), *parts.side_files(source))]
        return Kept(
            parts=Parts(base=source.root, conversations=[parts.touched(source)], files=files),
            # Made up, since the workspace may be known from the registry or from a neighbour alone.
            excerpts={os.path.join(folder, store.MARKER): os.fsencode(parts.workspace_of(source))},
            memory=os.path.join(folder, "memory"),
        )

    def place(self, arrival: Arrival) -> Placed:
        source, workspace, now = arrival.source, arrival.workspace, self.env.now_ms()
        folders, changes = self._folders[self.here(arrival, source.root)], Changes()
        if arrival.present:
            folder = store.project_folder(arrival.present)
        elif workspace:
            folder, changes.steps = folders.folder_of(workspace), folders.claim(workspace)
        else:
            folder = self.here(arrival, store.project_folder(source))
        rules = move.locating_rules(workspace, {}) if workspace != parts.workspace_of(source) else {}
        logs, files = parts.files_read(source), []
        for file in reversed(list(own_files(arrival.kept.parts))):
            path = os.path.join(folder, *os.path.relpath(file, source.root).split(os.sep)[2:])
            if file in logs:
                copy = move.dated_copy(file, path, rules, now - (file != source.path))
                # A copy would end before a torn line. This keeps it, so the new record must not join it.
                suffix = b"\n" + copy.suffix if copy.size not in (None, os.path.getsize(file)) else copy.suffix
                files.append(PlacedFile(file, path, copy.patches, suffix))
            else:
                files.append(PlacedFile(file, path))
        return Placed(files=files, memory=os.path.join(folder, "memory"), changes=changes)

    @cached_property
    def _folders(self) -> dict[str, Folders]:
        return {root: Folders(self.env, root) for root in self.bases().values()}
