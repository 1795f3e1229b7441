"""A search from inside an agent is not answered with its own question."""

import pytest
from msgspec.structs import replace

from sessionferry.agents import AGENTS
from tests.mcp_server.test_tools import call
from tests.support.cli import result
from tests.support.drafts import Composer
from tests.support.world import WRITERS

EVIDENCE = ("analyze", "--include-turns", "--extract-only", "--turn-query", "kestrel")


@pytest.fixture(params=WRITERS)
def inside(request, world, env, monkeypatch):
    """The environment of an agent that has spoken of a kestrel before, and has just been asked about one."""
    agent = AGENTS[request.param]
    variables = agent.conversation_variables or ("ITS_CONVERSATION",)
    monkeypatch.setitem(AGENTS, agent.name, replace(agent, conversation_variables=variables))
    say = Composer(origin=None, start_ms=env.now_ms() - 120_000)
    messages = [say.prompt("An old kestrel."), say.reply("Yes."), say.prompt("Which kestrel?"), say.reply("A kestrel?")]
    id = world.start(agent.name, messages).partition(":")[2]
    return replace(env, variables={variables[0]: id})


def texts(matches):
    return [each["text"] for each in matches]


def test_only_the_current_exchange_is_left_out(inside, env):
    assert texts(result("search", "kestrel", env=inside)["matches"]) == ["An old kestrel."]
    assert texts(result(*EVIDENCE, env=inside)["evidence"]["matches"]) == ["An old kestrel."]
    assert texts(call(inside, "search", terms=["kestrel"])["matches"]) == ["An old kestrel."]
    assert texts(call(inside, "evidence", terms=["kestrel"])["matches"]) == ["An old kestrel."]
    assert result("search", "kestrel", env=env)["total"] == 3


def test_it_is_said_and_can_be_asked_for(inside):
    assert "2 turns of the exchange" in result("search", "kestrel", env=inside)["hints"][0]
    assert result("search", "kestrel", "--session-id", *inside.variables.values(), env=inside)["total"] == 3


def test_a_server_does_not_go_by_a_conversation_that_the_agent_has_left(inside, world):
    later = Composer(origin=None, start_ms=inside.now_ms() - 30_000).prompt("Something else.")
    world.start(result("search", "kestrel")["matches"][0]["provider"], [later])
    assert call(inside, "search", terms=["kestrel"])["total"] == 3


@pytest.mark.parametrize("tool", ["search", "evidence"])
def test_a_server_that_is_told_nothing_puts_what_was_just_said_last(world, env, tool):
    world.start("codex", [world.composer().prompt("An old kestrel.")])
    world.start("claude", [Composer(origin=None, start_ms=env.now_ms() - 60_000).prompt("Which kestrel?")])
    assert texts(call(env, tool, terms=["kestrel"])["matches"]) == ["An old kestrel.", "Which kestrel?"]


@pytest.mark.parametrize(
    "agent", [each for each in AGENTS.values() if each.presence_variable], ids=lambda each: each.name
)
def test_an_agent_that_gives_no_id_is_in_the_conversation_that_it_has_just_written(world, env, agent):
    later = replace(env, now_ms=lambda: env.now_ms() + 3_600_000)
    for text, age_ms in ("An old kestrel.", 60_000), ("Which kestrel?", 0):
        world.start(agent.name, [Composer(origin=None, start_ms=env.now_ms() - age_ms).prompt(text)])
    now, idle = (replace(each, variables={agent.presence_variable: "1"}) for each in (env, later))
    assert texts(result("search", "kestrel", env=now)["matches"]) == ["An old kestrel."]
    assert result("search", "kestrel", env=idle)["total"] == 2
