"""How Claude Code is set up on this machine."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Literal

from sessionferry.agents.claude import retention, settings, store
from sessionferry.agents.interface import Survey
from sessionferry.agents.running import Finding
from sessionferry.environment import Environment
from sessionferry.model import Source

TESTED_VERSIONS: tuple[str, ...] = ("2.1.358",)

_VERSION = re.compile(rb'"version":\s*"(\d+\.\d+\.\d+)[^"]*"')
_TAIL_BYTES = 256 << 10
_TRANSCRIPTS_TO_TRY = 20
_LONG_ENOUGH_DAYS = 3650


def version(env: Environment) -> str | None:
    """The one that last wrote. The agent is not asked, since starting it can delete old transcripts."""
    for source in sorted(_conversations(env), key=_mtime, reverse=True)[:_TRANSCRIPTS_TO_TRY]:
        with suppress(OSError), open(source.path, "rb") as file:
            file.seek(max(0, source.size - _TAIL_BYTES))
            if found := _VERSION.findall(file.read()):
                return str(found[-1].decode())
    return None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "skills")


def skill_install_folders(env: Environment) -> list[str]:
    return [os.path.join(root, "skills") for root in store.roots(env)]


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return _folders(env, workspace, "commands")


def _folders(env: Environment, workspace: str | None, name: str) -> list[str]:
    if workspace:
        return [os.path.join(workspace, ".claude", name)]
    root = store.default_root(env)
    return [os.path.join(folder, name) for folder in [root, *_plugin_folders(root)]]


def _plugin_folders(root: str) -> list[str]:
    plugins = settings.read_object(os.path.join(root, "plugins", "installed_plugins.json")).get("plugins")
    installs = [
        install
        for entry in (plugins.values() if isinstance(plugins, dict) else [])
        for install in (entry if isinstance(entry, list) else [entry])
    ]
    paths = [install.get("installPath") for install in installs if isinstance(install, dict)]
    return [path for path in paths if isinstance(path, str)]


def findings(env: Environment) -> list[Finding]:
    return [finding for root in store.roots(env) for finding in (_period(root), *_about_to_go(env, root))]


def _period(root: str) -> Finding:
    days = retention.period_days(root)
    if days >= _LONG_ENOUGH_DAYS:
        return Finding(level="ok", code="retention", message=f"Claude Code keeps conversations for {days} days.")
    message = f"Claude Code deletes conversations that have not been used for {days} days."
    level: Literal["warning", "note"] = "warning" if days <= retention.DEFAULT_DAYS else "note"
    return Finding(level=level, code="retention", message=message, hint=retention.remedy(root))


def _about_to_go(env: Environment, root: str) -> list[Finding]:
    ids = {source.path: source.id for source in sorted(_conversations(env), key=_mtime)}
    paths = retention.expiring(env, root, ids)
    if not paths:
        return []
    message, oldest = retention.warning(len(paths)), [ids[path] for path in paths]
    return [Finding(level="warning", code="expiring", message=message, hint=retention.remedy(root), examples=oldest)]


def _conversations(env: Environment) -> list[Source]:
    return [source for source in store.discover(env, Survey()) if not source.id.startswith(store.SUBAGENT_PREFIX)]


def _mtime(source: Source) -> float:
    try:
        return os.stat(source.path).st_mtime
    except OSError:
        return 0
