"""Byte-exact, reversible changes to a file."""

from __future__ import annotations

import heapq
import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, repeat
from typing import IO, NamedTuple

from msgspec import Struct

from sessionferry.storage.files import BLOCK_BYTES


class Patch(NamedTuple):
    offset: int
    old: bytes
    new: bytes


class PatchMismatch(Exception):
    """The file is not the one that the patches were made for."""


class Patches(Struct, frozen=True):
    """Patches that do not overlap, grouped because a transcript repeats the same few on every line."""

    groups: list[tuple[bytes, bytes, list[int]]] = []

    @classmethod
    def of(cls, patches: Iterable[Patch]) -> Patches:
        grouped: dict[tuple[bytes, bytes], list[int]] = {}
        for offset, old, new in patches:
            grouped.setdefault((old, new), []).append(offset)
        return cls([(old, new, sorted(offsets)) for (old, new), offsets in grouped.items()])

    def __iter__(self) -> Iterator[Patch]:
        return heapq.merge(*(map(Patch, offsets, repeat(old), repeat(new)) for old, new, offsets in self.groups))

    def __len__(self) -> int:
        return sum(len(offsets) for _, _, offsets in self.groups)

    @property
    def growth(self) -> int:
        return sum((len(new) - len(old)) * len(offsets) for old, new, offsets in self.groups)

    def offset_map(self) -> Callable[[int], int]:
        """From an offset between records in the old file to the same place in the new one."""
        offsets = [patch.offset for patch in self]
        shifts = list(accumulate((len(patch.new) - len(patch.old) for patch in self), initial=0))
        return lambda offset: offset + shifts[bisect_left(offsets, offset)]

    def reversed(self) -> Patches:
        def opposites() -> Iterator[Patch]:
            shift = 0
            for offset, old, new in self:
                yield Patch(offset + shift, new, old)
                shift += len(new) - len(old)

        return Patches.of(opposites())

    def fit(self, file: IO[bytes]) -> bool:
        for offset, old, _ in self:
            file.seek(offset)
            if file.read(len(old)) != old:
                return False
        return True

    def stream(self, file: IO[bytes], end: int | None = None) -> Iterator[bytes]:
        """The patched content of a file that stands at its start, up to the old offset `end`."""
        position = 0
        for offset, old, new in self:
            yield from _copy(file, offset - position)
            if file.read(len(old)) != old:
                raise PatchMismatch
            yield new
            position = offset + len(old)
        yield from _copy(file, None if end is None else end - position)

    def apply_to(self, content: bytes) -> bytes:
        return b"".join(self.stream(io.BytesIO(content)))


def _copy(file: IO[bytes], length: int | None) -> Iterator[bytes]:
    while length != 0 and (block := file.read(BLOCK_BYTES if length is None else min(length, BLOCK_BYTES))):
        yield block
        if length is not None:
            length -= len(block)
    if length:
        raise PatchMismatch
