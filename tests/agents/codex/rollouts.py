"""The recorded Codex home by name, and hand-made rollouts for what it does not show."""

import json
from pathlib import Path

from sessionferry.agents.codex import read, store
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.model import UNNUMBERED, Kind
from sessionferry.storage.compression import zstd
from tests.support.homes import query

CART = "01a2acf2-5c21-74b1-9cb9-81b3d3f9624f"
CHINESE = "01a2acf2-7e0a-7671-b16e-930d4b456cc7"
FORK = "01a2acf2-7f79-7dc3-a3bd-39970a52e363"
LEGACY = "01a2acf2-8a99-7ca3-8b93-8b0c2a9d70e6"
HEADLESS = "01a2acf2-96f2-73c2-b578-5938218ba056"
SUBAGENT = "01a2acf2-99a3-71d2-8523-497438ed8453"
RECORDED = [CART, CHINESE, FORK, LEGACY, HEADLESS, SUBAGENT]
OTHER = "01a2b000-0000-7000-8000-000000000001"
ANOTHER = "01a2b000-0000-7000-8000-000000000002"
SHOP = "/home/dev/work/shop"
FORK_PROMPTS = [
    "Fix the total in cart.py and verify it",
    "Now run the tests",
    "Try Decimal instead",
    "Add rounding instead",
]
START = "2026-12-26T10:00:00.000Z"


def sources(env, cache=None):
    return {source.id: source for source in store.discover(env, cache or DiscoveryCache())}


def opened(env, thread_id=OTHER):
    return read.open(sources(env)[thread_id])


def numbered(turns):
    return [turn for turn in turns if turn.kind not in UNNUMBERED]


def texts(turns):
    return [turn.text for turn in numbered(turns)]


def prompts(env, thread_id=OTHER):
    return [turn.text for turn in opened(env, thread_id).history() if turn.kind is Kind.USER]


def state(env, statement, parameters=(), name="state_5.sqlite"):
    return query(Path(env.home, ".codex", name), statement, parameters)


def records(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def compress(path):
    path = Path(path)
    Path(f"{path}.zst").write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()


def write_rollout(env, lines, thread_id=OTHER, first_ordinal=None, **header):
    path = Path(env.home, f".codex/sessions/2026/12/26/rollout-2026-12-26T10-00-00-{thread_id}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [meta(thread_id, **header), *lines]
    if first_ordinal is not None:
        lines = [line | {"ordinal": number} for number, line in enumerate(lines, first_ordinal)]
    path.write_bytes("".join(json.dumps({"timestamp": START} | line) + "\n" for line in lines).encode())
    return path


def meta(thread_id, **fields):
    return {"type": "session_meta", "payload": {"id": thread_id, "timestamp": START, "cwd": "/w/app"} | fields}


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind} | fields}


def shown(kind, **fields):
    return event("item_completed", item={"type": kind} | fields)


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind} | fields}


def message(role, *parts):
    return item("message", role=role, content=[{"type": "input_text", "text": part} for part in parts])


def call(name, call_id="c1", **arguments):
    return item("function_call", name=name, call_id=call_id, arguments=json.dumps(arguments))


def output(value, call_id="c1"):
    return item("function_call_output", call_id=call_id, output=value)


def exchange(question, answer):
    """As a legacy rollout has it."""
    return [
        message("user", question),
        event("user_message", message=question),
        event("agent_message", message=answer),
        message("assistant", answer),
    ]
