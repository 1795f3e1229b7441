"""What a Claude Code conversation consists of, and which workspace it belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sessionferry.agents.claude import AGENT, layout, settings, store
from sessionferry.agents.claude.records import ROW, Row
from sessionferry.agents.kit.project_folders import ProjectFolders, Transcript, records_with
from sessionferry.agents.moving import Rename
from sessionferry.agents.parts import Parts
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.decoding import table_at
from sessionferry.storage.files import entries


class Folders(ProjectFolders):
    agent = AGENT
    by_id = ("file-history/{id}", "tasks/{id}")
    memory = "memory"

    def __init__(self, env: Environment, root: str, rename: Rename | None = None) -> None:
        super().__init__(env, root)
        self.configs = settings.configs(env, root, rename)
        self._subagents: dict[str, list[Transcript]] = {}

    def slug(self, workspace: str) -> str:
        return layout.slug(self.env, workspace)

    def look_at(self, path: str) -> Transcript:
        """The workspace is the last `relocatedCwd`, or else the first `cwd`."""
        first = next((row for row in _rows_with(path, b'"cwd"') if row.uuid and row.cwd), None)
        moves = [row.relocated_cwd for row in _rows_with(path, b'"relocatedCwd"') if row.type == "relocated"]
        workspace = next(filter(None, [*reversed(moves), first.cwd if first else None]), "")
        if not os.path.basename(path).startswith(store.SUBAGENT_PREFIX):
            return Transcript(path, workspace, workspace)
        return Transcript(path, workspace, workspace, parent_id=first.session_id if first else None)

    def configured_workspaces(self) -> Sequence[str]:
        return [workspace for config in self.configs.values() for workspace in table_at(config, "projects")]

    def memory_owner(self, workspace: str) -> str:
        return (os.path.isabs(workspace) and repository_of(workspace)) or workspace

    def subagents_beside(self, conversation: Transcript) -> list[Transcript]:
        """Version 2.0 kept them there."""
        folder = os.path.dirname(conversation.path)
        if folder not in self._subagents:
            named = (each for each in entries(folder) if each.name.startswith(store.SUBAGENT_PREFIX))
            paths = sorted(each.path for each in named if each.name.endswith(store.SUFFIX) and each.is_file())
            self._subagents[folder] = [self.look_at(path) for path in paths]
        return [each for each in self._subagents[folder] if each.parent_id == conversation.id]


def _rows_with(path: str, text: bytes) -> Iterator[Row]:
    return filter(None, (ROW.decode_or(record.replace(b"\0", b"")) for record in records_with(path, text)))


def parts(env: Environment, source: Source) -> Parts:
    return Folders(env, source.root).parts(source)


def conversations_in(env: Environment, folder: str) -> list[Touched]:
    return Folders(env, store.default_root(env)).conversations_in(folder)


def repository_of(folder: str) -> str | None:
    """The main git root, also from a subfolder or a linked worktree. Memory is kept for each of these."""
    for candidate in (Path(folder), *Path(folder).parents):
        if os.path.isdir(candidate / ".git"):
            return str(candidate)
        if os.path.isfile(candidate / ".git"):
            return _main_worktree(candidate)
    return None


def _main_worktree(worktree: Path) -> str:
    with suppress(OSError, ValueError):
        own = worktree / os.fsdecode((worktree / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
        return str(common.parent if common.name == ".git" else common)
    return str(worktree)
