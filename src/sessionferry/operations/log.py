"""`sessions log`."""

from __future__ import annotations

import os

from msgspec import Struct

from sessionferry import shell
from sessionferry.engine import disk, locks, tree_copy
from sessionferry.engine.journal import Operation, operations, operations_folder
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.notices import printable

_DAY_MS = 86_400_000


class LoggedOperation(Struct, rename="camel"):
    """A hand-off, a move or an installation."""

    operation_id: str
    kind: str
    title: str
    status: str
    """`unfinished`, `done`, `undone`, `rolledBack` (it failed and changed nothing) or `abandoned`."""
    started_at_ms: int
    command: str
    """What finishes it, if it is unfinished."""
    backup_bytes: int
    can_undo: bool


class OperationLog(Struct, rename="camel"):
    """What `sessions log` shows."""

    operations: list[LoggedOperation]
    """Unfinished ones first, then newest first."""
    backup_bytes: int
    folder: str
    pruned: int


def log(*, prune_days: float | None = None, env: Environment | None = None) -> OperationLog:
    """Past operations. With `prune_days`, finished ones older than that are first forgotten, with their backups."""
    env = env or Environment.current()
    pruned = 0 if prune_days is None else _prune(env, prune_days)
    found = [_logged(env, each) for each in sorted(operations(env), key=lambda each: not each.is_unfinished)]
    return OperationLog(found, sum(each.backup_bytes for each in found), operations_folder(env), pruned)


def _logged(env: Environment, operation: Operation) -> LoggedOperation:
    command = ["undo", operation.id] if operation.status == "undoing" else operation.command
    try:
        size = tree_copy.size_of(os.path.join(operations_folder(env), operation.id))
    except FileNotFoundError:  # It is running right now, and its files come and go.
        size = 0
    return LoggedOperation(
        operation_id=operation.id,
        kind=operation.kind,
        title=operation.title,
        status="unfinished" if operation.is_unfinished else operation.status,
        started_at_ms=operation.started_ms,
        command=printable(shell.command_line(["sessions", *command], shell.dialect(env))),
        backup_bytes=size,
        can_undo=operation.can_undo,
    )


def _prune(env: Environment, days: float) -> int:
    if not days >= 0:
        raise failure(Code.USAGE, "negative_days", "DAYS cannot be negative.", "For example: sessions log --prune 30")
    with locks.exclusive(env):
        cutoff = env.now_ms() - days * _DAY_MS
        old = [each for each in operations(env) if not each.is_unfinished and each.started_ms <= cutoff]
        for operation in old:
            folder = os.path.join(operations_folder(env), operation.id)
            # First, so that no half-deleted one is offered for undo.
            disk.remove(os.path.join(folder, "operation.json"))
            tree_copy.discard(folder)
    return len(old)
