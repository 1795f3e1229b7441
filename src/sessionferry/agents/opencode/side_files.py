"""The files beside the database that name a folder: undo history, legacy conversations, and settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from glob import escape, glob
from urllib.parse import quote, unquote

from sessionferry.agents.moving import Rename
from sessionferry.agents.opencode import settings, store
from sessionferry.agents.opencode.projects import Project, as_on_disk, digest
from sessionferry.agents.opencode.stored import legacy_directory
from sessionferry.engine.plan import Changes, Touched
from sessionferry.engine.steps import (
    AddLine,
    CopyTree,
    EditSharedFile,
    MovePath,
    PatchFile,
    RenameKey,
    ReplaceValue,
    SharedEdit,
    Step,
)
from sessionferry.environment import Environment
from sessionferry.notices import notice
from sessionferry.paths import Relocation, parts_below
from sessionferry.storage import files, jsonc
from sessionferry.storage.decoding import ANY, list_at, table_at, text_at
from sessionferry.storage.fields import FieldRewriter, only_text, respell
from sessionferry.storage.patches import Patch, Patches

_CONFIG = "config"
_ALTERNATES = os.path.join("objects", "info", "alternates")
_WORKTREE_SETTING = re.compile(rb"^[ \t]*worktree[ \t]*=[ \t]*([^\r\n]+)", re.MULTILINE)
_LINE = re.compile(rb"([^\r\n]+)")
_PATH_IN_CONFIG = re.compile(
    r"(?P<before>\{file:)?(?P<start>file://|~(?=/)|\$HOME(?=/))?(?P<path>.+)(?P<after>(?(1)\}))"
)


def snapshot_folder(env: Environment, project: Project) -> str:
    """The undo history is a git directory for each checkout, named after the checkout's path."""
    return os.path.join(store.data_folder(env), "snapshot", project.id, digest(as_on_disk(project.root)))


def snapshot_steps(env: Environment, before: Project, after: Project, rename: Rename) -> Iterator[Step]:
    old, new = snapshot_folder(env, before), snapshot_folder(env, after)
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
    yield from _patched(old, new, _CONFIG, _WORKTREE_SETTING, lambda value: _moved_git_value(value, moved))
    yield from _patched(old, new, _ALTERNATES, _LINE, moved)


def _patched(now: str, then: str, name: str, paths: re.Pattern[bytes], change: Callable[[str], str]) -> Iterator[Step]:
    content = _content(os.path.join(now, name))
    found = (
        Patch(each.start(1), each[1], os.fsencode(change(os.fsdecode(each[1])))) for each in paths.finditer(content)
    )
    if patches := Patches.of(patch for patch in found if patch.new != patch.old):
        yield PatchFile(os.path.join(then, name), patches)


def _moved_git_value(value: str, moved: Callable[[str], str]) -> str:
    """A value of git's `config`, in git's own quoting."""
    path = re.sub(r'\\(.)|"', lambda match: match[1] or "", value)
    if moved(path) == path:
        return value
    escaped = re.sub(r'[\\"]', r"\\\g<0>", moved(path))
    return f'"{escaped}"' if re.search(r"[#;]| $", escaped) else escaped


def legacy_changes(env: Environment, rename: Rename, stored_ids: set[str]) -> Changes:
    changes, storage = Changes(), store.legacy_folder(env)
    rewriter = FieldRewriter({"directory": only_text(rename.relocation.apply)})
    for session_id, path in store.legacy_sessions(env):
        directory = "" if session_id in stored_ids or session_id in rename.leave else legacy_directory(path)
        if rename.relocation.apply(directory) != directory:
            changes.steps.append(PatchFile(path, Patches.of(rewriter.patches(_content(path)))))
            changes.touched.append(Touched(agent=store.NAME, root=storage, id=session_id, workspace=directory))
    if rename.keep_source and changes.steps:
        warning = notice(
            "opencode_legacy_not_copied",
            "OpenCode: conversations from before 1.2 are not copied ({count}).",
            count=len(changes.steps),
        )
        return Changes(warnings=[warning])
    return changes


def settings_changes(env: Environment, rename: Rename) -> Changes:
    """With `keep_source` the settings still mean the folder that stays."""
    steps = [] if rename.keep_source else [*_config_steps(env, rename), *_state_steps(env, rename)]
    summary = notice("opencode_move_settings", "OpenCode: point its settings at the new folder")
    return Changes(steps=steps, summary=[summary] if steps else [])


def _config_steps(env: Environment, rename: Rename) -> Iterator[Step]:
    """Permission rules, instructions, skills, plugins and servers name paths, as keys and as values.

    The files may have comments, so each string is patched where it stands.
    """
    for path in dict.fromkeys(map(rename.located, settings.config_files(env))):
        content = _content(path)
        patches = []
        for token in jsonc.STRING_OR_COMMENT.finditer(content):
            old = text_at(ANY.decode_or(token[1]))
            if (new := _moved_config_value(old, env.home, rename.relocation)) != old:
                patches.append(Patch(token.start(), token[1], respell(token[1], old, new)))
        # A rule that the person has written for the new place already is not given a rival.
        if patches := [each for each in patches if not re.search(re.escape(each.new) + rb"\s*:", content)]:
            yield PatchFile(_afterwards(path, rename), Patches.of(patches))


def _moved_config_value(value: str, home: str, relocation: Relocation) -> str:
    """A path or a pattern, which may start at the home, be a `file://` URL, or stand in `{file:...}`."""
    if not (found := _PATH_IN_CONFIG.fullmatch(value)):
        return value
    before, start, path, after = found.groups("")
    absolute = unquote(path) if start == "file://" else home + path if start else path
    if (moved := relocation.apply(absolute)) == absolute:
        return value
    if start == "file://":
        moved = start + quote(moved, safe="/:", errors="surrogateescape")
    elif start and (below := parts_below(moved, home)):
        moved = "/".join([start, *below])
    return before + moved + after


def _state_steps(env: Environment, rename: Rename) -> Iterator[Step]:
    """What the terminal remembers: the files picked most often and, in 2.x, each folder's tabs and recent folders."""
    state = store.state_folder(env)

    def moves(paths: list[str]) -> list[tuple[str, str]]:
        return [(old, new) for old in dict.fromkeys(paths) if (new := rename.relocation.apply(old)) != old]

    edits: list[SharedEdit]
    path = rename.located(os.path.join(state, "frecency.jsonl"))
    picked = [text_at(ANY.decode_or(line), "path") for line in _content(path).splitlines()]
    if edits := [ReplaceValue("path", *each) for each in moves(picked)]:
        yield EditSharedFile(_afterwards(path, rename), "jsonl", tuple(edits))
    for name in ("tabs.json", "directory-recents.json"):
        for path in map(rename.located, sorted(glob(os.path.join(escape(state), "*", "tui", name)))):
            stored = ANY.read_or(path)
            recent = [
                text_at(each, "directory") for used in table_at(stored, "projects").values() for each in list_at(used)
            ]
            edits = [RenameKey(("cwd",), *each) for each in moves(list(table_at(stored, "cwd")))]
            edits += [ReplaceValue("projects.*.*.directory", *each) for each in moves(recent)]
            if edits:
                yield EditSharedFile(_afterwards(path, rename), "json", tuple(edits))


def _afterwards(located: str, rename: Rename) -> str:
    """Where a settings file is once the steps run, since it may lie in the folder."""
    return Relocation(rename.folder_now, rename.relocation.new).apply(located)


def _content(path: str) -> bytes:
    return b"".join(files.blocks(path)) if os.path.isfile(path) else b""
