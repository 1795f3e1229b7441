"""A home with every agent's real store in it, where tests can hold conversations and go on with them."""

import json
import os
from itertools import count
from pathlib import Path

from sessionferry.agents import AGENTS
from sessionferry.agents.parts import plan_deletion
from sessionferry.environment import Environment
from sessionferry.find.lookup import locate
from sessionferry.model import Shell
from tests.support.cli import result
from tests.support.drafts import START_MS, Composer, draft_of
from tests.support.homes import restore
from tests.support.plans import apply_changes

WRITERS = tuple(name for name, agent in AGENTS.items() if agent.can_write)
LOCAL_MODEL = {
    "model": "ollama/qwen3",
    "provider": {"ollama": {"options": {"baseURL": "http://127.0.0.1:11434/v1"}, "models": {"qwen3": {}}}},
}


class World:
    def __init__(self, home, opencode="opencode"):
        self.home = home
        self.shop = self.folder("work/shop")
        self._hours = count()
        restore(home, *(opencode if name == "opencode" else name for name in WRITERS))
        self.write(".config/opencode/opencode.json", json.dumps(LOCAL_MODEL))
        # What an agent does is no operation of ours, so it stays out of the journal.
        self._agents_env = Environment(home=str(home), variables={"SESSIONS_STATE_DIR": str(home.parent / "aside")})

    def folder(self, name):
        (self.home / name).mkdir(parents=True, exist_ok=True)
        return self.home / name

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    def configure(self, text):
        return self.write(os.path.join(Environment(home=str(self.home)).config_dir, "config.toml"), text)

    def composer(self):
        """For turns that an agent made itself, later than all before."""
        return Composer(origin=None, start_ms=START_MS + next(self._hours) * 3_600_000)

    def exchange(self, word):
        say = self.composer()
        return [
            say.prompt(f"ask {word}"),
            say.reply(None, (Shell(f"run {word}"), f"out {word}")),
            say.reply(f"say {word}"),
        ]

    def start(self, agent, messages="one", workspace=None, title="A task"):
        """Returns `AGENT:ID`. A word stands for an exchange about it."""
        writer, env = AGENTS[agent].writer(), self._agents_env
        draft = self._draft(messages, workspace or self.shop, title)
        written = writer.plan_new(env, writer.destination(env, draft.workspace, None, None), draft)
        apply_changes(env, written.changes)
        return f"{agent}:{written.id}"

    def work(self, reference, messages):
        env = self._agents_env
        source = locate(env, reference)
        writer = AGENTS[source.agent].writer()
        draft = self._draft(messages, self.session(reference)["workspacePath"], "")
        destination = writer.destination(env, draft.workspace, source.root, None)
        apply_changes(env, writer.plan_append(env, destination, source, draft).changes)

    def delete(self, reference):
        """As its agent would."""
        env = self._agents_env
        source = locate(env, reference)
        apply_changes(env, plan_deletion(AGENTS[source.agent].inventory().parts(env, source)))

    def _draft(self, messages, workspace, title):
        messages = self.exchange(messages) if isinstance(messages, str) else messages
        return draft_of(messages, workspace, title, copied_from=None)

    def hand_off(self, reference, agent, *options, kind=None):
        done = result("open", reference, "--to", agent, *options)
        assert kind in (None, done["plan"]["kind"]), done
        return f"{agent}:{done['sessionId']}"

    def session(self, reference):
        return result("export", reference)["session"]

    def path(self, reference):
        return Path(self.session(reference)["filePath"])

    def turns(self, reference):
        return result("export", reference, "--no-redact")["turns"]

    def story(self, reference):
        """What was asked, run, put out and said."""
        turns = (turn for turn in self.turns(reference) if turn["kind"] != "compaction")
        return [turn["tool"]["summary"] if "tool" in turn else turn["text"] for turn in turns]

    def conversations_in(self, folder):
        sessions = result("list", "--workspace", folder, "--limit", "0")["sessions"]
        return sorted(f"{each['provider']}:{each['sessionId']}" for each in sessions)

    def claude_rows(self, reference):
        return [json.loads(line) for line in self.path(reference).read_bytes().splitlines()]

    def add_claude_rows(self, reference, *rows):
        with self.path(reference).open("a", encoding="utf-8", newline="") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def compact_claude(self, reference, summary="So far: a summary."):
        leaf = [row for row in self.claude_rows(reference) if "uuid" in row][-1]
        common = {name: leaf[name] for name in ("cwd", "sessionId", "timestamp")}
        boundary = {
            "type": "system",
            "subtype": "compact_boundary",
            "parentUuid": None,
            "logicalParentUuid": leaf["uuid"],
        }
        message = {"type": "user", "isCompactSummary": True, "message": {"role": "user", "content": summary}}
        self.add_claude_rows(
            reference,
            boundary | common | {"uuid": f"b-{leaf['uuid']}"},
            message | common | {"uuid": f"s-{leaf['uuid']}", "parentUuid": f"b-{leaf['uuid']}"},
        )

    def rewind_claude(self, reference, to_text):
        row = next(row for row in self.claude_rows(reference) if to_text in json.dumps(row.get("message", "")))
        self.add_claude_rows(reference, {"type": "last-prompt", "leafUuid": row["uuid"], "explicit": True})


def story_of(*words):
    return [f"{verb} {word}" for word in words for verb in ("ask", "run", "out", "say")]
