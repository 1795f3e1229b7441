"""WorkBuddy's engine, CodeBuddy Code. The desktop app, its database and its sidebar are out of reach."""

import json
from contextlib import contextmanager
from urllib.parse import urlencode

from ..http_client import fetch_json
from ..json_rpc import JsonRpc
from ..model.request import Purpose
from ..model.script import SUMMARY, TITLE, Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY, free_port
from .base import Driver, Entry, option

MODEL = "mock-model"
SIDE_ANSWERS = {
    Purpose.TITLE: json.dumps({"isNewTopic": True, "title": TITLE}),
    Purpose.COMPACTION: f"<conversation_history_summary>{SUMMARY}</conversation_history_summary>",
}


class WorkBuddy(Driver):
    name = product_name = "workbuddy"
    can_draw = False
    side_answers = SIDE_ANSWERS

    def configure(self):
        self.env = {
            "CODEBUDDY_CONFIG_DIR": str(self.sandbox.home / ".workbuddy"),
            "CODEBUDDY_API_KEY": MADE_UP_KEY,
            "CODEBUDDY_BASE_URL": f"{self.model.url}/v1",
            "CODEBUDDY_GATEWAY_PASSWORD": MADE_UP_KEY,
            "CODEBUDDY_DISABLE_SESSION_HISTORY_CLEANUP": "1",  # As under the app.
            "CODEBUDDY_DISABLE_AUTO_MEMORY": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        (self.sandbox.home / ".workbuddy").mkdir(exist_ok=True)

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("Bash", {"command": command, "description": "Run a command"})
            case ReadFile(path):
                return Call("Read", {"file_path": str(path)})
            case WriteFile(path, content):
                return Call("Write", {"file_path": str(path), "content": content})
            case EditFile(path, old, new):
                return Call("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--resume", session_id), "--model", model or MODEL], cwd, prompt)

    def run_compaction(self, session_id, cwd):
        self.run_turn(session_id, cwd, "/compact", MODEL)

    def run_fork(self, session_id, cwd, prompt):
        return self.run_headless(["--resume", session_id, "--fork-session", "--model", MODEL], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        process = self.run(["--print", "-y", "--output-format", "stream-json", *arguments], cwd, prompt)
        # The engine exits with 0 even when it finds no such conversation.
        results = [event for event in process.json_lines() if event["type"] == "result"]
        assert results, process.report()
        assert not results[-1]["is_error"], process.report()
        return results[-1]["session_id"]

    def listed(self, cwd):
        port = free_port()
        url = f"http://127.0.0.1:{port}/api/v1/sessions?{urlencode({'cwd': cwd})}"
        headers = {"Authorization": f"Bearer {MADE_UP_KEY}", "X-CodeBuddy-Request": "1"}
        with self.spawn(["--serve", "--port", str(port)], cwd) as server:
            server.wait_for(lambda: f":{port}" in server.stdout, "the server to listen")
            sessions = fetch_json(url, headers=headers)["data"]["sessions"]
        return [Entry(session["name"], session["id"]) for session in sessions]

    def drawn(self, session_id, cwd, until=""):
        raise NotImplementedError("The engine has no screen. Ask `can_draw` first.")

    @contextmanager
    def kept_open(self, session_id, cwd):
        # The app drives its engine over this protocol.
        with self.spawn(["--acp", "--model", MODEL], cwd) as process:
            engine = JsonRpc(process)
            engine.call("initialize", protocolVersion=1, clientCapabilities={})
            engine.call("session/load", sessionId=session_id, cwd=str(cwd), mcpServers=[])
            yield engine
