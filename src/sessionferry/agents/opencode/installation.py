"""Which release line is installed. Both are called `opencode`."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache

from sessionferry.agents.opencode import schema
from sessionferry.agents.opencode.schema import V1, V2, Layout
from sessionferry.environment import Environment
from sessionferry.storage import files, sqlite


def installed_version(env: Environment) -> str | None:
    search_path = env.variables.get("PATH", "")
    program = shutil.which("opencode", path=search_path)
    return program and _ask_version(program, files.stamp(program), search_path, env.variables.get("SYSTEMROOT", ""))


@cache
def _ask_version(program: str, _stamp: str, search_path: str, system_root: str) -> str | None:
    # In a home of its own, because even `--version` creates the agent's folders.
    with suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryDirectory() as home:
        variables = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), home)
        variables |= {"PATH": search_path, "SYSTEMROOT": system_root}
        done = subprocess.run(
            [program, "--version"], env=variables, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
        found = re.search(rb"\d+\.\d+\.\d+", done.stdout)
        return found[0].decode() if found else None
    return None


def layout_in_use(env: Environment, path: str) -> Layout:
    """The one that the agent reads. Only an upgraded database leaves that open, and only then is the agent asked."""
    with sqlite.reading(path) as database:
        layouts = schema.layouts(database)
    if not layouts:
        raise schema.unknown_schema(path, "no table of sessions")
    if len(layouts) == 1:
        return layouts[0]
    return V1 if (installed_version(env) or "").startswith("1.") else V2
