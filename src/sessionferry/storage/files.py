"""Listing, stamping and opening files that may vanish at any moment."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import BufferedReader, FileIO
from itertools import filterfalse
from operator import attrgetter
from stat import S_ISLNK, S_ISREG

from msgspec import Struct

from sessionferry import windows
from sessionferry.notices import Notice, notice

BLOCK_BYTES = 1 << 20
CACHED_BYTES = 1 << 17  # Small enough to stay in the processor's cache while it is searched.

Status = tuple[int, int, int, int]
# A rename of a workspace replaces transcripts but keeps their mtime, and perhaps their size. On Windows ctime is the
# time of creation, which a replacement inherits; the file's id is new.
_REPLACED = "st_ino" if sys.platform == "win32" else "st_ctime_ns"
_STATUS: Callable[[os.stat_result], Status] = attrgetter("st_mode", "st_size", "st_mtime_ns", _REPLACED)
_OPENED: ContextVar[dict[str, tuple[str, int]] | None] = ContextVar("opened", default=None)


class DamagedStream(OSError):
    """Compressed data that cannot be read on. Unlike other failures to read, it will be the same next time."""


def entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries; none if it is absent. One that may not be read raises."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError as error:
        _require_no_folder(folder, error)
        return []


def _require_no_folder(path: str, error: OSError) -> None:
    is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
    if not (is_absent or windows.error_number(error) == windows.INVALID_NAME):
        raise error
    _require_within_reach(path, os.path.isdir)


def _require_within_reach(path: str, is_there: Callable[[str], bool]) -> None:
    """Windows calls a path absent that is only too long, which would hide a conversation without a word."""
    if windows.is_too_long(path, windows.LONGEST_FOLDER) and is_there(windows.extended(path)):
        raise OSError(errno.ENAMETOOLONG, "too long for Windows without its setting LongPathsEnabled", path)


def is_link(path: str | os.DirEntry[str]) -> bool:
    """A symbolic link or a Windows junction, which looks like a folder but leads to someone else's files."""
    if sys.platform != "win32" and not isinstance(path, str):
        return path.is_symlink()
    try:
        status = os.lstat(path) if isinstance(path, str) else path.stat(follow_symlinks=False)
    except (OSError, ValueError):
        return False
    return S_ISLNK(status.st_mode) or is_junction(status)


def is_junction(status: os.stat_result) -> bool:
    return getattr(status, "st_reparse_tag", 0) == windows.JUNCTION_TAG


class Listing(Struct, array_like=True, gc=False):
    """What a folder holds. Every query makes one of each in the large stores, so no Python code runs per file."""

    path: str
    files: dict[str, Status | None]
    """Those with the wanted suffix. None for one that cannot be looked at."""
    others: list[str]

    @classmethod
    def of(cls, folder: str, suffix: str | tuple[str, ...]) -> Listing:
        """Empty if the folder is absent. One that may not be read raises."""
        try:
            names = os.listdir(folder)
        except OSError as error:
            _require_no_folder(folder, error)
            names = []
        wanted = [name for name in names if name.endswith(suffix)]
        paths = list(map((folder + os.sep).__add__, wanted))
        files: dict[str, Status | None]
        try:
            files = dict(zip(wanted, map(_STATUS, map(os.stat, paths)), strict=True))
        except OSError:
            files = dict(zip(wanted, map(_status_or_none, paths), strict=True))
        return cls(folder, files, list(filterfalse(files.__contains__, names)) if len(files) < len(names) else [])

    def stamped(self, name: str, warn: Callable[[Notice], None]) -> tuple[str, int] | None:
        """The stamp and the size of one of the files. None if it is no file after all."""
        path = self.path + os.sep + name
        try:
            status = self.files[name] or _status(path)
        except OSError as error:
            warn(skipped(path, error))
            return None
        mode, size, _, _ = status
        return (_spelled(status), size) if S_ISREG(mode) else None


def _status(path: str) -> Status:
    try:
        return _STATUS(os.stat(path))
    except FileNotFoundError:
        _require_within_reach(path, os.path.exists)
        raise


def skipped(path: str, error: OSError) -> Notice:
    return notice("path_skipped", "{path}: skipped ({cause})", path=path, cause=error.strerror)


def _status_or_none(path: str) -> Status | None:
    try:
        return _STATUS(os.stat(path))
    except OSError:
        return None


def stamp(*paths: str) -> str:
    """Changes when any of these files changes, appears or goes."""
    parts = []
    for path in paths:
        try:
            parts.append(stamp_of(os.stat(path)))
        except OSError:
            parts.append("-")
    return " ".join(parts)


def stamp_of(status: os.stat_result) -> str:
    return _spelled(_STATUS(status))


def _spelled(status: Status) -> str:
    _, size, modified, changed = status
    return f"{size}:{modified}:{changed}"


def database_stamp(path: str) -> str:
    """Changes with every commit to an SQLite database: recent ones may be in the write-ahead log alone."""
    try:
        log = os.stat(os.path.realpath(path) + "-wal")
    except OSError:
        return stamp(path)
    # Readers create an empty log and touch its ctime, which is no change.
    return stamp(path) + (f" {log.st_size}:{log.st_mtime_ns}" if log.st_size else "")


def open_bytes(path: str, buffer_bytes: int = CACHED_BYTES) -> BufferedReader:
    """Open for reading; a `.zst` file reads as its decompressed bytes."""
    if path.endswith(".zst"):
        from sessionferry.storage.compression import open_compressed

        return open_compressed(path)
    return open_stored(path, buffer_bytes)


def open_stored(path: str, buffer_bytes: int = CACHED_BYTES) -> BufferedReader:
    """Open for reading the bytes as they lie on the disk."""
    file: BufferedReader = BufferedReader(FileIO(path), buffer_bytes)
    if (opened := _OPENED.get()) is not None and path not in opened:
        status = os.fstat(file.fileno())
        opened[path] = stamp_of(status), status.st_size
    return file


@contextmanager
def noting(opened: dict[str, tuple[str, int]]) -> Iterator[None]:
    """Puts down the stamp and the size of each file that is opened through this module meanwhile."""
    outer = _OPENED.get()
    _OPENED.set(opened)
    try:
        yield
    finally:
        _OPENED.set(outer)


def blocks(path: str) -> Iterator[bytes]:
    with open_bytes(path, 1) as file:
        while block := file.read1(CACHED_BYTES):
            yield block
