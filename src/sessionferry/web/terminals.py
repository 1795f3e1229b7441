"""Opening the person's terminal with an agent resumed in it."""

from __future__ import annotations

import base64
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable

from msgspec.structs import replace

from sessionferry.config import config_path, load_config
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.notices import Notice, notice
from sessionferry.operations.handoff.resuming import Resumption

VARIABLE = "SESSIONS_TERMINAL"

_UNIX_TERMINALS = {
    "xdg-terminal-exec": [],
    "x-terminal-emulator": ["-e"],
    "ptyxis": ["--"],
    "gnome-terminal": ["--"],
    "kgx": ["--"],
    "konsole": ["-e"],
    "xfce4-terminal": ["-x"],
    "mate-terminal": ["-x"],
    "ghostty": ["-e"],
    "kitty": [],
    "alacritty": ["-e"],
    "wezterm": ["start", "--"],
    "foot": [],
    "xterm": ["-e"],
}
"""In order of preference, each with what it wants ahead of a command. The first two start the person's own choice."""
_APPLE_TERMINAL = ('tell application "Terminal"', "do script (item 1 of argv)")
_ITERM = (
    'tell application "iTerm"',
    "tell current session of (create window with default profile) to write text (item 1 of argv)",
)
_CREATE_NEW_CONSOLE = 0x10
_SECONDS_TO_FAIL = 1.0
"""Some terminals return at once and others when their window closes; one that fails does so early."""


def open_terminal(env: Environment, resume: Resumption) -> None:
    command = terminal_command(env, resume, lambda name: shutil.which(name, path=env.variables.get("PATH")))
    with tempfile.TemporaryFile() as complaints:
        is_console = env.platform == "win32" and command[0] == "powershell"
        quiet = None if is_console else subprocess.DEVNULL
        try:
            process = subprocess.Popen(
                command,
                cwd=resume.cwd,
                env=dict(env.variables),
                stdin=quiet,
                stdout=quiet,
                stderr=None if is_console else complaints,
                start_new_session=True,
                creationflags=_CREATE_NEW_CONSOLE if is_console else 0,
            )
        except OSError as error:
            raise _failed(
                env,
                notice(
                    "terminal_not_started", "{program} could not be started ({cause}).", program=command[0], cause=error
                ),
            ) from None
        reaper = threading.Thread(target=process.wait, daemon=True)
        reaper.start()
        reaper.join(_SECONDS_TO_FAIL)
        if process.returncode:
            complaints.seek(0)
            said = complaints.read(400).decode(errors="replace").strip()
            raise _failed(
                env,
                notice(
                    "terminal_ended",
                    "{program} ended with status {status}. {said}",
                    program=command[0],
                    status=process.returncode,
                    said=said,
                ),
            )


def terminal_command(env: Environment, resume: Resumption, find: Callable[[str], str | None]) -> list[str]:
    """The program and arguments that open a terminal in which `resume` runs. `find` looks a program up."""
    if re.search(r"[\x00-\x1f\x7f]", resume.command):  # On macOS it is typed into a shell, which would obey them.
        raise _failed(env, notice("control_character", "The folder or the id has a control character in it."))
    in_shell = _in_powershell(resume) if env.platform == "win32" else _in_sh(resume)
    if chosen := _chosen_terminal(env):
        return [*chosen, *in_shell]
    if "://" in resume.arguments[-1]:  # A link that opens a desktop app needs no terminal.
        return resume.arguments
    if env.platform == "win32":
        return ["wt", "new-tab", *in_shell] if find("wt") else in_shell
    if env.platform == "darwin":
        opening = _ITERM if env.variables.get("TERM_PROGRAM") == "iTerm.app" else _APPLE_TERMINAL
        script = ["on run argv", *opening, "activate", "end tell", "end run"]
        return ["osascript", *(word for line in script for word in ("-e", line)), resume.command]
    return [*_unix_terminal(env, find), *in_shell]


def _chosen_terminal(env: Environment) -> list[str]:
    line = env.variables.get(VARIABLE, "")
    try:
        words = shlex.split(line.replace("\\", "\\\\") if env.platform == "win32" else line)
    except ValueError as error:
        raise _failed(
            env, notice("terminal_variable", "{name} cannot be understood ({cause}).", name=VARIABLE, cause=error)
        ) from None
    return words or list(load_config(env).terminal)


def _unix_terminal(env: Environment, find: Callable[[str], str | None]) -> list[str]:
    if not (env.variables.get("DISPLAY") or env.variables.get("WAYLAND_DISPLAY")):
        raise _failed(env, notice("no_display", "There is no display to open a terminal on."))
    for name in filter(None, [env.variables.get("TERMINAL"), *_UNIX_TERMINALS]):
        if find(name):
            return [name, *_UNIX_TERMINALS.get(name.rpartition("/")[2], ["-e"])]
    raise _failed(env, notice("no_terminal_program", "No terminal program was found."))


def _in_sh(resume: Resumption) -> list[str]:
    """If the agent fails, a shell keeps the window and its message open."""
    return ["sh", "-c", replace(resume, dialect="posix").command + ' || exec "${SHELL:-sh}"']


def _in_powershell(resume: Resumption) -> list[str]:
    """Encoded, because Windows Terminal splits its arguments at every semicolon."""
    script = replace(resume, dialect="powershell").command.encode("utf-16-le")
    return ["powershell", "-NoExit", "-EncodedCommand", base64.b64encode(script).decode()]


def _failed(env: Environment, cause: Notice) -> SessionsError:
    hint = 'Copy the command instead, or name your terminal in {config}, as in: terminal = ["xterm", "-e"]'
    return failure(Code.LAUNCH_FAILED, "terminal_failed", "{cause}", hint, cause=cause, config=config_path(env))
