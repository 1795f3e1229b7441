"""Claude Code: headless for turns, in a terminal for the picker and for drawing."""

import json
import re
from contextlib import contextmanager

from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option


class Claude(Driver):
    name = product_name = "claude"

    def configure(self):
        self.env = {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": str(self.sandbox.temp),
            "DISABLE_AUTOUPDATER": "1",
        }
        settings = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
            "diffSidebarOpen": False,  # It shows the folder's files, which could pass for drawn turns.
        }
        self.sandbox.write_once(".claude.json", json.dumps(settings, indent=2))

    def trust(self, cwd):
        path = self.sandbox.home / ".claude.json"
        settings = json.loads(path.read_bytes())
        project = settings.setdefault("projects", {}).setdefault(str(cwd), {})
        if not project.get("hasTrustDialogAccepted"):
            project["hasTrustDialogAccepted"] = True
            path.write_text(json.dumps(settings, indent=2, ensure_ascii=False), encoding="utf-8")

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("Bash", {"command": command})
            case ReadFile(path):
                return Call("Read", {"file_path": str(path)})
            case WriteFile(path, content):
                return Call("Write", {"file_path": str(path), "content": content})
            case EditFile(path, old, new):
                return Call("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--resume", session_id), *option("--model", model)], cwd, prompt)

    def run_compaction(self, session_id, cwd):
        self.run_headless(["--resume", session_id], cwd, "/compact")

    def run_fork(self, session_id, cwd, prompt):
        return self.run_headless(["--resume", session_id, "--fork-session"], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        self.trust(cwd)
        permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Write,Edit"]
        # The picker hides what the default headless entry point starts.
        env = {"CLAUDE_CODE_ENTRYPOINT": "test"}
        process = self.run(["--print", "--output-format", "json", *permissions, *arguments], cwd, prompt, env)
        return json.loads(process.stdout)["session_id"]

    def listed(self, cwd):
        self.trust(cwd)
        with self.terminal(["--resume"], cwd) as terminal:
            screen = terminal.wait_until(picker_has_loaded, "the picker")
        return [Entry(title) for title in PICKER_ENTRY.findall(screen)]

    def drawn(self, session_id, cwd, until=""):
        with self.kept_open(session_id, cwd) as terminal:
            terminal.press("C-o")
            return terminal.wait_for_text("detailed transcript", until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        self.trust(cwd)
        with self.terminal(["--resume", session_id], cwd) as terminal:
            terminal.wait_for_text("shift+tab to cycle")
            yield terminal


# A title, then a line such as "5 seconds ago · main · 150KB".
PICKER_ENTRY = re.compile(r"^[ ❯↑↓]*(.+)\n +(?:\d+ \w+ ago|in \d+ \w+|now) · ", re.MULTILINE)


def picker_has_loaded(screen):
    return PICKER_ENTRY.search(screen) or "No sessions in this project" in screen
