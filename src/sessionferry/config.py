"""The person's `config.toml`."""

from __future__ import annotations

import os

import msgspec
from msgspec import Struct

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelled key is an error: it must not quietly expose what was meant to stay private."""

    exclude: tuple[str, ...] = ()
    """Workspace folders, globs, and conversations as `ID`, `AGENT:ID` or a transcript's path."""
    archive: str = ""
    """The folder that `backup` copies into, and whose conversations are searched too."""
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
        raise failure(
            Code.BAD_CONFIG,
            "config_unreadable",
            "{path} cannot be read ({cause}).",
            hint,
            path=config_path(env),
            cause=error,
        ) from None
