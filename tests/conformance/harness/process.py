"""A child process whose output can be read while it runs, and which leaves nothing behind."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from .waiting import wait_for


class Process:
    def __init__(self, command, cwd, env, log_folder):
        self.command = [str(word) for word in command]
        # Files, not pipes: nobody has to drain them, and a failed test leaves them to be read.
        logs = Path(tempfile.mkdtemp(prefix=f"{Path(command[0]).name}-", dir=log_folder))
        self.stdout_path, self.stderr_path = logs / "stdout", logs / "stderr"
        with self.stdout_path.open("wb") as stdout, self.stderr_path.open("wb") as stderr:
            self.child = subprocess.Popen(
                self.command,
                cwd=cwd,
                env={**env, "PWD": str(cwd)},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    @property
    def stdout(self):
        return self.stdout_path.read_text(encoding="utf-8", errors="replace")

    @property
    def stderr(self):
        return self.stderr_path.read_text(encoding="utf-8", errors="replace")

    def json_lines(self):
        *complete_lines, _ = self.stdout.split("\n")
        return [json.loads(line) for line in complete_lines if line.startswith("{")]

    def report(self):
        return (
            f"{self.command} (exit {self.child.poll()})\nstdout: {self.stdout[-3000:]}\nstderr: {self.stderr[-3000:]}"
        )

    def send(self, text):
        with suppress(BrokenPipeError):  # Whoever waits for the answer reports why the process ended.
            self.child.stdin.write(text.encode())
            self.child.stdin.flush()

    def wait_for(self, condition, what, evidence=None):
        """Like `waiting.wait_for`, but gives up as soon as the process has ended."""
        evidence = evidence or self.report

        def holds():
            ended = self.child.poll() is not None
            value = condition()
            assert value or not ended, f"The process ended before {what}.\n{evidence()}"
            return value

        return wait_for(holds, what, evidence)

    def finish(self):
        """Close the input and wait for the process to end by itself."""
        with suppress(BrokenPipeError):
            self.child.stdin.close()
        wait_for(lambda: self.child.poll() is not None, "the process to end", self.report)
        return subprocess.CompletedProcess(self.command, self.child.returncode, self.stdout, self.stderr)

    def kill(self):
        # Descendants are found through their parents, as tmux and agents' shells start process groups of their own.
        descendants = []
        if self.child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                descendants = psutil.Process(self.child.pid).children(recursive=True)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.child.pid, signal.SIGKILL)
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        self.child.wait()
        with suppress(BrokenPipeError):
            self.child.stdin.close()
        wait_for(lambda: not any(map(is_running, descendants)), "the process's children to end")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
