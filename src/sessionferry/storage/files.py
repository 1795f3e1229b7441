"""Listing, stamping and opening files that may vanish at any moment."""

from __future__ import annotations

import os
from collections.abc import Iterator
from io import BufferedReader, FileIO

BLOCK_BYTES = 1 << 20
CACHED_BYTES = 1 << 17  # Small enough to stay in the processor's cache while it is searched.


def entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries; none if it is absent. One that may not be read raises."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except (FileNotFoundError, NotADirectoryError):
        return []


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
    # With ctime, since a rename of a workspace rewrites transcripts but keeps their mtime, and perhaps their size.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def database_stamp(path: str) -> str:
    """Changes with every commit to an SQLite database: recent ones may be in the write-ahead log alone."""
    try:
        log = os.stat(path + "-wal")
    except OSError:
        return stamp(path)
    # Readers create an empty log and touch its ctime, which is no change.
    return stamp(path) + (f" {log.st_size}:{log.st_mtime_ns}" if log.st_size else "")


def open_bytes(path: str, buffer_bytes: int = CACHED_BYTES) -> BufferedReader:
    """Open for reading; a `.zst` file reads as its decompressed bytes."""
    if path.endswith(".zst"):
        from sessionferry.storage.compression import open_compressed

        return open_compressed(path)
    return BufferedReader(FileIO(path), buffer_bytes)


def blocks(path: str) -> Iterator[bytes]:
    with open_bytes(path, 1) as file:
        while block := file.read1(CACHED_BYTES):
            yield block
