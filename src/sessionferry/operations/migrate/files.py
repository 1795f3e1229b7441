"""The workspace's files that a migration can take along."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents.interface import Conversation
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import Edit, Kind, Write

_NOT_DELIVERABLES = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__"})


class WorkspaceFile(Struct, rename="camel"):
    path: str
    """Relative to the workspace."""
    size: int
    touched: bool
    """The conversation wrote or edited it."""


class WorkspaceFiles(Struct, rename="camel"):
    workspace_path: str
    files: list[WorkspaceFile]


def list_files(session: str, *, touched_only: bool = False, env: Environment | None = None) -> WorkspaceFiles:
    """The files of a conversation's workspace, those that it wrote first. Dependencies and `.git` are left out."""
    env = env or Environment.current()
    conversation = open_conversation(locate(env, session))
    workspace = _existing_workspace(conversation)
    touched = dict.fromkeys(_written_by(conversation, workspace))
    others = [] if touched_only else sorted(path for path in _all_files(workspace) if path not in touched)
    files = []
    for path in [*touched, *others]:
        with suppress(OSError, ValueError):
            files.append(WorkspaceFile(path, os.lstat(os.path.join(workspace, path)).st_size, path in touched))
    return WorkspaceFiles(workspace, files)


def _existing_workspace(conversation: Conversation) -> str:
    workspace = conversation.info.workspace
    if not os.path.isdir(workspace):
        message = f"The conversation's folder {workspace or '(not recorded)'} does not exist."
        raise SessionsError(Code.FOLDER_MISSING, message, "Migrate it without files, or give files by absolute path.")
    return workspace


def _written_by(conversation: Conversation, workspace: str) -> Iterator[str]:
    pending: dict[str, list[str]] = {}
    for turn in conversation.history():
        if turn.call:
            pending[turn.call_id] = [each.path for each in turn.call.actions if isinstance(each, Write | Edit)]
        elif turn.kind is Kind.TOOL_RESULT and turn.failed:
            pending.pop(turn.call_id, None)
    for path in (path for written in pending.values() for path in written):
        if parts := paths.parts_below(os.path.normpath(os.path.join(workspace, path)), workspace):
            yield "/".join(parts)


def _all_files(workspace: str) -> Iterator[str]:
    for parent, folders, files in os.walk(workspace):
        if "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in _NOT_DELIVERABLES]
        yield from (os.path.relpath(os.path.join(parent, name), workspace).replace(os.sep, "/") for name in files)


class Delivery(Struct, kw_only=True):
    files: Sequence[str]
    destination: str
    task_dir: str | None
    overwrite: bool
    compare_content: bool


def plan_delivery(conversation: Conversation, delivery: Delivery) -> Changes:
    """Each file keeps its path relative to the workspace, so that what the conversation says about it stays true."""
    changes = Changes()
    chosen = dict(_placed(conversation, name, delivery) for name in delivery.files)
    for source, target in chosen.items():
        if not any(paths.parts_below(source, other) for other in chosen):
            _plan_copy(source, target, delivery, changes)
    targets = [step.path for step in changes.steps if isinstance(step, CopyTree)]
    for repeated in (target for at, target in enumerate(targets) if target in targets[:at]):
        raise SessionsError(Code.COLLISION, f"Two of the files would both become {repeated}", "Take them one by one.")
    return changes


def _placed(conversation: Conversation, name: str, delivery: Delivery) -> tuple[str, str]:
    workspace = conversation.info.workspace if os.path.isabs(name) else _existing_workspace(conversation)
    source = os.path.normpath(os.path.join(workspace, name))
    parts = paths.parts_below(source, workspace)
    if parts is None and not os.path.isabs(name):
        raise SessionsError(Code.UNSAFE_PATH, f"{name} lies outside {workspace}", "Give it by its absolute path.")
    if not os.path.lexists(source):
        raise SessionsError(Code.NOT_FOUND, f"{source} does not exist.", "--list-files shows what there is.")
    parts = [os.path.basename(source)] if parts is None else parts
    folder = delivery.task_dir.replace("\\", "/").strip("/").split("/") if delivery.task_dir else []
    target = os.path.join(delivery.destination, *(parts if parts[: len(folder)] == folder else folder + parts))
    if paths.parts_below(target, source):
        raise SessionsError(Code.UNSAFE_PATH, f"{source} would be copied into itself.", "Name the files in it instead.")
    return source, target


def _plan_copy(source: str, target: str, delivery: Delivery, changes: Changes) -> None:
    if os.path.realpath(source) == os.path.realpath(target):
        changes.warnings.append(f"Skipped {target}: it is there already.")
    elif os.path.isdir(source) and not os.path.islink(source) and os.path.isdir(target):
        for name in sorted(os.listdir(source)):
            _plan_copy(os.path.join(source, name), os.path.join(target, name), delivery, changes)
    elif os.path.lexists(target) and (not delivery.overwrite or os.path.isdir(target)):
        reason = "a folder has that name" if os.path.isdir(target) else "it exists (--overwrite replaces it)"
        changes.warnings.append(f"Skipped {target}: {reason}.")
    else:
        replaces = os.path.lexists(target)
        changes.steps += [RemovePath(target)] if replaces else []
        changes.steps.append(CopyTree(source, target, compare_content=delivery.compare_content))
        if os.path.islink(source):
            changes.warnings.append(f"{source} is a link, and is copied as one; take {os.readlink(source)} along too.")
        changes.summary.append(f"{'Replace' if replaces else 'Copy'} {target}")
