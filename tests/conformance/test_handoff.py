"""Every route, judged by the real target: it lists, draws, sends and runs what was handed to it."""

import pytest

from tests.conformance import conversation
from tests.conformance.conversation import (
    THOUGHT,
    assert_drawn,
    assert_listed,
    each_agent_slow_ones_in_the_matrix,
    hold,
    run,
)
from tests.conformance.harness import DRIVERS, SUMMARY, AssistantText, Image, Shell, ToolCall, UserText
from tests.support.drafts import PIXEL
from tests.support.homes import restore

DAILY = {
    ("claude", "codex"),
    ("codex", "claude"),
    ("opencode1", "claude"),
    ("codex", "workbuddy"),
}
DAILY |= {("claude", target) for target in DRIVERS if target not in {target for _, target in DAILY}}  # Each writer.
ROUTES = [
    pytest.param(
        source, target, id=f"{source}-to-{target}", marks=() if (source, target) in DAILY else pytest.mark.matrix
    )
    for source in DRIVERS
    for target in DRIVERS
    if DRIVERS[source].product_name != DRIVERS[target].product_name
]


def hand_off(sandbox, session_id, target, *options, kind):
    check = run(sandbox, "open", session_id, "--to", target.product_name, *options, "--check")
    done = run(sandbox, "open", session_id, "--to", target.product_name, *options)
    assert check["writable"]
    assert (check["plan"], check["losses"]) == (done["plan"], done["losses"])
    assert done["plan"]["kind"] == kind
    return done["sessionId"]


@pytest.mark.parametrize(("source", "target"), ROUTES)
def test_the_target_takes_it_as_its_own(sandbox, driver, source, target):
    source, target = driver(source), driver(target)
    shop = sandbox.workspace("work/商店 shop", git=True)
    # In an empty home Codex scans its files, and would list a copy that it otherwise misses.
    target.start(shop, "An earlier conversation.", ["Noted."])
    original = hold(source, shop)
    prompt = run(sandbox, "search", "off by a cent")["matches"]
    assert [(match["sessionId"], match["role"], match["turnIndex"]) for match in prompt] == [(original, "user", 0)]

    copy = hand_off(sandbox, original, target, kind="new")

    assert len(assert_listed(target, copy, shop)) == 2
    conversation.assert_draws_it(target, copy, shop)
    request = conversation.assert_resumes_it(target, copy, shop)
    conversation.assert_sends_it(request)
    assert {call.name for call in request.items(ToolCall)} <= set(request.tools)
    assert THOUGHT not in request.text
    assert run(sandbox, "search", "off by a cent")["total"] == 1


@pytest.mark.matrix
def test_a_cursor_chat_is_taken_too(sandbox, agent):
    shop = sandbox.workspace("work/shop", git=True)
    agent.start(shop, "An earlier conversation.", ["Noted."])
    restore(sandbox.home, "cursor")
    turns = run(sandbox, "export", "cursor:c0000001")["turns"]
    said = [turn["text"] for turn in turns if turn["kind"] in ("user", "assistant")]
    call = next(turn for turn in turns if turn.get("tool", {}).get("kind") == "shell")
    output = next(turn["text"] for turn in turns if turn["kind"] == "toolResult" and turn["callId"] == call["callId"])

    copy = hand_off(sandbox, "cursor:c0000001", agent, "--cwd", shop, kind="new")

    assert len(assert_listed(agent, copy, shop)) == 2
    assert_drawn(agent, copy, shop, [said[0][:30], call["tool"]["summary"], output.split("\n")[0][:30], said[-1][:20]])
    ran_in, request = agent.next_command_folder(copy, shop)
    assert ran_in == shop
    assert all(text in request.text for text in [*said, output])


@each_agent_slow_ones_in_the_matrix
def test_there_and_back_appends_what_is_missing(sandbox, driver, agent):
    other = driver("codex" if agent.name == "claude" else "claude")
    shop = sandbox.workspace("work/shop", git=True)
    original = agent.start(shop, "First question.", ["First answer."])
    copy = hand_off(sandbox, original, other, kind="new")
    other.resume(copy, shop, "Second question.", [Shell("expr 1000 + 49"), "Second answer."])
    other.compact(copy, shop)
    other.resume(copy, shop, "Third question.", ["Third answer."])

    assert hand_off(sandbox, copy, agent, kind="chain") == original

    assert len(assert_listed(agent, original, shop)) == 1
    assert_drawn(
        agent, original, shop, ["First answer.", "Second question.", "expr 1000 + 49", "1049", "Third answer."]
    )
    ran_in, request = agent.next_command_folder(original, shop)
    assert ran_in == shop
    assert request.texts(AssistantText) == ["First answer.", "Second answer.", "Third answer."]
    assert SUMMARY not in request.text

    assert hand_off(sandbox, original, other, kind="chain") == copy
    (request,) = other.resume(copy, shop, "Last question.")
    assert sum("Which folder" in text for text in request.texts(UserText)) == 1
    assert SUMMARY in request.text


@pytest.mark.matrix
def test_summaries_images_foreign_calls_and_stand_ins_are_accepted(sandbox, agent):
    """From a recorded Codex thread with an image, an MCP call and a compaction, and a Claude one cut off in a call."""
    shop, recorded = sandbox.workspace("work/shop", git=True), sandbox.root / "recorded"
    agent.start(shop, "An earlier conversation.", ["Noted."])
    restore(recorded, "codex", "claude")
    (thread,) = recorded.glob(".codex/sessions/**/*-7e0a-*.jsonl")
    (interrupted,) = recorded.glob(".claude/projects/*/2222*.jsonl")

    whole = hand_off(sandbox, thread, agent, "--cwd", shop, "--full", kind="new")
    assert_drawn(agent, whole, shop, ["整理价格表", "lookup"])
    (request,) = agent.resume(whole, shop, "Go on.")
    assert any("lookup" in call.name for call in request.items(ToolCall))
    if agent.name == "workbuddy":  # Like its own, an image from before the last two prompts is sent as a path.
        (blob,) = sandbox.home.glob(".workbuddy/blobs/*/*.png")
        assert f"stored at: {blob}" in request.text
    else:
        assert [image.data_url[:21] for image in request.items(Image)] == [f"data:{PIXEL.media_type};base64"]

    for source, text in [(thread, "Another language model"), (interrupted, "顺便加上索引")]:
        copy = hand_off(sandbox, source, agent, "--cwd", shop, "--new", kind="new")
        summaries = [turn["text"] for turn in run(sandbox, "export", copy)["turns"] if turn["kind"] == "compaction"]
        (request,) = agent.resume(copy, shop, "Go on.")
        assert (summaries[0] if summaries else text) in request.text


@pytest.mark.matrix
def test_a_live_counterpart_is_not_appended_to(sandbox, driver, agent):
    other = driver("codex" if agent.name == "claude" else "claude")
    shop = sandbox.workspace("work/shop", git=True)
    original = agent.start(shop, "First question.", ["First answer."])
    with agent.kept_open(original, shop):
        copy = hand_off(sandbox, original, other, kind="new")
        other.resume(copy, shop, "Second question.", ["Second answer."])
        check = run(sandbox, "open", copy, "--to", agent.product_name, "--check", check=False)
        assert (check["writable"], check["blocked"]["code"]) == (False, "agent_running")
        assert run(sandbox, "open", copy, "--to", agent.product_name, check=False)["code"] == "agent_running"
        assert run(sandbox, "rename", shop, shop.with_name("store"), "--yes", check=False)["code"] == "agent_running"
    assert hand_off(sandbox, copy, agent, kind="chain") == original
