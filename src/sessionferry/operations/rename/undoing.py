"""Whether a rename can be reversed step by step, or has newer work in it and must be renamed back."""

from __future__ import annotations

import os

from msgspec.structs import replace

from sessionferry import paths
from sessionferry.engine import disk, execute
from sessionferry.engine.journal import Journal, Operation, operations
from sessionferry.engine.steps import MovePath, RemoveCopiedTree, RepointLink
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import notice
from sessionferry.operations.copies import require_other_copies
from sessionferry.operations.rename import symlinks
from sessionferry.operations.rename.history import RenameDetails, RenameOptions, conversations_in, sources_in
from sessionferry.operations.rename.planning import RenameRequest
from sessionferry.operations.reversal import Reversal, require_nothing_built_on


def consider(env: Environment, reversal: Reversal) -> None:
    journal, operation = reversal.journal, reversal.journal.operation
    details = operation.details_as(RenameDetails)
    asked, leave = details.rename, frozenset(details.already_there)
    back = RenameOptions(
        old=asked.new, new=asked.old, history_only=asked.history_only, leave=leave, undoes=operation.id
    )
    moves = paths.Relocation(asked.old, asked.new)
    reversal.touched += [replace(each, workspace=moves.apply(each.workspace)) for each in reversal.touched]
    if any(each.undoes == operation.id and (each.is_unfinished or each.status == "done") for each in operations(env)):
        reversal.opposite = RenameRequest(env, back)
        return
    require_nothing_built_on(env, operation, lambda later: _took_its_place(later, asked))
    if asked.keep_source:
        reversal.touched = [each for each in reversal.touched if paths.is_within(each.workspace, asked.new)]
        _require_only_copies(env, operation, asked, leave)
    elif operation.status != "undoing":
        if operation.status == "done" and not asked.history_only:
            _require_way_back(asked)
        if (
            _has_newer_conversations(env, operation, asked, leave)
            or _changed_its_copy(journal)
            or (operation.status == "done" and _has_newer_links(env, journal, asked))
            or execute.obstacle(journal)
        ):
            reversal.opposite = RenameRequest(env, back)


def _require_only_copies(env: Environment, operation: Operation, asked: RenameOptions, leave: frozenset[str]) -> None:
    if _has_newer_conversations(env, operation, asked, leave):
        raise execute.would_lose(operation, notice("new_conversations", "{path} has new conversations", path=asked.new))
    ours = {(each.agent, each.id) for each in operation.touched if each.is_new}
    copies = [each for each in sources_in(env, asked.new) if (each.agent, each.id) in ours]
    require_other_copies(operation, copies, (each for each in sources_in(env, asked.old) if each not in copies))


def _took_its_place(later: Operation, asked: RenameOptions) -> bool:
    """After it, what lies at NEW may be another folder altogether."""
    if later.kind != "rename":
        return False
    other = later.details_as(RenameDetails).rename
    places = [other.new] if other.keep_source else [other.old, other.new]
    return any(paths.is_within(ours, theirs) for ours in (asked.old, asked.new) for theirs in places)


def _require_way_back(asked: RenameOptions) -> None:
    if not os.path.isdir(asked.new):
        hint = "Put it back there, then undo again."
        raise failure(Code.FOLDER_MISSING, "renamed_folder_gone", "{path} is gone.", hint, path=asked.new)
    if disk.is_taken(asked.old, asked.new):
        hint = "An editor may have made it anew. Move it away, then undo again."
        raise failure(Code.EXISTS, "old_folder_is_back", "{path} exists again.", hint, path=asked.old)


def _has_newer_conversations(
    env: Environment, operation: Operation, asked: RenameOptions, leave: frozenset[str]
) -> bool:
    try:
        there = conversations_in(env, asked.new)
    except SessionsError:
        if operation.is_unfinished:  # A half-moved history need not make sense.
            return False
        raise
    return not {each.id for each in there} <= {each.id for each in operation.touched} | leave


def _has_newer_links(env: Environment, journal: Journal, asked: RenameOptions) -> bool:
    """Ones that were made since, and would lead nowhere once the steps are reversed."""
    back = {
        disk.physical(step.path): disk.physical(step.source) for step in journal.steps if isinstance(step, MovePath)
    }
    back |= {} if asked.history_only else {asked.new: asked.old}
    repointed = {step.path for step in journal.steps if isinstance(step, RepointLink)}
    return any(link.path not in repointed and link.follow(back) for link in symlinks.in_stores(env))


def _changed_its_copy(journal: Journal) -> bool:
    """Step by step, a folder that went to another disk would be copied back with the changes made to it there."""
    for deletion in journal.changes.deletions:
        if isinstance(deletion, RemoveCopiedTree) and not os.path.lexists(deletion.path):
            written = (path for step in journal.steps for path in (step.path, os.path.realpath(step.path)))
            return any(paths.parts_below(path, deletion.copy) for path in written)
    return False
