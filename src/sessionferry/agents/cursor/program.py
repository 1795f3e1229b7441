"""Cursor as a program on this machine: how to start it, and how it is set up.

It names no endpoint, and so is never local: each request passes through Cursor's servers, whichever model answers.
"""

from __future__ import annotations

import os
import re
import shutil

from sessionferry.agents.cursor import store
from sessionferry.agents.cursor.records import Chat
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.program import Finding, Resume
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.files import entries


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    """Only the CLI's own chats: the editor has no command that opens one, and a transcript cannot be loaded."""
    if not source.path.startswith(os.path.join(source.root, "chats", "")):
        return None
    default_root = os.path.join(env.home, ".cursor")
    if env.variables.get("XDG_CONFIG_HOME"):
        default_root = os.path.join(env.folder("XDG_CONFIG_HOME"), "cursor")
    is_found = source.root == env.folder("CURSOR_CONFIG_DIR", default_root)
    return Resume(["cursor-agent", "--resume", source.id], {} if is_found else {"CURSOR_CONFIG_DIR": source.root})


def version(env: Environment) -> str | None:
    """The CLI's, which is installed as a link into `versions/VERSION`. Its stores do not record one."""
    program = shutil.which("cursor-agent", path=env.variables.get("PATH", ""))
    found = re.search(r"[\\/]versions[\\/]([^\\/]+)[\\/]", os.path.realpath(program)) if program else None
    return found[1] if found else None


def instruction_names(env: Environment, root: str, workspace: str) -> list[str]:
    rules = os.path.join(".cursor", "rules")
    named = sorted(each.name for each in entries(os.path.join(workspace, rules)) if each.name.endswith((".mdc", ".md")))
    return ["AGENTS.md", "CLAUDE.md", ".cursorrules", *(os.path.join(rules, name) for name in named)]


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    """Cursor also loads the skills of Claude Code and Codex."""
    return [os.path.join(workspace or env.home, name, "skills") for name in (".cursor", ".agents", ".claude", ".codex")]


def skill_install_folders(env: Environment) -> list[str]:
    is_installed = any(map(os.path.isdir, store.locations(env)))
    return skill_folders(env, None)[:1] if is_installed else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(workspace or env.home, ".cursor", "commands")]


def findings(env: Environment) -> list[Finding]:
    cache = DiscoveryCache()
    sources = store.discover(env, cache)
    hint = "Check its permissions, and that Cursor itself still shows those chats."
    found = [Finding(level="warning", code="unreadable_store", message=text, hint=hint) for text in cache.warnings]
    if count := sum(source.facts_as(Chat).copies[0].form == "transcript" for source in sources):
        message = f"Cursor conversations that exist only as a transcript, which holds no tool output: {count}."
        found.append(Finding(level="note", code="transcript_only", message=message))
    return found
