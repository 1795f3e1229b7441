"""Claude Code as a program on this machine: whether it runs, how to start it, and how it is set up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from sessionferry import processes
from sessionferry.agents.claude import retention, settings, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.locality import is_local_url
from sessionferry.agents.program import Finding, Resume
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code, Holder, SessionsError
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.storage.decoding import Decoder
from sessionferry.storage.files import entries

_START_TIME_FIELD = 19
"""Of `/proc/PID/stat`, counted from after the command's name."""


class _Session(Struct, rename="camel"):
    pid: int
    session_id: str | None = None
    cwd: str | None = None
    proc_start: Any = None


_SESSION: Decoder[_Session] = Decoder(_Session)


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    """A live session never sees rows that others add, and goes on writing to its transcript's old place."""
    holders = [
        holder
        for root in sorted({item.root for item in touched})
        for session, holder in _live_sessions(root)
        if any(item.root == root and _is_in_the_way(session, item) for item in touched)
    ]
    if not holders:
        return None
    pids = ", ".join(str(holder.pid) for holder in holders)
    return SessionsError(
        Code.AGENT_RUNNING,
        "Claude Code is running in a conversation or folder that this would change.",
        f"Quit Claude Code there (/exit; process {pids}) and try again, or add --wait.",
        holders,
    )


def _is_in_the_way(session: _Session, item: Touched) -> bool:
    if item.is_new:
        return False
    return is_within(session.cwd or "", item.workspace) if item.id is None else item.id == session.session_id


def _live_sessions(root: str) -> Iterator[tuple[_Session, Holder]]:
    for entry in entries(os.path.join(root, "sessions")):
        session = _SESSION.read_or(entry.path) if entry.name.endswith(".json") else None
        if session and session.pid > 0 and (process := processes.running(session.pid)) and not _is_reused(session):
            yield session, processes.as_holder(process)


def _is_reused(session: _Session) -> bool:
    """The file survives a kill, and its pid may belong to another program by now."""
    try:
        with open(f"/proc/{session.pid}/stat", "rb") as file:
            started = file.read().rpartition(b")")[2].split()[_START_TIME_FIELD].decode()
    except (OSError, IndexError):
        return False
    return str(session.proc_start).isdigit() and str(session.proc_start) != started


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    if source.id.startswith(store.SUBAGENT_PREFIX):
        return None
    arguments = ["claude", "--resume", source.id]
    if model:
        arguments += ["--model", model.removeprefix("anthropic/")]
    return Resume(arguments, {} if source.root == store.default_root(env) else {"CLAUDE_CONFIG_DIR": source.root})


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    """A nearby address that serves one of the vendor's own models is only a proxy."""
    if not model or any(family in model.lower() for family in ("claude", "opus", "sonnet", "haiku")):
        return False
    return is_local_url(settings.variable(env, store.default_root(env), workspace, "ANTHROPIC_BASE_URL"))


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
    return [
        source for source in store.discover(env, DiscoveryCache()) if not source.id.startswith(store.SUBAGENT_PREFIX)
    ]


def _mtime(source: Source) -> float:
    try:
        return os.stat(source.path).st_mtime
    except OSError:
        return 0
