"""Spelling commands for the person's shell, so that no path or title is ever run as code."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from sessionferry.environment import Environment

Dialect = Literal["posix", "fish", "powershell"]

_PLAIN = re.compile(r"[A-Za-z0-9_./:+-]+")


def dialect(env: Environment) -> Dialect:
    name = re.split(r"[\\/]", env.variables.get("SHELL", ""))[-1].removesuffix(".exe")
    if name in ("pwsh", "powershell") or (not name and env.platform == "win32"):
        return "powershell"
    return "fish" if name == "fish" else "posix"


def quote(word: str, shell: Dialect) -> str:
    if _PLAIN.fullmatch(word):
        return word
    if shell == "powershell":  # It takes curly quotes for straight ones.
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
    if shell == "fish":
        return "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'"
    return "'" + word.replace("'", "'\\''") + "'"


def command_line(arguments: Sequence[str], shell: Dialect, variables: Mapping[str, str] | None = None) -> str:
    words = " ".join(quote(word, shell) for word in arguments)
    settings = (variables or {}).items()
    if shell == "powershell":
        # A bare word after `=` would be run as a command; the space forces quotes.
        prefix = "".join(f"$env:{name} = {quote(value + ' ', shell)[:-2]}'; " for name, value in settings)
        return prefix + ("& " if words.startswith("'") else "") + words
    return "".join(f"{name}={quote(value, shell)} " for name, value in settings) + words


def change_folder(folder: str, shell: Dialect) -> str:
    return f"{'Set-Location -LiteralPath' if shell == 'powershell' else 'cd'} {quote(folder, shell)}"


def in_turn(first: str, second: str, shell: Dialect) -> str:
    """The second only if the first worked."""
    return f"{first}; if ($?) {{ {second} }}" if shell == "powershell" else f"{first} && {second}"
