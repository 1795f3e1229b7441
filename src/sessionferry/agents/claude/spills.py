"""Tool output that was too large for the transcript, and lies in a file beside it."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from sessionferry.agents.claude.layout import side_folder
from sessionferry.agents.claude.records import SPILL_START
from sessionferry.storage.files import open_stored

_MAX_BYTES = 64 << 20
_POINTER_BYTES = 2048
_POINTER = r"saved to: .{0,1500}?[\\/]([\w-]+)[\\/]+([\w-]+)[\\/]+tool-results[\\/]+(\w[\w.-]*)"


def whole_output(transcript: str, result: str) -> str | None:
    """What a result only previews, if it is such a result and its file is still there."""
    pointer = re.search(_POINTER, result[:_POINTER_BYTES], re.ASCII) if result.startswith(SPILL_START) else None
    if pointer and (path := _locate(transcript, *pointer.groups())):
        with suppress(FileNotFoundError), open_stored(path) as file:
            return file.read().decode(errors="replace")
    return None


def _locate(transcript: str, project_name: str, session_id: str, name: str) -> str | None:
    """The recorded path goes stale when a store moves, and could lead anywhere, so only its last parts are used."""
    own = side_folder(transcript)
    project = os.path.dirname(own)
    # A fork's output stays with the conversation that it came from.
    for folder in (own, os.path.join(project, session_id), os.path.join(project, os.pardir, project_name, session_id)):
        path = os.path.join(os.path.realpath(folder), "tool-results", name)
        with suppress(FileNotFoundError):
            if os.path.isfile(path) and os.path.realpath(path) == path and os.path.getsize(path) <= _MAX_BYTES:
                return path
    return None
