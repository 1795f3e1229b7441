"""Making stored text safe and short enough to show."""

from __future__ import annotations

import re
import time

from sessionferry.redact import without_colours

# Control characters but tab and newline, and the marks that reorder text on the screen.
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_AGES = ((365 * 86400, "y"), (30 * 86400, "mo"), (86400, "d"), (3600, "h"), (60, "m"))


def neutralised(text: str) -> str:
    """Nothing in the result can steer a terminal. Colour codes go; other controls become visible."""
    if text.isprintable() or not re.search(_CONTROLS, text):
        return text
    return re.sub(_CONTROLS, _visible, without_colours(text.replace("\r\n", "\n")))


def _visible(control: re.Match[str]) -> str:
    code = ord(control[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def one_line(text: str) -> str:
    return neutralised(text).replace("\n", " ").replace("\t", " ")


def age(time_ms: int | None, now_ms: int) -> str:
    if not time_ms:
        return "-"
    seconds = (now_ms - time_ms) // 1000
    return next((f"{seconds // length}{unit} ago" for length, unit in _AGES if seconds >= length), "just now")


def local_time(time_ms: int | None) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(time_ms / 1000)) if time_ms else "unknown"
    except (OverflowError, OSError, ValueError):
        return "unknown"


def size(byte_count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if byte_count < 999.5:
            return f"{byte_count:.0f} {unit}" if unit == "B" or byte_count >= 10 else f"{byte_count:.1f} {unit}"
        byte_count /= 1000
    return f"{byte_count:,.1f} TB"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def from_home(path: str, home: str) -> str:
    rest = path.removeprefix(home)
    return "~" + rest if rest != path and rest[:1] in ("", "/", "\\") else path
