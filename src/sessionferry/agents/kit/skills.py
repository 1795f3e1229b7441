"""The one rule for whether a call loads a skill by reading its file, as agents without a tool for skills do."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from sessionferry.model import Action, Read, Shell

SKILL_FILE = "SKILL.md"

_READERS = frozenset({"cat", "sed", "head", "tail", "nl", "less", "more", "bat", "awk", "type", "get-content", "gc"})
_SHELLS = frozenset({"sh", "bash", "zsh", "pwsh", "powershell"})
_CHANGE_FOLDER = frozenset({"cd", "pushd", "set-location"})
_WRAPPERS = frozenset({"sudo", "command", "env", "time", "do", "then", "else", "{"})
_HEREDOC = re.compile(r"""<<-?\s*(["']?)(\w+)\1([^\n]*)\n.*?(?:^\s*\2$|\Z)""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(r"""(?:"[^"]*"|'[^']*'|\\ |[^\s;&|<>()"'])+|\d?>[>&]?|[;&|()\n<]""")
_SEPARATORS = frozenset(";&|()\n")
_MOST_CHARACTERS = 20_000


def skill_read_by(action: Action) -> str | None:
    if isinstance(action, Read):
        return _skill_at(action.path)
    if isinstance(action, Shell) and SKILL_FILE in action.command:
        files = _files_printed(action.command[:_MOST_CHARACTERS], action.workdir or "")
        return next(filter(None, map(_skill_at, files)), None)
    return None


def _skill_at(path: str) -> str | None:
    folder, name = posixpath.split(posixpath.normpath(path.replace("\\", "/")))
    skill = posixpath.basename(folder)
    return skill if name == SKILL_FILE and re.fullmatch(r"\w[\w.:-]*", skill) else None


def _files_printed(line: str, folder: str) -> Iterator[str]:
    for words, is_redirected in _commands(line):
        while words and (words[0] in _WRAPPERS or re.match(r"\w+=", words[0])):
            words = words[1:]
        program, *arguments = words or [""]
        program = posixpath.basename(program).lower().removesuffix(".exe")
        if program in _CHANGE_FOLDER and arguments:
            folder = posixpath.join(folder, arguments[-1])
        elif program in _SHELLS and arguments:
            yield from _files_printed(arguments[-1], folder)
        elif program in _READERS and not (is_redirected or _edits_in_place(program, arguments)):
            yield from (posixpath.join(folder, argument) for argument in arguments)


def _edits_in_place(program: str, arguments: list[str]) -> bool:
    return program == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", argument) for argument in arguments)


def _commands(line: str) -> Iterator[tuple[list[str], bool]]:
    """Each simple command's words, and whether its output goes to a file, where the model never sees it.

    Not shlex: that takes the backslashes of Windows paths for escapes, and gives up on a here-document.
    """
    words: list[str] = []
    is_redirected, tokens = False, iter(_TOKEN.findall(_HEREDOC.sub(r"\3", line)))
    for token in tokens:
        if token in _SEPARATORS:
            yield words, is_redirected
            words, is_redirected = [], False
        elif token.lstrip("0123456789").startswith(">"):
            is_error_stream = words[-1:] == ["2"] or token.startswith("2")
            is_redirected |= not is_error_stream
            next(tokens, None)
        elif token != "<":
            unquoted = re.sub(r""""([^"]*)"|'([^']*)'""", lambda quoted: quoted[1] or quoted[2] or "", token)
            words.append(unquoted.replace("\\ ", " ").replace("\\", "/"))
    yield words, is_redirected
