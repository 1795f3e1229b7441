"""Where things lie in a Claude Code store."""

from __future__ import annotations

import os
import re
import struct
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sessionferry.environment import Environment

_NAME_LIMIT = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def encode(workspace: str) -> str:
    """The name of a workspace's project folder. Many workspaces can have the same one, so it is never decoded."""
    data = workspace.encode("utf-16-le", "surrogatepass")
    units = struct.unpack(f"<{len(data) // 2}H", data)
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    return name if len(name) <= _NAME_LIMIT else f"{name[:_NAME_LIMIT]}-{_short_hash(units)}"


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


def slug(env: Environment, workspace: str) -> str:
    pinned = env.variables.get("CLAUDE_CONFIG_DIR") and env.variables.get("CLAUDE_CODE_PROJECT_DIR_NAME")
    return pinned or encode(unicodedata.normalize("NFC", workspace) if env.platform == "darwin" else workspace)


def project_folder(env: Environment, root: str, workspace: str) -> str:
    return os.path.join(root, "projects", slug(env, workspace))


def config_files(env: Environment, root: str) -> tuple[str, str]:
    """Trust and MCP servers. The first is from early versions, and outranks the second wherever it still exists."""
    is_standard = not env.variables.get("CLAUDE_CONFIG_DIR") and root == os.path.join(env.home, ".claude")
    return os.path.join(root, ".config.json"), os.path.join(env.home if is_standard else root, ".claude.json")


def config_file(env: Environment, root: str) -> str:
    """The one of `config_files` that the agent reads."""
    legacy, usual = config_files(env, root)
    return legacy if os.path.exists(legacy) else usual


def settings_file(root: str) -> str:
    return os.path.join(root, "settings.json")


def settings_files(env: Environment, root: str) -> list[str]:
    """All of the person's own, whether they exist or not."""
    return [*config_files(env, root), settings_file(root)]


def side_folder(transcript: str) -> str:
    """The folder with a conversation's subagents and spilled output; for a subagent, its parent's."""
    folder, found, _ = transcript.rpartition(f"{os.sep}subagents{os.sep}")
    return folder if found else transcript.removesuffix(".jsonl")
