"""Archiving and restoring Claude Code's conversations."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from sessionferry.agents.claude import layout, store
from sessionferry.agents.claude.move import RowRewriter
from sessionferry.agents.claude.parts import Folders
from sessionferry.agents.keeping import Arrival, Kept
from sessionferry.agents.kit.project_copies import Batch, Rewriter, Route
from sessionferry.agents.kit.project_folders import ProjectFolders, records_with
from sessionferry.agents.kit.project_keeping import ProjectKeeper
from sessionferry.model import Source

_SAVED_TO = b"saved to: "
_OUTPUT_FILE = re.compile(rb"[\\/]([\w-]+)[\\/]+([\w-]+)[\\/]+tool-results[\\/]+(\w[\w.-]*)")


class Keeper(ProjectKeeper):
    def bases(self) -> dict[str, str]:
        return {"store": store.default_root(self.env)}

    def open_folders(self, root: str) -> ProjectFolders:
        return Folders(self.env, root)

    def parent_id(self, source: Source) -> str | None:
        if not source.id.startswith(store.SUBAGENT_PREFIX):
            return None
        if (folder := layout.side_folder(source.path)) != source.path.removesuffix(store.SUFFIX):
            return os.path.basename(folder)
        return self.folders(source.root).look_at(source.path).parent_id

    def collect(self, source: Source) -> Kept:
        kept = super().collect(source)
        kept.shared_files = dict.fromkeys(_borrowed_output(source.path))
        return kept

    def rewriter_for(self, arrival: Arrival, folders: ProjectFolders, batch: Batch, route: Route) -> Rewriter:
        return _Rewriter(folders, batch, route, partial(self.with_store_moved, arrival))


def _borrowed_output(transcript: str) -> Iterator[str]:
    """A fork's long output stays in the folder of the conversation that it came from."""
    project = os.path.dirname(transcript)
    for line in records_with(transcript, _SAVED_TO):
        for pointer in _OUTPUT_FILE.findall(line):
            project_name, session_id, name = map(os.fsdecode, pointer)
            if os.path.isfile(os.path.join(layout.side_folder(transcript), "tool-results", name)):
                continue
            for folder in (project, os.path.join(os.path.dirname(project), project_name)):
                if os.path.isfile(path := os.path.join(folder, session_id, "tool-results", name)):
                    yield from [] if os.path.islink(path) else [path]
                    break


class _Rewriter(RowRewriter):
    """The model is told where long output and its memory lie, and the store itself may be elsewhere now."""

    def __init__(self, folders: ProjectFolders, batch: Batch, route: Route, moved: Callable[[str], str]) -> None:
        super().__init__(folders, batch, route)
        self._moved = moved

    def repoint(self, text: str) -> str:
        return self._moved(super().repoint(text))
