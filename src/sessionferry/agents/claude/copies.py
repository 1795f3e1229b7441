"""Copying one conversation under a new id. Its rows keep their uuids, as in a fork, so each turn is found once."""

from __future__ import annotations

import os

from sessionferry.agents.claude import inventory, layout, rows, store
from sessionferry.agents.claude.inventory import Stored
from sessionferry.agents.claude.records import ROW
from sessionferry.agents.claude.rewriting import Rewriter
from sessionferry.engine.steps import CopyFile, CopyTree, Step
from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import encode_lines, lines

FOLDERS_BY_ID = ("file-history", "tasks")
"""Under the root: the backups that /rewind restores, and the task list."""


def plan_copy(
    root: str, original: Stored, path: str, rewriter: Rewriter, workspace: str, title: str | None = None
) -> list[Step]:
    """Side files first, so that the conversation is complete when it appears."""
    new_id = os.path.basename(path).removesuffix(store.SUFFIX)
    steps: list[Step] = []
    for name in FOLDERS_BY_ID:
        if os.path.isdir(folder := os.path.join(root, name, original.id)):
            steps.append(CopyTree(folder, os.path.join(root, name, new_id)))
    old_side, new_side = layout.side_folder(original.path), layout.side_folder(path)
    for name in inventory.files_below(old_side):
        if not (title and name == store.TITLE_FILE):
            steps.append(_copy(os.path.join(old_side, name), os.path.join(new_side, name), rewriter, []))
    added = [] if original.workspace else [rows.relocated_row(new_id, workspace)]
    if title:
        added.append(rows.title_row(new_id, title))
    return [*steps, _copy(original.path, path, rewriter, added)]


def plan_subagent_copy(subagent: Stored, parent_path: str, rewriter: Rewriter) -> Step:
    """One that lies beside its parent goes into the copy's side folder, where its name cannot be taken."""
    path = os.path.join(layout.side_folder(parent_path), "subagents", os.path.basename(subagent.path))
    return _copy(subagent.path, path, rewriter, [])


def _copy(source: str, path: str, rewriter: Rewriter, added: list[rows.Fields]) -> Step:
    if os.path.islink(source) and not os.path.isfile(source):
        return CopyTree(source, path)
    if not source.endswith(store.SUFFIX):
        return CopyFile(source, path, rewriter.patches(source))
    size, line_break = _whole_records(source)
    return CopyFile(source, path, rewriter.patches(source, size), size, line_break + encode_lines(added))


def _whole_records(path: str) -> tuple[int, bytes]:
    """Where the last whole record ends, and its line break if that is missing. The agent may be writing the next."""
    size = 0
    for offset, line in lines(path, Damage()):
        if not line.endswith(b"\n"):
            return (offset + len(line), b"\n") if ROW.decode_or(line) else (offset, b"")
        size = offset + len(line)
    return size, b""
