"""Kimi Code: headless for turns, in a terminal for the picker, for drawing and for its slash commands."""

import json
import re
from contextlib import contextmanager

from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option

MODEL = "mock"
CONFIG = """\
default_model = "mock"

[providers.mock]
type = "openai"
base_url = "{url}/v1"
api_key = "{key}"

[models.mock]
provider = "mock"
model = "mock-model"
max_context_size = 200000
capabilities = ["image_in", "tool_use"]
"""
TRUST_QUESTION, READY = "Trust this folder", "context:"


class Kimi(Driver):
    name = product_name = "kimi"

    def configure(self):
        self.env = {"KIMI_CODE_NO_AUTO_UPDATE": "1", "KIMI_DISABLE_TELEMETRY": "1"}
        self.sandbox.write_once(".kimi-code/config.toml", CONFIG.format(url=self.model.url, key=MADE_UP_KEY))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("Bash", {"command": command})
            case ReadFile(path):
                return Call("Read", {"path": str(path)})
            case WriteFile(path, content):
                return Call("Write", {"path": str(path), "content": content})
            case EditFile(path, old, new):
                return Call("Edit", {"path": str(path), "old_string": old, "new_string": new})

    def run_turn(self, session_id, cwd, prompt, model):
        arguments = [f"--prompt={prompt}", "--output-format", "stream-json", "--model", model or MODEL]
        events = self.run([*arguments, *option("--session", session_id)], cwd).json_lines()
        return next(event["session_id"] for event in events if "session_id" in event)

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as terminal:
            self.enter(terminal, "/compact")
            terminal.wait_for_text("Compaction complete")

    def run_fork(self, session_id, cwd, prompt):
        fork_id = re.search(r"Forked to (\S+)", self.run(["fork", session_id], cwd).stdout)[1]
        return self.run_turn(fork_id, cwd, prompt, None)

    def listed(self, cwd):
        sessions = json.loads(self.run(["session", "list", "--json"], cwd).stdout)
        return [Entry(each.get("title", ""), each["id"]) for each in sessions]

    def drawn(self, session_id, cwd, until=""):
        with self.kept_open(session_id, cwd) as terminal:
            terminal.press("C-o")
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.opened(["--session", session_id], cwd, READY) as terminal:
            yield terminal

    @contextmanager
    def opened(self, arguments, cwd, sign):
        """Never without arguments: the `kimi` of the retired Kimi CLI would then run an installer."""
        with self.terminal(arguments, cwd) as terminal:
            if TRUST_QUESTION in terminal.wait_until(lambda screen: TRUST_QUESTION in screen or sign in screen, sign):
                terminal.press("Enter")
                terminal.wait_until(lambda screen: TRUST_QUESTION not in screen and sign in screen, sign)
            yield terminal

    def enter(self, terminal, text):
        terminal.press("-l", text)
        terminal.wait_for_text(text.removeprefix("!"))
        terminal.press("Enter")
