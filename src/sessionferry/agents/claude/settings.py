"""The few of Claude Code's settings that matter here."""

from __future__ import annotations

import os
from typing import Any

from sessionferry.environment import Environment
from sessionferry.storage.decoding import Decoder

_OBJECT: Decoder[dict[str, Any]] = Decoder(dict[str, Any])


def read_object(path: str) -> dict[str, Any]:
    return _OBJECT.read_or(path, {})


def settings_file(root: str) -> str:
    return os.path.join(root, "settings.json")


def variable(env: Environment, root: str, workspace: str, name: str) -> str | None:
    """An environment variable as the agent sees it: its settings files outrank the shell."""
    in_project = [os.path.join(workspace, ".claude", file) for file in ("settings.local.json", "settings.json")]
    for path in [*(in_project if workspace else []), settings_file(root)]:
        variables = read_object(path).get("env")
        if isinstance(variables, dict) and isinstance(value := variables.get(name), str):
            return value
    return env.variables.get(name)
