"""Starting and ending the process cheaply. Together these are most of the time that a query takes."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn


def begin() -> None:
    """To be called before anything imports msgspec."""
    gc.set_threshold(50_000)  # Imports and readers make millions of objects and hardly any cycles.
    if "typing_extensions" not in sys.modules:
        # msgspec can do without it, and it would bring in `inspect` and `ast`: a sixth of a query.
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]
    gc.freeze()


def end(status: int) -> NoReturn:
    """Without taking the interpreter apart, unless something may have cleaning up to do."""
    if "atexit" in sys.modules or "threading" in sys.modules or sys.getprofile():
        sys.exit(status)
    sys.stderr.flush()
    os._exit(status)
