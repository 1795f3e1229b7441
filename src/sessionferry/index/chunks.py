"""Turn texts packed for an exact scan: case-folded in one block, with what restores the originals beside it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct
from stringzilla import contains, count, find, translate  # With SIMD, ten times as fast as the methods of `bytes`.

from sessionferry.index.records import Shelf, TurnRef

_SEPARATOR = b"\xff"  # Never part of UTF-8, so no match can span two turns.
_ASCII_AND_SEPARATOR = bytes(range(128)) + _SEPARATOR
_CHUNK_BYTES = 1 << 15  # A hit costs unpacking its whole chunk.
_FOLDED_AHEAD = 256  # Later chunks of a huge conversation wait in memory as their compressed text alone.
_LOWER_CASE = bytes(range(256)).lower()
_CAPITALS = bytes(byte ^ lower for byte, lower in enumerate(_LOWER_CASE))
"""A space for each capital, which is also the bit that sets it apart, and NUL for the rest."""
_ORIGINALS: msgspec.msgpack.Decoder[list[int] | bytes] = msgspec.msgpack.Decoder(list[int] | bytes)
_encode = msgspec.msgpack.encode
_LIST = msgspec.msgpack.Decoder(list[msgspec.Raw])
_REF = msgspec.msgpack.Decoder(TurnRef)

T = TypeVar("T")
Stored = tuple[int, int, bytes]
"""A chunk's number, its conversation's row and its folded text."""


def fold(text: str) -> bytes:
    return _folded(text.encode(errors="replace"))


def _folded(data: bytes) -> bytes:
    if _has_only_ascii_case(data):
        return translate(data, _LOWER_CASE)  # type: ignore[no-any-return]
    return _SEPARATOR.join(piece.decode().casefold().encode() for piece in data.split(_SEPARATOR))


def _has_only_ascii_case(data: bytes) -> bool:
    """`casefold` is slow on text with a single dash or arrow in it, and most such characters have no case."""
    beyond_ascii = "" if data.isascii() else data.translate(None, _ASCII_AND_SEPARATOR).decode()
    return beyond_ascii.casefold() == beyond_ascii


class Chunk(Struct, array_like=True, gc=False):
    shelf: Shelf
    refs: bytes
    originals: bytes
    """The gaps between the capitals where that is all that folding changed, and else the compressed texts."""
    folded_ahead: bytes | None

    @property
    def folded(self) -> bytes:
        return _folded(_restored(self.originals, b"")) if self.folded_ahead is None else self.folded_ahead


class Packer:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._chunks: list[Chunk] = []
        self._refs: list[TurnRef] = []
        self._texts: list[bytes] = []
        self._length = 0

    def add(self, ref: TurnRef, text: str) -> None:
        self._refs.append(ref)
        self._texts.append(data := text.encode("utf-8", "replace"))
        self._length += len(data)
        if self._length >= _CHUNK_BYTES:
            self._flush()

    def finish(self) -> list[Chunk]:
        if self._refs:
            self._flush()
        return self._chunks

    def _flush(self) -> None:
        data = _SEPARATOR.join(self._texts)
        originals: list[int] | bytes
        if len(self._chunks) < _FOLDED_AHEAD and _has_only_ascii_case(data):
            originals = list(map(len, translate(data, _CAPITALS).split(b" ")))
            folded = translate(data, _LOWER_CASE)
        else:
            from sessionferry.storage.compression import zstd

            originals = zstd.compress(data, level=1)
            folded = _folded(data) if len(self._chunks) < _FOLDED_AHEAD else None
        self._chunks.append(Chunk(self._shelf, _encode(self._refs), _encode(originals), folded))
        self._refs, self._texts, self._length = [], [], 0


def likely(stored: Iterable[Stored], wanted: Sequence[Sequence[bytes]]) -> Iterable[Stored]:
    """A quick test, which most chunks fail."""
    if not all(wanted):
        return stored
    first, *others = (group[0] for group in wanted)
    if others:
        return (each for each in stored if any(contains(each[2], needle) for needle in (first, *others)))
    return (each for each in stored if contains(each[2], first))


def positions_with(folded: bytes, wanted: Sequence[Sequence[bytes]]) -> list[int]:
    """Which of a chunk's turns hold all needles of at least one group."""
    found: set[int] = set()
    for group in wanted:
        found |= set.intersection(*(_holding(folded, needle) for needle in group or [b""]))
    return sorted(found)


def _holding(folded: bytes, needle: bytes) -> set[int]:
    if not needle:
        return set(range(count(folded, _SEPARATOR) + 1))
    positions, position, start = set(), 0, 0
    while (found := find(folded, needle, start)) >= 0:
        position += count(folded, _SEPARATOR, start, found)
        positions.add(position)
        if not (start := folded.find(_SEPARATOR, found) + 1):
            break
        position += 1
    return positions


def unpack_refs(refs: bytes, positions: list[int]) -> list[TurnRef]:
    packed = _LIST.decode(refs)
    return [_REF.decode(at(packed, position)) for position in positions]


def at(items: list[T], position: int) -> T:
    if position >= len(items):
        raise msgspec.DecodeError("a chunk's parts do not fit together")
    return items[position]


def unpack_texts(originals: bytes, folded: bytes) -> list[bytes]:
    return _restored(originals, folded).split(_SEPARATOR)


def _restored(originals: bytes, folded: bytes) -> bytes:
    unpacked = _ORIGINALS.decode(originals)
    if isinstance(unpacked, list):
        if sum(unpacked) + len(unpacked) - 1 != len(folded) or min(unpacked) < 0:
            raise msgspec.DecodeError("a chunk's parts do not fit together")
        capitals = b" ".join(map(bytes, unpacked))
        return (int.from_bytes(folded) ^ int.from_bytes(capitals)).to_bytes(len(folded))
    from sessionferry.storage.compression import zstd

    try:
        return zstd.decompress(unpacked)
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(str(error)) from None
