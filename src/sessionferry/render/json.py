"""Results as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

# Valid in JSON as they are, but a terminal would obey them.
_C1_CONTROLS = rb"\xc2[\x80-\x9f]"
_PIECE = 1 << 20


def encoded(value: object) -> str:
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # A path from the command line or the disk need not be valid Unicode.
        import json

        from sessionferry.storage.decoding import valid_unicode

        data = valid_unicode(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()
    if 0xC2 in data:
        data = re.sub(_C1_CONTROLS, lambda control: b"\\u%04x" % control[0][1], data)
    return data.decode()


def indented(value: object) -> str:
    return msgspec.json.format(encoded(value), indent=2)


def in_pieces(value: msgspec.Struct) -> Iterator[str]:
    """The same as `encoded`, without copying a huge text whole."""
    if not any(isinstance(each, str) and len(each) > _PIECE for each in msgspec.structs.astuple(value)):
        yield encoded(value)
        return
    for number, (key, each) in enumerate(msgspec.to_builtins(value).items()):
        yield f"{',' if number else '{'}{encoded(key)}:"
        if isinstance(each, str):
            yield '"'
            yield from (encoded(each[start : start + _PIECE])[1:-1] for start in range(0, len(each), _PIECE))
            yield '"'
        else:
            yield encoded(each)
    yield "}"


def lines(values: Iterator[msgspec.Struct]) -> Iterator[str]:
    for value in values:
        yield from in_pieces(value)
        yield "\n"
