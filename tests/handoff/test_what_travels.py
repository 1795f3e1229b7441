import json

import pytest

from sessionferry.agents import AGENTS
from sessionferry.find.lookup import locate
from sessionferry.model import Shell, ToolCall
from tests.handoff.copies import losses
from tests.support.cli import result, sessions
from tests.support.drafts import PIXEL
from tests.support.homes import restore
from tests.support.world import WRITERS, story_of

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def hand_off(world, reference, agent, *options):
    """The result and the copy's turns, after seeing that the check says the same."""
    arguments = ("open", reference, "--to", agent, "--cwd", world.shop, "--new", *options)
    check, done = result(*arguments, "--check"), result(*arguments)
    assert [check[key] for key in ("plan", "losses", "estimatedTokens")] == [
        done[key] for key in ("plan", "losses", "estimatedTokens")
    ]
    return done, world.turns(done["sessionId"])


@pytest.mark.slow
@pytest.mark.parametrize("target", WRITERS)
def test_every_recorded_conversation_of_every_agent_travels(world, env, target):
    restore(world.home, "cursor")
    for session in result("list", "--limit", "0", "--include-automation")["sessions"]:
        reference = f"{session['provider']}:{session['sessionId']}"
        _, turns = hand_off(world, reference, target, "--full")
        spoken = ("user", "delegation", "assistant")
        history = AGENTS[session["provider"]].reader().open(locate(env, reference)).history()
        local = {turn.id for turn in history if turn.is_local}
        sent = (turn for turn in world.turns(reference) if turn["turnId"] not in local)
        said = [(turn["kind"], turn["text"]) for turn in sent if turn["kind"] in spoken]
        assert [(turn["kind"], turn["text"]) for turn in turns if turn["kind"] in spoken] == said, reference


def test_title_folder_and_times_travel(world):
    a = world.start("claude", title="退款 rounding")
    copy = world.session(world.hand_off(a, "opencode"))
    for key in ("title", "workspaceKey", "createdAtMs", "updatedAtMs"):
        assert copy[key] == world.session(a)[key]
    assert (copy["copiedFrom"], copy["workspacePath"]) == (a, world.shop.as_posix())


def test_parallel_calls_travel_and_reasoning_and_injected_context_stay(world):
    done, turns = hand_off(world, "claude:1111", "opencode")
    assert losses(done) == {"reasoning": 1, "injected_context": 9}
    assert [turn["tool"]["name"] for turn in turns if "tool" in turn] == ["bash", "read", "edit", "write", "bash"]
    assert [turn["failed"] for turn in turns if "failed" in turn] == [True]


def test_a_mid_turn_prompt_travels_and_a_dead_branch_does_not(world):
    _, turns = hand_off(world, "claude:2222", "codex")
    text = json.dumps(turns, ensure_ascii=False)
    assert [turn["text"] for turn in turns].count("顺便加上索引") == 1
    assert "MongoDB" not in text
    at = [turn["text"] for turn in turns].index("!echo 你好")
    assert (turns[at + 1]["tool"]["summary"], turns[at + 2]["text"]) == ("echo 你好", "你好")


def test_the_context_starts_at_the_last_compaction_unless_full(world):
    done, turns = hand_off(world, "claude:3333", "codex")
    assert [turn["kind"] for turn in turns] == ["compaction", "assistant", "user", "assistant"]
    assert turns[1]["text"] == "Noted: store credit."
    assert (losses(done)["compacted"], losses(done)["agent_command"]) == (3, 1)
    done, turns = hand_off(world, "claude:3333", "codex", "--full")
    assert turns[0]["text"] == "Refunds should be allowed for 14 days."
    assert losses(done)["summary"] == 1


@pytest.mark.parametrize("target", WRITERS)
def test_images_and_foreign_calls_travel(world, target):
    say = world.composer()
    call = ToolCall("lookup", {"ticket": "SHOP-42", "nested": {"a": [1, 2]}})
    a = world.start("opencode", [say.prompt("Look.", images=(PIXEL,)), say.reply(None, (call, "waiting"))])
    _, (prompt, called, answered) = hand_off(world, a, target)
    assert prompt["images"] == [{"mediaType": "image/png", "data": PIXEL.base64}]
    assert "lookup" in called["tool"]["name"]
    assert (called["tool"]["input"], answered["text"]) == (call.input, "waiting")


