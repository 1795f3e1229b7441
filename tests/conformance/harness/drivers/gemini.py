"""Gemini CLI: headless for turns and for the list, in a terminal for drawing and compacting."""

import json
import re
from contextlib import contextmanager

from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option

SETTINGS = {
    "ui": {"errorVerbosity": "full"},  # Or it would not draw failed calls, its own neither.
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
}
READY = "Type your message"
LISTED = re.compile(r"^ *\d+\. (.*) \([^()]*\) \[([\w-]+)\]$", re.MULTILINE)


class Gemini(Driver):
    name = product_name = "gemini"

    def configure(self):
        self.env = {
            "GEMINI_API_KEY": MADE_UP_KEY,
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_MODEL": "gemini-2.5-flash",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NODE_COMPILE_CACHE": str(self.sandbox.root.parent / "node-compile-cache"),
        }
        self.sandbox.write_once(".gemini/settings.json", json.dumps(SETTINGS, indent=2))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("run_shell_command", {"command": command})
            case ReadFile(path):
                return Call("read_file", {"file_path": str(path)})
            case WriteFile(path, content):
                return Call("write_file", {"file_path": str(path), "content": content})
            case EditFile(path, old, new):
                edit = {"file_path": str(path), "instruction": "Edit it.", "old_string": old, "new_string": new}
                return Call("replace", edit)

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--resume", session_id), *option("--model", model)], cwd, prompt)

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as terminal:
            # Until the model has reported its count, a short history seems smaller than its summary.
            self.model.play(["Ready to sum up."])
            terminal.enter("Sum it up next.")
            terminal.wait_for_text("Ready to sum up.")
            terminal.enter("/compress")
            terminal.wait_for_text("compressed from")

    def run_fork(self, session_id, cwd, prompt):
        (transcript,) = self.sandbox.home.glob(f".gemini/tmp/*/chats/session-*-{session_id[:8]}.jsonl")
        return self.run_headless(["--session-file", transcript], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        process = self.run(["--yolo", "--output-format", "stream-json", *arguments], cwd, prompt)
        return process.json_lines()[0]["session_id"]

    def listed(self, cwd):
        process = self.run(["--list-sessions"], cwd)
        return [Entry(title, session_id) for title, session_id in LISTED.findall(process.stdout + process.stderr)]

    def drawn(self, session_id, cwd, until=""):
        with self.kept_open(session_id, cwd) as terminal:
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.terminal(["--resume", session_id], cwd) as terminal:
            terminal.wait_for_text(READY, "✦")  # It takes input before it has resumed, and drawn a reply.
            yield terminal
