"""Turn texts packed for an exact scan: compressed a chunk at a time, each behind a key that rules most chunks out.

The key of prose is its whole text in folded case. Tool text is ten times as much, so its key is its distinct words.
"""

# No postponed annotations here: every query would have msgspec compile each of them.
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice
from typing import Any, AnyStr, TypeVar

import msgspec
from msgspec import Struct
from stringzilla import contains, count, find, translate  # With SIMD, ten times as fast as the methods of `bytes`.

from sessionferry.index.records import PROSE, Shelf, TurnRef
from sessionferry.model import ToolCall
from sessionferry.redact import without_colours

_SEPARATOR = b"\xff"  # Never part of UTF-8, so no match can span two turns.
_ASCII_AND_SEPARATOR = bytes(range(128)) + _SEPARATOR
_PROSE_BYTES = 1 << 15  # Showing a hit costs unpacking its whole chunk.
_TOOL_BYTES = 1 << 17  # Smaller chunks repeat more words, and larger ones are ruled out less often.
_SLICE_LENGTH = 1 << 20
_THREADED_FROM_CHUNKS = 128
_CHUNKS_PER_TASK = 4
_LOWER_CASE = bytes(range(256)).lower()
_WORDS_ONLY = bytes(byte if bytes([byte]).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))
_encode = msgspec.msgpack.encode
_RAW_REFS = msgspec.msgpack.Decoder(list[msgspec.Raw])
_REF = msgspec.msgpack.Decoder(TurnRef)
_REFS = msgspec.msgpack.Decoder(list[TurnRef])

T = TypeVar("T")
Wanted = Sequence[Sequence[bytes]]
"""Groups of folded needles. A turn is wanted if it holds all needles of some group, so `[[]]` wants every turn."""
_CallShape = tuple[str, dict[str, list[Any]]]
"""A call's name, and for each key of its input `[start, end]` in the turn's text, or else `[value]`."""


def fold(text: str) -> bytes:
    return text.casefold().encode(errors="replace")


def folded(data: bytes, cased: str) -> bytes:
    """`cased` has the characters beyond ASCII that folding changes in it. They are few, and `casefold` is slow."""
    data = translate(data, _LOWER_CASE)
    for character in cased:
        data = data.replace(character.encode(), fold(character))
    return data


def folding_matters(wanted: Wanted) -> Callable[[str], bool]:
    """Whether a character folds into any that is wanted. Each that is folded costs a pass over the text."""
    letters = set(b"".join(needle for group in wanted for needle in group).decode())
    return lambda character: not letters.isdisjoint(character.casefold())


def _cased_in(data: bytes) -> str:
    characters = _beyond_ascii(data)
    if characters.casefold() == characters:
        return ""
    return "".join(each for each in set(characters) if each.casefold() != each)


def _beyond_ascii(data: bytes) -> str:
    return "" if data.isascii() else data.translate(None, _ASCII_AND_SEPARATOR).decode()


class Chunk(Struct, array_like=True, gc=False):
    shelf: Shelf
    key: bytes
    refs: bytes
    cased: str
    calls: bytes
    texts: bytes


