"""The project that OpenCode files a conversation under, now and after a move. It lists only the current project's."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from hashlib import sha1
from typing import NamedTuple

from sessionferry import paths
from sessionferry.agents.moving import Rename
from sessionferry.agents.opencode import schema
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.engine.steps import InsertRow
from sessionferry.environment import Environment
from sessionferry.paths import Relocation, is_root, is_same, is_within
from sessionferry.storage import sqlite
from sessionferry.storage.decoding import text_at
from sessionferry.storage.sqlite import Database, Row

GLOBAL = "global"

_URL_REMOTE = re.compile(r"(?!file:)[a-z][a-z0-9+.-]*://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d*)?/(?P<path>.*)", re.I)
_SCP_REMOTE = re.compile(r"(?:[^@/:]+@)?(?P<host>[^/:\\]{2,}):(?!//)(?P<path>.+)")


class Project(NamedTuple):
    id: str
    root: str
    """What a conversation's `path` is relative to."""
    is_git: bool

    def path_of(self, directory: str) -> str:
        below = paths.parts_below(directory, self.root)
        if below is None:  # Outside git the root is `/`, also on Windows.
            return re.sub(r"^([A-Za-z]:)?/+", "", as_in_columns(directory))
        return "/".join(below)

    def row(self, now_ms: int) -> InsertRow:
        worktree = "/" if self.id == GLOBAL else as_in_columns(self.root)
        values = {"worktree": worktree, "vcs": "git" if self.is_git and self.id != GLOBAL else None, "sandboxes": "[]"}
        times = {"time_created": now_ms, "time_updated": now_ms}
        return InsertRow("project", {"id": self.id}, values | times, shared=True, watched=())


def as_in_columns(path: str) -> str:
    """Columns hold Windows paths with forward slashes."""
    return paths.spelled_like(path, "C:/x") if paths.is_windows_path(path) else path


def as_on_disk(path: str) -> str:
    return paths.spelled_like(path, "C:\\x") if paths.is_windows_path(path) else path


def digest(text: str) -> str:
    return sha1(text.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()


def folders_up_to_repository(directory: str) -> list[str]:
    """From a folder up to its repository's root, or else the disk's. None for a path of another system."""
    folders = [directory] if os.path.isabs(directory) else []
    while folders and not _is_repository(folders[-1]) and os.path.dirname(folders[-1]) != folders[-1]:
        folders.append(os.path.dirname(folders[-1]))
    return folders


def repository_root(directory: str) -> str | None:
    folders = folders_up_to_repository(directory)
    return folders[-1] if folders and _is_repository(folders[-1]) else None


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def project_of(env: Environment, directory: str, layout: Layout) -> Project:
    return git_project(env, directory) or plain_project(directory, layout)


def plain_project(directory: str, layout: Layout) -> Project:
    if layout is V1:
        return Project(GLOBAL, "/", is_git=False)
    return Project(digest(f"directory:{as_on_disk(directory)}"), directory, is_git=False)


def git_project(env: Environment, directory: str) -> Project | None:
    root = repository_root(directory)
    if not root or not (common := _git(env, root, "rev-parse", "--git-common-dir")):
        return None
    project_id = (
        remote_id(_git(env, root, "remote", "get-url", "origin"))
        or _cached_id(os.path.join(root, common, "opencode"))
        or min(_git(env, root, "rev-list", "--max-parents=0", "HEAD").split(), default=GLOBAL)
    )
    return Project(project_id, root, is_git=True)


def remote_id(url: str) -> str | None:
    """None for a remote that is a local path."""
    remote = _URL_REMOTE.fullmatch(url) or _SCP_REMOTE.fullmatch(url)
    name = remote["path"].strip("/").removesuffix(".git") if remote else ""
    return digest(f"git-remote:{remote['host'].lower()}/{name}") if remote and name else None


def _cached_id(path: str) -> str | None:
    with suppress(OSError, UnicodeError), open(path, encoding="utf-8") as file:
        return file.read().strip()
    return None


def _git(env: Environment, folder: str, *arguments: str) -> str:
    """Empty where git fails or is missing, which the agent takes the same way."""
    variables = {name: value for name, value in env.variables.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", folder, *arguments]
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
        )
        return os.fsdecode(done.stdout).strip()
    return ""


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
        return text_at(self.row, "id")

    def columns(self) -> Row:
        located: Row = {"project_id": self.after.id, "directory": self.directory}
        if self.row.get("path") is not None:
            located["path"] = self.after.path_of(self.directory)
        return located


def recorded_project(database: Database, row: Row) -> Project:
    """A project's row names one of its checkouts only, so the root is worked out from the conversation's `path`."""
    project = next(iter(sqlite.select(database, "project", "id = ?", row["project_id"])), {})
    directory, path, worktree = text_at(row, "directory"), row.get("path"), text_at(project, "worktree")
    if isinstance(path, str) and directory.endswith(f"/{path}" if path else ""):
        root = directory.removesuffix(f"/{path}") or "/"
    else:
        root = worktree if is_within(directory, worktree) else directory
    if row["project_id"] != GLOBAL:
        return Project(row["project_id"], root, is_git=bool(project.get("vcs")))
    # A repository without a commit is `global` too, but has a root of its own.
    return Project(GLOBAL, "/", is_git=False) if is_root(root) else Project(GLOBAL, root, is_git=True)


def place_after_rename(env: Environment, database: Database, rename: Rename) -> list[Placement]:
    relocation = rename.relocation
    moved = cache(relocation.apply)

    @cache
    def around_new_folder() -> Project | None:
        return git_project(env, os.path.dirname(relocation.new))

    def project_after(layout: Layout, before: Project, directory: str) -> Project:
        if before.is_git and relocation.covers(before.root):
            return before._replace(root=moved(before.root))
        # With a repository of its own that it is not filed under yet, the agent adopts it when it next starts.
        if not _has_own_repository(directory, rename) and (around := around_new_folder()):
            return before if before.is_git and is_same(around.root, before.root) else around
        if before.is_git and is_within(relocation.new, before.root):
            return before
        return plain_project(moved(directory), layout)

    placements = []
    for layout, row in schema.sessions(database):
        directory = text_at(row, "directory")
        if moved(directory) != directory and row["id"] not in rename.leave:
            before = recorded_project(database, row)
            whole = before.is_git and relocation.covers(before.root)
            placements.append(
                Placement(layout, row, before, project_after(layout, before, directory), moved(directory), whole)
            )
    return placements


def _has_own_repository(directory: str, rename: Rename) -> bool:
    root = repository_root(Relocation(rename.relocation.old, rename.folder_now).apply(directory))
    return root is not None and is_within(root, rename.folder_now)


def place_in_workspace(env: Environment, database: Database, session_id: str, workspace: str) -> list[Placement]:
    """The conversation and its subagents, all in the one workspace."""
    repository = git_project(env, workspace)
    return [
        Placement(
            layout,
            row,
            recorded_project(database, row),
            repository or plain_project(workspace, layout),
            as_in_columns(workspace),
            takes_snapshots=is_same(text_at(row, "directory"), workspace),
        )
        for layout, row in schema.family(database, session_id)
    ]
