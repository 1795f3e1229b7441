"""Reading Copilot's events: those that 1.0.102 wrote, and the forms that only other versions or a person bring."""

import json

import pytest

from sessionferry.agents import AGENTS
from sessionferry.find.lookup import locate
from sessionferry.model import Delete, Edit, Kind, Material, Read, Todo, Usage
from tests.support.cli import result
from tests.support.homes import restore

ORIGINAL, FORK = "14e7be12-e6d3-40a2-86e0-32372d80e565", "a1c08466-a7ea-4adc-93c3-dfa7239938c7"


def opened(env, session_id):
    return AGENTS["copilot"].reader().open(locate(env, f"copilot:{session_id}"))


def texts(turns, *kinds):
    return [turn.text for turn in turns if not kinds or turn.kind in kinds]


def prompt(content, **more):
    return "user.message", {"content": content, **more}


def reply(content="", *calls, **more):
    requests = [{"toolCallId": "c", "name": name, "arguments": given} for name, given in calls]
    return "assistant.message", {"content": content, "toolRequests": requests, **more}


def answer(content, **more):
    return "tool.execution_complete", {"toolCallId": "c", "success": True, "result": {"content": content}, **more}


@pytest.fixture
def recorded(home, env):
    restore(home, "copilot")
    return opened(env, ORIGINAL)


@pytest.fixture
def made(home, env):
    def make(*events):
        """As one file, which is how early versions kept it."""
        events = [("session.start", {"sessionId": "made", "context": {"cwd": "/w"}}), *events]
        lines = (json.dumps({"type": kind, "data": data, "id": f"e{at}"}) for at, (kind, data) in enumerate(events))
        path = home / ".copilot/session-state/made.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes("\n".join([*lines, ""]).encode())
        return opened(env, "made")

    return make


def test_only_typed_words_are_the_persons(recorded):
    prompts = [turn for turn in recorded.history() if turn.kind is Kind.USER]
    assert texts(prompts[1:]) == [
        "Ask a helper and load the skill.",
        "What is in this picture?",
        "Use the rate in @notes.txt please",
        "/rounding the totals",
        "Review: only refunds",
        "A right turn.",
    ]
    assert (prompts[2].images[0].base64[:5], prompts[4].skill) == ("iVBOR", "rounding")
    material = [(turn.material, turn.text) for turn in recorded.history() if turn.material]
    assert [kind for kind, _ in material] == [Material.SKILL, Material.SKILL, Material.COMMAND]
    assert not any("current_datetime" in text or "todo_status" in text for _, text in material)


def test_a_subagents_turns_are_found_and_never_sent(recorded):
    inner = [(turn.kind, turn.text) for turn in recorded.history() if turn.is_local]
    assert (inner[0], inner[-1]) == ((Kind.DELEGATION, "Count the refunds."), (Kind.ASSISTANT, "There are seven."))
    assert not any("echo seven" in turn.body for turn in recorded.context())


def test_facts_forks_todos_failures_and_usage(recorded, env):
    info, fork = recorded.info, opened(env, FORK).info
    assert (info.title, info.branch, info.model) == ('Refund: "rounding" 舍入', "master", "mock-model")
    assert (fork.copied_from, fork.workspace) == (f"copilot:{ORIGINAL}", "/home/dev/work/shop/sub")
    assert recorded.todos() == [Todo("Add a test"), Todo("Round refunds", "completed")]
    assert [turn.text[:4] for turn in recorded.history() if turn.failed] == ["ls: ", "Path"]
    assert result("search", "off by a cent")["total"] == 1
    # 19 requests in the original, 2 more in its fork, and in the third conversation 4 and a summary.
    assert result("usage")["total"]["inputTokens"] == 100 * 26


def test_the_context_is_the_prompts_the_summary_and_what_was_said_meanwhile(made):
    conversation = made(
        prompt("forgotten"),
        ("session.context_cleared", {}),
        prompt("one"),
        reply("first"),
        ("session.compaction_start", {}),
        reply("meanwhile"),
        ("session.compaction_complete", {"success": True, "summaryContent": "so far"}),
        ("session.compaction_start", {}),
        ("session.compaction_complete", {"success": False}),
        prompt("two"),
    )
    assert texts(conversation.context()) == ["one", "so far", "meanwhile", "two"]


@pytest.mark.parametrize(
    ("events", "typed"),
    [
        ([prompt("x", source=source) for source in ("system", "skill-pdf", "agent-7", "schedule-1")], []),
        ([prompt("Keep going.", isAutopilotContinuation=True), prompt("", transformedContent="Not done.")], []),
        ([prompt('<skill-context name="pdf">x</skill-context>')], []),
        (
            [prompt("[[PLAN]] a ledger"), prompt("What is <system_reminder>?")],
            ["a ledger", "What is <system_reminder>?"],
        ),
        ([("tool.user_requested", {"toolCallId": "c", "arguments": {"command": "ls"}})], ["!ls"]),
        ([reply("", ("ask_user", {"choices": ["Red"]})), answer("User responded: teal")], ["teal"]),
        ([reply("", ("ask_user", {"choices": ["Red"]})), answer("User selected: Red")], []),
        ([reply("", ("ask_user", {"enum": ["Red"]})), answer("User responded: Red")], []),
        ([reply("", ("ask_user", {})), answer("User responded: The user is not available to respond now.")], []),
        ([reply("", ("bash", {"command": "cat log"})), answer("User responded: teal")], []),
        ([reply("", ("exit_plan_mode", {})), answer("Plan not approved. User feedback:\n\nShorter.")], ["Shorter."]),
        ([answer("The user rejected this tool call. User feedback: not there", success=False)], ["not there"]),
    ],
)
def test_who_said_it(made, events, typed):
    history = list(made(*events).history())
    assert texts(history, Kind.USER) == typed
    assert not any(words in result for words in typed for result in texts(history, Kind.TOOL_RESULT))


def test_file_tools_of_every_model_and_version(made):
    calls = [
        ("view", {"path": "a", "view_range": [3, 7]}),
        ("str_replace_editor", {"command": "str_replace", "path": "b", "old_str": "x", "new_str": "y"}),
        ("apply_patch", "*** Begin Patch\n*** Delete File: c\n*** End Patch"),
    ]
    actions = [turn.call.actions for turn in made(reply("", *calls)).history()]
    assert actions == [(Read("a", 3, 5),), (Edit("b", "x", "y"),), (Delete("c"),)]


@pytest.mark.parametrize("second_total", [1, 2], ids=["since the resume", "since the start"])
def test_early_versions_give_their_input_only_as_they_exit(made, second_total):
    def run(total):
        usage = {"inputTokens": 100 * total, "outputTokens": 5 * total, "cacheReadTokens": 60 * total}
        shutdown = {"modelMetrics": {"m": {"requests": {"count": total}, "usage": usage}}}
        return reply("", ("view", {}), outputTokens=5), answer("", model="m"), ("session.shutdown", shutdown)

    spent = [(turn.model, turn.usage) for turn in made(*run(1), *run(second_total)).history() if turn.usage]
    assert spent == [("m", Usage(0, 5)), ("m", Usage(40, 0, 60))] * 2


def test_autopilots_last_word_is_a_reply(made):
    assert texts(made(("session.task_complete", {"summary": "Fixed."})).history(), Kind.ASSISTANT) == ["Fixed."]
