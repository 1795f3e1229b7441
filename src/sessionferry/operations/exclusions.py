"""Keeping private what is moved or copied: `exclude` names places and ids, and must follow."""

from __future__ import annotations

from sessionferry import paths
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import AddToList, EditSharedFile
from sessionferry.environment import Environment
from sessionferry.links import Links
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


def remember_copies(env: Environment, changes: Changes) -> Changes:
    """An original may be excluded later, and its copies must then be too."""
    copies = (each for each in changes.touched if each.copy_of)
    originals = {f"{each.agent}:{each.id}": f"{each.agent}:{each.copy_of}" for each in copies}
    return Changes(steps=[Links(env).copies_step(originals)] if originals else [])
