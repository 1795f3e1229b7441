"""An agent's full-screen interface in a private tmux server."""

import subprocess
import time
from contextlib import contextmanager
from uuid import uuid4

from .prerequisites import require_program

COLUMNS, ROWS = 200, 400  # Tall enough to show a whole test conversation without scrolling.
STILL_SECONDS = 0.7
TMUX_CONFIG = "set -g remain-on-exit on\nset -g status off\nset -g escape-time 0\n"


class Terminal:
    def __init__(self, server, socket_path, env):
        self.server = server
        self.socket_path = socket_path
        self.env = env

    def tmux(self, *arguments):
        # -N: never start a second server, which nobody would own.
        command = ["tmux", "-u", "-N", "-S", self.socket_path, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, encoding="utf-8", check=False)

    def screen(self):
        lines = self.tmux("capture-pane", "-p", "-J", "-S", "-").stdout.splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip())

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        """Type a line, and send it once it is drawn: an Enter that comes at once passes for part of a paste."""
        self.press("-l", line)
        self.wait_for_text(line)
        self.press("Enter")

    def wait_until(self, shows, what):
        """Return the screen once `shows(screen)` holds and the drawing has come to rest."""
        previous, since = None, 0

        def settled_screen():
            nonlocal previous, since
            screen = self.screen()
            assert "Pane is dead" not in screen, f"The agent ended before showing {what}.\n{screen}"
            if screen != previous:
                previous, since = screen, time.monotonic()
            return shows(screen) and time.monotonic() - since >= STILL_SECONDS and screen

        return self.server.wait_for(settled_screen, what, self.screen)

    def wait_for_text(self, *texts):
        return self.wait_until(lambda screen: all(text in screen for text in texts), texts)


@contextmanager
def open_terminal(sandbox, command, cwd, env):
    require_program("tmux", "tmux")
    config = sandbox.runtime / "tmux.conf"
    config.write_text(TMUX_CONFIG)
    socket_path = sandbox.runtime / uuid4().hex[:6]
    # -D keeps the server in the foreground, as our child, so that it ends with everything it started.
    with sandbox.spawn(["tmux", "-u", "-D", "-f", config, "-S", socket_path], cwd, env) as server:
        terminal = Terminal(server, socket_path, {**sandbox.env, **env})
        server.wait_for(lambda: terminal.tmux("show-options", "-s").returncode == 0, "tmux to start")
        # With `env` in front tmux always sees several words, and so never hands the command to a shell.
        started = terminal.tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "-c", cwd, "env", *command)
        assert started.returncode == 0, started.stderr
        yield terminal
