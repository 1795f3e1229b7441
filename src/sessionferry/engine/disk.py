"""Durable writes. Each returns only once its effect would survive a power cut."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TypeVar

from sessionferry import paths, windows
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage.files import BLOCK_BYTES, is_junction, is_link

T = TypeVar("T")

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
PAUSES_FOR_A_SCANNER = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0, 1.0, 1.0)
"""On Windows, virus scanners and the search index hold a file for a moment after each change."""
_BINARY = getattr(os, "O_BINARY", 0)


def temporary_name(path: str) -> str:
    """Beside `path`, hidden from agents, and the same on every try so that a later run can clear it away."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".sessionferry-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp")


def write(path: str, blocks: Iterable[bytes], mode: int = PRIVATE_FILE, more_follow: bool = False) -> None:
    """Write a file that nothing refers to yet. With `more_follow`, it is durable only with the next write there."""
    _write(path, os.O_CREAT | os.O_TRUNC, mode, blocks, more_follow)


def append(path: str, content: bytes) -> None:
    _write(path, os.O_APPEND, PRIVATE_FILE, [content])


def _write(path: str, flags: int, mode: int, blocks: Iterable[bytes], more_follow: bool = False) -> None:
    descriptor = patiently(os.open, path, os.O_WRONLY | _BINARY | flags, mode)
    try:
        for block in _gathered(blocks):
            rest = memoryview(block)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        _sync(descriptor, more_follow)
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        os.close(descriptor)


def _sync(descriptor: int, more_follow: bool) -> None:
    """On macOS fsync gets as far as the drive's cache. Emptying that is slow, and covers all that came before."""
    if sys.platform == "darwin" and not more_follow:
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):  # Network disks have no such call.
                raise
        else:
            return
    os.fsync(descriptor)


def patiently(change: Callable[..., T], *arguments: object) -> T:
    """Windows reports most holds as a lack of permission."""
    for pause in PAUSES_FOR_A_SCANNER if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return change(*arguments)
        time.sleep(pause)
    return change(*arguments)


def _gathered(blocks: Iterable[bytes]) -> Iterable[bytes | bytearray]:
    pending = bytearray()
    for block in blocks:
        pending += block
        if len(pending) >= BLOCK_BYTES:
            yield pending
            pending = bytearray()
    yield pending


def truncate(path: str, size: int) -> None:
    patiently(os.truncate, path, size)
    append(path, b"")


def write_atomically(path: str, content: bytes, mode: int = PRIVATE_FILE) -> None:
    temporary = temporary_name(path)
    write(temporary, [content], mode)
    replace(temporary, path)


def replace(source: str, path: str) -> None:
    _allow_removal(path)
    patiently(os.replace, source, path)
    sync_folder(os.path.dirname(path))


def move(source: str, path: str) -> None:
    """Rename without overwriting."""
    if is_taken(path, source):
        raise taken(path)
    patiently(os.rename, source, path)
    for folder in {os.path.dirname(path), os.path.dirname(source)}:
        sync_folder(folder)


def is_taken(path: str, arriving: str) -> bool:
    """Under any spelling that the disk takes for this one, unless that is only the arriving one's own."""
    is_respelling = paths.folded(path, "darwin") == paths.folded(arriving, "darwin")
    return exists_exactly(path) if is_respelling else os.path.lexists(path)


def taken(path: str) -> SessionsError:
    hint = "Move it out of the way, then try again."
    return failure(Code.EXISTS, "path_taken", "{path} exists already.", hint, path=path)


def exists_exactly(path: str) -> bool:
    """Under this very spelling, which matters for a case-only rename on a disk that ignores case."""
    if not os.path.lexists(path):
        return False
    folder, name = os.path.split(path)
    if not os.path.lexists(os.path.join(folder, name.swapcase())):
        return True
    siblings = os.listdir(folder)
    return name in siblings or paths.folded(name, "win32") not in (paths.folded(each, "win32") for each in siblings)


def true_spelling(path: str) -> str:
    """Each name as its folder lists it: a disk may also find it in another case or Unicode form, or by a short name."""
    folder, name = os.path.split(path)
    if not name:
        return path
    if os.path.lexists(path) and (sys.platform in ("darwin", "win32") or not exists_exactly(path)):
        with suppress(OSError):
            if name not in (siblings := os.listdir(folder)):
                alike = (each for each in siblings if paths.folded(each, "darwin") == paths.folded(name, "darwin"))
                name = next(alike, name if is_link(path) else os.path.basename(os.path.realpath(path)))
    return os.path.join(true_spelling(folder), name)


