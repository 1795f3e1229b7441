"""The fields that locate a conversation, and what a move or a copy makes of them.

The `environment` attachment stays: the agent compares it with the folder it is in, and tells the model of the move.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from sessionferry.agents.claude import spills, store
from sessionferry.paths import Relocation
from sessionferry.storage.fields import FieldRewriter, Rules, only_text, patch_lines
from sessionferry.storage.patches import Patch, Patches

Entry = tuple[str, str]
"""A project folder's name, and in it a conversation's id or `memory`."""

LISTING_FILE = "sessions-index.json"
"""The picker's cache in early 2.1 versions."""

_WORKSPACE_FIELDS = (
    "cwd",
    "relocatedCwd",
    "trackingPath",
    "backup.realParentDir",
    "snapshot.trackedFileBackups.*.realParentDir",
    "worktreeSession.originalCwd",
    "worktreeSession.preEnterOriginalCwd",
    "worktreeSession.worktreePath",
)
_SIDE_FILE_FIELDS = ("cwd", "worktreePath", "originalPath", "entries.*.projectPath")
_POINTER = re.compile(r"(?<=[\\/]projects[\\/])([\w-]+)([\\/])([\w-]+)")
_IS_SUMMARY = re.compile(rb'"isCompactSummary":\s*true')


class Rewriter:
    def __init__(self, relocation: Relocation, entries: Mapping[Entry, Entry], ids: Mapping[str, str]) -> None:
        self._entries = entries
        move, repoint = only_text(relocation.apply), only_text(self._repoint)
        renumber = dict.fromkeys(("sessionId", "session_id") if ids else (), only_text(lambda id: ids.get(id, id)))
        always: Rules = {**dict.fromkeys(_WORKSPACE_FIELDS, move), **renumber}
        pointers: Rules = {
            **always,
            "attachment.systemPrompt": repoint,
            "attachment.systemPrompt.*": repoint,
            "toolUseResult.persistedOutputPath": repoint,
            "message.content.*.content": only_text(self._repoint_preview),
            "message.content.*.content.*.text": only_text(self._repoint_preview),
        }
        self._plain = FieldRewriter(always)
        self._with_pointers = FieldRewriter(pointers)
        self._summary = FieldRewriter({**pointers, "message.content": repoint, "message.content.*.text": repoint})
        self._side_file = FieldRewriter({**dict.fromkeys(_SIDE_FILE_FIELDS, move), "entries.*.fullPath": repoint})

    def patches(self, path: str, end: int | None = None) -> Patches:
        """For any file of a conversation; spilled output has nothing to change."""
        if path.endswith((store.SUFFIX, f"{store.SUFFIX}.record")):
            return patch_lines(path, self._patch_row, end)
        if path.endswith((store.META_SUFFIX, LISTING_FILE)):
            return Patches.of(self._side_file.patches(Path(path).read_bytes()))
        return Patches()

    def _patch_row(self, line: bytes, offset: int) -> list[Patch]:
        if b"projects" not in line:
            return self._plain.patches(line, offset)
        return (self._summary if _IS_SUMMARY.search(line) else self._with_pointers).patches(line, offset)

    def _repoint(self, text: str) -> str:
        def moved(pointer: re.Match[str]) -> str:
            folder, slash, name = pointer.groups()
            return slash.join(self._entries.get((folder, name), (folder, name)))

        return _POINTER.sub(moved, text)

    def _repoint_preview(self, result: str) -> str:
        """Only the line that names the file: the preview below it is the tool's own output."""
        if not result.startswith(spills.START):
            return result
        heading, gap, preview = result.partition("\n\n")
        return self._repoint(heading) + gap + preview
