"""Reading only what was appended must give what reading afresh gives."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from sessionferry.agents.codex import read

from .rollouts import (
    CART,
    FORK,
    OTHER,
    RECORDED,
    call,
    event,
    exchange,
    item,
    message,
    opened,
    output,
    shown,
    sources,
    texts,
    write_rollout,
)


def settled(turns):
    """What a script did is known only once it has run."""
    return [replace(turn, call=turn.call and turn.call.input) for turn in turns]


def splits_that_need_a_fresh_read(env, thread_id):
    source = sources(env)[thread_id]
    path = Path(source.path)
    lines = path.read_bytes().splitlines(keepends=True)
    whole = read.open(source)
    expected, refused = list(whole.history()), []
    for cut in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:cut]))
        start = read.open(source)
        earlier, bookmark = list(start.history()), start.bookmark()
        path.write_bytes(b"".join(lines))
        if rest := read.open_after(source, bookmark):
            assert settled([*earlier, *rest.history()]) == settled(expected), cut
            again = read.open_after(source, rest.bookmark())
            assert (rest.info, again.info, list(again.history())) == (whole.info, whole.info, [])
        else:
            refused.append(lines[cut])
    return refused


@pytest.mark.parametrize("thread_id", RECORDED)
def test_only_a_cut_inside_a_prompt_or_ahead_of_usage_needs_a_fresh_read(env, recorded, thread_id):
    for next_line in splits_that_need_a_fresh_read(env, thread_id):
        assert any(
            sign in next_line
            for sign in (
                b'"UserMessage"',
                b'"user_message"',
                b"<skill>",
                b'"token_usage_record"',
                b'"role":"assistant"',
            )
        )


def test_records_that_reach_back_are_noticed(env):
    compacted = {"type": "compacted", "payload": {"message": "Summary"}}
    undo = event("thread_rolled_back", num_turns=1)
    write_rollout(
        env, [*exchange("a", "A"), message("assistant", "Summary"), compacted, *exchange("b", "B"), undo, undo]
    )
    assert splits_that_need_a_fresh_read(env, OTHER)


def test_a_result_after_the_bookmark_still_gets_what_only_the_screen_has(env):
    script = item("custom_tool_call", name="exec", call_id="c2", input="await tools.exec_command({cmd: 'make'})")
    ran = [shown("CommandExecution", id=id, status="failed", aggregated_output="all of it " * 9) for id in ("c1", "e1")]
    write_rollout(env, [call("exec_command"), ran[0], output("…9 tokens truncated…"), script, ran[1], output("", "c2")])
    assert texts(opened(env).history())[1::2] == ["all of it " * 9] * 2
    assert splits_that_need_a_fresh_read(env, OTHER) == []


def test_a_fork_goes_on_when_its_base_grows_but_not_when_that_is_rewritten(env, recorded):
    bookmark, base = opened(env, FORK).bookmark(), Path(sources(env)[CART].path)
    with base.open("ab") as file:
        file.write(b'{"ordinal":43,"type":"event_msg","payload":{"type":"agent_message","message":"Later"}}\n')
    assert list(read.open_after(sources(env)[FORK], bookmark).history()) == []
    base.write_bytes(base.read_bytes().replace(b"cart.py", b"trap.py"))
    assert read.open_after(sources(env)[FORK], bookmark) is None
    assert read.open_after(sources(env)[FORK], b"nonsense") is None
