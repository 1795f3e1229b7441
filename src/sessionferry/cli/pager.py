"""Long output, through the person's pager."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

from sessionferry.cli.terminal import is_closed_pipe
from sessionferry.environment import Environment


def page(env: Environment, lines: Iterable[str]) -> None:
    try:
        command = shlex.split(env.variables.get("PAGER", "less"), posix=env.platform != "win32")
    except ValueError:
        command = []
    if not command or not shutil.which(command[0]):
        sys.stdout.writelines(line + "\n" for line in lines)
        return
    # As git does: keep colours, and get out of the way if it all fits on the screen.
    variables = {"LESS": "FRX", "LESSCHARSET": "utf-8", **env.variables}
    pager = subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, encoding="utf-8", errors="replace")
    try:
        if pager.stdin:
            with pager.stdin:
                pager.stdin.writelines(line + "\n" for line in lines)
    except OSError as error:
        if not is_closed_pipe(error):
            raise
    finally:
        while pager.returncode is None:
            with suppress(KeyboardInterrupt):  # Ctrl-C is the pager's to handle.
                pager.wait()
