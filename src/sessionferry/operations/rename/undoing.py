"""Whether a rename can be reversed step by step, or has newer work in it and must be renamed back."""

from __future__ import annotations

import os

import msgspec
from msgspec.structs import replace

from sessionferry import paths
from sessionferry.agents.moving import Rename
from sessionferry.engine import execute
from sessionferry.engine.journal import Operation, operations
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.rename.planning import RenameRequest, plan_history
from sessionferry.operations.reversal import Reversal, require_nothing_built_on, would_lose


def consider_rename(env: Environment, reversal: Reversal) -> None:
    operation = reversal.journal.operation
    request, leave = _request_of(operation), frozenset(operation.details["alreadyThere"])
    back = RenameRequest(
        old=request.new, new=request.old, history_only=request.history_only, leave=leave, undoes=operation.id
    )
    moves = paths.Relocation(request.old, request.new)
    reversal.touched += [replace(each, workspace=moves.apply(each.workspace)) for each in reversal.touched]
    begun = [each for each in operations(env) if each.details.get("undoes") == operation.id]
    if any(each.is_unfinished or each.status == "done" for each in begun):
        reversal.rename_back, reversal.is_renamed_back = back, not any(each.is_unfinished for each in begun)
        return
    require_nothing_built_on(env, operation, lambda later: _took_its_place(later, request))
    if request.keep_source:
        reversal.touched = [each for each in reversal.touched if paths.is_within(each.workspace, request.new)]
        if _has_newer_conversations(env, operation, back):
            raise would_lose(operation, f"{request.new} has new conversations")
    elif operation.status != "undoing":
        if operation.status == "done" and not request.history_only:
            _require_way_back(request)
        if _has_newer_conversations(env, operation, back) or execute.obstacle(reversal.journal):
            reversal.rename_back = back


def _request_of(operation: Operation) -> RenameRequest:
    return msgspec.convert(operation.details["rename"], RenameRequest)


def _took_its_place(later: Operation, request: RenameRequest) -> bool:
    """After it, what lies at NEW may be another folder altogether."""
    if later.kind != "rename":
        return False
    other = _request_of(later)
    places = [other.new] if other.keep_source else [other.old, other.new]
    return any(paths.is_within(ours, theirs) for ours in (request.old, request.new) for theirs in places)


def _require_way_back(request: RenameRequest) -> None:
    if not os.path.isdir(request.new):
        raise SessionsError(Code.FOLDER_MISSING, f"{request.new} is gone.", "Put it back there, then undo again.")
    if os.path.lexists(request.old) and not (os.path.exists(request.old) and _differs_by_case_only(request)):
        hint = "An editor may have made it anew. Move it away, then undo again."
        raise SessionsError(Code.EXISTS, f"{request.old} exists again.", hint)


def _differs_by_case_only(request: RenameRequest) -> bool:
    return request.old.lower() == request.new.lower() and os.path.samefile(request.old, request.new)


def _has_newer_conversations(env: Environment, operation: Operation, back: RenameRequest) -> bool:
    wanted = Rename(relocation=paths.Relocation(back.old, back.new), folder_now=back.old, leave=back.leave)
    try:
        there = plan_history(env, wanted).touched
    except SessionsError:
        if operation.is_unfinished:  # A half-moved history need not make sense to a mover.
            return False
        raise
    ours = {each.id for each in operation.touched}
    return any(each.id and each.id not in ours for each in there)
