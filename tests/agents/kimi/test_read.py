import json
import shutil

import pytest

from sessionferry.model import Image, Material, Usage
from tests.agents.kimi.support import FORK, SHOP, SITE, event, log, message, opened, reply, told, typed, write_lines
from tests.support.cli import result
from tests.support.homes import restore


@pytest.fixture
def recorded(home):
    restore(home, "kimi")


def test_only_what_was_typed_is_the_users(recorded, env):
    assert typed(opened(env, SHOP).history()) == [
        "Refunds are off by a cent. 请检查退款的舍入",
        "Count to twenty thousand.",
        '!echo "a<b"',
        "/skill:tidy the refund module",
        "Now the changelog.",
    ]
    # An answer of one's own, the reason for a refusal, words in the middle of a turn, and a goal.
    words = ["half to even", "keep the build folder", "and hurry", "make the tests pass"]
    assert typed(opened(env, SITE).history())[1:] == words
    material = [turn.material for turn in opened(env, SHOP).history() if turn.material]
    assert material == [Material.SKILL, Material.OUTPUT, Material.SKILL]


def test_every_recorded_prompt_and_reply_is_found_once(recorded, home):
    """By a naive walk over the twins that the reader leaves aside."""
    twins = [json.loads(line) for wire in home.rglob("wire.jsonl") for line in wire.read_bytes().splitlines()]
    prompts = {
        each["input"][0]["text"]
        for each in twins
        if each["type"] == "turn.prompt" and each["origin"] == {"kind": "user"}
    }
    messages = (each["message"]["message"] for each in twins if each["type"] == "agent.message.appended")
    replies = {
        part["text"] for each in messages if each["role"] == "assistant" for part in each["content"] if "text" in part
    }
    assert (len(prompts), len(replies)) == (7, 10)
    for text in prompts | replies:
        matches = result("search", text, "--include-rewound", "--include-subagents")["matches"]
        assert [match["text"] for match in matches].count(text) == 1, text


def test_an_undo_a_compaction_a_fork_and_a_subagent(recorded, env):
    shop, fork = opened(env, SHOP), opened(env, FORK)
    assert told(shop.rewound()) == [("user", "Delete the module."), ("assistant", "Taken back reply.")]
    assert [kind for kind, _ in told(shop.context())] == ["user", "user", "user", "compaction", "user", "assistant"]
    assert {turn.id for turn in shop.history()} < {turn.id for turn in fork.history()}
    assert (fork.info.copied_from[:17], shop.info.model, shop.info.title) == (SHOP, "mock-model", None)
    (child,) = {turn.subagent_id for turn in shop.history()} - {None}
    assert told(opened(env, f"kimi:{child}").history())[0] == ("delegation", "How many tests are there?")


def test_usage_is_that_of_the_usage_records(recorded, home):
    wires = home.glob(".kimi-code/sessions/*/session_857a*/agents/*/wire.jsonl")
    records = sum(wire.read_bytes().count(b'{"type":"usage.record"') for wire in wires)
    total = result("usage", "--session-id", SHOP)["total"]
    assert (total["replies"], total["inputTokens"]) == (records, records * 100)


def test_spilled_output_is_searched_and_only_changes_that_worked_are_blamed(recorded):
    assert result("search", "12345", "--role", "tool")["total"] == 1
    changes = result("blame", "/home/dev/work/shop/refund.py")["changes"]
    assert [each["action"] for each in changes] == ["edit", "write"]


@pytest.mark.parametrize(
    "origin",
    [
        {"kind": "injection", "variant": "init"},
        {"kind": "system_trigger", "name": "goal_continuation"},
        {"kind": "system_trigger", "name": "stop_hook"},
        {"kind": "skill_activation", "trigger": "model-tool", "skillName": "tidy"},
        *({"kind": kind} for kind in ("task", "cron_job", "cron_missed", "hook_result", "retry", "yet unknown")),
    ],
    ids=str,
)
def test_what_the_agent_puts_in_the_users_seat(home, env, origin):
    assert [turn.kind for turn in log(home, env, message("Go on.", **origin)).history()] == ["injected"]


