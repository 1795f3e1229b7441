"""Streaming JSON Lines of any size, where a damaged line costs that line only."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import accumulate, chain, islice
from typing import IO, Generic, TypeVar

import msgspec

from sessionferry.storage.decoding import BadRecord, Damage, Decoder
from sessionferry.storage.files import BLOCK_BYTES, open_bytes

T = TypeVar("T")

MAX_LINE_BYTES = 256 << 20
KEEP_RECORDS_BELOW_BYTES = 32 << 20
_USUAL_LINE_BYTES = 8 << 20
_HEAD_BUFFER_BYTES = 1 << 14
_CHECKED_BYTES = 1 << 16


def lines(path: str, damage: Damage, start: int = 0, end: int | None = None) -> Iterator[tuple[int, bytes]]:
    """Each line that begins in `[start, end)`, with its offset and its line ending."""
    for offsets, batch in _batches(path, damage, start, end):
        yield from zip(offsets, batch, strict=True)


def first_lines(path: str, count: int) -> Iterator[bytes]:
    """Reads little more than is asked for. A line of unusual length comes in pieces."""
    with open_bytes(path, _HEAD_BUFFER_BYTES) as file:
        yield from islice(iter(lambda: file.readline(_USUAL_LINE_BYTES), b""), count)


def _batches(path: str, damage: Damage, start: int, end: int | None) -> Iterator[tuple[list[int], list[bytes]]]:
    """The offsets and the lines, a buffer's worth at a time, so that no Python code need run for each line."""
    with open_bytes(path) as file:
        file.seek(start)
        offset = start
        while (end is None or offset < end) and (buffered := file.peek()):
            if length := buffered.rfind(b"\n", 0, None if end is None else end - offset) + 1:
                batch = BytesIO(file.read(length)).readlines()
                yield list(accumulate(map(len, batch[:-1]), initial=offset)), batch
                offset += length
                continue
            line = file.readline(_USUAL_LINE_BYTES)
            length = len(line)
            if length == _USUAL_LINE_BYTES and not line.endswith(b"\n"):
                line, length = _long_line(file, offset)
            if line:
                yield [offset], [line]
            else:
                damage.add(f"{path} at byte {offset}", f"a line of {length >> 20} MiB")
            offset += length


def _long_line(file: IO[bytes], offset: int) -> tuple[bytes, int]:
    """Measure first, so that a line is held once, or not at all if it is too long."""
    while (block := file.readline(BLOCK_BYTES)) and not block.endswith(b"\n"):
        pass
    length = file.tell() - offset
    if length > MAX_LINE_BYTES:
        return b"", length
    file.seek(offset)
    return file.read(length), length


class Position(msgspec.Struct, frozen=True, array_like=True):
    """How far a file was read, with enough about it to tell later that it has only grown."""

    offset: int
    inode: int
    checksum: int

    @classmethod
    def at(cls, path: str, offset: int) -> Position:
        with open(path, "rb", buffering=0) as file:
            checksum = zlib.crc32(file.read(min(offset, _CHECKED_BYTES)))
            file.seek(max(0, offset - _CHECKED_BYTES))
            checksum = zlib.crc32(file.read(min(offset, _CHECKED_BYTES)), checksum)
            return cls(offset, os.fstat(file.fileno()).st_ino, checksum)

    def still_holds(self, path: str) -> bool:
        return self == Position.at(path, self.offset)


class RecordFile(Generic[T]):
    """A transcript read in two passes: `scan` it to learn its shape, then `fetch` the records that count.

    A small file is decoded once and kept; a large one is read again, so memory stays bounded.
    """

    def __init__(self, path: str, decoder: Decoder[T], damage: Damage) -> None:
        self.path = path
        self.end = 0
        """The offset after the last whole line scanned."""
        self.last_torn = (-1, b"")
        """The offset and the start of the latest line that could not be decoded."""
        self._decoder = decoder
        self._damage = damage
        self._kept: dict[int, T] | None = {}
        self._ends_cleanly = True

    def scan(self, start: int = 0, end: int | None = None) -> Iterator[tuple[int, T]]:
        return chain.from_iterable(self._scan_batches(start, end))

    def _scan_batches(self, start: int, end: int | None) -> Iterator[list[tuple[int, T]]]:
        self.end = start
        for offsets, batch in _batches(self.path, self._damage, start, end):
            is_whole = batch[-1].endswith(b"\n")
            if is_whole:
                self.end = offsets[-1] + len(batch[-1])
            if self.end - start > KEEP_RECORDS_BELOW_BYTES:
                self._kept = None
            for records in self._decoded(offsets, batch):
                if records and not is_whole:
                    self._ends_cleanly = False
                if self._kept is not None:
                    self._kept.update(records)
                yield records

    def _decoded(self, offsets: list[int], batch: list[bytes]) -> Iterable[list[tuple[int, T]]]:
        """All at once; or, where there is damage, one by one and only as far as the caller reads."""
        try:
            return [list(zip(offsets, map(self._decoder.strictly, batch), strict=True))]
        except (ValueError, RecursionError):
            return map(self._decode_line, offsets, batch)

    def _decode_line(self, offset: int, line: bytes) -> list[tuple[int, T]]:
        try:
            return [(offset, self._decoder.strictly(line))]
        except (ValueError, RecursionError):
            return self._salvage(offset, line)

    def fetch(self, offsets: Iterable[int]) -> Iterator[T]:
        """The records that `scan` gave at these offsets, in this order."""
        if self._kept is not None:
            return map(self._kept.__getitem__, offsets)
        return self._read_again(offsets)

    def position(self) -> Position | None:
        """Where a later scan can go on from; None if it cannot."""
        return Position.at(self.path, self.end) if self._ends_cleanly and not self.path.endswith(".zst") else None

    def _read_again(self, offsets: Iterable[int]) -> Iterator[T]:
        with open_bytes(self.path) as file:
            for offset in offsets:
                file.seek(offset)
                line = file.readline(_USUAL_LINE_BYTES)
                if len(line) == _USUAL_LINE_BYTES and not line.endswith(b"\n"):
                    line, _ = _long_line(file, offset)
                if not (records := self._decode_line(offset, line)):
                    raise OSError(f"{self.path} was rewritten while it was being read")
                yield records[0][1]

    def _salvage(self, offset: int, line: bytes) -> list[tuple[int, T]]:
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            return []
        place = f"{self.path} at byte {offset}"
        try:
            record = self._decoder.decode(line.replace(b"\0", b""))
        except BadRecord as reason:
            records = list(self._between_nuls(offset, line))
            self.last_torn = (offset, line[:200])
            if line.endswith(b"\n") or records:
                self._damage.add(place, reason)
            else:
                self._damage.unfinished = self.path
            return records
        if b"\0" in line:
            self._damage.add(place, "NUL bytes left by a crash")
        return [(offset, record)]

    def _between_nuls(self, offset: int, line: bytes) -> Iterator[tuple[int, T]]:
        """After a crash, one line can hold a torn record, a block of NULs and the next record."""
        if b"\0" in line:
            for piece in re.finditer(rb"[^\0]+", line):
                if (record := self._decoder.decode_or(piece[0])) is not None:
                    yield offset + piece.start(), record


def encode_lines(records: Iterable[object]) -> bytes:
    """Compact JSON in raw UTF-8 with a final newline, as the agents write it."""
    return msgspec.json.Encoder().encode_lines(list(records))
