"""Starting and ending the process cheaply. Together these are most of the time that a query takes."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn


class _Deferred(ModuleType):
    """Stands in for a module until something in it is needed."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def begin() -> None:
    """To be called before anything imports msgspec."""
    gc.set_threshold(50_000)  # Imports and readers make millions of objects and hardly any cycles.
    _import_msgspec_lightly()
    gc.freeze()


def _import_msgspec_lightly() -> None:
    """Without the modules that only its schemas need, which would take a quarter of a query."""
    stand_ins: dict[str, Any] = {name: _Deferred(name) for name in ("msgspec.inspect", "textwrap", "platform")}
    stand_ins["typing_extensions"] = None  # It can do without.
    if sys.platform == "linux":
        stand_ins["platform"].system = lambda: "Linux"  # All that `uuid` wants to know.
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        import_module("msgspec")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name, False) is stand_in:
                del sys.modules[name]


def end(status: int) -> NoReturn:
    """Without taking the interpreter apart, unless something may have cleaning up to do."""
    if "atexit" in sys.modules or "threading" in sys.modules or sys.getprofile():
        sys.exit(status)
    sys.stderr.flush()
    os._exit(status)