def test_typed_text_beside_skills_commands_and_pictures(home, env):
    write_lines(home / ".kimi-code/sessions/wd_x/session_made/agents/main/blobs/ab12", [1])
    picture = {"type": "image_url", "imageUrl": {"url": "blobref:image/png;ab12"}}
    caption = "<system>Image compressed to fit model limits: 9x9.</system>"
    turns = list(
        log(
            home,
            env,
            message("The skill.", "Use it here.", kind="user", skillActivations=[{"skillName": "tidy"}]),
            message(
                "The body.",
                kind="plugin_command",
                trigger="user-slash",
                pluginId="p",
                commandName="go",
                commandArgs="far",
            ),
            message(caption, '<image path="/a.png">', picture, "</image>", "What is this?"),
            message("<system>The user has imported context from a file.</system>", "<imported_context>Old."),
            message("<system-reminder> is a tag that I typed."),
            message("Blocked.", role="assistant", kind="hook_result"),
        ).history()
    )
    prompts = [turn for turn in turns if turn.kind != "injected"]
    assert [(turn.text, turn.skill) for turn in prompts] == [
        ("Use it here.", "tidy"),
        ("/p:go far", "go"),
        ("What is this?", None),
        ("<system-reminder> is a tag that I typed.", None),
    ]
    assert prompts[2].images == (Image("image/png", "MQo="),)


def test_a_picked_answer_is_not_typed_and_feedback_on_a_plan_is(home, env):
    questions = [{"options": [{"label": "Up"}, {"label": "Down"}]}]
    conversation = log(
        home,
        env,
        event("tool.call", toolCallId="a", name="AskUserQuestion", args={"questions": questions}),
        event("tool.result", toolCallId="a", result={"output": '{"answers":{"One?":"Up","Many?":"Up, Down"}}'}),
        event("tool.result", toolCallId="b", result={"output": "User rejected the plan. Feedback:\n\nSmaller steps."}),
    )
    assert typed(conversation.history()) == ["Smaller steps."]


def test_an_undo_takes_steered_words_along_and_stops_at_a_summary(home, env):
    summary = {"type": "context.apply_compaction", "summary": "So far.", "keptUserMessageCount": 1}
    undo = {"type": "context.undo", "count": 1}
    steered = message("Hurry.", kind="user", inTurn=True)
    conversation = log(home, env, message("One."), summary, message("Two."), steered, *reply("Yes."), undo, undo)
    assert told(conversation.history()) == [("user", "One."), ("compaction", "So far.")]
    assert typed(conversation.rewound()) == ["Two.", "Hurry."]


def test_an_early_compaction_keeps_a_tail_and_a_clearing_nothing(home, env):
    records = [message("One."), *reply("A."), message("Two."), *reply("B.")]
    records.append({"type": "context.apply_compaction", "summary": "So far.", "compactedCount": 2})
    assert [text for _, text in told(log(home, env, *records).context())] == ["So far.", "Two.", "B."]
    cleared = log(home, env, *records, {"type": "context.clear"}, message("Three."))
    assert (typed(cleared.context()), typed(cleared.history())) == (["Three."], ["One.", "Two.", "Three."])


def test_usage_that_follows_its_step_and_a_reply_that_said_nothing(home, env):
    used = {"type": "usage.record", "model": "k2", "usage": {"inputOther": 5, "output": 2, "inputCacheRead": 70}}
    turns = log(home, env, message("One."), *reply("A."), used, *reply(" "), used).history()
    assert [(turn.text, turn.model, turn.usage) for turn in turns][1:] == [
        (text, "k2", Usage(5, 2, 70)) for text in ("A.", "")
    ]


def test_an_early_version_has_the_workspace_in_its_list_only(home, env):
    write_lines(home / ".kimi-code/session_index.jsonl", [{"sessionId": "session_made", "workDir": "/work/old"}])
    assert log(home, env, message("One."), state={"title": "Old"}).info.workspace == "/work/old"


def test_a_log_outside_the_store(recorded, home):
    (wire,) = home.glob(".kimi-code/sessions/*/session_2c0f*/agents/main/wire.jsonl")
    assert result("show", shutil.copy(wire, home / "saved.jsonl"))["turns"] == result("show", SITE)["turns"]
