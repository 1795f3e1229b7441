"""Finding Claude Code's transcripts. There is no index: a file in a project folder is a conversation."""

from __future__ import annotations

import os
from collections.abc import Iterator
from stat import S_ISREG
from typing import TYPE_CHECKING

from sessionferry.model import Source
from sessionferry.storage.files import entries, stamp, stamp_of

if TYPE_CHECKING:
    from sessionferry.agents.interface import Survey
    from sessionferry.environment import Environment

NAME = "claude"
SUFFIX = ".jsonl"
SUBAGENT_PREFIX = "agent-"
TITLE_FILE = "custom-title.json"
META_SUFFIX = ".meta.json"


def default_root(env: Environment) -> str:
    return env.folder("CLAUDE_CONFIG_DIR", ".claude")


def roots(env: Environment) -> list[str]:
    root = default_root(env)
    return [root] if os.path.isdir(root) else []


def discover(env: Environment, survey: Survey) -> list[Source]:
    root = default_root(env)
    sources: list[Source] = []
    for project in _listing(os.path.join(root, "projects"), survey).values():
        listing = _listing(project.path, survey)
        for name, entry in listing.items():
            if name.endswith(SUFFIX):
                side_folder = listing.get(stem := name.removesuffix(SUFFIX))
                title = stamp(side_folder.path + os.sep + TITLE_FILE) if side_folder else "-"
                if source := _source(root, stem, entry, title, survey):
                    sources.append(source)
            elif name != "memory":
                sources += _subagents(root, entry.path + os.sep + "subagents", survey)
    return [] if survey.is_indexed(NAME, sources) else sources


def _subagents(root: str, folder: str, survey: Survey) -> Iterator[Source]:
    listing = _listing(folder, survey)
    for name, entry in listing.items():
        if name.startswith(SUBAGENT_PREFIX):
            if name.endswith(SUFFIX):
                # All that is read of the meta file is fixed when it is made, so it needs no stat.
                stem = name.removesuffix(SUFFIX)
                if source := _source(root, stem, entry, "meta" if stem + META_SUFFIX in listing else "-", survey):
                    yield source
        elif name != "model-calls" and entry.is_dir(follow_symlinks=False):
            yield from _subagents(root, entry.path, survey)


def _source(root: str, stem: str, entry: os.DirEntry[str], side_stamp: str, survey: Survey) -> Source | None:
    try:
        status = entry.stat()
    except OSError as error:
        survey.warn(f"{entry.path}: skipped ({error.strerror})")
        return None
    if not S_ISREG(status.st_mode):
        return None
    return Source(NAME, stem, entry.path, root, f"{stamp_of(status)} {side_stamp}", status.st_size)


def _listing(folder: str, survey: Survey) -> dict[str, os.DirEntry[str]]:
    try:
        return {entry.name: entry for entry in entries(folder)}
    except OSError as error:
        survey.warn(f"{folder}: skipped ({error.strerror})")
        return {}
