"""Merging one folder of the agent's notes into another without losing a line of either."""

from __future__ import annotations

import os
from hashlib import sha256
from pathlib import Path

from sessionferry.agents.workbuddy.belongings import files_under
from sessionferry.engine.steps import AppendToFile, CopyTree, Step


def merged(source: str, target: str) -> list[Step]:
    if not os.path.isdir(source) or os.path.realpath(source) == os.path.realpath(target):
        return []
    source = os.path.realpath(source)
    return [step for note in files_under(source) for step in _merged_note(note, target + note.removeprefix(source))]


def _merged_note(source: str, target: str) -> list[Step]:
    if not os.path.lexists(target):
        return [CopyTree(source, target, keep_times=True)]
    incoming = Path(source).read_bytes() if os.path.isfile(source) else source.encode()
    if os.path.isfile(source) and os.path.isfile(target):
        present = Path(target).read_bytes()
        if b"\n" + incoming.strip() + b"\n" in b"\n" + present.strip() + b"\n" or not incoming.strip():
            return []
        if target.endswith(".md") and not os.path.islink(target):
            # Daily notes are found by their name, so both days' text belongs in the one file.
            if incoming.startswith(present) and present.endswith(b"\n"):
                return [AppendToFile(target, len(present), incoming[len(present) :])]
            return [AppendToFile(target, len(present), b"\n" * (2 - present.endswith(b"\n")) + incoming)]
    stem, extension = os.path.splitext(target)
    aside = f"{stem}.{sha256(incoming).hexdigest()[:8]}{extension}"
    return [] if os.path.lexists(aside) else [CopyTree(source, aside, keep_times=True)]
