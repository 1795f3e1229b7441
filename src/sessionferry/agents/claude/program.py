"""Claude Code as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from sessionferry.agents.claude import AGENT, layout, settings, store
from sessionferry.agents.kit import pid_files
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.locality import Endpoint
from sessionferry.agents.kit.retention import Retention
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Source
from sessionferry.storage.decoding import ANY, table_at, text_at

_CLOUDS = ("bedrock", "vertex", "foundry")
_VERSION = re.compile(rb'"version":\s*"(\d+\.\d+\.\d+)[^"]*"')
_TAIL_BYTES = 256 << 10
_TRANSCRIPTS_TO_TRY = 20


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    if not (holders := pid_files.holders(env, touched)):
        return None
    return failure(
        Code.AGENT_RUNNING,
        "claude_running",
        "Claude Code is running in a conversation or folder that this would change.",
        "Quit Claude Code there (/exit; process {pids}) and try again, or add --wait.",
        holders=holders,
        pids=[holder.pid for holder in holders],
    )


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if source.id.startswith(store.SUBAGENT_PREFIX):
        return None
    arguments = ["claude", "--resume", source.id]
    if model:
        arguments += ["--model", model.removeprefix("anthropic/")]
    return Resume(arguments, {} if source.root == store.default_root(env) else {"CLAUDE_CONFIG_DIR": source.root})


def endpoint(env: Environment, root: str, workspace: str, model: str | None) -> Endpoint:
    name = settings.model(env, root, workspace, model).removesuffix(settings.LONG_CONTEXT)
    for cloud in _CLOUDS:  # Such a switch outranks the address.
        switch = settings.variable(env, root, workspace, f"CLAUDE_CODE_USE_{cloud.upper()}") or ""
        if switch.strip().lower() not in ("", "0", "false", "no", "off"):
            return Endpoint(name, cloud)
    return Endpoint(name, "anthropic", settings.variable(env, root, workspace, "ANTHROPIC_BASE_URL") or "")


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    """2.1.358 reads the last only where it finds none of the others."""
    return ["CLAUDE.md", os.path.join(".claude", "CLAUDE.md"), "CLAUDE.local.md", "AGENTS.md"]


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
    plugins = table_at(ANY.read_or(os.path.join(root, "plugins", "installed_plugins.json")), "plugins")
    installs = [install for entry in plugins.values() for install in (entry if isinstance(entry, list) else [entry])]
    return [path for install in installs if (path := text_at(install, "installPath"))]


def retention(env: Environment, root: str) -> Retention:
    return Retention(env, AGENT.label, layout.settings_file(root))


def findings(env: Environment) -> list[Finding]:
    ids = {source.path: source.id for source in _conversations(env)}
    return [finding for root in store.roots(env) for finding in retention(env, root).findings(ids)]


def _conversations(env: Environment) -> list[Source]:
    return [
        source for source in store.discover(env, DiscoveryCache()) if not source.id.startswith(store.SUBAGENT_PREFIX)
    ]


def _mtime(source: Source) -> float:
    try:
        return os.stat(source.path).st_mtime
    except OSError:
        return 0
