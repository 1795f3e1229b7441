"""OpenCode 1.x and 2.x, which share a command name, a configuration file and a database file."""

import json
from contextlib import contextmanager
from typing import ClassVar

from ..http_client import fetch_json
from ..model.request import Purpose
from ..model.script import SUMMARY, Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY, free_port
from .base import Driver, Entry, option

SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")


class OpenCode(Driver):
    product_name = "opencode"
    shell_tool: str
    path_key: str
    own_server: tuple[str, ...] = ()

    def configure(self):
        # In the shared environment, because the product runs `opencode` too.
        self.sandbox.env |= {f"OPENCODE_DISABLE_{feature}": "1" for feature in SWITCHED_OFF}
        self.sandbox.env["npm_config_offline"] = "true"
        abilities = {"attachment": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": MADE_UP_KEY},
            "models": {"mock-model": abilities, "other-model": abilities},
        }
        config = {
            "$schema": "https://opencode.ai/config.json",
            "model": "mock/mock-model",
            "provider": {"mock": provider},
            "enabled_providers": ["mock"],
            "permission": {"*": "allow"},
            "autoupdate": False,
        }
        self.sandbox.write_once(".config/opencode/opencode.json", json.dumps(config, indent=2))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call(self.shell_tool, {"command": command})
            case ReadFile(path):
                return Call("read", {self.path_key: str(path)})
            case WriteFile(path, content):
                return Call("write", {self.path_key: str(path), "content": content})
            case EditFile(path, old, new):
                return Call("edit", {self.path_key: str(path), "oldString": old, "newString": new})

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--session", session_id), *option("--model", model)], cwd, prompt)

    def run_fork(self, session_id, cwd, prompt):
        return self.run_headless(["--session", session_id, "--fork"], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        # On standard input, because a prompt given as an argument is stored wrapped in quotes.
        process = self.run(["run", *self.own_server, "--format", "json", *arguments], cwd, prompt)
        events = process.json_lines()
        assert events, process.report()
        assert all(event["type"] != "error" for event in events), process.report()
        return events[0]["sessionID"]

    def listed(self, cwd):
        listing = self.run(["session", "list", *self.own_server, "--format", "json"], cwd).stdout
        return [Entry(session.get("title", ""), session["id"]) for session in json.loads(listing.strip() or "[]")]


class OpenCode1(OpenCode):
    name = "opencode1"
    shell_tool = "bash"
    path_key = "filePath"

    def configure(self):
        super().configure()
        shown = {"generic_tool_output_visibility": True, "animations_enabled": False, "sidebar": "hide"}
        self.sandbox.write_once(".local/state/opencode/kv.json", json.dumps(shown))

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as url:
            fetch_json(f"{url}/session/{session_id}/summarize", body={"providerID": "mock", "modelID": "mock-model"})

    def drawn(self, session_id, cwd, until=""):
        port = free_port()
        with self.terminal(["--session", session_id, "--port", str(port)], cwd) as terminal:
            terminal.wait_for_text("ctrl+p")
            # One invalid row makes this endpoint refuse, and the terminal then shows an empty conversation.
            fetch_json(f"http://127.0.0.1:{port}/session/{session_id}/message")
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        with self.spawn(["serve", "--port", str(port)], cwd) as server:
            server.wait_for(lambda: url in server.stdout, "the server to listen")
            fetch_json(f"{url}/session/{session_id}/message")
            yield url


class OpenCode2(OpenCode):
    name = "opencode2"
    shell_tool = "shell"
    path_key = "path"
    own_server = ("--standalone",)  # The default is a background service that outlives the command.
    side_answers: ClassVar = {
        Purpose.COMPACTION: f"## Objective\n{SUMMARY}"
    }  # Without a heading of its template it asks again.

    def configure(self):
        super().configure()
        shown = {"animations": False, "session": {"sidebar": "hide", "grouping": "none"}}
        self.sandbox.write_once(".config/opencode/cli.json", json.dumps(shown))

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as terminal:
            terminal.press("/compact")
            terminal.wait_for_text("Compact session")
            terminal.press("Enter")
            terminal.wait_until(lambda screen: self.model.side_requests and SUMMARY in screen, "the summary")

    def drawn(self, session_id, cwd, until=""):
        with self.kept_open(session_id, cwd) as terminal:
            return terminal.wait_for_text(until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.terminal([*self.own_server, "--session", session_id], cwd) as terminal:
            terminal.wait_for_text("ctrl+p")
            yield terminal
