"""Copilot CLI in its offline mode: headless for turns, and the Agent Client Protocol for the rest."""

import json
from contextlib import contextmanager

from ..install import PINS
from ..json_rpc import JsonRpc
from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option

MODEL = "mock-model"
READY = "is not in the built-in catalog"  # The last thing that it says as it starts.


class Copilot(Driver):
    name = product_name = "copilot"

    def configure(self):
        self.env = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": MADE_UP_KEY,
            "COPILOT_MODEL": MODEL,
            "COPILOT_CACHE_HOME": str(PINS[self.name].folder / "unpacked"),  # 235 MB of program, for all tests.
        }
        self.sandbox.write_once(".copilot/config.json", json.dumps({"trustedFolders": [str(self.sandbox.home)]}))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("bash", {"command": command, "description": "Run a command"})
            case ReadFile(path):
                return Call("view", {"path": str(path)})
            case WriteFile(path, content):
                return Call("create", {"path": str(path), "file_text": content})
            case EditFile(path, old, new):
                return Call("edit", {"path": str(path), "old_str": old, "new_str": new})

    def run_turn(self, session_id, cwd, prompt, model):
        arguments = [f"--prompt={prompt}", "--allow-all", "--output-format", "json", *option("--model", model)]
        process = self.run(arguments + ([f"--resume={session_id}"] if session_id else []), cwd)
        return next(event["sessionId"] for event in process.json_lines() if "sessionId" in event)

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as agent:
            agent.call("session/prompt", sessionId=session_id, prompt=[{"type": "text", "text": "/compact"}])

    def run_fork(self, session_id, cwd, prompt):
        with self.terminal([f"--resume={session_id}"], cwd) as terminal:
            terminal.wait_for_text(MODEL, READY)
            terminal.press("/fork")
            terminal.wait_for_text("/fork")
            terminal.press("Enter")
            terminal.wait_for_text("Forked from")
        (fork_id,) = (entry.id for entry in self.listed(cwd) if entry.title.endswith("(fork)"))
        return self.run_turn(fork_id, cwd, prompt, None)

    def listed(self, cwd):
        with self.served(cwd) as agent:
            sessions = agent.call("session/list", cwd=str(cwd))["sessions"]
        return [Entry(session["title"], session["sessionId"]) for session in sessions]

    def drawn(self, session_id, cwd, until=""):
        with self.terminal([f"--resume={session_id}"], cwd) as terminal:
            terminal.wait_for_text(MODEL, READY, until)
            terminal.press("C-o")  # Unfolds the tools' output.
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.served(cwd) as agent:
            agent.call("session/load", sessionId=session_id, cwd=str(cwd), mcpServers=[])
            yield agent

    @contextmanager
    def served(self, cwd):
        with self.spawn(["--acp"], cwd) as process:
            agent = JsonRpc(process)
            agent.call("initialize", protocolVersion=1, clientCapabilities={})
            yield agent
            process.finish()  # It writes its last events as it ends.
