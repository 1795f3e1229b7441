"""Qwen Code: headless for turns and for the list, in a terminal for drawing."""

import json
from contextlib import contextmanager

from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option

SETTINGS = {
    "security": {"auth": {"selectedType": "openai"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    "ui": {"enableFollowupSuggestions": False},
    "model": {"generationConfig": {"modalities": {"image": True}}},
}
READY = "Type your message"


class Qwen(Driver):
    name = product_name = "qwen"

    def configure(self):
        self.env = {
            "OPENAI_API_KEY": MADE_UP_KEY,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_MODEL": "mock-model",
            "NODE_COMPILE_CACHE": str(self.sandbox.root.parent / "node-compile-cache"),
            "BASH_ENV": str(self.sandbox.home / ".linger"),
        }
        # It stops reading when a command's shell exits, and so on a busy machine loses the output of a quick one.
        self.sandbox.write_once(".linger", "trap 'sleep 0.3' EXIT\n")
        self.sandbox.write_once(".qwen/settings.json", json.dumps(SETTINGS, indent=2))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("run_shell_command", {"command": command})
            case ReadFile(path):
                return Call("read_file", {"file_path": str(path)})
            case WriteFile(path, content):
                return Call("write_file", {"file_path": str(path), "content": content})
            case EditFile(path, old, new):
                return Call("edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--resume", session_id), *option("--model", model)], cwd, prompt)

    def run_compaction(self, session_id, cwd):
        self.run_headless(["--resume", session_id], cwd, "/compress")

    def run_fork(self, session_id, cwd, prompt):
        return self.run_headless(["--resume", session_id, "--fork-session"], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        process = self.run([f"--prompt={prompt}", "--yolo", "--output-format", "stream-json", *arguments], cwd)
        return process.json_lines()[0]["session_id"]

    def listed(self, cwd):
        found = self.run(["sessions", "list", "--json", "--limit", "100"], cwd).json_lines()
        return [Entry(each.get("customTitle") or each["prompt"], each["sessionId"]) for each in found]

    def drawn(self, session_id, cwd, until=""):
        with self.kept_open(session_id, cwd) as terminal:
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.terminal(["--resume", session_id], cwd) as terminal:
            terminal.wait_for_text(READY)
            yield terminal
