"""After a restore the real agent lists the conversation, sends its whole history, and runs in the right folder."""

import shutil
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from tests.conformance.conversation import (
    ANSWER,
    assert_drawn,
    assert_listed,
    assert_resumes_it,
    assert_sends_it,
    each_agent_slow_ones_in_the_matrix,
    hold,
    run,
)
from tests.conformance.harness import DRIVERS, FOLDER_PROMPT, AssistantText
from tests.conformance.harness.sandbox import Sandbox


@pytest.fixture
def elsewhere(tmp_path_factory, model):
    """Another machine: a home of another name."""
    return Sandbox(tmp_path_factory.mktemp("t"), model)


def remove_store(agent):
    """All of it, and then its settings are made anew, as after installing it again."""
    env = Environment(home=agent.sandbox.home, variables=agent.sandbox.env)
    for root in map(Path, AGENTS[agent.product_name].store.roots(env)):
        shutil.rmtree(root if root.is_dir() else root.parent)
    agent.configure()


@each_agent_slow_ones_in_the_matrix
def test_it_outlives_its_store(sandbox, agent):
    folder = sandbox.workspace("work/shop", git=True)
    session_id = hold(agent, folder)
    assert run(sandbox, "backup")["added"] == 1

    remove_store(agent)
    (match,) = run(sandbox, "search", "off by a cent")["matches"]
    assert match["sessionId"] == session_id

    assert run(sandbox, "restore")["restored"] == 1
    assert_listed(agent, session_id, folder)
    assert_sends_it(assert_resumes_it(agent, session_id, folder))


@pytest.mark.matrix
def test_in_another_home_and_there_and_back_with_work_on_each_side(sandbox, elsewhere, agent, tmp_path):
    stick, theirs = tmp_path / "stick", DRIVERS[agent.name](elsewhere)
    here, there = sandbox.workspace("work/shop", git=True), elsewhere.workspace("work/shop", git=True)
    session_id = hold(agent, here)
    theirs.start(there, "Something else entirely.", ["Indeed."])
    run(sandbox, "backup", stick)

    assert run(elsewhere, "restore", "--from", stick)["restored"] == 1
    assert len(assert_listed(theirs, session_id, there)) == 2
    assert_drawn(theirs, session_id, there, ["请检查退款的舍入", ANSWER])
    assert_sends_it(assert_resumes_it(theirs, session_id, there))

    run(elsewhere, "backup", stick, "--session-id", session_id)
    assert run(sandbox, "restore", "--from", stick)["updated"] == 1
    assert assert_resumes_it(agent, session_id, here).text.count(FOLDER_PROMPT) == 2

    theirs.resume(session_id, there, "And over there?", ["Only said over there."])
    run(elsewhere, "backup", stick, "--session-id", session_id)
    (other_side,) = run(sandbox, "restore", "--from", stick)["conversations"]
    assert other_side["otherSideOf"] == session_id
    assert len(assert_listed(agent, other_side["sessionId"], here)) == 2
    said = AssistantText("Only said over there.")
    assert said in assert_resumes_it(agent, other_side["sessionId"], here).history
    assert said not in assert_resumes_it(agent, session_id, here).history


def test_a_codex_fork_arrives_in_an_empty_home_with_what_it_inherits(sandbox, elsewhere, codex, tmp_path):
    here, there = sandbox.workspace("shop"), elsewhere.workspace("a/longer/path/shop")
    fork = codex.fork(hold(codex, here), here, replies=["Forked."])
    run(sandbox, "backup", tmp_path / "stick", "--session-id", fork)
    theirs = DRIVERS["codex"](elsewhere)

    run(elsewhere, "restore", "--from", tmp_path / "stick", "--map", f"{here}={there}")
    assert_listed(theirs, fork, there)
    assert_drawn(theirs, fork, there, [ANSWER, "Forked."])
    assert_sends_it(assert_resumes_it(theirs, fork, there))
