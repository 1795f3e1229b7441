"""Find, hand off and move the conversations of your coding agents.

The names in `__all__` are the public API; every module below this one is internal. They are loaded on first use, so
that the command line starts quickly.
"""

from importlib import import_module

TYPE_CHECKING = False  # Spares importing `typing`.
if TYPE_CHECKING:
    from sessionferry.environment import Environment
    from sessionferry.errors import SessionsError
    from sessionferry.find.evidence.analyze import analyze
    from sessionferry.find.listing import list_sessions
    from sessionferry.find.search import search
    from sessionferry.find.selection import Filters
    from sessionferry.find.transcript import export
    from sessionferry.handoff.opening import check_handoff, hand_off
    from sessionferry.handoff.request import HandoffOptions
    from sessionferry.move.migrate import MigrateOptions, migrate
    from sessionferry.move.rename import rename
    from sessionferry.progress import Progress
    from sessionferry.undoing.undo import undo

__version__ = "0.1.0"

__all__ = [
    "Environment",
    "Filters",
    "HandoffOptions",
    "MigrateOptions",
    "Progress",
    "SessionsError",
    "analyze",
    "check_handoff",
    "export",
    "hand_off",
    "list_sessions",
    "migrate",
    "rename",
    "search",
    "undo",
]

_MODULES = {
    "Environment": "environment",
    "Filters": "find.selection",
    "HandoffOptions": "handoff.request",
    "MigrateOptions": "move.migrate",
    "Progress": "progress",
    "SessionsError": "errors",
    "analyze": "find.evidence.analyze",
    "check_handoff": "handoff.opening",
    "export": "find.transcript",
    "hand_off": "handoff.opening",
    "list_sessions": "find.listing",
    "migrate": "move.migrate",
    "rename": "move.rename",
    "search": "find.search",
    "undo": "undoing.undo",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
