"""The traps of Gemini CLI and Qwen Code, judged by the real programs."""

import shutil

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Draft
from sessionferry.environment import Environment
from sessionferry.model import Kind, Shell
from tests.agents.gemini.support import ID, digest, early_conversation
from tests.conformance.conversation import assert_listed, run
from tests.conformance.harness import UserText
from tests.conformance.harness.model import generate_content
from tests.conformance.harness.model.rules import Rejected
from tests.support.drafts import Composer
from tests.support.plans import apply_changes

ASK, ANSWER = {"text": "Go."}, {"functionResponse": {"id": "c1", "name": "ls", "response": {"output": "a"}}}
CALL = {"functionCall": {"id": "c1", "name": "ls", "args": {}}}


@pytest.mark.parametrize(
    ("messages", "rule"),
    [
        ([("model", CALL), ("user", ANSWER)], "call that follows no prompt or result"),
        ([("user", ASK), ("model", CALL), ("user", ASK), ("user", ANSWER)], "call without result"),
        ([("user", ANSWER)], "result without call"),
        ([("user", ASK), ("model", {"functionCall": {"id": "c1", "name": "7z"}})], "illegal tool name"),
        ([("user", {"text": " "})], "blank text"),
    ],
)
def test_the_scripted_model_refuses_what_googles_api_refuses(messages, rule):
    with pytest.raises(Rejected, match=rule):
        generate_content.read({"model": "m", "contents": [{"role": role, "parts": [part]} for role, part in messages]})


def write(sandbox, name, folder, messages):
    env, writer = Environment(home=sandbox.home), AGENTS[name].writer()
    draft = Draft(messages=messages, title="A task", workspace=str(folder), copied_from=None, estimated_tokens=100)
    written = writer.plan_new(env, writer.destination(env, str(folder), None, None), draft)
    apply_changes(env, written.changes)
    return written.id


@pytest.mark.parametrize("name", ["gemini", "qwen"])
def test_old_turns_odd_prompts_and_notes_in_any_place_all_reach_the_model(sandbox, driver, name):
    agent, shop, say = driver(name), sandbox.workspace("work/shop"), Composer()
    messages = [
        say.prompt("A note ahead.", Kind.INJECTED),
        say.prompt("/etc/hosts is wrong"),
        say.reply(None, (Shell("true"), "fine")),
        say.prompt("A note after a result.", Kind.INJECTED),
        say.reply("Mended."),
        say.prompt("? and why"),
        say.prompt("A note at the end.", Kind.INJECTED),
    ]
    (request,) = agent.resume(write(sandbox, name, shop, messages), shop, "Go on.")
    texts = [message.turn.text for message in messages if hasattr(message, "turn")]
    assert [text for text in texts if text not in "\n".join(request.texts(UserText))] == []


@pytest.mark.matrix
def test_gemini_resumes_an_expired_conversation_of_an_early_version_after_an_append_and_a_rename(sandbox, driver):
    gemini, claude = driver("gemini"), driver("claude")
    old, new = sandbox.workspace("work/shop"), sandbox.home / "work/store"
    early_conversation(sandbox.home, old)
    copy = run(sandbox, "open", ID, "--to", "claude")["sessionId"]
    claude.resume(copy, old, "Later question.", ["Later answer."])
    assert run(sandbox, "open", copy, "--to", "gemini")["sessionId"] == ID
    run(sandbox, "rename", old, new, "--yes")

    assert_listed(gemini, ID, new)
    folder, request = gemini.next_command_folder(ID, new)
    assert (folder, request.text.count("Early question."), request.text.count("Later answer.")) == (new, 1, 1)


@pytest.mark.matrix
def test_gemini_deletes_an_old_conversation_by_listing_it_unless_it_is_restored_or_doctor_has_stopped_that(
    sandbox, driver
):
    gemini, lost, kept = driver("gemini"), sandbox.workspace("lost"), sandbox.workspace("kept")
    early_conversation(sandbox.home, lost)
    run(sandbox, "backup")
    gemini.listed(lost)
    assert gemini.listed(lost) == []
    shutil.rmtree(sandbox.home / ".gemini/tmp" / digest(lost))  # It deleted only the copy that it had made of this.

    run(sandbox, "restore", "--yes")
    gemini.listed(lost)
    assert [entry.id for entry in gemini.listed(lost)] == [ID]

    early_conversation(sandbox.home, kept)
    run(sandbox, "doctor", "--fix", "--yes")
    gemini.listed(kept)
    assert [entry.id for entry in gemini.listed(kept)] == [ID]
