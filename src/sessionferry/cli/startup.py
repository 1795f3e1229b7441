"""Starting and ending the process without needless work for the garbage collector."""

from __future__ import annotations

import gc
import sys
from typing import NoReturn


def begin() -> None:
    gc.set_threshold(50_000)  # Imports and readers make millions of objects and hardly any cycles.


def end(status: int) -> NoReturn:
    gc.freeze()  # Python would otherwise look through all of them once more as it exits.
    sys.exit(status)
