"""The one rule for whether a call loads a skill by reading its file, as agents without a tool for skills do."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from sessionferry.model import Action, Read, Shell

SKILL_FILE = "SKILL.md"

_READERS = frozenset({"cat", "sed", "head", "tail", "nl", "less", "more", "bat", "awk", "type", "get-content", "gc"})
_FILTERS = _READERS | {"tee", "cut", "tr", "fold", "expand", "select-object", "select", "out-string"}
"""These pass on the text that is piped into them."""
_SHELLS = frozenset({"sh", "bash", "zsh", "pwsh", "powershell", "cmd"})
_CHANGE_FOLDER = frozenset({"cd", "pushd", "set-location"})
_PREFIX = re.compile(r"(?:sudo|command|env|time|timeout|if|do|then|else|\{|\d+s?|\w+=.*)\Z", re.DOTALL)
"""A word that can stand ahead of a program's name."""
_HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*(["']?)(\w+)\1([^\n]*)\n.*?(?:^[ \t]*\2$|\Z)""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
    |(?P<harmless>2>>?[ ]*[^\s;|()]+?(?=&&|[\s;|()]|\Z)|1?>&2|<)
    |(?P<redirect>[\d&]?>[>&|]?)
    |(?P<word>(?:"[^"]*"|'[^']*'|\\[ ]|[^\s;&|<>()"'])+)
    |(?P<end>\|\||[;&|()\n])""",
    re.VERBOSE,
)
_MOST_CHARACTERS = 20_000


class _Command(NamedTuple):
    program: str
    arguments: list[str]
    is_redirected: bool
    """Its output goes to a file, where the model never sees it."""
    end: str
    """The operator that follows it."""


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
    """The files whose text a command line shows to the model."""
    outer_folders: list[str] = []
    piped: list[str] = []
    for program, arguments, is_redirected, end in _commands(line):
        if is_redirected or program not in _FILTERS:
            piped = []
        if program in _CHANGE_FOLDER:
            folder = posixpath.join(folder, arguments[-1]) if arguments else ""
        elif program in _SHELLS and arguments and not is_redirected:
            piped += _files_printed(arguments[-1], folder)
        elif program in _READERS and not (is_redirected or _edits_in_place(program, arguments)):
            piped += (posixpath.join(folder, argument) for argument in arguments)
        if end != "|":
            yield from piped
            piped = []
        if end == "(":
            outer_folders.append(folder)
        elif end == ")" and outer_folders:
            folder = outer_folders.pop()


def _edits_in_place(program: str, arguments: list[str]) -> bool:
    return program in ("sed", "awk") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)


def _commands(line: str) -> Iterator[_Command]:
    """Not shlex: that takes the backslashes of Windows paths for escapes, and gives up on a here-document."""
    words: list[str] = []
    is_redirected = False
    for token in _TOKEN.finditer(_HEREDOC.sub(r"\3", line).replace("\\\n", " ") + "\n"):
        if token.lastgroup == "end":
            program, *arguments = words or [""]
            yield _Command(posixpath.basename(program).lower().removesuffix(".exe"), arguments, is_redirected, token[0])
            words, is_redirected = [], False
        elif token.lastgroup == "redirect":
            is_redirected = True
        elif token.lastgroup == "word" and (words or not _PREFIX.match(token[0])):
            unquoted = re.sub(r""""([^"]*)"|'([^']*)'""", lambda quoted: quoted[1] or quoted[2] or "", token[0])
            words.append(unquoted.replace("\\ ", " ").replace("\\", "/"))
