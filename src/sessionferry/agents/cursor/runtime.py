"""Cursor as a running program. Nothing is written to its stores, so it is never in the way."""

from __future__ import annotations

import os
from collections.abc import Sequence

from sessionferry.agents.running import Resume
from sessionferry.changes.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import SessionsError
from sessionferry.model import Source


def blocker(env: Environment, touched: Sequence[Touched]) -> SessionsError | None:
    return None


def resume(env: Environment, source: Source, model: str | None) -> Resume | None:
    """Only the CLI's own chats: the editor has no command that opens one, and a transcript cannot be loaded."""
    if not source.path.startswith(os.path.join(source.root, "chats", "")):
        return None
    default_root = os.path.join(env.home, ".cursor")
    if env.variables.get("XDG_CONFIG_HOME"):
        default_root = os.path.join(env.folder("XDG_CONFIG_HOME"), "cursor")
    is_found = source.root == env.folder("CURSOR_CONFIG_DIR", default_root)
    return Resume(["cursor-agent", "--resume", source.id], {} if is_found else {"CURSOR_CONFIG_DIR": source.root})


def is_local_model(env: Environment, workspace: str, model: str | None) -> bool:
    """Every request passes through Cursor's servers, whichever model answers it."""
    return False
