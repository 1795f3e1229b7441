"""Where things lie in a Claude Code store."""

from __future__ import annotations

import os
import re
import struct
import unicodedata

from sessionferry.agents.claude.store import SUFFIX
from sessionferry.environment import Environment

NAME_LIMIT = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def encode(workspace: str) -> str:
    """The name of a workspace's project folder. Many workspaces can have the same one, so it is never decoded."""
    data = workspace.encode("utf-16-le", "surrogatepass")
    units = struct.unpack(f"<{len(data) // 2}H", data)
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    return name if len(name) <= NAME_LIMIT else f"{name[:NAME_LIMIT]}-{_short_hash(units)}"


def _short_hash(units: tuple[int, ...]) -> str:
    """Java's string hash, without its sign, in base 36."""
    value = 0
    for unit in units:
        value = (value * 31 + unit) % 2**32
    value = min(value, 2**32 - value)
    digits = ""
    while value:
        value, digit = divmod(value, 36)
        digits = _DIGITS[digit] + digits
    return digits or "0"


def project_folder(env: Environment, root: str, workspace: str) -> str:
    pinned = env.variables.get("CLAUDE_CONFIG_DIR") and env.variables.get("CLAUDE_CODE_PROJECT_DIR_NAME")
    spelled = unicodedata.normalize("NFC", workspace) if env.platform == "darwin" else workspace
    return os.path.join(root, "projects", pinned or encode(spelled))


def config_file(env: Environment, root: str) -> str:
    is_standard = not env.variables.get("CLAUDE_CONFIG_DIR") and root == os.path.join(env.home, ".claude")
    return os.path.join(env.home if is_standard else root, ".claude.json")


def side_folder(transcript: str) -> str:
    """The folder with a conversation's subagents and spilled output; for a subagent, its parent's."""
    folder, found, _ = transcript.rpartition(f"{os.sep}subagents{os.sep}")
    return folder if found else transcript.removesuffix(SUFFIX)
