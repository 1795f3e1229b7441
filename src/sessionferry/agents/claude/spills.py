"""Tool output that was too large for the transcript, and lies in a file beside it."""

from __future__ import annotations

import os
import re

from sessionferry.agents.claude.layout import side_folder
from sessionferry.agents.claude.records import SPILL_START
from sessionferry.agents.kit.spills import spilled

_POINTER_BYTES = 2048
_POINTER = r"saved to: .{0,1500}?[\\/]([\w-]+)[\\/]+([\w-]+)[\\/]+tool-results[\\/]+(\w[\w.-]*)"


def whole_output(transcript: str, result: str) -> str | None:
    """What a result only previews, if it is such a result and its file is still there."""
    pointer = re.search(_POINTER, result[:_POINTER_BYTES], re.ASCII) if result.startswith(SPILL_START) else None
    if not pointer:
        return None
    project_name, session_id, name = pointer.groups()
    own = side_folder(transcript)
    project = os.path.dirname(own)
    # A fork's output stays with the conversation that it came from.
    folders = (own, os.path.join(project, session_id), os.path.join(project, os.pardir, project_name, session_id))
    return next((text for folder in folders if (text := spilled(folder, "tool-results", name)) is not None), None)
