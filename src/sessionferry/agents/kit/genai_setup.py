"""How Gemini CLI and the agents that descend from it are set up: layers of `settings.json`, and trusted folders."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sessionferry.agents.moving import Rename
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import EditSharedFile, RenameKey
from sessionferry.environment import Environment
from sessionferry.notices import notice
from sessionferry.storage import jsonc
from sessionferry.storage.decoding import ANY, dig, table_at, text_at

SETTINGS = "settings.json"
TRUST = "trustedFolders.json"


class Settings:
    """Of several folders' settings, the first that has a value wins."""

    def __init__(self, *folders: str) -> None:
        self._layers = [jsonc.read(os.path.join(folder, SETTINGS)) for folder in folders]

    def get(self, *keys: str) -> Any:
        return next((value for layer in self._layers if (value := dig(layer, *keys)) is not None), None)

    def instruction_names(self, *defaults: str) -> list[str]:
        named = self.get("context", "fileName")
        return [name for name in (named if isinstance(named, list) else [named]) if text_at(name)] or list(defaults)


def variable_values(env: Environment, name: str, workspace: str, home: str, folder_name: str) -> list[str]:
    """The variable, or else what each `.env` file that the agent may read sets it to. `home` is the agent's."""
    if value := env.variables.get(name):
        return [value]
    found: list[str] = []
    upwards = [Path(workspace), *Path(workspace).parents, Path(env.home)]
    for folder in (Path(home), *upwards, *(each / folder_name for each in upwards)):
        with suppress(OSError):
            text = (folder / ".env").read_text(encoding="utf-8-sig", errors="replace")
            found += re.findall(rf"(?m)^\s*(?:export\s+)?{name}\s*=\s*[\"']?([^\s\"']+)", text)
    return found


def plan_folder_keys(label: str, files: Iterable[str], rename: Rename) -> Changes:
    """For files that are one object with a key for each folder, as that of the trusted ones is."""
    changes, moved = Changes(), rename.relocation.apply
    for path in files:
        folders = table_at(ANY.read_or(rename.located(path)))
        if edits := tuple(RenameKey((), old, moved(old), rename.keep_source) for old in folders if moved(old) != old):
            changes.steps.append(EditSharedFile(path, "json", edits))
            changes.summary.append(notice("carry_trust", "{agent}: carry over {path}", agent=label, path=path))
    return changes


def installed_version(env: Environment, program: str, package: str) -> str | None:
    """From the npm package that the program belongs to. It is not asked: starting it can delete conversations."""
    path = shutil.which(program, path=env.variables.get("PATH", ""))
    folder = os.path.dirname(os.path.realpath(path)) if path else ""
    # On Windows the program is a script beside `node_modules`, and elsewhere a link into the package.
    for place in (folder, os.path.dirname(folder), os.path.join(folder, "node_modules", package)) if path else ():
        manifest = ANY.read_or(os.path.join(place, "package.json"))
        if text_at(manifest, "name") == package:
            return text_at(manifest, "version") or None
    return None
