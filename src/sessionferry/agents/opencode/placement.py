"""Which conversations a folder's move concerns, and under which project each belongs afterwards."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

from sessionferry.agents.moving import Rename
from sessionferry.agents.opencode import projects, schema
from sessionferry.agents.opencode.projects import GLOBAL, Project
from sessionferry.agents.opencode.schema import Layout, text
from sessionferry.environment import Environment
from sessionferry.paths import Relocation, is_root, is_same, is_within
from sessionferry.storage.sqlite import Database, Row

_LOCATING_COLUMNS = ("id", "project_id", "directory", "path")


class Placement(NamedTuple):
    """One row of a table of sessions, and where it goes."""

    layout: Layout
    row: Row
    before: Project
    after: Project
    directory: str
    takes_snapshots: bool
    """Whether its undo history still fits: the repository goes along whole, or nothing moves."""

    @property
    def id(self) -> str:
        return text(self.row["id"])

    def columns(self) -> Row:
        located: Row = {"project_id": self.after.id, "directory": self.directory}
        if self.row.get("path") is not None:
            located["path"] = self.after.path_of(self.directory)
        return located


def sessions(database: Database) -> list[tuple[Layout, Row]]:
    return [
        (layout, row)
        for layout in schema.layouts(database)
        for row in schema.select(database, layout.sessions, only=(*_LOCATING_COLUMNS, "parent_id"))
    ]


def recorded_project(database: Database, row: Row) -> Project:
    """A project's row names one of its checkouts only, so the root is worked out from the conversation's `path`."""
    project = next(iter(schema.select(database, "project", "id = ?", row["project_id"])), {})
    directory, path, worktree = text(row["directory"]), row.get("path"), text(project.get("worktree"))
    if isinstance(path, str) and directory.endswith(f"/{path}" if path else ""):
        root = directory.removesuffix(f"/{path}") or "/"
    else:
        root = worktree if is_within(directory, worktree) else directory
    if row["project_id"] != GLOBAL:
        return Project(row["project_id"], root, is_git=bool(project.get("vcs")))
    # A repository without a commit is `global` too, but has a root of its own.
    return Project(GLOBAL, "/", is_git=False) if is_root(root) else Project(GLOBAL, root, is_git=True)


def for_rename(env: Environment, database: Database, rename: Rename) -> list[Placement]:
    relocation = rename.relocation
    moved = cache(relocation.apply)

    @cache
    def around_new_folder() -> Project | None:
        return projects.git_project(env, os.path.dirname(relocation.new))

    def project_after(layout: Layout, before: Project, directory: str) -> Project:
        if before.is_git and relocation.covers(before.root):
            return before._replace(root=moved(before.root))
        # With a repository of its own that it is not filed under yet, the agent adopts it when it next starts.
        if not _has_own_repository(directory, rename) and (around := around_new_folder()):
            return before if before.is_git and is_same(around.root, before.root) else around
        if before.is_git and is_within(relocation.new, before.root):
            return before
        return projects.plain_project(moved(directory), layout)

    placements = []
    for layout, row in sessions(database):
        directory = text(row["directory"])
        if moved(directory) != directory and row["id"] not in rename.leave:
            before = recorded_project(database, row)
            whole = before.is_git and relocation.covers(before.root)
            placements.append(
                Placement(layout, row, before, project_after(layout, before, directory), moved(directory), whole)
            )
    return placements


def _has_own_repository(directory: str, rename: Rename) -> bool:
    root = projects.repository_root(Relocation(rename.relocation.old, rename.folder_now).apply(directory))
    return root is not None and is_within(root, rename.folder_now)


def for_migration(env: Environment, database: Database, session_id: str, workspace: str) -> list[Placement]:
    """The conversation and its subagents, all in the one workspace."""
    repository = projects.git_project(env, workspace)
    return [
        Placement(
            layout,
            row,
            recorded_project(database, row),
            repository or projects.plain_project(workspace, layout),
            projects.column_spelling(workspace),
            takes_snapshots=is_same(text(row["directory"]), workspace),
        )
        for layout, row in family(database, session_id)
    ]


def family(database: Database, session_id: str) -> list[tuple[Layout, Row]]:
    """Every copy of a conversation and of its subagents, however deep."""
    every, members = sessions(database), {session_id}
    while children := {row["id"] for _, row in every if row.get("parent_id") in members} - members:
        members |= children
    return [(layout, row) for layout, row in every if row["id"] in members]
