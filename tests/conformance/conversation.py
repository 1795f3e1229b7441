"""One rich conversation for a real agent to hold, and the four things that must be true of it afterwards."""

import json

import pytest

from tests.conformance.harness import (
    DRIVERS,
    AssistantText,
    EditFile,
    ReadFile,
    Say,
    Shell,
    Think,
    ToolCall,
    ToolResult,
    UserText,
    WriteFile,
)

PROMPT = "Refunds are off by a cent. 请检查退款的舍入"
PLAN = "I will look before I change anything."
ANSWER = "Rounding is fixed and noted."
THOUGHT = "Truncation is the likely cause."
# The commands do not contain their own output, so finding an output shows that a result travelled.
COMMANDS = {"expr 1000 + 49": "1049", "printf 'ref%s\\n' unded": "refunded", "ls no-such-receipt": "No such file"}

QUICK_AGENTS = ("claude", "codex")
each_agent_slow_ones_in_the_matrix = pytest.mark.parametrize(
    "agent",
    [pytest.param(name, marks=() if name in QUICK_AGENTS else pytest.mark.matrix) for name in DRIVERS],
    indirect=True,
)


def hold(agent, folder):
    """Parallel calls, a failure, a read, an edit, a write and some reasoning. Returns the conversation's id."""
    module = folder / "refund.py"
    module.write_text("def cents(amount):\n    return int(amount * 100)\n")
    first, second, failing = COMMANDS
    replies = [
        [Think(THOUGHT), Say(PLAN), Shell(first), Shell(second)],
        Shell(failing),
        ReadFile(module),
        EditFile(module, "    return int(amount * 100)", "    return round(amount * 100)"),
        WriteFile(folder / "CHANGES.md", "Refunds are rounded.\n"),
        ANSWER,
    ]
    return agent.start(folder, PROMPT, replies)


def run(sandbox, *arguments, **settings):
    return json.loads(sandbox.run_sessions(*map(str, arguments), "--json", **settings).stdout)


def assert_listed(agent, session_id, folder):
    entries = agent.listed(folder)
    if all(entry.id for entry in entries):
        assert session_id in [entry.id for entry in entries]
    else:  # Claude Code shows the title, or without one the last prompt.
        found = run(agent.sandbox, "export", session_id)
        prompts = [turn["text"] for turn in found["turns"] if turn["kind"] == "user"]
        title = found["session"].get("title") or prompts[-1]
        assert any(title[:20] in entry.title for entry in entries), entries
    return entries


def assert_drawn(agent, session_id, folder, texts):
    if agent.can_draw:
        screen = agent.drawn(session_id, folder, until=texts[-1])
        assert [text for text in texts if text not in screen] == [], screen


def assert_draws_it(agent, session_id, folder, last=ANSWER):
    first = next(iter(COMMANDS))
    assert_drawn(agent, session_id, folder, ["请检查退款的舍入", PLAN, first, "1049", "refunded", "refund.py", last])


def assert_sends_it(request):
    """Each turn once and in order, with every result answering its own call."""
    assert sum(PROMPT in text for text in request.texts(UserText)) == 1
    assert request.history.count(AssistantText(PLAN)) == request.history.count(AssistantText(ANSWER)) == 1
    calls = request.items(ToolCall)
    assert len(calls) == len(request.items(ToolResult)) == 6, calls
    for call, (command, output) in zip(calls, COMMANDS.items(), strict=False):
        assert command in call.input.values()
        assert output in request.result_of(call).text
    assert "int(amount * 100)" in request.result_of(calls[3]).text
    assert "round(amount * 100)" in str(calls[4].input)
    assert "Refunds are rounded." in str(calls[5].input)


def assert_resumes_it(agent, session_id, folder):
    ran_in, request = agent.next_command_folder(session_id, folder)
    assert ran_in == folder
    assert request.history.count(AssistantText(ANSWER)) == 1
    return request
