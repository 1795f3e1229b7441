"""Working out a transcript's workspace from its project folder's slug.

A slug cannot be decoded: `-` stands for any punctuation, and Chinese names vanish from it altogether. So paths known
from elsewhere are encoded and compared with it, and only a single answer counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from sessionferry import paths
from sessionferry.agents.cursor.records import Project, path_of, slug
from sessionferry.storage import files

_MAX_PATH_CHARS = 1024
_MAX_FOLDERS_LISTED = 200


def recover(project: Project, folders_used: Iterable[str]) -> str:
    """The one path with the project's slug, or nothing."""
    wanted = project.slug
    recorded = [path for path in (project.trusted, *project.known) if path and slug(path) == wanted]
    used = [parent for folder in folders_used for parent in _parents(folder) if slug(parent) == wanted]
    choices = (
        [path for path in recorded if any(paths.is_same(path, other) for other in used)]
        or [path for path in recorded if any(paths.is_within(path, other) for other in used)]
        or used
        or recorded
        or _on_disk(wanted, project.home)
    )
    return choices[0] if choices and all(paths.is_same(choices[0], other) for other in choices) else ""


def _parents(folder: str) -> list[str]:
    """An absolute folder and those above it."""
    folder = path_of(folder[:_MAX_PATH_CHARS])
    return [folder[: part.end()] for part in re.finditer(r"[^\\/]+", folder)]


def _on_disk(wanted: str, home: str) -> list[str]:
    """The folders under the home that have this slug. Only those whose own slug leads towards it are entered."""
    found: list[str] = []
    pending = [home]
    for _ in range(_MAX_FOLDERS_LISTED):
        pending = [folder for folder in pending if f"{wanted}-".startswith(f"{slug(folder)}-")]
        if not pending:
            return found
        folder = pending.pop()
        if slug(folder) == wanted:
            found.append(folder)
        try:
            entries = files.entries(folder)
            pending += [os.path.join(folder, e.name) for e in entries if e.name.isprintable() and e.is_dir()]
        except OSError:
            continue
    return []
