"""Copying a file or a folder faithfully, and telling later whether either side has changed."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from sessionferry.engine import disk
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.progress import SILENT, Progress
from sessionferry.storage.files import BLOCK_BYTES, is_junction

# On Windows a private folder would stay so, where a copy should take the permissions of its new place.
_MODE_UNTIL_FILLED = 0o777 if sys.platform == "win32" else disk.PRIVATE_FOLDER


class Entry(Struct, array_like=True, frozen=True):
    kind: Literal["folder", "file", "link", "pipe"]
    content: bytes = b""
    """A file's SHA-256, or a link's target."""


Manifest = dict[bytes, Entry]
"""By path relative to the top, which is `b""`. As bytes, since a name need not be valid Unicode."""


def walk(top: str, relative: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Everything that can be copied, each folder ahead of its content. A socket belongs to its process and cannot."""
    status = os.lstat(join(top, relative))
    if not stat.S_ISSOCK(status.st_mode):
        yield relative, status
    if disk.is_real_folder(status):
        for name in sorted(os.listdir(join(top, relative))):
            yield from walk(top, os.path.join(relative, name))


def size_of(top: str) -> int:
    return sum(status.st_size for _, status in walk(top) if stat.S_ISREG(status.st_mode))


def join(top: str, relative: str) -> str:
    return os.path.join(top, relative) if relative else top


def _entry(path: str, status: os.stat_result) -> Entry:
    if stat.S_ISREG(status.st_mode):
        return Entry("file", bytes.fromhex(disk.digest(path)))
    if disk.is_real_folder(status):
        return Entry("folder")
    if stat.S_ISFIFO(status.st_mode):
        return Entry("pipe")
    if stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):
        return Entry("link", os.fsencode(disk.link_text(path)))
    raise device(path)


def device(path: str) -> SessionsError:
    hint = "Move it away first."
    return failure(Code.UNSUPPORTED, "is_a_device", "{path} is a device, which cannot be copied.", hint, path=path)


class TreeCopy:
    def __init__(self, source: str, target: str, keep_times: bool, progress: Progress = SILENT) -> None:
        self.manifest: Manifest = {}
        self._source, self._target, self._keep_times, self._progress = source, target, keep_times, progress
        self._found = list(walk(source))
        self._total = sum(status.st_size for _, status in self._found if stat.S_ISREG(status.st_mode))
        self._done = 0

    def copy(self) -> None:
        for relative, status in self._found:
            source, target = join(self._source, relative), join(self._target, relative)
            self.manifest[os.fsencode(relative)] = self._copy_one(source, target, status)
        # Content first: writing into a folder changes its time, and a read-only one would refuse.
        for relative, status in reversed(self._found):
            target = join(self._target, relative)
            if disk.is_real_folder(status):
                disk.sync_folder(target, more_follow=True)
            if not is_junction(status):  # The attributes would be its target's.
                self._copy_attributes(join(self._source, relative), target, status)
        disk.sync_folder(os.path.dirname(self._target))
        self._progress.update("Copying", self._total, self._total)

    def verify(self, compare_content: bool) -> None:
        done = 0
        for relative, status in self._found:
            target = join(self._target, relative)
            copied = os.lstat(target)
            is_file = stat.S_ISREG(status.st_mode)
            if is_file and not compare_content:
                is_same = copied.st_size == status.st_size
            else:
                is_same = _entry(target, copied) == self.manifest[os.fsencode(relative)]
            if not is_same:
                raise failure(
                    Code.VERIFY_FAILED,
                    "copy_differs",
                    "The copy of {path} differs from it.",
                    "Check the target disk, then try again.",
                    path=join(self._source, relative),
                )
            done += status.st_size * is_file
            self._progress.update("Verifying", done, self._total)

    def _copy_one(self, source: str, target: str, status: os.stat_result) -> Entry:
        if stat.S_ISREG(status.st_mode):
            digest = hashlib.sha256()
            disk.write(target, self._read(source, digest), more_follow=True)
            return Entry("file", digest.digest())
        entry = _entry(source, status)
        if entry.kind == "folder":
            os.mkdir(target, _MODE_UNTIL_FILLED)
        elif entry.kind == "link":
            disk.make_link(os.fsdecode(entry.content), target, like=source)
        elif sys.platform != "win32":
            os.mkfifo(target)
        return entry

    def _read(self, path: str, digest: hashlib._Hash) -> Iterator[bytes]:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
                self._done += len(block)
                self._progress.update("Copying", min(self._done, self._total), self._total)
                yield block

    def _copy_attributes(self, source: str, target: str, status: os.stat_result) -> None:
        try:
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.lchown(target, status.st_uid, status.st_gid)
            (shutil.copystat if self._keep_times else shutil.copymode)(source, target, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP):  # FAT and some shares have no modes.
                raise


def additions(top: str, manifest: Manifest) -> Iterator[str]:
    """What is new or different under `top`, by content."""
    for relative, status in walk(top):
        path = join(top, relative)
        if manifest.get(os.fsencode(relative)) != _entry(path, status):
            yield path


def departures(top: str, manifest: Manifest) -> Iterator[str]:
    """What is gone or different under `top`, by content."""
    for relative, entry in manifest.items():
        path = join(top, os.fsdecode(relative))
        if not os.path.lexists(path) or _entry(path, os.lstat(path)) != entry:
            yield path


def is_alike(path: str, other: str) -> bool:
    return os.path.lexists(other) and _entry(path, os.lstat(path)) == _entry(other, os.lstat(other))


def duplicate(source: str, target: str, progress: Progress = SILENT) -> None:
    """Make `target` appear at once, as a verified copy with the source's times."""
    temporary = disk.temporary_name(target)
    disk.remove(temporary)
    copy = TreeCopy(source, temporary, keep_times=True, progress=progress)
    copy.copy()
    copy.verify(compare_content=True)
    disk.move(temporary, target)


def discard(path: str) -> None:
    """Make a path vanish at once, however long deleting it takes."""
    temporary = disk.temporary_name(path)
    disk.remove(temporary)
    if os.path.lexists(path):
        disk.move(path, temporary)
        disk.remove(temporary)


def transfer(source: str, target: str) -> None:
    """Move, also to another disk. If `target` is there already, it is the whole copy of an interrupted try."""
    if os.path.lexists(source) and not os.path.lexists(target):
        try:
            disk.move(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            duplicate(source, target)
    discard(source)
