"""The recorded conversations, and logs written by hand."""

import json

from sessionferry.agents import AGENTS
from sessionferry.find.lookup import locate
from sessionferry.model import UNNUMBERED

SHOP, FORK, SITE = "kimi:session_857a", "kimi:session_ca52", "kimi:session_2c0f"
MIGRATED, COMPACTED, RETIRED = "1f7021ca", "2f386e6f", "bc2c457b"


def opened(env, reference):
    return AGENTS["kimi"].reader().open(locate(env, reference))


def told(turns):
    return [(turn.kind.value, turn.text) for turn in turns if turn.kind not in UNNUMBERED and not turn.call]


def typed(turns):
    return [turn.text for turn in turns if turn.kind == "user"]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(json.dumps(each) + "\n" for each in records).encode())
    return path


def log(home, env, *records, state=None):
    folder = home / ".kimi-code/sessions/wd_x/session_made"
    header = {"type": "metadata", "protocol_version": "1.4", "created_at": 1_780_000_000_000}
    timed = [{"time": 1_780_000_000_000 + number} | each for number, each in enumerate(records)]
    write_lines(folder / "agents/main/wire.jsonl", [header, *timed])
    write_lines(folder / "state.json", [state or {"cwd": "/work"}])
    return opened(env, "kimi:session_made")


def message(*parts, role="user", **origin):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    body = {"role": role, "content": content, "origin": origin or {"kind": "user"}}
    return {"type": "context.append_message", "message": body}


def event(kind, **fields):
    return {"type": "context.append_loop_event", "event": {"type": kind, **fields}}


def reply(text):
    return [event("step.begin"), event("content.part", part={"type": "text", "text": text}), event("step.end")]
