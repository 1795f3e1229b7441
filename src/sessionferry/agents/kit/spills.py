"""Tool output that was too large for a transcript, and lies in a file of the store."""

from __future__ import annotations

import os
from contextlib import suppress

from sessionferry.storage.files import open_stored

_MAX_BYTES = 64 << 20


def spilled(folder: str, *names: str) -> str | None:
    """None if the file is gone, is huge, or is reached by a link or a `..`, which could lead out of the store.

    A recorded path goes stale when a store moves, so callers take only its last `names`.
    """
    path = os.path.join(os.path.realpath(folder), *names)
    with suppress(FileNotFoundError):
        if os.path.isfile(path) and os.path.realpath(path) == path and os.path.getsize(path) <= _MAX_BYTES:
            with open_stored(path) as file:
                return file.read().decode(errors="replace")
    return None
