"""Recognising a slash command by its template, since OpenCode stores only the text that it expands to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from glob import iglob
from typing import NamedTuple

from sessionferry.agents.opencode import settings
from sessionferry.agents.opencode.projects import folders_up_to_repository
from sessionferry.storage import files, jsonc
from sessionferry.storage.decoding import table_at, text_at

LEAST_FIXED_CHARACTERS = 40
"""A person may well type what a shorter template, such as `Fix $ARGUMENTS`, expands to."""

_FRONT_MATTER = re.compile(r"\A---\r?\n(?:.*?\n)??---[ \t]*\r?\n", re.DOTALL)
_SHELL_OUTPUT = re.compile(r"!`[^`]+`")
_PLACEHOLDER = rf"(?:{_SHELL_OUTPUT.pattern}|\$ARGUMENTS|\$\d+)"
# Nothing tells where one of two neighbouring placeholders ends, so they count as one.
_PLACEHOLDERS = re.compile(rf"({_PLACEHOLDER}(?:\s*{_PLACEHOLDER})*)")


class Template(NamedTuple):
    name: str
    fixed: list[str]
    """The texts before, between and after the placeholders."""
    is_typed: list[bool]
    """For each placeholder, whether it stands for arguments rather than for a shell command's output."""

    def arguments_in(self, text: str) -> str | None:
        """None unless the text is an expansion of this template."""
        first, *others = self.fixed
        if not (text.startswith(first) and text.endswith(others[-1])):
            return None
        start, fillings = len(first), []
        for number, fixed in enumerate(others, 1):
            end = len(text) - len(fixed) if number == len(others) else text.find(fixed, start)
            if end < start:
                return None
            fillings.append(text[start:end].strip())
            start = end + len(fixed)
        typed = (filling for filling, is_typed in zip(fillings, self.is_typed, strict=True) if is_typed and filling)
        return " ".join(dict.fromkeys(typed))


def templates(personal_folders: list[str], workspace: str) -> list[Template]:
    """Those of the person and of a workspace as they are now, the longest first."""
    project = folders_up_to_repository(workspace)
    own = [*personal_folders, *(os.path.join(folder, ".opencode") for folder in project)]
    sources = [(os.path.join(folder, name), "") for folder in own + project for name in settings.FILE_NAMES]
    for folder in (os.path.join(each, name) for each in own for name in ("commands", "command")):
        for name in iglob("**/*.md", root_dir=folder, recursive=True) if os.path.isdir(folder) else ():
            sources.append((os.path.join(folder, name), name.removesuffix(".md").replace(os.sep, "/")))
    found = (each for path, name in sources if os.path.isfile(path) for each in _in_file(path, files.stamp(path), name))
    return sorted(found, key=lambda template: (-sum(map(len, template.fixed)), template.name))


@lru_cache(1024)
def _in_file(path: str, _stamp: str, name: str) -> list[Template]:
    """A Markdown file is the command `name`, and a configuration file may define several."""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        if name:
            return list(_parsed(name, _FRONT_MATTER.sub("", file.read())))
        config = jsonc.decode(file.read().encode())
        defined = table_at(config, "command") | table_at(config, "commands")
        return [each for name, command in defined.items() for each in _parsed(name, text_at(command, "template"))]
    return []


def _parsed(name: str, template: str) -> Iterator[Template]:
    # Without a placeholder for them, the arguments are appended.
    if not re.search(r"\$(ARGUMENTS|\d)", template):
        template = template.strip() + "$ARGUMENTS"
    pieces = _PLACEHOLDERS.split(template)
    fixed = [each.strip() for each in pieces[::2]]
    if sum(map(len, fixed)) >= LEAST_FIXED_CHARACTERS:
        yield Template(name, fixed, ["$" in _SHELL_OUTPUT.sub("", each) for each in pieces[1::2]])
