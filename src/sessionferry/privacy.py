"""The workspaces and conversations that the person has listed under `exclude`."""

from __future__ import annotations

import os

from msgspec import Struct

from sessionferry import paths
from sessionferry.config import config_path, load_config
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Info, Source


class Exclusions(Struct, frozen=True):
    """What stays private."""

    folders: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    """Whole ids or their beginnings, as commands take them."""

    @classmethod
    def of(cls, env: Environment) -> Exclusions:
        folders: set[str] = set()
        ids: set[str] = set()
        for entry in filter(None, load_config(env).exclude):
            if paths.is_windows_path(entry):
                folders.add(entry)
            elif entry.startswith("~") or os.path.isabs(entry):
                folders |= {env.absolute(entry), os.path.realpath(env.absolute(entry))}
            elif "/" in entry or "\\" in entry or entry.startswith("."):
                message = f"{entry!r} under `exclude` in {config_path(env)} is a relative path."
                raise SessionsError(Code.BAD_CONFIG, message, "Write it in full, or starting with ~/.")
            else:
                ids.add(entry)
        return cls(tuple(sorted(folders)), tuple(sorted(_with_copies(env, ids) if ids else ids)))

    def __bool__(self) -> bool:
        return bool(self.folders or self.ids)

    def cover(self, source: Source, info: Info) -> bool:
        """A private conversation's subagents and copies are private too."""
        references = [source.reference, info.parent_id and f"{source.agent}:{info.parent_id}", info.copied_from]
        names = [name for each in references if each for name in (each, each.partition(":")[2])]
        return any(name.startswith(self.ids) for name in names) or any(
            paths.is_within(info.workspace, folder) for folder in self.folders
        )


def _with_copies(env: Environment, ids: set[str]) -> set[str]:
    """Every conversation that hand-offs have carried their turns into."""
    from sessionferry.links import Links

    ids = set(ids)
    for link in Links(env).all:
        if any(name.startswith(tuple(ids)) for name in (link.source.id, str(link.source))):
            ids.add(str(link.target))
    return ids
