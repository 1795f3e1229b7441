"""Small hand-made transcripts, and short ways to read them."""

import json
from pathlib import Path

from sessionferry.agents.claude import layout, read, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.model import UNNUMBERED
from tests.support.homes import FIXTURES

CASES = FIXTURES / "claude-cases"
WORKSPACE = "/home/dev/app"
PREVIOUS = object()


def sample_id(digit):
    return f"{str(digit) * 8}-0000-4000-8000-{str(digit) * 12}"


def sources(env):
    return {source.id: source for source in store.discover(env, DiscoveryCache())}


def opened(env, conversation_id):
    return read.open(sources(env)[conversation_id])


def said(turns):
    """The numbered turns as (kind, text), a call by its name."""
    return [(turn.kind, turn.call.name if turn.call else turn.text) for turn in turns if turn.kind not in UNNUMBERED]


def texts(turns):
    return [text for _, text in said(turns)]


def project(home, workspace):
    return Path(home, ".claude", "projects", layout.encode(str(workspace)))


def lay_out(home, transcript):
    """Copies a transcript into the store, and returns its id."""
    project(home, WORKSPACE).mkdir(parents=True, exist_ok=True)
    (project(home, WORKSPACE) / transcript.name).write_bytes(transcript.read_bytes())
    return transcript.stem


def rows_of(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


class Script:
    """Each method adds a row below the previous one, or below `parent`, and returns its uuid."""

    def __init__(self, workspace=WORKSPACE, id="talk"):
        self.workspace, self.id = str(workspace), id
        self.rows = []
        self.leaf = None

    def link(self, type, parent=PREVIOUS, **fields):
        number = len(self.rows)
        row = {
            "parentUuid": self.leaf if parent is PREVIOUS else parent,
            "type": type,
            "uuid": f"{self.id}-{number}",
            "timestamp": f"2026-01-02T03:{number // 60:02}:{number % 60:02}.000Z",
            "cwd": self.workspace,
            "sessionId": self.id,
            **fields,
        }
        self.rows.append(row)
        self.leaf = row["uuid"]
        return self.leaf

    def note(self, type, **fields):
        self.rows.append({"type": type, **fields})

    def user(self, content, **fields):
        return self.link("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, id=None, model="claude-opus-5", **fields):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block]
        message = {"id": id or f"msg_{len(self.rows)}", "model": model, "content": content}
        return self.link("assistant", message=message, **fields)

    def call(self, name, input, call_id="call", **fields):
        return self.reply({"type": "tool_use", "id": call_id, "name": name, "input": input}, **fields)

    def result(self, content, call_id="call", **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": content}], **fields)

    def compact(self, summary, **metadata):
        self.link("system", None, subtype="compact_boundary", logicalParentUuid=self.leaf, compactMetadata=metadata)
        self.user(summary, isCompactSummary=True)

    def lines(self):
        return [json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in self.rows]

    def save(self, home, lines=None):
        path = project(home, self.workspace) / f"{self.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines() if lines is None else lines))
        return path

    def read(self, env, lines=None):
        self.save(env.home, lines)
        return opened(env, self.id)


def chat(home, workspace, id):
    script = Script(workspace, id)
    script.user(f"Hello from {workspace}")
    script.reply("Hello")
    return script.save(home)
