"""Pi: headless for turns, its RPC mode for compaction, and its own listing function for the picker."""

import json
from contextlib import contextmanager

from ..install import PINS
from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry, option

SESSION_MANAGER = PINS["pi"].folder / "node_modules/@earendil-works/pi-coding-agent/dist/core/session-manager.js"
LIST = """
const { SessionManager } = await import(process.argv[1]);
const sessions = await SessionManager.list(process.cwd(), process.env.PI_CODING_AGENT_SESSION_DIR);
console.log(JSON.stringify({ sessions }));
"""


class Pi(Driver):
    name = product_name = "pi"

    def configure(self):
        self.env = {"PI_OFFLINE": "1"}
        models = [{"id": name, "input": ["text", "image"], "reasoning": True} for name in ("mock-model", "other-model")]
        mock = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": MADE_UP_KEY, "models": models}
        # Pi compacts only what is older than the tokens that it keeps.
        settings = {"defaultProvider": "mock", "defaultModel": "mock-model", "compaction": {"keepRecentTokens": 1}}
        self.sandbox.write_once(".pi/agent/models.json", json.dumps({"providers": {"mock": mock}}))
        self.sandbox.write_once(".pi/agent/settings.json", json.dumps(settings))

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("bash", {"command": command})
            case ReadFile(path):
                return Call("read", {"path": str(path)})
            case WriteFile(path, content):
                return Call("write", {"path": str(path), "content": content})
            case EditFile(path, old, new):
                return Call("edit", {"path": str(path), "edits": [{"oldText": old, "newText": new}]})

    def run_turn(self, session_id, cwd, prompt, model):
        return self.run_headless([*option("--session", session_id), *option("--model", model)], cwd, prompt)

    def run_fork(self, session_id, cwd, prompt):
        return self.run_headless(["--fork", session_id], cwd, prompt)

    def run_headless(self, arguments, cwd, prompt):
        process = self.run(["--print", "--mode", "json", *arguments], cwd, prompt)
        # It exits with 0 having done nothing where it would offer a fork.
        headers = [event for event in process.json_lines() if event["type"] == "session"]
        assert headers, process.report()
        return headers[0]["id"]

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as process:
            self.command(process, "compact")

    def command(self, process, name, **fields):
        request_id = str(len(process.json_lines()))
        process.send(json.dumps({"id": request_id, "type": name, **fields}) + "\n")

        def response():
            answers = (each for each in process.json_lines() if each["type"] == "response")
            return next((each for each in answers if each.get("id") == request_id), None)

        answer = process.wait_for(response, f"the answer to {name}")
        assert answer["success"], answer
        return answer.get("data")

    def listed(self, cwd):
        done = self.sandbox.run(["node", "--input-type=module", "--eval", LIST, SESSION_MANAGER], cwd, env=self.env)
        assert done.returncode == 0, done.stderr
        sessions = json.loads(done.stdout)["sessions"]
        return [Entry(session.get("name") or session["firstMessage"], session["id"]) for session in sessions]

    def drawn(self, session_id, cwd, until=""):
        with self.terminal(["--session", session_id], cwd) as terminal:
            return terminal.wait_for_text("mock-model", until)

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.spawn(["--mode", "rpc", "--session", session_id], cwd) as process:
            self.command(process, "get_state")
            yield process
