"""OpenCode's configuration, merged from its files in the agent's own order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from sessionferry.agents.opencode.projects import folders_up_to_repository
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage.decoding import ANY

Config = dict[str, Any]

_FILE_NAMES = ("opencode.json", "opencode.jsonc")
_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_VARIABLE = re.compile(r"\{env:([^}]+)\}")


def global_folder(env: Environment) -> str:
    return os.path.join(env.folder("XDG_CONFIG_HOME", ".config"), "opencode")


def personal_folders(env: Environment) -> list[str]:
    """Besides the global one, the person's folders that hold settings, skills and commands."""
    custom = env.variables.get("OPENCODE_CONFIG_DIR")
    return [os.path.join(env.home, ".opencode"), *([env.absolute(custom)] if custom else [])]


def load(env: Environment, workspace: str) -> Config:
    config: Config = {}
    for path in _files(env, workspace):
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                content = file.read()
        except OSError:
            continue
        config = _merged(config, _parsed(env, content, path))
    inline = env.variables.get("OPENCODE_CONFIG_CONTENT", "")
    return _merged(config, _parsed(env, inline, "OPENCODE_CONFIG_CONTENT"))


def at(config: object, *keys: str) -> Any:
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _files(env: Environment, workspace: str) -> Iterator[str]:
    """Later ones win."""
    yield from (os.path.join(global_folder(env), name) for name in ("config.json", *_FILE_NAMES))
    if custom := env.variables.get("OPENCODE_CONFIG"):
        yield env.absolute(custom)
    skips_project = env.variables.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true")
    nearest_first = [] if skips_project else folders_up_to_repository(workspace)
    hidden = [os.path.join(folder, ".opencode") for folder in nearest_first]
    for folder in [*reversed(nearest_first), *hidden, *personal_folders(env)]:
        yield from (os.path.join(folder, name) for name in _FILE_NAMES)


def _parsed(env: Environment, content: str, place: str) -> Config:
    content = _VARIABLE.sub(lambda match: env.variables.get(match[1], ""), content)
    for pattern in (_COMMENT, _TRAILING_COMMA):
        content = pattern.sub(lambda match: match[1] or "", content)
    value = ANY.decode_or(content) if content.strip() else {}
    if not isinstance(value, dict):
        message = f"OpenCode's configuration in {place} is not a JSON object."
        raise SessionsError(Code.BAD_CONFIG, message, "Mend it; OpenCode does not start with it either.")
    return value


def _merged(base: Config, over: Config) -> Config:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