class Packer:
    """Gathers the turns of one shelf."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._room = _PROSE_BYTES if shelf in PROSE else _TOOL_BYTES
        self._start()

    def _start(self) -> None:
        self._refs: list[TurnRef] = []
        self._texts = BytesIO()
        self._calls: dict[int, _CallShape] = {}

    def add(self, ref: TurnRef, text: str, call: ToolCall | None = None) -> bool:
        """Colour codes are left out. Returns whether it is time to `pack`."""
        if call:
            text = without_colours(text) if "\x1b" in text else text
            self._calls[len(self._refs)] = call.name, {key: _place(value, text) for key, value in call.input.items()}
        if self._refs:
            self._texts.write(_SEPARATOR)
        self._refs.append(ref)
        for part in (text,) if len(text) < _SLICE_LENGTH else _slices(text, "\n"):
            self._texts.write(
                (without_colours(part) if "\x1b" in part and not call else part).encode("utf-8", "replace")
            )
        return self._texts.tell() >= self._room

    def __bool__(self) -> bool:
        return bool(self._refs)

    def pack(self) -> Chunk:
        data, refs = self._texts.getvalue(), _compressed(_encode(self._refs))
        calls = _compressed(msgspec.json.encode(self._calls)) if self._calls else b""
        self._start()
        cased = _cased_in(data)
        key = folded(data, cased) if self._shelf in PROSE else _vocabulary(data, cased)
        return Chunk(self._shelf, key, refs, cased, calls, _compressed(data))


def _place(value: Any, text: str) -> list[Any]:
    start = text.find(value) if isinstance(value, str) else -1
    return [value] if start < 0 else [start, start + len(value)]


def _slices(text: AnyStr, after: AnyStr) -> Iterator[AnyStr]:
    """A turn can be 50 MB, and each step that works on all of it would hold another copy."""
    start = 0
    while start < len(text):
        end = text.find(after, start + _SLICE_LENGTH) + 1 or len(text)
        yield text[start:end]
        start = end


def _vocabulary(data: bytes, cased: str) -> bytes:
    """Its distinct ASCII words between spaces, then its distinct other characters, which need no spaces to be words."""
    words: set[bytes] = set()
    characters: set[str] = set()
    for part in _slices(data, b" "):
        text = folded(part, cased)
        words.update(translate(text, _WORDS_ONLY).split())
        characters.update(_beyond_ascii(text))
    return b" ".join([b"", *words, "".join(characters).encode()])


def _vocabulary_of_needle(needle: bytes) -> list[bytes]:
    """What the vocabulary of any text with this needle contains. A word at either end may be part of a longer one."""
    spaced = needle.translate(_WORDS_ONLY).split(b" ")
    last = len(spaced) - 1
    words = [b" " * (at > 0) + word + b" " * (at < last) for at, word in enumerate(spaced) if word]
    return words + [character.encode() for character in _beyond_ascii(needle)]


def key_test(shelf: Shelf, wanted: Wanted) -> Callable[[bytes], bool]:
    """False for a chunk's key only if the chunk has no wanted turn."""
    if shelf not in PROSE:
        wanted = [[part for needle in group for part in _vocabulary_of_needle(needle)] for group in wanted]
    groups = [sorted(set(group), key=len, reverse=True) for group in wanted]
    if not all(groups):
        return lambda _: True
    (longest, *others), *more_groups = groups
    if more_groups:
        return lambda key: any(all(contains(key, part) for part in group) for group in groups)
    return lambda key: contains(key, longest) and all(contains(key, part) for part in others)


def positions_with(folded: bytes, wanted: Wanted) -> list[int]:
    """Which of a chunk's turns are wanted."""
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


def all_refs(refs: bytes) -> list[TurnRef]:
    return _REFS.decode(decompressed(refs))


def refs_at(refs: bytes, positions: list[int]) -> list[TurnRef]:
    packed = _RAW_REFS.decode(decompressed(refs))
    at(packed, max(positions, default=0))
    return list(map(_REF.decode, map(packed.__getitem__, positions)))


def at(items: list[T], position: int) -> T:
    if position >= len(items):
        raise msgspec.DecodeError("a chunk's parts do not fit together")
    return items[position]


def unpack_texts(texts: bytes) -> list[bytes]:
    return decompressed(texts).split(_SEPARATOR)


def unpack_call(calls: bytes, position: int, text: str) -> ToolCall | None:
    """A call is masked as data, so it is put together again from its text."""
    shapes = msgspec.json.decode(decompressed(calls), type=dict[int, _CallShape]) if calls else {}
    if position not in shapes:
        return None
    name, places = shapes[position]
    return ToolCall(name, {key: text[slice(*place)] if place[1:] else place[0] for key, place in places.items()})


def _compressed(data: bytes) -> bytes:
    from sessionferry.storage.compression import zstd

    return zstd.compress(data, level=1)


def decompressed(data: bytes) -> bytes:
    from sessionferry.storage.compression import zstd

    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(str(error)) from None


def each_decompressed(packed: Iterable[bytes], count: int) -> Iterator[bytes]:
    """In order. Zstandard works without Python's lock, so other cores do that while this one searches."""
    if count < _THREADED_FROM_CHUNKS:
        yield from map(decompressed, packed)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    remaining, threads = iter(packed), min(os.cpu_count() or 1, 4)
    ahead: deque[Future[list[bytes]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while task := list(islice(remaining, _CHUNKS_PER_TASK)):
            ahead.append(pool.submit(list, map(decompressed, task)))
            if len(ahead) > threads:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()
