"""An archive's folder, and what the names in it say. Every query lists it, so this module imports little."""

from __future__ import annotations

import os

from msgspec import Struct

from sessionferry.config import config_path, load_config
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure

FORMAT = 1
MARKER = "sessionferry-archive.json"
SUFFIX = ".tar.zst"
FORGOTTEN = ".forgotten"
MEMORY = "memory"
"""The subfolder, in an agent's, for its workspaces' notes."""


class Shelf(Struct):
    """What one folder of the archive holds."""

    folder: str
    snapshots: dict[str, list[str]] = {}
    """By id, the names of its files, newest first."""
    forgotten: dict[str, list[str]] = {}
    """Likewise, with the files that a machine which had not heard of it may have added."""

    @classmethod
    def of(cls, folder: str, names: list[str]) -> Shelf:
        shelf = cls(folder)
        for name in sorted(names, reverse=True):
            if name.endswith(SUFFIX) and len(parts := name.split(".")) == 5 and parts[0]:
                shelf.snapshots.setdefault(_unquoted(parts[0]), []).append(name)
        for name in names:
            if name.endswith(FORGOTTEN):
                session_id = _unquoted(name.removesuffix(FORGOTTEN))
                shelf.forgotten[session_id] = shelf.snapshots.pop(session_id, [])
        return shelf

    def paths(self, session_id: str) -> list[str]:
        return [os.path.join(self.folder, name) for name in self.snapshots.get(session_id, ())]


class Archive(Struct, frozen=True):
    path: str

    @classmethod
    def of(cls, env: Environment, folder: str | None = None) -> Archive:
        """The one that was named, else the configured one, else ours."""
        if folder is not None:
            if not os.fspath(folder):
                raise failure(Code.USAGE, "archive_unnamed", "The archive's path is empty.", "Name a folder.")
            return cls(env.absolute(folder))
        if not (configured := load_config(env).archive):
            return cls(os.path.join(env.state_dir, "archive"))
        if not (configured.startswith(("~/", "~" + os.sep)) or os.path.isabs(configured)):
            raise failure(
                Code.BAD_CONFIG,
                "archive_relative_path",
                "`archive` in {config} is a relative path.",
                "Write it in full, or starting with ~/.",
                config=config_path(env),
            )
        return cls(env.absolute(configured))

    def names(self, *below: str) -> list[str]:
        """Empty if there is no such folder, as when its disk is not plugged in."""
        try:
            return os.listdir(os.path.join(self.path, *below))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def shelf(self, *below: str) -> Shelf:
        return Shelf.of(os.path.join(self.path, *below), self.names(*below))

    def forgotten(self, agent: str) -> set[str]:
        return {_unquoted(name.removesuffix(FORGOTTEN)) for name in self.names(agent) if name.endswith(FORGOTTEN)}

    @property
    def exists(self) -> bool:
        return os.path.exists(os.path.join(self.path, MARKER))

    def require_known_format(self) -> None:
        """A marker that is missing or half synced says nothing, since each file has its own version too."""
        from sessionferry.storage.decoding import ANY, number_at

        if number_at(ANY.read_or(os.path.join(self.path, MARKER)), "format") > FORMAT:
            raise newer_format(self.path)


def scratch_folder(env: Environment) -> str:
    """Where snapshots are unpacked: on the cache's disk, since the temporary folder may be in memory."""
    return os.path.join(env.cache_dir, "unpacked")


def newer_format(path: str) -> SessionsError:
    template = "{path} was written by a newer sessionferry."
    return failure(Code.NEWER_STATE, "newer_archive", template, "Upgrade sessionferry.", path=path)


def quoted(session_id: str) -> str:
    """As the start of a file's name on any disk. Dots part the name, so they are spelled out too."""
    from urllib.parse import quote

    return quote(session_id, safe="", errors="surrogateescape").replace(".", "%2E")


def _unquoted(name: str) -> str:
    if "%" not in name:
        return name
    from urllib.parse import unquote

    return unquote(name, errors="surrogateescape")


def ids_in(names: list[str]) -> set[str]:
    """Quickly, and so with some names still quoted."""
    return {name.partition(".")[0] for name in names if name.endswith(SUFFIX)}


def id_of(snapshot: str) -> str:
    return _unquoted(os.path.basename(snapshot).partition(".")[0])


def is_snapshot(path: str) -> bool:
    """Whether a source with this path exists only in the archive."""
    return path.endswith(SUFFIX)
