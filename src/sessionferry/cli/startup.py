"""Starting and ending the process cheaply. Together these are most of the time that a query takes."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace

TYPE_CHECKING = False  # Importing `typing` is quicker once `begin` has calmed the collector.
if TYPE_CHECKING:
    from typing import NoReturn


class _Deferred(ModuleType):
    """Stands in for a module until more than these of its attributes are needed."""

    def __init__(self, name: str, **attributes: object) -> None:
        super().__init__(name)
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def begin() -> None:
    """To be called before anything imports msgspec or argparse."""
    gc.set_threshold(50_000)  # Imports and readers make millions of objects and hardly any cycles.
    stand_ins = {name: each for name, each in _stand_ins().items() if name not in sys.modules}
    sys.modules.update(stand_ins)  # type: ignore[arg-type]
    # msgspec tries out a ForwardRef that it never uses, and the first `compile` sets up all of Python's syntax trees.
    typing = vars(import_module("typing"))
    typing["compile"] = lambda *_: None
    try:
        import_module("msgspec")
        import_module("argparse")
    finally:
        del typing["compile"]
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name, False) is stand_in:
                del sys.modules[name]
    gc.freeze()


def _stand_ins() -> dict[str, ModuleType | None]:
    """For what msgspec and argparse import and no command uses: together, a third of a query."""
    return {
        "typing_extensions": None,  # msgspec can do without it.
        **{name: _Deferred(name) for name in ("msgspec.inspect", "msgspec.toml", "msgspec.yaml", "textwrap")},
        "datetime": import_module("_datetime"),  # The same classes, without their spare versions in Python.
        # So in a command, msgspec refuses to encode a UUID or a Decimal.
        "uuid": _Deferred("uuid", UUID=type("UUID", (), {}), SafeUUID=SimpleNamespace(unknown=None)),
        "decimal": _Deferred("decimal", Decimal=type("Decimal", (), {})),
        # Python comes with no translations of argparse.
        "gettext": _Deferred("gettext", gettext=str, ngettext=lambda one, many, count: one if count == 1 else many),
    }


def end(status: int) -> NoReturn:
    """Without taking the interpreter apart, unless something may have cleaning up to do."""
    if "atexit" in sys.modules or "threading" in sys.modules or sys.getprofile():
        sys.exit(status)
    sys.stderr.flush()
    os._exit(status)
