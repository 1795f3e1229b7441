"""Project folders that are named by the SHA-256 of their workspace, and the way back from such a name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

_SEARCHED_BYTES = 1 << 18
_PATH = r'(?:(?<![\w.:/])/|[A-Za-z]:\\\\)(?:[^"\\]|\\\\){1,300}'


def project_hash(workspace: str) -> str:
    from hashlib import sha256

    return sha256(workspace.encode(errors="surrogateescape")).hexdigest()


def workspace_by_hash(transcripts: Iterable[str], wanted: str) -> str:
    """Where nothing names the workspace, the folders that its conversations mention are tried against its hash."""
    for path in transcripts:
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(_SEARCHED_BYTES)
            mentioned: set[str] = {found.replace("\\\\", "\\") for found in re.findall(_PATH, text)}
            folders = {each[: end.start()] for each in mentioned for end in re.finditer(r"[/\\ ]|\.?\Z", each)}
            if found := [folder for folder in folders if project_hash(folder) == wanted]:
                return found[0]
    return ""
