"""Testing, without changing anything, what a plan's writes need, so that it ends whole or does not start."""

from __future__ import annotations

import os
import re
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Iterator

from sessionferry import paths, windows
from sessionferry.engine import disk, holds, last_copy, steps, tree_copy
from sessionferry.engine.database_backups import WHOLE_BACKUP_LIMIT
from sessionferry.engine.plan import Plan
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure, too_long_for_windows
from sessionferry.storage import sqlite
from sessionferry.storage.files import is_link

_SPARE_BYTES = 1 << 20


def check(env: Environment, plan: Plan) -> None:
    all_steps = plan.changes.steps + plan.changes.deletions
    places = _Places()
    writable, needs = {env.state_dir}, [(env.state_dir, 0)]
    for step in all_steps:
        _require_name_fits(step.path)
        writable.update(map(places.now, _written(step)))
        needs += _space(env, step, places)
        _require_removable(step, places)
        places.follow(step)
    for path in writable:
        _require_writable(disk.nearest_existing(path))
    for path in {places.now(step.path) for step in all_steps if isinstance(step, steps.ChangeRows)}:
        with sqlite.writing(path) as database:
            sqlite.leave_log_on_close(database)
        if plan.backs_up_databases and os.path.getsize(path) <= WHOLE_BACKUP_LIMIT:
            needs.append((env.state_dir, os.path.getsize(path)))
    _require_space(needs)
    holds.require_free_for(all_steps)


class _Places:
    """A step may name a path that an earlier step is yet to move there, or to repoint."""

    def __init__(self) -> None:
        self._origins: dict[str, str] = {}

    def follow(self, step: steps.Step) -> None:
        if isinstance(step, steps.MovePath | steps.PutDatabase):
            self._origins[step.path] = self.now(step.source)
        elif isinstance(step, steps.RepointLink):
            target = os.path.normpath(os.path.join(os.path.dirname(step.path), step.new))
            self._origins[step.path] = self.now(target)

    def now(self, path: str) -> str:
        moved = disk.nearest_among(path, self._origins)
        return self._origins[moved] + path[len(moved) :] if moved else path


def _written(step: steps.Step) -> Iterator[str]:
    """The files and folders that must be writable."""
    if isinstance(step, steps.AppendToFile | steps.ChangeRows | steps.EditSharedFile):
        yield step.path
    if isinstance(step, steps.MovePath):
        yield os.path.dirname(step.source)
        if os.path.dirname(step.source) != os.path.dirname(step.path) and _is_real_folder(step.source):
            yield step.source  # Its `..` entry changes.
    if isinstance(step, steps.PatchFile | steps.EditSharedFile):
        yield os.path.dirname(os.path.realpath(step.path))
    elif not isinstance(step, steps.AppendToFile):
        yield os.path.dirname(step.path)


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not is_link(path)


def _require_writable(path: str) -> None:
    if sys.platform == "win32" and os.path.isdir(path):
        return  # The ReadOnly attribute of a folder only says that Explorer has customised it, as it has Documents.
    # The bits count even for root, who could ignore them: somebody meant this to stay as it is.
    if not os.access(path, os.W_OK) or not os.stat(path).st_mode & 0o222:
        raise failure(
            Code.READ_ONLY, "read_only", "{path} is read-only.", "Make it writable, then try again.", path=path
        )


def _require_name_fits(path: str, deepest: str = "") -> None:
    """`deepest` is the longest path that will lie below it."""
    if sys.platform == "win32":
        _require_fits_windows(path, deepest)
        return
    if not (missing := disk.missing_folders(path)):
        return
    folder = os.path.dirname(missing[0])
    name_limit, path_limit = (os.pathconf(folder, name) for name in ("PC_NAME_MAX", "PC_PATH_MAX"))
    longest_name = max(len(os.fsencode(os.path.basename(each))) for each in missing)
    longest_path = max(len(os.fsencode(os.path.join(each, deepest))) for each in (path, disk.temporary_name(path)))
    if 0 < name_limit < longest_name or 0 < path_limit <= longest_path:
        raise failure(
            Code.UNSAFE_PATH,
            "name_too_long",
            "{path} is too long for its disk, which takes {name_limit} bytes for a name and {path_limit} for a path.",
            "Choose a shorter name.",
            path=path,
            name_limit=name_limit,
            path_limit=path_limit,
        )


def _require_fits_windows(path: str, deepest: str) -> None:
    require_windows_names(path)
    for each in (path, disk.temporary_name(path)):
        inner = tree_copy.join(each, deepest)
        if windows.is_too_long(inner) or windows.is_too_long(os.path.dirname(inner), windows.LONGEST_FOLDER):
            raise too_long_for_windows(tree_copy.join(path, deepest))


