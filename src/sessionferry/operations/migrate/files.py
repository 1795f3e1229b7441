"""The workspace's files that a migration can take along."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents.interface import Conversation
from sessionferry.engine.disk import link_text, missing_folders, nearest_among, true_spelling
from sessionferry.engine.plan import Changes
from sessionferry.engine.steps import CopyTree, RemovePath
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import Kind
from sessionferry.notices import notice, printable
from sessionferry.operations.rename.history import relocations
from sessionferry.storage.files import entries, is_link

_NOT_DELIVERABLES = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__"})


class WorkspaceFile(Struct, rename="camel"):
    """A file that a migration could take along."""

    path: str
    """Relative to the workspace."""
    size: int
    touched: bool
    """The conversation wrote or edited it."""


class WorkspaceFiles(Struct, rename="camel"):
    """What `migrate --list-files` shows."""

    workspace_path: str
    files: list[WorkspaceFile]


def list_files(session: str, *, touched_only: bool = False, env: Environment | None = None) -> WorkspaceFiles:
    """The files of a conversation's workspace, those that it wrote first. Dependencies and `.git` are left out."""
    env = env or Environment.current()
    conversation = open_conversation(locate(env, session))
    workspace = _existing_workspace(conversation)
    touched = dict.fromkeys(_written_by(conversation, workspace, relocations(env, with_copies=True)))
    others = [] if touched_only else sorted(path for path in _all_files(workspace) if path not in touched)
    files = []
    for path in [*touched, *others]:
        with suppress(OSError, ValueError):
            files.append(WorkspaceFile(path, os.lstat(os.path.join(workspace, path)).st_size, path in touched))
    return WorkspaceFiles(workspace, files)


def _existing_workspace(conversation: Conversation) -> str:
    workspace = conversation.info.workspace
    if not os.path.isdir(workspace):
        template, hint = (
            "The conversation's folder {path} does not exist.",
            "Migrate it without files, or give files by absolute path.",
        )
        raise failure(Code.FOLDER_MISSING, "workspace_missing", template, hint, path=workspace or "(?)")
    return workspace


def _written_by(conversation: Conversation, workspace: str, renames: list[paths.Relocation]) -> Iterator[str]:
    pending: dict[str, list[str]] = {}
    for turn in conversation.history():
        if turn.call:
            pending[turn.call_id] = turn.call.files_written
        elif turn.kind is Kind.TOOL_RESULT and turn.failed:
            pending.pop(turn.call_id, None)
    for path in dict.fromkeys(path for written in pending.values() for path in written):
        if parts := _below(os.path.normpath(os.path.join(workspace, path)), workspace, renames):
            yield "/".join(parts)


def _below(path: str, workspace: str, renames: list[paths.Relocation]) -> list[str] | None:
    """What was said keeps its old paths when a folder is renamed, so a file is followed to where it is now."""
    places = [path]
    for moved in renames:
        places += [moved.apply(place) for place in places if moved.covers(place)]
    if parts := next(filter(None, (paths.parts_below(place, workspace) for place in places)), None):
        return parts
    # The journal may have been pruned. Then the folder is gone, and the file is at the same place in this one.
    gone = missing_folders(os.path.dirname(path))
    endings = (paths.parts_below(path, folder) or [] for folder in gone)
    return next((parts for parts in endings if parts and os.path.lexists(os.path.join(workspace, *parts))), None)


def _all_files(workspace: str) -> Iterator[str]:
    for parent, folders, files in os.walk(workspace):
        if "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = [
            name for name in folders if name not in _NOT_DELIVERABLES and not is_link(os.path.join(parent, name))
        ]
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
        if not nearest_among(os.path.dirname(source), chosen):
            _plan_copy(source, target, delivery, changes)
    targets = [step.path for step in changes.steps if isinstance(step, CopyTree)]
    counts = Counter(map(paths.key, targets))
    for repeated in (target for target in targets if counts[paths.key(target)] > 1):
        template = "Two of the files would both become {path}"
        raise failure(Code.COLLISION, "files_collide", template, "Take them one by one.", path=repeated)
    return changes


def _placed(conversation: Conversation, name: str, delivery: Delivery) -> tuple[str, str]:
    workspace = conversation.info.workspace if os.path.isabs(name) else _existing_workspace(conversation)
    source = true_spelling(_as_on_disk(os.path.normpath(os.path.join(workspace, name))))
    parts = paths.parts_below(source, workspace)
    if parts is None and not os.path.isabs(name):
        raise failure(
            Code.UNSAFE_PATH,
            "file_outside",
            "{name} lies outside {path}",
            "Give it by its absolute path.",
            name=name,
            path=workspace,
        )
    if not os.path.lexists(source):
        raise failure(
            Code.NOT_FOUND, "no_such_file", "{path} does not exist.", "--list-files shows what there is.", path=source
        )
    parts = [os.path.basename(source)] if parts is None else parts
    folder = delivery.task_dir.replace("\\", "/").strip("/").split("/") if delivery.task_dir else []
    target = os.path.join(delivery.destination, *(parts if parts[: len(folder)] == folder else folder + parts))
    if paths.parts_below(target, source):
        raise failure(
            Code.UNSAFE_PATH,
            "into_itself",
            "{path} would be copied into itself.",
            "Name the files in it instead.",
            path=source,
        )
    return source, target


def _as_on_disk(path: str) -> str:
    """A name that is not UTF-8 can be given as `--list-files` prints it."""
    folder, name = os.path.split(path)
    if os.path.lexists(path) or "?" not in path:
        return path
    folder = _as_on_disk(folder)
    fitting = [each.path for each in entries(folder) if printable(each.name) == name]
    return fitting[0] if len(fitting) == 1 else path


def _plan_copy(source: str, target: str, delivery: Delivery, changes: Changes) -> None:
    if paths.is_same(os.path.realpath(source), os.path.realpath(target)):
        changes.warnings.append(notice("file_is_there", "Skipped {path}: it is there already.", path=target))
    elif os.path.isdir(source) and not is_link(source) and os.path.isdir(target):
        for name in sorted(os.listdir(source)):
            _plan_copy(os.path.join(source, name), os.path.join(target, name), delivery, changes)
    elif os.path.isdir(target):
        changes.warnings.append(notice("folder_has_name", "Skipped {path}: a folder has that name.", path=target))
    elif os.path.lexists(target) and not delivery.overwrite:
        changes.warnings.append(
            notice("file_exists", "Skipped {path}: it exists (--overwrite replaces it).", path=target)
        )
    else:
        if os.path.lexists(target):
            changes.steps.append(RemovePath(target))
            changes.summary.append(notice("replace_file", "Replace {path}", path=target))
        else:
            changes.summary.append(notice("copy_file", "Copy {path}", path=target))
        changes.steps.append(CopyTree(source, target, compare_content=delivery.compare_content))
        if is_link(source):
            template = "{path} is a link, and is copied as one; take {target} along too."
            changes.warnings.append(notice("link_copied", template, path=source, target=link_text(source)))
