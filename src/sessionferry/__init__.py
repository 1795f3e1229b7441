"""Find, hand off, move and keep the conversations of your coding agents.

The names in `__all__` are the public API; every module below this one is internal. They are listed in `api`, which is
loaded on first use, so that a command imports only what it runs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sessionferry.api import *  # noqa: F403

__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    # `from sessionferry import paths` asks here too, before it imports that module.
    if name == "__all__" or (name.isidentifier() and not name.startswith("_") and not find_spec(f"{__name__}.{name}")):
        api = import_module(f"{__name__}.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module(f"{__name__}.api").__all__, "__version__"]
