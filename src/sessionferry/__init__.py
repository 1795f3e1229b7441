"""Find, hand off and move the conversations of your coding agents.

The names in `__all__` are the public API; every module below this one is internal. They are loaded on first use, so
that the command line starts quickly.
"""

from importlib import import_module

TYPE_CHECKING = False  # Spares importing `typing`.
if TYPE_CHECKING:
    from sessionferry.environment import Environment
    from sessionferry.errors import SessionsError
    from sessionferry.find.listing import list_sessions
    from sessionferry.find.search import search
    from sessionferry.find.selection import Filters
    from sessionferry.find.transcript import export
    from sessionferry.operations.handoff.opening import check_handoff, hand_off
    from sessionferry.operations.handoff.request import HandoffOptions
    from sessionferry.operations.migrate.planning import MigrateOptions, migrate
    from sessionferry.operations.rename.planning import rename
    from sessionferry.operations.undo import undo
    from sessionferry.progress import Progress
    from sessionferry.reports.evidence.analyze import analyze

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
    "HandoffOptions": "operations.handoff.request",
    "MigrateOptions": "operations.migrate.planning",
    "Progress": "progress",
    "SessionsError": "errors",
    "analyze": "reports.evidence.analyze",
    "check_handoff": "operations.handoff.opening",
    "export": "find.transcript",
    "hand_off": "operations.handoff.opening",
    "list_sessions": "find.listing",
    "migrate": "operations.migrate.planning",
    "rename": "operations.rename.planning",
    "search": "find.search",
    "undo": "operations.undo",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
