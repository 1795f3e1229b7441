"""Building the demo's home, with the same writers that hand-offs use."""

from __future__ import annotations

import json
import os
import random
import re
import tempfile
from collections.abc import Iterator

from msgspec.structs import replace

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Draft, Message, Prompt, Reply, ToolUse, Writer
from sessionferry.demo.conversations import FILES, GONE, SCRIPTS
from sessionferry.demo.script import Ask, Do, Say, Script, Summarise
from sessionferry.demo.spending import add_spending
from sessionferry.demo.stores import create_stores, write_file
from sessionferry.engine import execute
from sessionferry.engine.plan import Plan
from sessionferry.environment import Environment
from sessionferry.model import FILLER, Edit, Kind, Read, Shell, ToolCall, ToolKind, Turn, Write
from sessionferry.notices import notice

_KINDS = {Shell: ToolKind.SHELL, Read: ToolKind.READ, Write: ToolKind.WRITE, Edit: ToolKind.EDIT}
_SECONDS_PER_LINE = 25


def build(folder: str) -> Environment:
    """Fill an empty folder, and return the environment that sees it and nothing else."""
    env = Environment.confined_to(os.path.realpath(folder))
    create_stores(env.home)
    for name, text in FILES.items():
        write_file(env.home, name, text)
    os.makedirs(env.absolute(f"~/{GONE}"))
    # The ids are the same on every run, so that the manual can quote them. The journal is not the person's.
    with tempfile.TemporaryDirectory(dir=env.home) as state:
        for seed, script in enumerate(SCRIPTS, 7):
            seeded = replace(env, random_bytes=random.Random(seed).randbytes, variables={"SESSIONS_STATE_DIR": state})
            start_ms = env.now_ms() - int(script.hours_ago * 3_600_000)
            if AGENTS[script.agent].can_write:
                _write(seeded, AGENTS[script.agent].writer(), script, start_ms)
            else:
                _write_cursor_transcript(seeded, script, start_ms)
    add_spending(env.home)
    os.rmdir(env.absolute(f"~/{GONE}"))
    return env


def _write(env: Environment, writer: Writer, script: Script, start_ms: int) -> None:
    workspace = env.absolute(f"~/{script.workspace}")
    messages = list(_messages(script, workspace, start_ms))
    draft = Draft(messages=messages, title=script.title, workspace=workspace, copied_from=None, estimated_tokens=0)
    written = writer.plan_new(env, writer.destination(env, workspace, None, None), draft)
    execute.apply(
        env,
        Plan(
            kind="handoff",
            request="",
            title=notice("demo_title", "Write the demo"),
            command=[],
            changes=written.changes,
        ),
    )


def _messages(script: Script, workspace: str, start_ms: int) -> Iterator[Message]:
    for number, line in enumerate(script.lines):
        time_ms = start_ms + number * _SECONDS_PER_LINE * 1000
        match line:
            case Ask():
                yield Prompt(Turn(Kind.USER, "", line.text, time_ms, skill=line.skill))
            case Summarise():
                yield Prompt(Turn(Kind.COMPACTION, "", line.text, time_ms, origin=FILLER))
            case Say():
                yield Reply(Turn(Kind.ASSISTANT, "", line.text, time_ms))
            case Do():
                call_id = f"call_{time_ms}"
                call = Turn(Kind.TOOL_CALL, "", "", time_ms, call=_call(line, workspace), call_id=call_id)
                result = Turn(Kind.TOOL_RESULT, "", line.output, time_ms + 2000, call_id=call_id, failed=line.failed)
                yield Reply(None, [ToolUse(call, result)])


def _call(line: Do, workspace: str) -> ToolCall:
    action = line.what
    if isinstance(action, ToolCall):
        return action
    if not isinstance(action, Shell):
        action = replace(action, path=os.path.normpath(os.path.join(workspace, action.path)))
    return ToolCall(_KINDS[type(action)].value, {}, _KINDS[type(action)], (action,))


def _write_cursor_transcript(env: Environment, script: Script, start_ms: int) -> None:
    workspace, chat = env.absolute(f"~/{script.workspace}"), env.new_uuid()
    project = ".cursor/projects/" + re.sub("[^A-Za-z0-9]+", "-", workspace).strip("-")
    spoken = [
        ("user", f"<user_query>\n{line.text}\n</user_query>") if isinstance(line, Ask) else ("assistant", line.text)
        for line in script.lines
        if isinstance(line, Ask | Say)
    ]
    records = ({"role": role, "message": {"content": [{"type": "text", "text": text}]}} for role, text in spoken)
    content = "".join(json.dumps(record) + "\n" for record in records)
    write_file(env.home, f"{project}/.workspace-trusted", json.dumps({"workspacePath": workspace}))
    path = write_file(env.home, f"{project}/agent-transcripts/{chat}/{chat}.jsonl", content)
    os.utime(path, (start_ms / 1000, start_ms / 1000))