def require_windows_names(path: str) -> None:
    if name := paths.unfit_on_windows(path):
        raise failure(
            Code.UNSAFE_PATH,
            "name_unfit_on_windows",
            "Windows would alter or refuse the name {name!r} in {path}",
            'Choose one without <>:"|?*, with no dot or space at its end, and that is no device such as CON or NUL.',
            name=name,
            path=path,
        )
    if max(map(windows.length, re.split(r"[\\/]", path))) > windows.LONGEST_NAME:
        template = "{path} has a name of more than the {limit} characters that Windows takes."
        hint = "Choose a shorter name."
        raise failure(
            Code.UNSAFE_PATH, "name_too_long_for_windows", template, hint, path=path, limit=windows.LONGEST_NAME
        )


def _space(env: Environment, step: steps.Step, places: _Places) -> Iterator[tuple[str, int]]:
    match step:
        case steps.CreateFile() | steps.AppendToFile():
            yield from [(step.path, len(step.content)), (env.state_dir, len(step.content))]
        case steps.CopyFile():
            yield step.path, _file_size(places.now(step.source))
        case steps.PutFile():
            yield from [(step.path, _file_size(step.source)), (env.state_dir, _file_size(step.path))]
        case steps.CopyTree():
            yield step.path, _size_if_copyable(places.now(step.source), step.path)
        case steps.PatchFile():
            yield places.now(step.path), _file_size(places.now(step.path))
        case steps.RemovePath() if not disk.same_disk(os.path.dirname(step.path), env.state_dir):
            yield env.state_dir, _size_if_copyable(places.now(step.path), env.state_dir)
        case steps.ChangeRows():
            rows = (change.values for change in step.changes if isinstance(change, steps.InsertRow))
            size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str | bytes))
            yield from [(step.path, 2 * size), (env.state_dir, size)]


def _file_size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _size_if_copyable(source: str, target: str) -> int:
    if not os.path.lexists(source):
        return 0
    _require_no_mount(source)
    size, deepest = 0, ""
    for name, status in tree_copy.walk(source):
        path, mode = tree_copy.join(source, name), status.st_mode
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            raise tree_copy.device(path)
        wanted = os.R_OK | os.X_OK if stat.S_ISDIR(mode) else os.R_OK
        if (stat.S_ISDIR(mode) or stat.S_ISREG(mode)) and not os.access(path, wanted):
            raise _foreign(path)
        size += status.st_size * stat.S_ISREG(mode)
        deepest = max(deepest, name, key=len)
    _require_name_fits(target, deepest)
    return size


def _require_no_mount(folder: str) -> None:
    if mounts := disk.mounts_in(folder):
        raise failure(
            Code.UNSAFE_PATH,
            "mount_inside",
            "A volume is mounted at {mount}, and would be copied or emptied with {folder}",
            "Unmount it, try again, and then mount it at the new place.",
            mount=mounts[0],
            folder=folder,
        )


def _require_removable(step: steps.Step, places: _Places) -> None:
    if not isinstance(step, steps.MovePath | steps.RemovePath | steps.RemoveCopiedTree):
        return
    top = places.now(step.source if isinstance(step, steps.MovePath) else step.path)
    if not os.path.lexists(top):
        return
    _require_own_if_sticky(top)
    if isinstance(step, steps.RemovePath):
        _require_no_mount(top)
        if step.successor and os.path.lexists(step.successor):
            last_copy.require_safe(last_copy.danger_after_merge(top, step.successor))
    elif isinstance(step, steps.RemoveCopiedTree):
        for name, status in tree_copy.walk(top):
            if disk.is_real_folder(status) and not disk.is_ours(status):  # Our own is made writable when it goes.
                _require_can_empty(tree_copy.join(top, name))


def _require_can_empty(folder: str) -> None:
    for name in os.listdir(folder):
        if not os.access(folder, os.W_OK | os.X_OK):
            raise _foreign(folder)
        _require_own_if_sticky(os.path.join(folder, name))


def _require_own_if_sticky(path: str) -> None:
    """In a folder such as /tmp, only its owner may rename or delete an entry."""
    folder = os.stat(os.path.dirname(path))
    if folder.st_mode & stat.S_ISVTX and not (disk.is_ours(folder) or disk.is_ours(os.lstat(path))):
        raise _foreign(path)


def _foreign(path: str) -> SessionsError:
    return failure(
        Code.READ_ONLY,
        "not_yours",
        "You may not read or remove {path}, which a container or another user may have left there.",
        "Make it yours (sudo chown -R), or move it away, then try again.",
        path=path,
    )


def _require_space(needs: list[tuple[str, int]]) -> None:
    per_disk: Counter[str] = Counter()
    folder_on_disk: dict[int, str] = {}
    for path, size in needs:
        folder = disk.nearest_existing(os.path.realpath(path))
        per_disk[folder_on_disk.setdefault(os.stat(folder).st_dev, folder)] += size
    for folder, size in per_disk.items():
        free = shutil.disk_usage(folder).free
        if free < size + _SPARE_BYTES:
            raise failure(
                Code.DISK_FULL,
                "no_space",
                "The disk of {folder} has {free:,.1f} MB free; {needed:,.1f} MB are needed.",
                "Free some space; `sessions log --prune DAYS` drops old backups.",
                folder=folder,
                free=free / 1e6,
                needed=(size + _SPARE_BYTES) / 1e6,
            )