def sync_folder(folder: str, more_follow: bool = False) -> None:
    if os.name == "nt":  # Windows cannot open a folder, and journals its entries itself.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor, more_follow)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network disks have no such call.
            raise
    finally:
        os.close(descriptor)


def missing_folders(folder: str) -> list[str]:
    """The folders to create, outermost first, for `folder` to exist."""
    if os.path.lexists(folder) or os.path.dirname(folder) == folder:
        return []
    return [*missing_folders(os.path.dirname(folder)), folder]


def nearest_existing(path: str) -> str:
    missing = missing_folders(path)
    return os.path.dirname(missing[0]) if missing else path


def make_folders(folder: str, mode: int = PRIVATE_FOLDER) -> None:
    for missing in missing_folders(folder):
        with suppress(FileExistsError):
            os.mkdir(missing, mode)
        sync_folder(os.path.dirname(missing))


def remove_if_empty(folder: str) -> None:
    if os.path.isdir(folder) and not is_link(folder) and not os.listdir(folder):
        _allow_removal(folder)
        patiently(os.rmdir, folder)
        sync_folder(os.path.dirname(folder))


def remove(path: str) -> None:
    """Delete a file or a whole folder, if it is there. Links are not followed, and a mount is never entered."""
    if os.path.lexists(path):
        if mounts := mounts_in(path):
            raise OSError(errno.EBUSY, "A volume is mounted there", mounts[0])
        _remove(path)
        sync_folder(os.path.dirname(path))


def _remove(path: str) -> None:
    status = os.lstat(path)
    if is_real_folder(status):
        if is_ours(status):
            os.chmod(path, status.st_mode | stat.S_IRWXU)
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        patiently(os.rmdir, path)
        return
    _allow_removal(path)
    patiently(os.unlink, path)


def _allow_removal(path: str) -> None:
    """Windows neither deletes nor replaces what has the ReadOnly attribute."""
    if sys.platform == "win32" and not is_link(path):
        with suppress(FileNotFoundError):
            os.chmod(path, stat.S_IWRITE)


def is_real_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and not is_junction(status)


def link_text(path: str) -> str:
    """Of a symbolic link or a junction, without the prefix that Windows adds."""
    return windows.plain(os.readlink(path)) if sys.platform == "win32" else os.readlink(path)


def make_link(text: str, path: str, like: str) -> None:
    """Of the same kind as the link `like`: Windows has three, and only a junction takes no privilege."""
    status = os.lstat(like)
    if sys.platform != "win32":
        os.symlink(text, path)
    elif is_junction(status):
        windows.make_junction(text, path)
    else:
        os.symlink(text, path, bool(status.st_file_attributes & stat.FILE_ATTRIBUTE_DIRECTORY))


def take_over_access(source: str, path: str) -> None:
    """Give the file that will replace `source` its mode and, when run as root, its owner."""
    shutil.copymode(source, path)
    if sys.platform != "win32":
        status = os.stat(source)
        with suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)


def digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def same_disk(path: str, other: str) -> bool:
    return os.stat(nearest_existing(path)).st_dev == os.stat(nearest_existing(other)).st_dev


def is_ours(status: os.stat_result) -> bool:
    """Whether we may change its mode."""
    return sys.platform == "win32" or os.geteuid() in (0, status.st_uid)


def physical(path: str) -> str:
    """With the links among its parents resolved; the last part is the thing itself."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def mounts_in(folder: str) -> list[str]:
    """From the system's table, since a bind mount looks like any folder of its disk."""
    if is_link(folder) or not os.path.isdir(folder):
        return []
    import psutil

    inside = physical(folder) + os.sep
    return sorted(
        each.mountpoint for each in psutil.disk_partitions(all=True) if (each.mountpoint + os.sep).startswith(inside)
    )


def nearest_among(path: str, folders: Collection[str]) -> str | None:
    """The path itself if it is among them, or else the deepest of them that it lies in."""
    while path not in folders:
        if path == (path := os.path.dirname(path)):
            return None
    return path
