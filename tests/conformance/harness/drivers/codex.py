"""Codex: its app server for turns and the picker's list, a terminal for drawing."""

import json
import shlex
import tomllib
from contextlib import contextmanager

from ..json_rpc import JsonRpc
from ..model.script import Call, EditFile, ReadFile, Shell, WriteFile
from ..sandbox import MADE_UP_KEY
from .base import Driver, Entry

# gpt-5.5 is the one bundled model that calls tools directly; the others write JavaScript that calls them.
# The background server stays off: it copies 400 MB into the home and outlives the agent.
CONFIG = """\
model = "gpt-5.5"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"

[analytics]
enabled = false

[skills.bundled]
enabled = false

[features]
plugins = false
apps = false
shell_snapshot = false
daemon_auto_start = false

[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

[tui]
screen_reader_detection_done = true
animations = false
"""


class Codex(Driver):
    name = product_name = "codex"

    def configure(self):
        self.env = {"MOCK_API_KEY": MADE_UP_KEY}
        self.sandbox.write_once(".codex/config.toml", CONFIG.format(url=self.model.url))

    def trust(self, cwd):
        path = self.sandbox.home / ".codex/config.toml"
        config = path.read_text(encoding="utf-8")
        if str(cwd) not in tomllib.loads(config).get("projects", {}):
            key = json.dumps(str(cwd), ensure_ascii=False)
            path.write_text(f'{config}\n[projects.{key}]\ntrust_level = "trusted"\n', encoding="utf-8")

    def tool_call(self, step):
        match step:
            case Shell(command):
                return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000})
            case ReadFile(path):
                return self.tool_call(Shell(f"cat {shlex.quote(str(path))}"))
            case WriteFile(path, content):
                return patch(f"*** Add File: {path}", *prefixed("+", content))
            case EditFile(path, old, new):
                return patch(f"*** Update File: {path}", "@@", *prefixed("-", old), *prefixed("+", new))

    @contextmanager
    def app_server(self, cwd):
        with self.spawn(["app-server"], cwd) as process:
            server = JsonRpc(process)
            client = {"name": "conformance", "version": "1"}
            server.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            yield server
            process.finish()

    def run_turn(self, session_id, cwd, prompt, model):
        self.trust(cwd)
        with self.app_server(cwd) as server:
            if session_id:
                # No folder is passed, so that the one stored with the thread decides.
                opened = server.call("thread/resume", threadId=session_id, model=model)
            else:
                opened = server.call("thread/start", cwd=str(cwd))
            return send_prompt(server, opened["thread"]["id"], prompt)

    def run_compaction(self, session_id, cwd):
        with self.kept_open(session_id, cwd) as server:
            server.call("thread/compact/start", threadId=session_id)
            wait_for_turn(server, session_id)

    def run_fork(self, session_id, cwd, prompt):
        with self.app_server(cwd) as server:
            return send_prompt(server, server.call("thread/fork", threadId=session_id)["thread"]["id"], prompt)

    def listed(self, cwd):
        with self.app_server(cwd) as server:
            # Without useStateDbOnly Codex scans its files and repairs the database, which the picker does not.
            threads = server.call("thread/list", cwd=str(cwd), useStateDbOnly=True, limit=100)["data"]
        return [Entry(thread.get("name") or thread["preview"], thread["id"]) for thread in threads]

    def drawn(self, session_id, cwd, until=""):
        self.trust(cwd)
        with self.terminal(["resume", "--no-daemon", session_id], cwd) as terminal:
            terminal.wait_until(has_resumed, "the conversation")
            terminal.press("C-t")  # Unfolds the tool calls, which are otherwise one line starting with ▸.
            return terminal.wait_until(lambda screen: until in screen and "\n▸" not in screen, "the unfolded turns")

    @contextmanager
    def kept_open(self, session_id, cwd):
        with self.app_server(cwd) as server:
            server.call("thread/resume", threadId=session_id)
            yield server


def has_resumed(screen):
    # The prompt is drawn early, and a key pressed before the conversation has loaded is lost.
    return "for shortcuts" in screen and "Resuming session" not in screen


def send_prompt(server, thread_id, prompt):
    server.call("turn/start", threadId=thread_id, input=[{"type": "text", "text": prompt}])
    wait_for_turn(server, thread_id)
    return thread_id


def wait_for_turn(server, thread_id):
    def ends_the_turn(message):
        return message.get("method") == "turn/completed" and message["params"]["threadId"] == thread_id

    turn = server.wait_for(ends_the_turn, "the turn to end")["params"]["turn"]
    assert turn["status"] == "completed", turn


def patch(*lines):
    return Call("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


def prefixed(sign, text):
    return [sign + line for line in text.splitlines()]
