"""What the real target sends to its model of a working conversation."""

import json
from types import SimpleNamespace

import pytest

from sessionferry.agents import AGENTS
from tests.agents.claude.transcripts import Script
from tests.conformance.conversation import run
from tests.conformance.harness import DRIVERS, Call, Image, Shell, ToolCall, ToolResult
from tests.conformance.harness.model.request import Purpose
from tests.handoff.test_material import claude_conversation
from tests.handoff.test_note import with_tasks
from tests.support.pictures import picture, size_of

TARGETS = [pytest.param(name, marks=() if name == "codex" else pytest.mark.matrix) for name in DRIVERS]


@pytest.fixture
def place(sandbox):
    return SimpleNamespace(home=sandbox.home, shop=sandbox.workspace("work/shop", git=True))


def copy_in(sandbox, target, source, *options):
    return run(sandbox, "open", source, "--to", target.product_name, "--new", *options)["sessionId"]


@pytest.mark.parametrize("target", TARGETS)
def test_material_and_the_note_are_sent_and_not_drawn(sandbox, driver, place, target):
    target = driver(target)
    target.start(place.shop, "An earlier conversation.", ["Noted."])
    source, words = claude_conversation(place)
    copy = copy_in(sandbox, target, source)
    if target.can_draw and target.product_name in ("claude", "codex", "opencode"):
        screen = target.drawn(copy, place.shop, "A clause.")
        assert [text for text in (*words, "taking over") if text in screen] == []
    (request,) = target.resume(copy, place.shop, "Go on.")
    assert [request.text.count(text) for text in (*words, "taking over")] == [1] * (len(words) + 1)
    assert "AGENT'S OWN" not in request.text


@pytest.mark.matrix
def test_open_todos_are_the_targets_own(sandbox, agent, place):
    agent.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    agent.start(place.shop, "An earlier conversation.", ["Noted."])
    copy = copy_in(sandbox, agent, with_tasks(place))
    keeps_files = agent.name in ("claude", "workbuddy")
    requests = agent.resume(copy, place.shop, "Go on.", [Call("TaskList", {})] * keeps_files)
    assert "Build (in progress); Test" in requests[0].text
    if keeps_files:
        assert all(part in requests[-1].texts(ToolResult)[-1] for part in ("#2", "Build", "in_progress", "Test"))
    elif agent.name in ("codex", "opencode1"):
        assert requests[0].items(ToolCall)[-1].name in ("update_plan", "todowrite")


@pytest.mark.matrix
def test_an_agent_names_its_conversation(sandbox, agent, place):
    own = agent.start(place.shop, "Mine.", [Shell("env > seen"), "Noted."])
    variables = dict(line.partition("=")[::2] for line in (place.shop / "seen").read_text().splitlines())
    declared = AGENTS[agent.product_name].conversation_variables
    if agent.name == "opencode1" or not declared:
        assert own not in variables.values()
    else:
        assert own in {variables.get(name) for name in declared}


def test_claude_code_sends_many_large_images(sandbox, claude, place):
    script, large = Script(place.shop), picture(2048, 1100)
    for _ in range(25):
        script.user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": large.base64}}])
        script.reply("Seen.")
    script.save(place.home)
    (request,) = claude.resume(copy_in(sandbox, claude, "claude:talk"), place.shop, "Go on.")
    assert [size_of(image.data_url.partition(",")[2])[0] for image in request.items(Image)] == [2000] * 25


@pytest.mark.parametrize("window", [pytest.param(32_000, marks=pytest.mark.matrix), 64_000])
def test_claude_code_takes_a_copy_that_was_fitted_to_its_window(sandbox, claude, place, window):
    settings = {"model": "qwen3-coder", "env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(window)}}
    sandbox.write_once(".claude/settings.json", json.dumps(settings))
    script, sandbox.model.window = Script(place.shop), window
    for number in range(40):
        script.user(f"Part {number}.")
        script.reply("word " * 2000)
    script.save(place.home)
    (request,) = claude.resume(copy_in(sandbox, claude, "claude:talk"), place.shop, "Go on.")
    compactions = [each for purpose, each in sandbox.model.side_requests if purpose is Purpose.COMPACTION]
    # Its own prompt and its reserve leave nothing of 32,000, so there it compacts first. That request must fit too.
    assert bool(compactions) == (window == 32_000)
    assert all(f"Part {number}." in [*compactions, request][0].text for number in range(40))
