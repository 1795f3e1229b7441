"""Nothing said is hidden: what a naive walk over the raw lines finds is read, or left out for a named reason."""

import json
from collections import Counter
from pathlib import Path

import pytest

from sessionferry.agents.codex import read
from sessionferry.model import Kind
from tests.support import cli
from tests.support.homes import restore

from .rollouts import (
    CART,
    FORK,
    FORK_PROMPTS,
    OTHER,
    call,
    event,
    exchange,
    message,
    opened,
    output,
    prompts,
    records,
    sources,
    texts,
    write_rollout,
)

UNDONE = "Delete everything (this turn gets reverted)"


def stored_texts(path):
    """Each prompt and reply with its seat, from the model's records and the screen's alike."""
    for record in records(path):
        payload = record["payload"]
        item = payload.get("item") or payload
        if item.get("type") in ("user_message", "agent_message") and "message" in item:
            yield item["type"] == "user_message", item["message"].strip()
        elif item.get("type") in ("UserMessage", "AgentMessage") or item.get("role") in ("user", "assistant"):
            for part in item["content"]:
                yield item["type"] == "UserMessage" or item.get("role") == "user", part.get("text", "").strip()


def fates(env):
    """What became of each distinct text of each thread."""
    for source in sources(env).values():
        thread = read.open(source)
        history, rewound, context = (list(stream()) for stream in (thread.history, thread.rewound, thread.context))
        places = {
            "said": [turn.text for turn in history if turn.kind is not Kind.INJECTED],
            "rewound": [turn.text for turn in rewound],
            "in an envelope": [turn.raw_text or "" for turn in history + rewound],
            "injected": [turn.text for turn in history],
            "the parent's": [turn.raw_text or turn.text for turn in context if thread.info.is_subagent],
        }
        files = Path(source.root).rglob(f"rollout-*-{source.id}*")
        for is_prompt, text in {each for path in files for each in stored_texts(path) if each[1]}:
            fate = next((name for name, held in places.items() if any(text in each for each in held)), "LOST")
            yield "prompt" if is_prompt else "reply", fate, text


def test_every_stored_prompt_and_reply_is_accounted_for(env, home):
    restore(home, "codex", "cases/codex-desktop-preambles")
    found = list(fates(env))
    assert [text for _, fate, text in found if fate == "LOST"] == []
    assert {fate for seat, fate, _ in found if seat == "reply"} <= {"said", "rewound", "the parent's"}
    assert all(text.startswith(("<", "# AGENTS.md")) for _, fate, text in found if fate == "injected")
    assert Counter(fate for _, fate, _ in found)["rewound"] == 2
    for _, fate, text in found:
        if fate == "said":
            assert cli.result("search", text, "--role", "all", "--include-subagents")["matches"], text


def test_an_undo_leaves_its_turns_in_the_earlier_file(env, recorded):
    thread = opened(env, FORK)
    rewound = list(thread.rewound())
    assert [turn.text for turn in rewound if turn.kind is Kind.USER] == [UNDONE]
    assert not {turn.id for turn in rewound} & {turn.id for turn in thread.history()}
    assert list(opened(env, CART).rewound()) == []
    assert list(read.open_after(sources(env)[FORK], thread.bookmark()).rewound()) == []


def test_a_file_that_a_deeper_undo_left_altogether_is_rewound_too(env, recorded):
    live = Path(sources(env)[FORK].path)
    header = json.loads(live.read_bytes().splitlines()[0])
    header["payload"]["history_base"] = {"thread_id": CART, "end_ordinal_exclusive": 43, "end_byte_offset": 0}
    live.with_name(f"rollout-2026-12-25T12-00-00-{FORK}_{OTHER}.jsonl").write_text(json.dumps(header) + "\n")
    (recorded / "state_5.sqlite").unlink()
    assert prompts(env, FORK) == FORK_PROMPTS[:2]
    rewound = [turn.text for turn in opened(env, FORK).rewound() if turn.kind is Kind.USER]
    assert rewound == [FORK_PROMPTS[2], UNDONE, FORK_PROMPTS[3]]


def test_a_legacy_undo_counts_turns_as_codex_does(env):
    escape = message("user", "<user_shell_command>\n<command>ls</command>\n</user_shell_command>")
    beat, undo = exchange("<heartbeat>x</heartbeat>", "Quiet"), event("thread_rolled_back", num_turns=1)
    write_rollout(env, [*exchange("a", "A"), *exchange("b", "B"), escape, *beat, undo, undo, *exchange("b", "C")])
    thread = opened(env)
    assert (texts(thread.history()), texts(thread.rewound())) == (["a", "A", "b", "C"], ["b", "B", "!ls", "Quiet"])
    assert not {turn.id for turn in thread.rewound()} & {turn.id for turn in thread.history()}


@pytest.mark.parametrize("kept_lines", [0, 20], ids=["gone", "cut short"])
def test_a_search_warns_of_a_lost_base(env, recorded, kept_lines):
    base = Path(sources(env)[CART].path)
    base.write_bytes(b"".join(base.read_bytes().splitlines(keepends=True)[:kept_lines]))
    if not kept_lines:
        base.unlink()
    assert "inherited" in cli.sessions("search", "rounding").err


def test_a_base_that_may_not_be_read_is_a_failure_and_no_shorter_thread(env, recorded, monkeypatch):
    base, read_header = sources(env)[CART].path, read.read_header

    def refusing(path):
        if path == base:
            raise PermissionError(path)
        return read_header(path)

    monkeypatch.setattr(read, "read_header", refusing)
    with pytest.raises(PermissionError):
        opened(env, FORK)


def test_a_legacy_rollout_has_the_middle_of_a_long_output_too(env):
    ended = event("exec_command_end", call_id="c1", aggregated_output="start " + "middle " * 9, status="failed")
    write_rollout(env, [call("exec_command", cmd="x"), ended, output("start …9 tokens truncated…")])
    *_, result = opened(env).history()
    assert ("middle" in result.text, result.failed) == (True, True)
