"""OpenCode's undo history: a git directory per checkout, named after the checkout's path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from sessionferry.agents.moving import Rename
from sessionferry.agents.opencode.projects import Project, digest, native_spelling
from sessionferry.engine.steps import AddLine, CopyTree, EditSharedFile, MovePath, PatchFile, Step
from sessionferry.storage.patches import Patch, Patches

_CONFIG = "config"
_ALTERNATES = os.path.join("objects", "info", "alternates")
_WORKTREE_SETTING = re.compile(rb"^[ \t]*worktree[ \t]*=[ \t]*([^\r\n]+)", re.MULTILINE)
_LINE = re.compile(rb"([^\r\n]+)")


def steps(data_folder: str, before: Project, after: Project, rename: Rename) -> Iterator[Step]:
    old, new = (
        os.path.join(data_folder, "snapshot", each.id, digest(native_spelling(each.root))) for each in (before, after)
    )
    if old == new or not os.path.isdir(old):
        return
    moved = rename.relocation.apply
    if os.path.exists(new):
        # The agent has run in the new folder already. Its new store borrows the old one's snapshots.
        if not rename.keep_source:
            yield from _patched(old, old, _ALTERNATES, _LINE, moved)
        yield EditSharedFile(os.path.join(new, _ALTERNATES), "jsonl", (AddLine(os.path.join(old, "objects")),))
        return
    yield CopyTree(old, new) if rename.keep_source else MovePath(old, new)
    yield from _patched(old, new, _CONFIG, _WORKTREE_SETTING, lambda value: _moved_setting(value, moved))
    yield from _patched(old, new, _ALTERNATES, _LINE, moved)


def _patched(now: str, then: str, name: str, paths: re.Pattern[bytes], change: Callable[[str], str]) -> Iterator[Step]:
    try:
        with open(os.path.join(now, name), "rb") as file:
            content = file.read()
    except FileNotFoundError:
        return
    found = (
        Patch(each.start(1), each[1], os.fsencode(change(os.fsdecode(each[1])))) for each in paths.finditer(content)
    )
    if patches := Patches.of(patch for patch in found if patch.new != patch.old):
        yield PatchFile(os.path.join(then, name), patches)


def _moved_setting(value: str, moved: Callable[[str], str]) -> str:
    """In git's own quoting."""
    path = re.sub(r'\\(.)|"', lambda match: match[1] or "", value)
    if moved(path) == path:
        return value
    escaped = re.sub(r'[\\"]', r"\\\g<0>", moved(path))
    return f'"{escaped}"' if re.search(r"[#;]| $", escaped) else escaped
