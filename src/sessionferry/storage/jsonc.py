"""Settings files in JSON that may have comments and trailing commas."""

from __future__ import annotations

import re
from typing import Any

from sessionferry.storage.decoding import ANY, table_at

_STRING = rb'("(?:[^"\\]|\\.)*+")'
STRING_OR_COMMENT = re.compile(_STRING + rb"|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*[\]}])")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def without_comments(content: bytes) -> bytes:
    """Blanked out, as is a byte order mark, so that every other byte keeps its place."""
    blanked = STRING_OR_COMMENT.sub(lambda found: found[1] or b" " * len(found[0]), content)
    return b"   " + blanked[3:] if blanked.startswith(_BYTE_ORDER_MARK) else blanked


def decode(content: bytes) -> object:
    """None if it is malformed."""
    plain = _STRING_OR_TRAILING_COMMA.sub(lambda found: found[1] or b"", without_comments(content))
    return ANY.decode_or(plain) if plain.strip() else {}


def read(path: str) -> dict[str, Any]:
    """Empty for a file that is absent, forbidden or malformed."""
    try:
        with open(path, "rb") as file:
            return table_at(decode(file.read()))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return {}
