"""The person's `config.toml`."""

from __future__ import annotations

import os

import msgspec
from msgspec import Struct

from sessionferry import paths
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Info, Source


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelled key is an error: it must not quietly expose what was meant to stay private."""

    exclude: tuple[str, ...] = ()
    """Workspace folders, and conversations as `ID` or `AGENT:ID`."""
    terminal: tuple[str, ...] = ()
    """The program and arguments that the desktop starts a terminal with."""


def config_path(env: Environment) -> str:
    return os.path.join(env.config_dir, "config.toml")


def load_config(env: Environment) -> Config:
    try:
        with open(config_path(env), "rb") as file:
            content = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    try:
        return msgspec.toml.decode(content.decode("utf-8-sig"), type=Config)
    except ValueError as error:
        hint = """Mend it. It looks like: exclude = ['~/private', 'claude:ID']"""
        raise SessionsError(Code.BAD_CONFIG, f"{config_path(env)} cannot be read ({error}).", hint) from None


class Exclusions(Struct, frozen=True):
    """What stays private."""

    folders: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    """Whole ids or their beginnings, as commands take them."""

    @classmethod
    def of(cls, env: Environment) -> Exclusions:
        folders: set[str] = set()
        ids = set()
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
        return cls(tuple(sorted(folders)), tuple(sorted(ids)))

    def __bool__(self) -> bool:
        return bool(self.folders or self.ids)

    def cover(self, source: Source, info: Info) -> bool:
        """A private conversation's subagents and copies are private too."""
        references = [source.reference, info.parent_id and f"{source.agent}:{info.parent_id}", info.copied_from]
        names = [name for each in references if each for name in (each, each.partition(":")[2])]
        return any(name.startswith(self.ids) for name in names) or any(
            paths.is_within(info.workspace, folder) for folder in self.folders
        )
