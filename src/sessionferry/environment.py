"""Everything that sessionferry takes from its surroundings, as one value."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import force_setattr

from sessionferry.errors import Code, failure

HOME_VARIABLE = "SESSIONS_HOME"
_ABOUT_THE_SCREEN = ("PATH", "SHELL", "TERM", "LANG", "NO_COLOR", "PAGER", "DISPLAY", "SESSIONS_DEBUG")
_ABOUT_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "PROMPT")
_ABOUT_THE_TERMINAL = ("SESSIONS_TERMINAL", "TERMINAL", "TERM_PROGRAM", "WAYLAND_DISPLAY", "XAUTHORITY")


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class Environment(Struct, frozen=True, kw_only=True):
    """Whose history to work on. `Environment(home=folder)` sees only what lies under that folder."""

    home: str
    variables: Mapping[str, str] = {}
    cwd: str = ""
    platform: str = sys.platform
    now_ms: Callable[[], int] = _now_ms
    random_bytes: Callable[[int], bytes] = os.urandom

    def __post_init__(self) -> None:
        for name in ("home", "cwd"):  # Callers often have a Path.
            force_setattr(self, name, os.fspath(getattr(self, name)))

    @classmethod
    def current(cls) -> Environment:
        try:
            cwd = os.getcwd()
        except FileNotFoundError:  # The shell may still stand in a folder that was moved away.
            cwd = os.environ.get("PWD", "")
        if other_home := os.environ.get(HOME_VARIABLE):
            return cls.confined_to(os.path.abspath(os.path.expanduser(other_home)), cwd)
        return cls(home=os.path.expanduser("~"), variables=dict(os.environ), cwd=cwd)

    @classmethod
    def confined_to(cls, home: str, cwd: str = "") -> Environment:
        """Another home, without the variables, such as CODEX_HOME, that would lead back to the person's own stores."""
        kept = _ABOUT_THE_SCREEN + _ABOUT_WINDOWS + _ABOUT_THE_TERMINAL
        variables = {name: os.environ[name] for name in kept if name in os.environ}
        return cls(home=home, variables=variables | {"HOME": home, "USERPROFILE": home}, cwd=cwd)

    def absolute(self, path: str) -> str:
        """A path as a person typed it, with `~` and `.` resolved. Links are left alone."""
        path = os.fspath(path)
        if "\0" in path:
            raise failure(Code.USAGE, "nul_in_path", "A path cannot contain a NUL character.", "Check the path.")
        if path == "~" or path.startswith(("~/", "~" + os.sep)):
            path = self.home + path[1:]
        return os.path.normpath(os.path.join(self.cwd or self.home, path))

    def folder(self, variable: str, *under_home: str) -> str:
        """The folder that an environment variable names, else its default under the home."""
        value = self.variables.get(variable)
        return self.absolute(value) if value else os.path.join(self.home, *under_home)

    def new_uuid(self) -> str:
        from uuid import UUID

        return str(UUID(bytes=self.random_bytes(16), version=4))

    @property
    def cache_dir(self) -> str:
        return self._own_folder("SESSIONS_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "Caches", "cache")

    @property
    def state_dir(self) -> str:
        return self._own_folder("SESSIONS_STATE_DIR", "XDG_STATE_HOME", ".local/state", "Application Support", "state")

    @property
    def config_dir(self) -> str:
        return self._own_folder("SESSIONS_CONFIG_DIR", "XDG_CONFIG_HOME", ".config", "Preferences", "config")

    def _own_folder(self, override: str, xdg_variable: str, xdg_default: str, macos: str, windows: str) -> str:
        # Not platformdirs: it reads the process's own home, and this value may describe another one.
        if self.variables.get(override):
            return self.folder(override)
        if self.platform == "win32":
            return os.path.join(self.folder("LOCALAPPDATA", "AppData", "Local"), "sessionferry", windows)
        if self.platform == "darwin":
            return os.path.join(self.home, "Library", macos, "sessionferry")
        return os.path.join(self.folder(xdg_variable, xdg_default), "sessionferry")
