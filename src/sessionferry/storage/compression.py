"""Zstandard, from the standard library where it has it."""

from __future__ import annotations

import errno
import io
import sys
from typing import Any

from sessionferry.storage.files import DamagedStream

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["open_compressed", "zstd"]


class _Decompressed(io.RawIOBase):
    """Reports a damaged stream as the OSError that every reader of files already expects."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = zstd.ZstdFile(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto1(buffer)
        except (zstd.ZstdError, EOFError) as error:
            raise DamagedStream(errno.EIO, f"Damaged compressed data ({error})", self._path) from None

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def open_compressed(path: str) -> io.BufferedReader:
    return io.BufferedReader(_Decompressed(path), 1 << 17)
