r"""Comparing and respelling workspace paths, from any system, as data.

Stores spell one Windows folder in many ways: `D:\x`, `d:/x`, `\\?\D:\x`, `/mnt/d/x`. Paths compare as their file
system compares them, and only here: a Windows path ignores case wherever it is read, and on macOS every path ignores
Unicode form and, on most volumes, case. `platform` is the system whose disks the paths are on, by default this one.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

# Compiled when they are first used: most queries compare no paths.
_DRIVE = r"(?P<prefix>[\\/]{2}[?.][\\/])?(?P<drive>[A-Za-z]):(?=[\\/]|$)"
_SHARE = r"(?i)(?P<prefix>[\\/]{2}\?[\\/]UNC[\\/])|\\\\|//(?=[^/]+/[^/])"
_WSL_DRIVE = r"/mnt/(?P<drive>[a-z])(?=/|$)"
_DEVICE = r"con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[1-9¹²³]"
_UNFIT_ON_WINDOWS = rf'(?i)[<>:"|?*\x00-\x1f]|[. ]\Z|\A(?:{_DEVICE}) *(?:\.|\Z)'
_SHARE_ANCHOR = "//"
_PC_CASE_SENSITIVE = 11  # From macOS's unistd.h; Python has no name for it.
_THIS_PLATFORM = sys.platform


class _Spelling(Struct):
    anchor: str
    """`c:`, `//` for a network share, `/`, or empty for a relative path."""
    parts: list[str]
    is_windows: bool = False
    is_wsl: bool = False
    extended: bool = False
    separator: str = "/"
    upper_drive: bool = False


def _parse(path: str) -> _Spelling:
    windows = re.match(_DRIVE, path) or re.match(_SHARE, path)
    if windows:
        drive = windows.groupdict().get("drive")
        rest = path[windows.end() :]
        return _Spelling(
            anchor=f"{drive.lower()}:" if drive else _SHARE_ANCHOR,
            parts=[part for part in re.split(r"[\\/]", rest) if part],
            is_windows=True,
            extended=bool(windows["prefix"]),
            separator="/" if "/" in rest and "\\" not in rest else "\\",
            upper_drive=not drive or drive.isupper(),
        )
    wsl = re.match(_WSL_DRIVE, path)
    parts = [part for part in path[wsl.end() if wsl else 0 :].split("/") if part]
    if wsl:
        return _Spelling(f"{wsl['drive']}:", parts, is_wsl=True)
    return _Spelling("/" if path.startswith("/") else "", parts)


def is_windows_path(path: str) -> bool:
    return _parse(path).is_windows


def folded(text: str, platform: str, minds_case: bool = False) -> str:
    """The same for all spellings of a name that this system's usual disks take for one."""
    if platform == "win32":
        return text.lower()
    if platform != "darwin":
        return text
    from unicodedata import normalize

    return normalize("NFC", text if minds_case else normalize("NFD", text).casefold())


@lru_cache(1024)
def _volume_minds_case(path: str) -> bool:
    """A Mac's volume can be formatted so. It is asked at the nearest folder that exists."""
    if sys.platform == "darwin":
        while path.startswith("/") and not os.path.exists(path):
            path = os.path.dirname(path)
        with suppress(OSError):
            return os.pathconf(path, _PC_CASE_SENSITIVE) == 1
    return False


@lru_cache(1024)
def key(path: str, platform: str = "") -> str:
    """The same for all spellings of one path. For sets and dictionaries, never for showing or opening."""
    spelling, platform = _parse(path), platform or _THIS_PLATFORM
    plain = "/".join([spelling.anchor, *spelling.parts])
    if spelling.is_windows:
        return folded(plain, "win32")
    return folded(plain, platform, _volume_minds_case(path)) if platform == "darwin" else plain


