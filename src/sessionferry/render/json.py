"""Results as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from sessionferry.storage.decoding import valid_unicode

# Valid in JSON as they are, but a terminal would obey them.
_C1_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]")


def encoded(value: object) -> str:
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # A path from the command line or the disk need not be valid Unicode.
        import json

        data = valid_unicode(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()
    return _C1_CONTROLS.sub(lambda control: b"\\u%04x" % control[0][1], data).decode()


def indented(value: object) -> str:
    return msgspec.json.format(encoded(value), indent=2)


def lines(values: Iterator[object]) -> Iterator[str]:
    return (encoded(value) + "\n" for value in values)
