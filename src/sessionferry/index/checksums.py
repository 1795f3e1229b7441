"""Telling whether files still hold the bytes that were indexed, where a stamp cannot.

No file system says where a file was written, so for one that has grown this takes reading it, though not parsing it.
"""

from __future__ import annotations

import os

import stringzilla

from sessionferry.index.records import Checksums, Details
from sessionferry.storage import files

CHECKED_AT_ONCE_BYTES = 8 << 20
"""A larger transcript that has grown is held to its checksums only when a query finds one of its earlier turns."""
_BLOCK_BYTES = 1 << 18


def checksums_of(path: str, earlier: Checksums | None = None) -> Checksums:
    """Reads only what `earlier` has no whole block of."""
    size = os.path.getsize(path)
    known = earlier.blocks[: earlier.size // _BLOCK_BYTES] if earlier else []
    return Checksums(size, known + _blocks(path, len(known), size))


def still_hold(path: str, earlier: Checksums, whole: bool) -> bool:
    """Unless `whole`, only the first block and the last are compared."""
    if whole:
        return _blocks(path, 0, earlier.size) == earlier.blocks
    first, last = _blocks(path, 0, min(earlier.size, _BLOCK_BYTES)), max(len(earlier.blocks) - 1, 0)
    return first == earlier.blocks[:1] and _blocks(path, last, earlier.size) == earlier.blocks[last:]


def side_files_hold(details: Details) -> bool:
    """A large one that has grown is taken for a fork's original that goes on."""

    def holds(path: str, stamp: str, size: int) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return False
        return files.stamp_of(status) == stamp or status.st_size > size > CHECKED_AT_ONCE_BYTES

    return all(holds(path, *state) for path, state in details.side_files.items())


def _blocks(path: str, first: int, end: int) -> list[int]:
    with files.open_stored(path, 1) as file:
        starts = range(file.seek(first * _BLOCK_BYTES), end, _BLOCK_BYTES)
        return [stringzilla.hash(file.read(min(_BLOCK_BYTES, end - start))) for start in starts]
