"""Where the index goes on when its folder cannot be written, as in an agent's sandbox: a private temporary folder."""

from __future__ import annotations

import os
import stat
import sys

from sessionferry.environment import Environment
from sessionferry.index.database import FILE_NAME
from sessionferry.index.discovery import fingerprint_of


def overlay_path(env: Environment, create: bool = False) -> str | None:
    """None unless its folder is there, and is this user's alone: its name is no secret, so anyone may have made it."""
    temporary = next(filter(None, map(env.variables.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp")
    folder = os.path.join(env.absolute(temporary), f"sessionferry-{fingerprint_of(os.fsencode(env.cache_dir)):x}")
    try:
        if create and not os.path.lexists(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError:
        return None
    is_private = sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)
    return os.path.join(folder, FILE_NAME) if stat.S_ISDIR(status.st_mode) and is_private else None
