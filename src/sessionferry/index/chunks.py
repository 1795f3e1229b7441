"""Turn texts packed for an exact scan: case-folded in one block, with what restores the originals beside it."""

# No postponed annotations here: every query would have msgspec compile each of them.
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
LOWER_CASE = bytes(range(256)).lower()
_CAPITALS = bytes(byte ^ lower for byte, lower in enumerate(LOWER_CASE))
"""A space for each capital, which is also the bit that sets it apart, and NUL for the rest."""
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
        return translate(data, LOWER_CASE)  # type: ignore[no-any-return]
    return _SEPARATOR.join(piece.decode().casefold().encode() for piece in data.split(_SEPARATOR))


def _has_only_ascii_case(data: bytes) -> bool:
    """`casefold` is slow on text with a single dash or arrow in it, and most such characters have no case."""
    beyond_ascii = "" if data.isascii() else data.translate(None, _ASCII_AND_SEPARATOR).decode()
    return beyond_ascii.casefold() == beyond_ascii


class Plain(Struct, tag=0, array_like=True):
    """For prompts, which are few and often wanted."""

    texts: list[bytes]


class Capitals(Struct, tag=1, array_like=True):
    """Where folding changed only ASCII letters. It is quicker than compressing, and a twentieth of the size."""

    gaps: list[int]


class Compressed(Struct, tag=2, array_like=True):
    data: bytes


Originals = Plain | Capitals | Compressed
_ORIGINALS: msgspec.msgpack.Decoder[Originals] = msgspec.msgpack.Decoder(Originals)


class Chunk(Struct, array_like=True, gc=False):
    shelf: Shelf
    refs: bytes
    originals: bytes
    """An `Originals`, packed."""
    folded_ahead: bytes

    @property
    def folded(self) -> bytes:
        return self.folded_ahead or _folded(_SEPARATOR.join(unpack_texts(self.originals)))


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
        data, is_ahead = _SEPARATOR.join(self._texts), len(self._chunks) < _FOLDED_AHEAD
        originals: Originals
        if self._shelf == "prompts":
            originals, folded = Plain(self._texts), _folded(data)
        elif is_ahead and _has_only_ascii_case(data):
            originals = Capitals(list(map(len, translate(data, _CAPITALS).split(b" "))))
            folded = translate(data, LOWER_CASE)
        else:
            from sessionferry.storage.compression import zstd

            originals, folded = Compressed(zstd.compress(data, level=1)), _folded(data) if is_ahead else b""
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


def unpack_texts(originals: bytes, folded: bytes = b"") -> list[bytes]:
    match _ORIGINALS.decode(originals):
        case Plain(texts):
            return texts
        case Capitals(gaps):
            return _with_capitals(folded, gaps).split(_SEPARATOR)
        case Compressed(data):
            return _decompressed(data).split(_SEPARATOR)


def _with_capitals(folded: bytes, gaps: list[int]) -> bytes:
    if sum(gaps) + len(gaps) - 1 != len(folded) or min(gaps) < 0:
        raise msgspec.DecodeError("a chunk's parts do not fit together")
    data, place = bytearray(folded), -1
    for gap in gaps[:-1]:
        place += gap + 1
        data[place] ^= ord(" ")
    return bytes(data)


def _decompressed(data: bytes) -> bytes:
    from sessionferry.storage.compression import zstd

    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(str(error)) from None
