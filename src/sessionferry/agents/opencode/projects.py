"""The project that OpenCode files a folder under. It lists only the current project's conversations."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from hashlib import sha1
from typing import NamedTuple

from sessionferry import paths
from sessionferry.agents.opencode.schema import V1, Layout
from sessionferry.engine.steps import InsertRow
from sessionferry.environment import Environment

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
            return re.sub(r"^([A-Za-z]:)?/+", "", column_spelling(directory))
        return "/".join(below)

    def row(self, now_ms: int) -> InsertRow:
        worktree = "/" if self.id == GLOBAL else column_spelling(self.root)
        values = {"worktree": worktree, "vcs": "git" if self.is_git and self.id != GLOBAL else None, "sandboxes": "[]"}
        times = {"time_created": now_ms, "time_updated": now_ms}
        return InsertRow("project", {"id": self.id}, values | times, shared=True, watched=())


def column_spelling(path: str) -> str:
    """Columns hold Windows paths with forward slashes."""
    return paths.spelled_like(path, "C:/x") if paths.is_windows_path(path) else path


def native_spelling(path: str) -> str:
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
    return Project(digest(f"directory:{native_spelling(directory)}"), directory, is_git=False)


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
