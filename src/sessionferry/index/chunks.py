"""Turn texts packed for an exact scan: case-folded in one block, with the originals beside it."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from stringzilla import contains  # With SIMD, ten times as fast as `in`.

from sessionferry.index.records import Shelf, TurnRef

_SEPARATOR = b"\xff"  # Never part of UTF-8, so no match can span two turns.
_ASCII_AND_SEPARATOR = bytes(range(128)) + _SEPARATOR
_CHUNK_CHARACTERS = 1 << 15  # A hit costs unpacking its whole chunk.
_FOLDED_AHEAD = 256  # Later chunks of a huge conversation wait in memory as their compressed text alone.
_UNCOMPRESSED = b"plain "
_REFS = msgspec.msgpack.Decoder(list[TurnRef])


def fold(text: str) -> bytes:
    data = text.encode(errors="replace")
    return data.lower() if _has_only_ascii_case(data) else text.casefold().encode(errors="replace")


def _folded(pieces: list[bytes]) -> bytes:
    whole = _SEPARATOR.join(pieces)
    return whole.lower() if _has_only_ascii_case(whole) else _SEPARATOR.join(fold(each.decode()) for each in pieces)


def _has_only_ascii_case(data: bytes) -> bool:
    """`casefold` is slow on text with a single dash or arrow in it, and most such characters have no case."""
    beyond_ascii = data.translate(None, _ASCII_AND_SEPARATOR).decode()
    return beyond_ascii.casefold() == beyond_ascii


class Chunk(Struct, array_like=True, gc=False):
    shelf: Shelf
    refs: bytes
    texts: bytes
    folded_ahead: bytes | None

    @property
    def folded(self) -> bytes:
        return _folded(unpack_texts(self.texts)) if self.folded_ahead is None else self.folded_ahead


class Packer:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._chunks: list[Chunk] = []
        self._refs: list[TurnRef] = []
        self._texts: list[str] = []
        self._length = 0

    def add(self, ref: TurnRef, text: str) -> None:
        self._refs.append(ref)
        self._texts.append(text)
        self._length += len(text)
        if self._length >= _CHUNK_CHARACTERS:
            self._flush()

    def finish(self) -> list[Chunk]:
        if self._refs:
            self._flush()
        return self._chunks

    def _flush(self) -> None:
        pieces = [text.encode(errors="replace") for text in self._texts]
        texts = _SEPARATOR.join(pieces)
        folded = _folded(pieces) if len(self._chunks) < _FOLDED_AHEAD else None
        if self._shelf == "prompts":  # Too few bytes to repay even the import.
            texts = _UNCOMPRESSED + texts
        else:
            from sessionferry.storage.compression import zstd

            texts = zstd.compress(texts, level=1)
        self._chunks.append(Chunk(self._shelf, msgspec.msgpack.encode(self._refs), texts, folded))
        self._refs, self._texts, self._length = [], [], 0


def could_hold(folded: bytes, wanted: Sequence[Sequence[bytes]]) -> bool:
    """A quick test, which most chunks fail."""
    for group in wanted:  # noqa: SIM110 - A generator would cost more than the search.
        if not group or contains(folded, group[0]):
            return True
    return False


def positions_with(folded: bytes, wanted: Sequence[Sequence[bytes]]) -> list[int]:
    """Which of a chunk's turns hold all needles of at least one group."""
    texts = folded.split(_SEPARATOR)
    found: set[int] = set()
    for group in wanted:
        positions: Sequence[int] = range(len(texts))
        for needle in group:
            positions = [position for position in positions if contains(texts[position], needle)]
        found.update(positions)
    return sorted(found)


def unpack_refs(refs: bytes) -> list[TurnRef]:
    return _REFS.decode(refs)


def unpack_texts(texts: bytes) -> list[bytes]:
    if texts.startswith(_UNCOMPRESSED):
        return texts.removeprefix(_UNCOMPRESSED).split(_SEPARATOR)
    from sessionferry.storage.compression import zstd

    try:
        return zstd.decompress(texts).split(_SEPARATOR)
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(str(error)) from None
