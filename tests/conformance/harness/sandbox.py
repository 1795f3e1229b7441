"""A throwaway machine: one home that several agents and the product share, and the model they talk to."""

import os
import socket
import subprocess
import sys

from .install import PINS, new_node
from .prerequisites import SYSTEM_PATH, require_agent, require_no_network
from .process import Process

MADE_UP_KEY = "made-up-key-for-the-scripted-model"


class Sandbox:
    def __init__(self, root, model):
        require_no_network()
        self.root = root.resolve()
        self.model = model
        self.home, self.temp, self.runtime, self.bin, self.logs = (
            self.root / name for name in ("home", "tmp", "run", "bin", "logs")
        )
        for folder in (self.home, self.temp, self.runtime, self.bin, self.logs):
            folder.mkdir(mode=0o700)
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.temp),
            "XDG_RUNTIME_DIR": str(self.runtime),
            "PATH": f"{self.bin}{os.pathsep}{SYSTEM_PATH}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            # An agent must not take a repository around the sandbox for its workspace.
            "GIT_CEILING_DIRECTORIES": str(self.root),
        }

    def workspace(self, name, git=False):
        """Create the folder `~/<name>`, if asked as a repository with one commit."""
        folder = self.home / name
        folder.mkdir(parents=True, exist_ok=True)
        if git:
            author = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
            for arguments in (["init"], [*author, "commit", "--allow-empty", "--message", f"Start {name}"]):
                subprocess.run(["git", *arguments], cwd=folder, env=self.env, check=True, capture_output=True)
        return folder

    def write_once(self, name, text):
        """Seed `~/<name>`, unless a test or another driver has already written it."""
        path = self.home / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def put_on_path(self, agent_name):
        """Make this agent the one that the product finds. Both OpenCode lines are called `opencode`."""
        pin = PINS[agent_name]
        require_agent(pin)
        for program in (pin.executable, new_node()) if pin.needs_new_node else (pin.executable,):
            link = self.bin / program.name
            link.unlink(missing_ok=True)
            link.symlink_to(program)

    def spawn(self, command, cwd, env=None):
        return Process(command, cwd, {**self.env, **(env or {})}, self.logs)

    def run(self, command, cwd, stdin="", env=None):
        with self.spawn(command, cwd, env) as process:
            process.send(stdin)
            return process.finish()

    def run_sessions(self, *arguments, cwd=None, stdin="", env=None, check=True):
        """Run the product as the person who owns this home."""
        result = self.run([sys.executable, "-m", "sessionferry", *arguments], cwd or self.home, stdin, env)
        assert not check or result.returncode == 0, (
            f"{result.args}: exit {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
