"""Windows' limits and error numbers, and the few of its calls that Python lacks."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TextIO

LONGEST_PATH = 259
LONGEST_FOLDER = 247
"""Both hold unless long paths are switched on."""
LONGEST_NAME = 255
JUNCTION_TAG = 0xA0000003

ACCESS_DENIED = 5
IN_USE = (32, 33)
"""A sharing violation, and a lock on a part of the file."""
INVALID_NAME = 123
PRIVILEGE_NOT_HELD = 1314

READ, DELETE, _WRITE = 0x1, 0x10000, 0x40000000
_SHARE_ALL = 0x7
_OPEN_EXISTING = 3
_EVEN_A_FOLDER_OR_LINK = 0x02000000 | 0x00200000
_SET_REPARSE_POINT = 0x900A4
_ESCAPE_CODES = 0x4


def error_number(error: BaseException) -> int | None:
    """Windows' own, which tells apart what `errno` does not."""
    return getattr(error, "winerror", None)


def length(text: str) -> int:
    """As Windows counts it."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def extended(path: str) -> str:
    """An absolute path in the spelling that may have any length."""
    if path.startswith("\\\\?\\"):
        return path
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path


def plain(path: str) -> str:
    """The reverse of `extended`. A volume's own name has no other spelling, and stays."""
    if path.startswith("\\\\?\\UNC\\"):
        return "\\" + path[7:]
    return path[4:] if path.startswith("\\\\?\\") and path[5:6] == ":" else path


def is_too_long(path: str, longest: int = LONGEST_PATH) -> bool:
    return sys.platform == "win32" and limits_paths() and length(path) > longest


def junction_record(target: str) -> bytes:
    """A REPARSE_DATA_BUFFER for a mount point: the name that Windows follows, then the one that it shows."""
    import struct

    followed, shown = ("\\??" + extended(target)[3:]).encode("utf-16-le"), plain(target).encode("utf-16-le")
    body = struct.pack("<4H", 0, len(followed), len(followed) + 2, len(shown)) + followed + b"\0\0" + shown + b"\0\0"
    return struct.pack("<IHH", JUNCTION_TAG, len(body), 0) + body


if sys.platform == "win32":
    import ctypes
    import msvcrt
    import winreg

    _KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
    _KERNEL.CreateFileW.restype = ctypes.c_ssize_t

    @cache
    def limits_paths() -> bool:
        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return not winreg.QueryValueEx(key, "LongPathsEnabled")[0]
        return True

    def console_mode(stream: TextIO) -> int | None:
        """None if it is no console."""
        mode = ctypes.c_ulong()
        return mode.value if _KERNEL.GetConsoleMode(_handle_of(stream), ctypes.byref(mode)) else None

    def allow_escape_codes(stream: TextIO) -> bool:
        """The old console prints them as text until it is asked not to. False if it cannot be."""
        mode = console_mode(stream) or 0
        return bool(mode & _ESCAPE_CODES or _KERNEL.SetConsoleMode(_handle_of(stream), mode | _ESCAPE_CODES))

    def is_held(path: str, access: int, alone: bool = False) -> bool:
        """Whether an open handle forbids this access; with `alone`, whether there is any. Nothing is changed."""
        try:
            with _opened(path, access, 0 if alone else _SHARE_ALL):
                return False
        except OSError as error:
            return error.winerror in IN_USE

    def make_junction(target: str, path: str) -> None:
        """Not `_winapi.CreateJunction`, whose target must exist already."""
        os.mkdir(path)
        record, count = junction_record(target), ctypes.byref(ctypes.c_ulong())
        with _opened(path, _WRITE, 0) as handle:
            if not _KERNEL.DeviceIoControl(handle, _SET_REPARSE_POINT, record, len(record), None, 0, count, None):
                raise _last_error(path)

    def _handle_of(stream: TextIO) -> ctypes.c_void_p:
        return ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))

    @contextmanager
    def _opened(path: str, access: int, sharing: int) -> Iterator[ctypes.c_void_p]:
        number = _KERNEL.CreateFileW(
            extended(path), access, sharing, None, _OPEN_EXISTING, _EVEN_A_FOLDER_OR_LINK, None
        )
        if number == -1:
            raise _last_error(path)
        try:
            yield ctypes.c_void_p(number)
        finally:
            _KERNEL.CloseHandle(ctypes.c_void_p(number))

    def _last_error(path: str) -> OSError:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = path
        return error
