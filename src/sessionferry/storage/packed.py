"""A long list of small records in a fifth of the memory, for going through in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

PACKED_FROM = 50_000
_PAGE_LENGTH = 1000


def packed(items: list[T], shape: type[T]) -> Iterable[T]:
    return items if len(items) < PACKED_FROM else _Pages(items, shape)


class _Pages(Generic[T]):
    def __init__(self, items: list[T], shape: type[T]) -> None:
        starts = range(0, len(items), _PAGE_LENGTH)
        self._pages = [msgspec.msgpack.encode(items[start : start + _PAGE_LENGTH]) for start in starts]
        self._decoder = msgspec.msgpack.Decoder(list[shape])  # type: ignore[valid-type]

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._decoder.decode, self._pages))
