"""Durable writes. Each returns only once its effect would survive a power cut."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress

from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage.files import BLOCK_BYTES

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
_BINARY = getattr(os, "O_BINARY", 0)


def temporary_name(path: str) -> str:
    """Beside `path`, hidden from agents, and the same on every try so that a later run can clear it away."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".sessionferry-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp")


def write(path: str, blocks: Iterable[bytes], mode: int = PRIVATE_FILE) -> None:
    """Write a file that nothing refers to yet."""
    _write(path, os.O_CREAT | os.O_TRUNC, mode, blocks)


def append(path: str, content: bytes) -> None:
    _write(path, os.O_APPEND, PRIVATE_FILE, [content])


def _write(path: str, flags: int, mode: int, blocks: Iterable[bytes]) -> None:
    descriptor = os.open(path, os.O_WRONLY | _BINARY | flags, mode)
    try:
        for block in _gathered(blocks):
            rest = memoryview(block)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        os.fsync(descriptor)
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        os.close(descriptor)


def _gathered(blocks: Iterable[bytes]) -> Iterable[bytes | bytearray]:
    pending = bytearray()
    for block in blocks:
        pending += block
        if len(pending) >= BLOCK_BYTES:
            yield pending
            pending = bytearray()
    yield pending


def truncate(path: str, size: int) -> None:
    os.truncate(path, size)
    append(path, b"")


def write_atomically(path: str, content: bytes, mode: int = PRIVATE_FILE) -> None:
    temporary = temporary_name(path)
    write(temporary, [content], mode)
    replace(temporary, path)


def replace(source: str, path: str) -> None:
    os.replace(source, path)
    sync_folder(os.path.dirname(path))


def move(source: str, path: str) -> None:
    """Rename without overwriting."""
    if exists_exactly(path):
        raise taken(path)
    os.rename(source, path)
    for folder in {os.path.dirname(path), os.path.dirname(source)}:
        sync_folder(folder)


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
    return name in siblings or name.lower() not in map(str.lower, siblings)


def sync_folder(folder: str) -> None:
    if os.name == "nt":  # Windows cannot open a folder, and journals its entries itself.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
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
    if os.path.isdir(folder) and not os.path.islink(folder) and not os.listdir(folder):
        os.rmdir(folder)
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
        os.rmdir(path)
        return
    if os.name == "nt" and stat.S_ISREG(status.st_mode):  # Windows refuses to delete a read-only file.
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def is_real_folder(status: os.stat_result) -> bool:
    """A Windows junction looks like a folder, but is a link to someone else's files."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != 0xA0000003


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
    if os.path.islink(folder) or not os.path.isdir(folder):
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
