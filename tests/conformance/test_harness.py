"""Each driver against conversations that its own agent wrote, so that a failure elsewhere points at the product."""

import psutil
import pytest

from tests.conformance.harness import (
    FOLDER_PROMPT,
    SUMMARY,
    TITLE,
    AssistantText,
    Call,
    EditFile,
    ReadFile,
    Shell,
    Think,
    ToolCall,
    UserText,
    WriteFile,
)
from tests.conformance.harness.process import is_running

pytestmark = pytest.mark.matrix

PROMPT = "What is the total?"
ANSWER = "The total is 42."


def test_a_native_conversation_is_listed_drawn_and_resumed_in_its_folder(sandbox, agent):
    shop = sandbox.workspace("work/商店 app", git=True)
    notes = shop / "notes.txt"
    replies = [
        [Think("Add it up."), "Let me look.", Shell("echo sum-$((6*7))"), WriteFile(notes, "old line\n")],
        ReadFile(notes),
        EditFile(notes, "old line", "new line"),
        ANSWER,
    ]

    session_id = agent.start(shop, PROMPT, replies)
    assert notes.read_text() == "new line\n"

    (entry,) = agent.listed(shop)
    assert entry.id in (session_id, None)
    assert entry.title in (PROMPT, TITLE) or (agent.name, entry.title) == ("kimi", "")  # It titles no headless run.
    assert agent.listed(sandbox.workspace("work/other", git=True)) == []

    if agent.can_draw:
        screen = agent.drawn(session_id, shop, until=ANSWER)
        for text in (PROMPT, "Let me look.", "echo sum-$((6*7))", "sum-42", "notes.txt"):
            assert text in screen

    folder, request = agent.next_command_folder(session_id, shop)
    assert folder == shop
    assert UserText(PROMPT) in request.history
    said = [item for item in request.history if not getattr(item, "text", "").startswith("<system-reminder>")]
    assert said[-2:] == [AssistantText(ANSWER), UserText(FOLDER_PROMPT)]
    shell, *file_calls = request.items(ToolCall)
    assert shell.name in request.tools
    assert "sum-42" in request.result_of(shell).text
    assert len(file_calls) == 3


def test_a_native_conversation_is_forked_compacted_and_kept_open(sandbox, agent):
    shop = sandbox.workspace("work/shop")
    session_id = agent.start(shop, PROMPT, [Shell("echo sum-$((6*7))"), ANSWER])

    agent.fork(session_id, shop, "Only in the fork.")
    assert AssistantText(ANSWER) in sandbox.model.requests[0].history

    agent.resume(session_id, shop, "One more turn.")
    agent.compact(session_id, shop)
    (request,) = agent.resume(session_id, shop, "And now?")
    assert SUMMARY in request.text
    assert "Only in the fork." not in request.text

    with agent.kept_open(session_id, shop):
        processes = psutil.Process().children(recursive=True)
        assert processes
    assert not [process for process in processes if is_running(process)]


def test_agents_share_one_home(sandbox, claude, codex, opencode1, opencode2):
    shop = sandbox.workspace("work/shop", git=True)
    for agent in (claude, codex, opencode1, opencode2):
        agent.start(shop, PROMPT)

    # OpenCode 2.x takes over the conversations of 1.x when it first opens the database.
    assert [len(agent.listed(shop)) for agent in (claude, codex, opencode1, opencode2)] == [1, 1, 1, 2]
    assert "2.2.5" in sandbox.run(["opencode", "--version"], shop).stdout


@pytest.mark.parametrize(
    ("name", "chosen", "sent"),
    [
        ("claude", "claude-other", "claude-other"),
        ("codex", "other-model", "other-model"),
        ("opencode1", "mock/other-model", "other-model"),
        ("opencode2", "mock/other-model", "other-model"),
        ("workbuddy", "other-model", "other-model"),
    ],
)
def test_resuming_with_another_model(sandbox, driver, name, chosen, sent):
    agent, shop = driver(name), sandbox.workspace("work/shop")
    (request,) = agent.resume(agent.start(shop, PROMPT), shop, "Again.", model=chosen)
    assert request.model == sent


def test_a_refused_request_fails_the_operation(sandbox, codex):
    shop = sandbox.workspace("work/shop")
    with pytest.raises(AssertionError, match="illegal tool name"):
        codex.start(shop, PROMPT, [Call("no such tool", {})])
