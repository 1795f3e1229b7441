"""The renames that are refused before anything is planned."""

from __future__ import annotations

import os

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.engine import disk
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.listing import list_sessions
from sessionferry.find.selection import Filters


def require_sensible(env: Environment, old: str, new: str, history_only: bool) -> None:
    _require_safe(env, old, new)
    if history_only:
        if not os.path.isdir(new) and not (paths.is_windows_path(new) and os.name != "nt"):
            hint = "--history-only is for a folder that has moved already. Without it, the folder is moved too."
            raise SessionsError(Code.FOLDER_MISSING, f"{new} does not exist.", hint)
    else:
        _require_movable(old, new)


def _require_safe(env: Environment, old: str, new: str) -> None:
    if paths.is_root(old) or paths.is_within(os.path.realpath(env.home), old):
        raise _unsafe(f"{old} is a root, or is or holds your home.", "Rename a project's folder instead.")
    if old == new:
        raise SessionsError(Code.EXISTS, "OLD and NEW are the same folder.", "Give the folder's new path as NEW.")
    if paths.parts_below(new, old):
        raise _unsafe(f"{new} lies inside {old}", "Choose a path outside it.")
    stores = [(root, f"{agent.label}'s history") for agent in AGENTS.values() for root in agent.store.roots(env)]
    for folder, what in [*stores, (env.state_dir, "sessionferry's journal")]:
        real = os.path.realpath(folder)
        if paths.is_within(real, old) or paths.is_within(folder, old):
            raise _unsafe(f"{old} holds {what} ({folder}).", "Move the projects in it one by one.")
        # Some agents make workspaces inside their store; any other folder there is a part of the store.
        if any(paths.is_within(path, real) for path in (old, new)) and not _is_workspace(env, old):
            raise _unsafe(f"{folder} holds {what}.", "Choose paths outside it.")


def _is_workspace(env: Environment, folder: str) -> bool:
    return list_sessions(Filters(workspace=folder, include_automation=True), limit=1, env=env).total > 0


def _require_movable(old: str, new: str) -> None:
    if not os.path.lexists(old):
        hint = "It seems to have been moved already: add --history-only." if os.path.isdir(new) else "Check the path."
        raise SessionsError(Code.FOLDER_MISSING, f"{old} does not exist.", hint)
    if os.path.islink(old):
        hint = f"Agents know it as {os.path.realpath(old)}: rename that. If that is NEW, add --history-only."
        raise _unsafe(f"{old} is a link.", hint)
    if not os.path.isdir(old):
        raise _unsafe(f"{old} is not a folder.", "Give the project's folder.")
    if os.path.ismount(old):
        raise _unsafe(f"{old} is a mount point.", "Mount it at the new place, then add --history-only.")
    if disk.exists_exactly(new):
        hint = (
            "NEW is the folder's whole new path; choose one that is free. If you moved it yourself, add --history-only."
        )
        raise SessionsError(Code.EXISTS, f"{new} exists already.", hint)
    if not os.path.isabs(new):
        raise _unsafe(f"{new} is a path of another system.", "Give the path as this system spells it.")
    if not os.path.isdir(parent := disk.nearest_existing(os.path.dirname(new))):
        raise _unsafe(f"{parent} is not a folder.", "Choose another path.")


def _unsafe(message: str, hint: str) -> SessionsError:
    return SessionsError(Code.UNSAFE_PATH, message, hint)
