"""Keeping private what is moved or copied: `exclude` names places and ids, and must follow."""

from __future__ import annotations

from sessionferry import paths
from sessionferry.changes.plan import Changes
from sessionferry.changes.steps import AddToList, EditSharedFile
from sessionferry.privacy import Exclusions


def keep_folder_private(config: str, exclusions: Exclusions, relocation: paths.Relocation) -> Changes:
    moved = [relocation.apply(folder) for folder in exclusions.folders if relocation.covers(folder)]
    moved += [relocation.new for folder in exclusions.folders if paths.parts_below(relocation.old, folder)]
    uncovered = (path for path in moved if not any(paths.is_within(path, folder) for folder in exclusions.folders))
    return keep_private(config, list(dict.fromkeys(uncovered)))


def keep_private(config: str, entries: list[str]) -> Changes:
    if not entries:
        return Changes()
    step = EditSharedFile(config, "toml", tuple(AddToList("exclude", entry) for entry in entries))
    return Changes(steps=[step], summary=[f"Keep it private: add {', '.join(entries)} to `exclude`"])
