"""Spelling commands for the person's shell, so that no path or title is ever run as code."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

from sessionferry import windows
from sessionferry.environment import Environment

Dialect = Literal["posix", "fish", "powershell", "cmd"]

_PLAIN = re.compile(r"[A-Za-z0-9_./:+-]+")
_DIALECTS: dict[str, Dialect] = {"fish": "fish", "pwsh": "powershell", "powershell": "powershell", "cmd": "cmd"}
_SPECIAL_IN_CMD = r'[&|<>()^%"]'


def dialect(env: Environment) -> Dialect:
    if name := env.variables.get("SHELL"):
        return _of_program(name) or "posix"
    if env.platform != "win32":
        return "posix"
    # Only cmd sets PROMPT, but a PowerShell that was started from it has it too.
    started_from = _started_from() if sys.platform == "win32" else None
    return started_from or ("cmd" if "PROMPT" in env.variables else "powershell")


def _of_program(path: str) -> Dialect | None:
    return _DIALECTS.get(re.split(r"[\\/]", path)[-1].lower().removesuffix(".exe"))


@cache
def _started_from() -> Dialect | None:
    """The nearest shell above this process. A `cmd /c` may be only a wrapper, and yields to one above it."""
    from sessionferry import processes

    wrapper = None
    for process in processes.lineage():
        found = _of_program(processes.as_holder(process).command)
        if found == "cmd" and "/c" in map(str.lower, processes.arguments_of(process)):
            wrapper = found
        elif found:
            return found
    return wrapper


def quote(word: str, shell: Dialect) -> str:
    if _PLAIN.fullmatch(word):
        return word
    if shell == "powershell":
        return _in_powershell_quotes(word)
    if shell == "cmd":
        quoted = _in_cmd_quotes(re.sub(r"[\r\n]", " ", word))  # Nothing keeps a line break from ending the line.
        return _with_carets(quoted) if "%" in word else quoted  # Quotes do not keep it from naming a variable.
    if shell == "fish":
        return "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'"
    return "'" + word.replace("'", "'\\''") + "'"


def _in_powershell_quotes(text: str) -> str:
    """It takes curly quotes for straight ones."""
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"


def _in_cmd_quotes(text: str) -> str:
    """The program halves the backslashes before a quote."""
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'


def command_line(arguments: Sequence[str], shell: Dialect, variables: Mapping[str, str] | None = None) -> str:
    """The variables hold for this command alone."""
    if shell in ("posix", "fish") and list(arguments[:2]) == ["cmd", "/c"]:
        arguments = ["cmd", "//c", *arguments[2:]]  # Git Bash would take `/c` for the drive C:.
    words = " ".join(quote(word, shell) for word in arguments)
    if shell == "powershell" and words.startswith("'"):
        words = f"& {words}"
    if not variables:
        return words
    if shell == "powershell":
        return _with_powershell_variables(words, variables)
    if shell == "cmd":
        return _with_cmd_variables(words, variables)
    return "".join(f"{name}={quote(value, shell)} " for name, value in variables.items()) + words


def _with_powershell_variables(words: str, variables: Mapping[str, str]) -> str:
    before = "".join(
        f"$was{number} = $env:{name}; $env:{name} = {_in_powershell_quotes(value)}; "
        for number, (name, value) in enumerate(variables.items())
    )
    after = "; ".join(f"$env:{name} = $was{number}" for number, name in enumerate(variables))
    return f"& {{ {before}try {{ {words} }} finally {{ {after} }} }}"


def _with_cmd_variables(words: str, variables: Mapping[str, str]) -> str:
    """In a cmd of its own, to which the person's must pass on all that is outside quotes unchanged."""
    line = "".join(f"set {name}={_with_carets(value)}&& " for name, value in variables.items()) + words
    return "cmd /d /c " + re.sub(r'\^.|("[^"]*")|.', lambda found: found[1] or _with_carets(found[0]), line)


def _with_carets(text: str) -> str:
    return re.sub(_SPECIAL_IN_CMD, r"^\g<0>", text)


def change_folder(folder: str, shell: Dialect) -> str:
    if shell == "cmd":  # Its `cd` stays on the drive unless told otherwise, and refuses a network share.
        folder = windows.plain(folder.replace("/", "\\"))
        command = "pushd" if folder.startswith("\\\\") else "cd /d"
        return f"{command} {quote(folder, shell)}"
    return f"{'Set-Location -LiteralPath' if shell == 'powershell' else 'cd'} {quote(folder, shell)}"


def in_turn(first: str, second: str, shell: Dialect) -> str:
    """The second only if the first worked."""
    return f"{first}; if ($?) {{ {second} }}" if shell == "powershell" else f"{first} && {second}"