def test_calls_without_results_get_marked_stand_ins(world):
    restore(world.home, "cursor")
    done, turns = hand_off(world, "cursor:c0000007", "claude")
    stand_ins = [turn["text"] for turn in turns if turn["kind"] == "toolResult"]
    assert len(stand_ins) == losses(done)["missing_result"] > 0
    assert all("no result was recorded" in text for text in stand_ins)
    assert result("search", "no result was recorded", "--role", "all")["total"] == 0


def test_a_call_that_a_live_source_is_still_in_waits_for_the_next_hand_off(world, monkeypatch):
    a = world.start("claude", [*world.exchange(1), *world.exchange(2)])
    whole = world.path(a).read_bytes()
    world.path(a).write_bytes(b"".join(whole[: whole.index(b"out 2")].splitlines(keepends=True)[:-1]))
    with monkeypatch.context() as patch:
        patch.setattr("sessionferry.operations.handoff.payload._is_live", lambda *_: True)
        done = result("open", a, "--to", "codex")
    assert losses(done) == {"unfinished_call": 1}
    world.path(a).write_bytes(whole)
    assert world.story(world.hand_off(a, "codex", kind="chain")) == story_of(1, 2)


def long_conversation(world, exchanges, output="line of output\n" * 300):
    say = world.composer()
    return world.start("claude", [
        message
        for n in range(exchanges)
        for message in (say.prompt(f"ask {n}"), say.reply(None, (Shell(f"run {n}"), output)), say.reply(f"say {n}"))
    ])  # fmt: skip


def test_the_oldest_output_is_shortened_first(world):
    done, turns = hand_off(world, long_conversation(world, 10), "opencode", "--max-tokens", "6000")
    assert losses(done) == {"output_shortened": 7}
    assert ["left out" in turn["text"] for turn in turns if turn["kind"] == "toolResult"] == [True] * 7 + [False] * 3
    assert done["estimatedTokens"] <= 6000


def test_then_the_oldest_turns_go_and_the_model_is_told_how_to_get_them(world):
    a = long_conversation(world, 100)
    done, turns = hand_off(world, a, "opencode", "--max-tokens", "6000")
    assert done["estimatedTokens"] <= 6000
    assert len(turns) + losses(done)["turn_omitted"] == 400
    assert [turns[0]["text"], turns[-1]["text"]] == ["ask 0", "say 99"]
    assert "left out" not in turns[-2]["text"]
    assert f"`sessions show {a} --max-bytes 2000`" in sessions("show", done["sessionId"], "--raw").out


def test_one_huge_prompt_is_cut_to_fit(world):
    say = world.composer()
    a = world.start("claude", [say.prompt("请看日志 " * 20_000), say.reply("Seen.")])
    done, turns = hand_off(world, a, "opencode", "--max-tokens", "2000")
    assert (losses(done), turns[1]["text"]) == ({"text_shortened": 1}, "Seen.")
    assert 500 < done["estimatedTokens"] <= 2000


def test_the_budget_comes_from_the_models_configuration_and_counts_what_the_target_holds(world):
    limit = {"limit": {"context": 32_000, "output": 4000}}
    config = {
        "model": "vllm/small",
        "provider": {"vllm": {"options": {"baseURL": "http://10.0.0.2"}, "models": {"small": limit}}},
    }
    world.write(".config/opencode/opencode.json", json.dumps(config))
    a = long_conversation(world, 100)
    done = result("open", a, "--to", "opencode")
    assert 8000 < done["estimatedTokens"] < 28_000
    assert (done["model"], done["resumeCommand"].split()[-2:]) == ("vllm/small", ["-m", "vllm/small"])
    say = world.composer()
    world.work(a, [say.prompt("More."), say.reply(None, (Shell("big"), "word " * 9000)), say.reply("Done.")])
    more = result("open", a, "--to", "opencode", "--max-tokens", done["estimatedTokens"] + 1000)
    assert (more["plan"]["kind"], losses(more)) == ("chain", {"output_shortened": 1})


def test_workbuddys_limit_on_records_is_budgeted_too(world):
    done, turns = hand_off(world, long_conversation(world, 300, "ok"), "workbuddy")
    assert 850 < len(turns) <= 900
    assert losses(done) == {"turn_omitted": 1200 - len(turns)}
