"""Streaming JSON Lines of any size, where a damaged line costs that line only."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from io import BytesIO
from itertools import accumulate, chain, islice, pairwise, starmap, takewhile
from typing import IO, Generic, TypeVar

import msgspec
from stringzilla import Str

from sessionferry.storage.decoding import ANY, BadRecord, Damage, Decoder
from sessionferry.storage.files import BLOCK_BYTES, CACHED_BYTES, open_bytes

T = TypeVar("T")
Block = bytes | memoryview

MAX_LINE_BYTES = 256 << 20
KEEP_RECORDS_BELOW_BYTES = 32 << 20
_USUAL_LINE_BYTES = 8 << 20
_SMALL_BUFFER_BYTES = 1 << 14
_CHECKED_BYTES = 1 << 16
_ANOTHER_RECORD = re.compile(rb'\{(?:(?<=[^:,\[\s]\{)(?<!\xef\xbb\xbf\{)|(?<=\}\s\{))"[A-Za-z_]')
"""An object that begins where JSON allows none, so that this never matches inside a whole record."""


def lines(path: str, damage: Damage, end: int | None = None) -> Iterator[tuple[int, bytes]]:
    """Each line that begins before `end`, with its offset and its line ending."""
    found = chain.from_iterable(starmap(_lines_of, _blocks(path, damage, 0)))
    return found if end is None else takewhile(lambda line: line[0] < end, found)


def records_on(line: bytes, offset: int = 0) -> list[tuple[int, bytes]]:
    """A line cut before each record, with offsets. Two writers or a crash can leave out the break between records."""
    starts = [0, *(found.start() for found in _ANOTHER_RECORD.finditer(line)), len(line)]
    return [(offset + start, line[start:end]) for start, end in pairwise(starts)]


def first_lines(path: str, count: int) -> Iterator[bytes]:
    """Reads little more than is asked for. A line of unusual length comes in pieces."""
    with open_bytes(path, _SMALL_BUFFER_BYTES) as file:
        yield from islice(iter(lambda: file.readline(_USUAL_LINE_BYTES), b""), count)


def _lines_of(offset: int, block: Block) -> Iterator[tuple[int, bytes]]:
    found = list(BytesIO(block))
    return zip(accumulate(map(len, found), initial=offset), found, strict=False)


def _blocks(path: str, damage: Damage, offset: int) -> Iterator[tuple[int, Block]]:
    """Whole lines, many at a time so that no Python code need run for each, with the offset of the first."""
    with open_bytes(path, _SMALL_BUFFER_BYTES) as file:
        file.seek(offset)
        begun: list[bytes] = []
        while chunk := file.read1(CACHED_BYTES):
            if end := chunk.rfind(b"\n") + 1:
                start = chunk.find(b"\n") + 1 if begun else 0
                blocks: tuple[Block, Block] = b"".join([*begun, chunk[:start]]), memoryview(chunk)[start:end]
                for block in filter(None, blocks):
                    yield offset, block
                    offset += len(block)
                begun = [chunk[end:]]
            elif file.tell() - offset < _USUAL_LINE_BYTES:
                begun.append(chunk)
            else:
                begun = []
                if line := _long_line(file, offset):
                    yield offset, line
                else:
                    damage.add(f"{path} at byte {offset}", f"a line of {(file.tell() - offset) >> 20} MiB")
                offset, line = file.tell(), b""
        if any(begun):
            yield offset, b"".join(begun)


def _long_line(file: IO[bytes], offset: int) -> bytes:
    """The one that is being read; empty if it is too long. Measured first, so that it is held once or not at all."""
    while (line := file.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
        pass
    length = file.tell() - offset
    if length > MAX_LINE_BYTES:
        return b""
    file.seek(offset)
    return file.read(length)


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
    """A transcript read in two passes: `scan` it to learn its shape, then `fetch` the records that count."""

    def __init__(self, path: str, decoder: Decoder[T], damage: Damage) -> None:
        self.path = path
        self.end = 0
        """The offset after the last whole line scanned."""
        self.last_torn = (-1, b"")
        """The offset and the start of the latest line that could not be decoded."""
        self._decoder = decoder
        self._damage = damage
        self._kept: dict[int, T] = {}
        self._keeps_until = 0
        self._ends_cleanly = True

    def scan(self, start: int = 0) -> Iterator[tuple[int, T]]:
        self.end, self._keeps_until = start, start + KEEP_RECORDS_BELOW_BYTES
        return chain.from_iterable(starmap(self._decoded, _blocks(self.path, self._damage, start)))

    def keep(self, offset: int, record: T) -> None:
        """Spares reading a scanned record again. Only the start of a file is kept, so that memory stays bounded."""
        if self.end <= self._keeps_until:
            self._kept[offset] = record

    def fetch(self, offsets: Iterable[int]) -> Iterator[T]:
        """The records that `scan` gave at these offsets, in this order."""
        with closing(self.cursor()) as cursor:
            yield from map(cursor.record_at, offsets)

    def cursor(self) -> Cursor[T]:
        return Cursor(self.path, self._kept, self._decode_line)

    def position(self) -> Position | None:
        """Where a later scan can go on from; None if it cannot."""
        return Position.at(self.path, self.end) if self._ends_cleanly and not self.path.endswith(".zst") else None

    def _decoded(self, offset: int, block: Block) -> Iterable[tuple[int, T]]:
        """All at once; or, where there is damage, one by one and only as far as the caller reads."""
        if block[-1:] != b"\n":
            last = self._decode_line(offset, bytes(block))
            self._ends_cleanly &= not last
            return last
        self.end = offset + len(block)
        *views, _ = Str(block).split(b"\n", keepseparator=True)  # The lines, without copying them.
        try:
            records = list(map(self._decoder.strictly, views))
        except (ValueError, RecursionError):
            return chain.from_iterable(starmap(self._decode_line, _lines_of(offset, block)))
        return zip(accumulate(map(len, views), initial=offset), records, strict=False)

    def _decode_line(self, offset: int, line: bytes) -> list[tuple[int, T]]:
        try:
            return [(offset, self._decoder.strictly(line))]
        except (ValueError, RecursionError):
            end = offset + len(line)
            return [
                record
                for start, piece in records_on(line, offset)
                for record in self._salvage(start, piece, is_followed=start + len(piece) < end)
            ]

    def _salvage(self, offset: int, line: bytes, is_followed: bool) -> list[tuple[int, T]]:
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            return []
        place = f"{self.path} at byte {offset}"
        try:
            record = self._decoder.decode(line.replace(b"\0", b""))
        except BadRecord as reason:
            records = list(self._between_nuls(offset, line))
            self.last_torn = (offset, line[:200])
            if is_followed or line.endswith(b"\n") or records:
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


class Cursor(Generic[T]):
    """Reads what was scanned at given offsets. Going back in a compressed file means reading it from its start."""

    def __init__(self, path: str, kept: dict[int, T], decode: Callable[[int, bytes], list[tuple[int, T]]]) -> None:
        self._path, self._kept, self._decode = path, kept, decode
        self._file: IO[bytes] | None = None

    def record_at(self, offset: int) -> T:
        if offset in self._kept:
            return self._kept[offset]
        if records := self._decode(offset, self._read(offset)):
            return records[0][1]
        raise OSError(f"{self._path} was rewritten while it was being read")

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _read(self, offset: int) -> bytes:
        if (file := self._file) is None:
            file = self._file = open_bytes(self._path)
        file.seek(offset)
        line = file.readline(_USUAL_LINE_BYTES)
        return line if len(line) < _USUAL_LINE_BYTES or line.endswith(b"\n") else _long_line(file, offset)


def encode_lines(records: Iterable[object]) -> bytes:
    """Compact JSON in raw UTF-8 with a final newline, as the agents write it."""
    return msgspec.json.Encoder().encode_lines(list(records))


def whole_records(path: str) -> tuple[int, bytes]:
    """For a copy: where the last whole record ends, and its line break if that is missing."""
    size = 0
    for offset, line in lines(path, Damage()):
        if not line.endswith(b"\n"):
            start, last = records_on(line, offset)[-1]
            end = start if ANY.decode_or(last) is None else start + len(last)
            return end, b"\n" if end > offset else b""
        size = offset + len(line)
    return size, b""


def line_break_after(path: str, size: int) -> bytes:
    """For an append: what keeps a torn last line from swallowing the first new record."""
    with open(path, "rb") as file:
        file.seek(max(0, size - 1))
        return b"" if file.read(1) in (b"", b"\n") else b"\n"
