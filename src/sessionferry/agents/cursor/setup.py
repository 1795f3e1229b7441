"""How Cursor is set up on this machine."""

from __future__ import annotations

import os
import re
import shutil

from sessionferry.agents.cursor import locations, store
from sessionferry.agents.cursor.locations import TRANSCRIPT
from sessionferry.agents.interface import Survey
from sessionferry.agents.running import Finding
from sessionferry.environment import Environment

TESTED_VERSIONS: tuple[str, ...] = ()


def version(env: Environment) -> str | None:
    """The CLI's, which is installed as a link into `versions/VERSION`. Its stores do not record one."""
    program = shutil.which("cursor-agent", path=env.variables.get("PATH", ""))
    found = re.search(r"[\\/]versions[\\/]([^\\/]+)[\\/]", os.path.realpath(program)) if program else None
    return found[1] if found else None


def skill_folders(env: Environment, workspace: str | None) -> list[str]:
    """Cursor also loads the skills of Claude Code and Codex."""
    return [os.path.join(workspace or env.home, name, "skills") for name in (".cursor", ".agents", ".claude", ".codex")]


def skill_install_folders(env: Environment) -> list[str]:
    is_installed = locations.cli_folders(env) or store.roots(env)
    return skill_folders(env, None)[:1] if is_installed else []


def command_folders(env: Environment, workspace: str | None) -> list[str]:
    return [os.path.join(workspace or env.home, ".cursor", "commands")]


def findings(env: Environment) -> list[Finding]:
    survey = Survey()
    sources = store.discover(env, survey)
    hint = "Check its permissions, and that Cursor itself still shows those chats."
    found = [Finding(level="warning", code="unreadable_store", message=text, hint=hint) for text in survey.warnings]
    if count := sum(source.facts["stores"][0][0] == TRANSCRIPT for source in sources):
        message = f"Cursor conversations that exist only as a transcript, which holds no tool output: {count}."
        found.append(Finding(level="note", code="transcript_only", message=message))
    return found
