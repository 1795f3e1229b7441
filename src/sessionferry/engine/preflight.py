"""Testing, without changing anything, what a plan's writes need: permissions, database locks and space."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Iterator

from sessionferry.engine import disk, steps, tree_copy
from sessionferry.engine.database_backups import WHOLE_BACKUP_LIMIT
from sessionferry.engine.plan import Changes
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.storage import sqlite

_SPARE_BYTES = 1 << 20


def check(env: Environment, changes: Changes, back_up_databases: bool = False) -> None:
    all_steps = changes.steps + changes.deletions
    for path in {env.state_dir} | {path for step in all_steps for path in _written(step)}:
        _require_writable(disk.nearest_existing(path))
    databases = {step.path for step in all_steps if isinstance(step, steps.ChangeRows)}
    for path in databases:
        with sqlite.writing(path) as database:
            sqlite.leave_log_on_close(database)
    needs = [need for step in all_steps for need in _space(env, step)]
    if back_up_databases:
        needs += [(env.state_dir, size) for size in map(_size, databases) if size <= WHOLE_BACKUP_LIMIT]
    _require_space([(env.state_dir, 0), *needs])


def _written(step: steps.Step) -> Iterator[str]:
    """The files and folders that must be writable."""
    if isinstance(step, steps.AppendToFile | steps.ChangeRows | steps.EditSharedFile):
        yield step.path
    if isinstance(step, steps.MovePath):
        yield os.path.dirname(step.source)
    if not isinstance(step, steps.AppendToFile):
        yield os.path.dirname(step.path)


def _require_writable(path: str) -> None:
    # The bits count even for root, who could ignore them: somebody meant this to stay as it is.
    if not os.access(path, os.W_OK) or not os.stat(path).st_mode & 0o222:
        raise SessionsError(Code.READ_ONLY, f"{path} is read-only.", "Make it writable, then try again.")


def _space(env: Environment, step: steps.Step) -> Iterator[tuple[str, int]]:
    match step:
        case steps.CreateFile() | steps.AppendToFile():
            yield from [(step.path, len(step.content)), (env.state_dir, len(step.content))]
        case steps.CopyFile() | steps.CopyTree():
            yield step.path, _size(step.source)
        case steps.PatchFile():
            yield step.path, _size(step.path)
            if not disk.same_disk(step.path, env.state_dir):
                yield env.state_dir, _size(step.path)
        case steps.ChangeRows():
            rows = (change.values for change in step.changes if isinstance(change, steps.InsertRow))
            size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str | bytes))
            yield from [(step.path, 2 * size), (env.state_dir, size)]


def _size(path: str) -> int:
    return tree_copy.size_of(path) if os.path.lexists(path) else 0


def _require_space(needs: list[tuple[str, int]]) -> None:
    per_disk: Counter[str] = Counter()
    folder_on_disk: dict[int, str] = {}
    for path, size in needs:
        folder = disk.nearest_existing(path)
        per_disk[folder_on_disk.setdefault(os.stat(folder).st_dev, folder)] += size
    for folder, size in per_disk.items():
        free = shutil.disk_usage(folder).free
        if free < size + _SPARE_BYTES:
            message = (
                f"The disk of {folder} has {free / 1e6:,.1f} MB free; {(size + _SPARE_BYTES) / 1e6:,.1f} MB are needed."
            )
            raise SessionsError(
                Code.DISK_FULL, message, "Free some space; `sessions log --prune DAYS` drops old backups."
            )