def parts_below(path: str, folder: str, platform: str = "") -> list[str] | None:
    """The parts that lead from `folder` down to `path` (none if they are equal), or None if it lies elsewhere."""
    inner, outer = _parse(path), _parse(folder)
    if not inner.anchor:
        return None
    if inner.anchor != outer.anchor:
        inner, outer = _as_posix(inner), _as_posix(outer)
    head, wanted = "/".join(inner.parts[: len(outer.parts)]), "/".join(outer.parts)
    if inner.is_windows or outer.is_windows:
        fits = folded(head, "win32") == folded(wanted, "win32")
    elif head != wanted and (platform or _THIS_PLATFORM) == "darwin":
        # The volume is asked last, since it may be a slow one.
        fits = folded(head, "darwin") == folded(wanted, "darwin") and (
            folded(head, "darwin", True) == folded(wanted, "darwin", True) or not _volume_minds_case(folder)
        )
    else:
        fits = head == wanted
    return inner.parts[len(outer.parts) :] if fits and inner.anchor == outer.anchor else None


def _as_posix(spelling: _Spelling) -> _Spelling:
    """`/mnt/d` is a drive, but it also lies inside `/mnt`."""
    return _Spelling("/", ["mnt", spelling.anchor[0], *spelling.parts]) if spelling.is_wsl else spelling


@lru_cache(1024)
def is_within(path: str, folder: str, platform: str = "") -> bool:
    """By whole parts: `/w/app/src` is within `/w/app`, and so is `/w/app`; `/w/app-docker` is not."""
    return parts_below(path, folder, platform) is not None


@lru_cache(1024)
def is_same(path: str, other: str, platform: str = "") -> bool:
    return parts_below(path, other, platform) == []


def is_root(path: str) -> bool:
    spelling = _parse(path)
    return len(spelling.parts) <= (2 if spelling.anchor == _SHARE_ANCHOR else 0)


def as_launched(path: str) -> str:
    """As Windows tells a program its folder, whichever spelling a store has. Any other path stays as it is."""
    return spelled_like(path, "C:\\") if is_windows_path(path) else path


def is_foreign(path: str) -> bool:
    """An absolute path of the other kind of system, which history that was carried here can name."""
    if os.name == "nt":
        return path.startswith("/") and not is_windows_path(path) and not os.path.lexists(path)
    return is_windows_path(path) and not path.startswith("/")


def unfit_on_windows(path: str) -> str | None:
    """The first of its names that Windows would alter, refuse, or take for a device."""
    spelling = _parse(path)
    names = (name for part in spelling.parts[spelling.anchor == _SHARE_ANCHOR :] for name in part.split("\\"))
    return next((name for name in names if name not in (".", "..") and re.search(_UNFIT_ON_WINDOWS, name)), None)


def folder_name(path: str) -> str:
    return next(reversed(_parse(path).parts), path)


@lru_cache(1024)
def workspace_key(path: str) -> str:
    spelling = _as_posix(_parse(path))
    return "-".join([spelling.anchor[0], *spelling.parts] if spelling.anchor.endswith(":") else spelling.parts)


def spelled_like(path: str, example: str, below: list[str] | None = None) -> str:
    """`path`, with the parts `below` it, in the example's slashes, drive-letter case and prefix."""
    wanted, style = _parse(path), _parse(example)
    parts = wanted.parts + (below or [])
    on_drive = wanted.anchor.endswith(":")
    if on_drive and (style.is_wsl or (wanted.is_wsl and not style.is_windows)):
        return "/".join(["/mnt", wanted.anchor[0], *parts])
    if not on_drive and not wanted.is_windows:
        return wanted.anchor + "/".join(parts)
    if not style.is_windows:
        style = wanted
    slash = style.separator
    if on_drive:
        start = (slash * 2 + "?" + slash) * style.extended + (
            wanted.anchor.upper() if style.upper_drive else wanted.anchor
        )
    else:
        start = slash.join(["", "", "?", "UNC"]) if style.extended else slash
    return start + slash + slash.join(parts)


class Relocation(Struct, frozen=True):
    """A folder's move, applied to the paths that stores hold."""

    old: str
    new: str

    def covers(self, path: str) -> bool:
        return is_within(path, self.old)

    def apply(self, path: str) -> str:
        """Where `path` is afterwards, in its own spelling. A path elsewhere is returned as it is."""
        below = parts_below(path, self.old)
        if below is None:
            return path
        moved = spelled_like(self.new, path, below)
        return moved + path[-1] if path.endswith(("/", "\\")) and _parse(path).parts[-1][-1] != "\\" else moved
