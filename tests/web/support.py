"""A desktop served from a thread, plain requests to it, and the conversations that several tests need."""

import html
import http.client
import json
import re
import shlex
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from sessionferry.find.listing import list_sessions
from sessionferry.web.server import Server
from tests.agents.claude.transcripts import Script

SECRET = "ghp_" + "x7Kq2Lm9Zr4Tb8Nw3Vc6Hd1Fs5Gj0Py2AeUi"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    html: str

    @property
    def text(self):
        return html.unescape(self.html)

    @property
    def job(self):
        """What its confirming or launching button would send."""
        found = re.search(r'name="job" value="([^"]+)"', self.html)
        return found and found[1]


class Client:
    """Sends what the desktop's own page would; a header given as None is left out."""

    def __init__(self, server):
        self.server, self.origin, self.url, self.env = server, server.origin, server.url, server.desktop.env
        self.token = server.url.partition("token=")[2]
        self.port = int(server.origin.rpartition(":")[2])

    def get(self, path, headers=(), **fields):
        return self.send("GET", f"{path}?{urlencode(fields)}" if fields else path, None, dict(headers))

    def post(self, path, headers=(), **fields):
        return self.send("POST", path, urlencode(fields, doseq=True), {"Origin": self.origin, **dict(headers)})

    def confirm(self, plan):
        assert plan.job, plan.text
        self.post("/-/job", job=plan.job)
        self.server.desktop.jobs.wait_for_all()
        return self.get("/-/job", job=plan.job)

    def send(self, method, path, body, headers):
        headers = {name: value for name, value in {"X-Sessions-Token": self.token, **headers}.items() if value}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())


@contextmanager
def serving(env, port=0, is_demo=False, indexed=True):
    server = Server(env, port, is_demo)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        if indexed:
            server.desktop.indexing.ends_within(None)
        yield Client(server)
    finally:
        server.stop()
        thread.join()


class StandInTerminal:
    """Records what it is asked to run, and runs nothing."""

    _PROGRAM = """
import json, os, sys
here = os.path.dirname(__file__)
with open(os.path.join(here, "asked.jsonl"), "a") as file:
    print(json.dumps({"cwd": os.getcwd(), "arguments": sys.argv[1:]}), file=file)
sys.exit("cannot open display" if os.path.exists(os.path.join(here, "broken")) else 0)
"""

    def __init__(self, folder):
        folder.mkdir()
        (folder / "terminal.py").write_text(self._PROGRAM)
        self.arguments = [sys.executable, "-S", str(folder / "terminal.py")]
        self.command = shlex.join(self.arguments)
        self.broken = folder / "broken"
        self._record = folder / "asked.jsonl"

    @property
    def asked(self):
        return [json.loads(line) for line in self._record.read_text().splitlines()] if self._record.exists() else []

    def wait_for(self, count):
        """On a busy machine the desktop may answer before the terminal has started."""
        for _ in range(400):
            if len(self.asked) >= count:
                break
            time.sleep(0.05)
        return self.asked


def configure(env, text):
    Path(env.config_dir).mkdir(parents=True, exist_ok=True)
    Path(env.config_dir, "config.toml").write_text(text, encoding="utf-8")


def titled(env, title):
    return [session for session in list_sessions(limit=0, env=env).sessions if session.title == title]


def report(home, id="report"):
    """A Claude Code conversation in ~/reports with one of everything."""
    workspace = Path(home, "reports")
    workspace.mkdir(exist_ok=True)
    (workspace / "q3.md").write_text("# Q3\n")
    (workspace / "notes.txt").write_text("notes\n")
    script = Script(workspace, id)
    script.note("custom-title", customTitle="Quarterly report", sessionId=id)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    script.user([{"type": "text", "text": f"Write the report. 数据迁移完成了。 Push with {SECRET}"}, image])
    script.user("<system-reminder>Mind the style guide</system-reminder>", isMeta=True)
    script.reply({"type": "thinking", "thinking": "Numbers first", "signature": "s"})
    script.call("Bash", {"command": "make figures"}, "make")
    script.user([{"type": "tool_result", "tool_use_id": "make", "content": "No rule for figures", "is_error": True}])
    script.call("Write", {"file_path": str(workspace / "q3.md"), "content": "# Q2\n"}, "write")
    script.result("Written", "write")
    script.call("Edit", {"file_path": str(workspace / "q3.md"), "old_string": "# Q2", "new_string": "# Q3"}, "edit")
    script.result("Edited", "edit")
    script.compact("The report is half written")
    script.user("Finish it")
    script.reply("It is **finished**.\n\n```python\nimport report\n```")
    script.save(home)
    return script


def long_conversation(home, turns):
    script = Script(home, "long")
    for number in range(turns // 4):
        when = {"timestamp": "2026-01-02T03:00:00.000Z"}
        script.user(f"Question {number}.", **when)
        script.call("Bash", {"command": f"echo {number}"}, f"call{number}", **when)
        script.result(f"Output {number}.", f"call{number}", **when)
        script.reply(f"Answer {number}.", **when)
    script.save(home)
    return script
