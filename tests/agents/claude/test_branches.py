"""Which forks of the chain are history, which were rewound, and what the agent would send."""

import pytest

from sessionferry.agents.claude import write
from sessionferry.model import Kind
from tests.support.drafts import Composer, draft_of
from tests.support.plans import apply_changes

from .transcripts import WORKSPACE, Script, opened, said, sources, texts

CAVEAT = "<local-command-caveat>Caveat</local-command-caveat>"


def run_command(script, name, parent):
    script.user(CAVEAT, isMeta=True, parent=parent)
    script.user(f"<command-name>/{name}</command-name>\n            <command-args></command-args>")
    script.user("<local-command-stdout></local-command-stdout>")


def forked(go_on):
    """`go_on` adds what follows the fork, ahead of the prompt "Right"."""
    script = Script()
    script.user("Start")
    fork = script.reply("Started")
    script.user("Left")
    script.reply("Went left")
    script.leaf = fork
    go_on(script)
    script.user("Right")
    return script


FORKS = {
    "error": lambda script: script.link("system", subtype="api_error"),
    "hook": lambda script: script.link("system", subtype="stop_hook_summary"),
    "hook's output": lambda script: script.link("attachment", attachment={"type": "hook_success"}),
    "progress": lambda script: script.link("progress"),
    "stale leaf": lambda script: script.user("Continue from where you left off.", isMeta=True),
    "filler": lambda script: script.reply("No response requested.", model="<synthetic>"),
    "notification": lambda script: script.user("<task-notification>Done</task-notification>"),
    "interruption": lambda script: script.user("[Request interrupted by user]"),
}


@pytest.mark.parametrize("fork", FORKS)
def test_what_no_prompt_replaced_is_history_but_not_context(env, fork):
    conversation = forked(FORKS[fork]).read(env)
    assert texts(conversation.history()) == ["Start", "Started", "Left", "Went left", "Right"]
    assert texts(conversation.context()) == ["Start", "Started", "Right"]
    assert list(conversation.rewound()) == []


def test_an_append_goes_on_from_the_live_leaf_whatever_was_written_last(env):
    script = forked(FORKS["error"])
    script.note("last-prompt", leafUuid=script.leaf)
    script.reply("Late", parent="talk-3")
    script.save(env.home)
    draft = draft_of([Composer().reply("From elsewhere")], WORKSPACE)

    written = write.plan_append(env, write.destination(env, WORKSPACE, None, None), sources(env)["talk"], draft)
    apply_changes(env, written.changes)

    assert texts(opened(env, "talk").context()) == ["Start", "Started", "Right", "From elsewhere"]


@pytest.mark.parametrize("commands", [[], ["model"]])
def test_a_prompt_typed_in_anothers_place_rewinds_it(env, commands):
    conversation = forked(lambda script: [run_command(script, name, script.leaf) for name in commands]).read(env)
    assert texts(conversation.history()) == ["Start", "Started", *(f"/{name}" for name in commands), "Right"]
    assert texts(conversation.rewound()) == ["Left", "Went left"]


def test_a_late_row_of_the_last_reply_hides_no_rewind(env):
    script = forked(lambda script: None)
    right = script.rows.pop()
    script.link("progress", right["parentUuid"], uuid="late")
    script.rows.append(right)
    assert texts(script.read(env).rewound()) == ["Left", "Went left"]


def test_a_prompt_rewinds_even_if_its_row_is_torn(env):
    script = forked(lambda script: None)
    script.reply("Went right")
    *before, right, last = script.lines()
    conversation = script.read(env, [*before, right[:-3] + b"\n", last])
    assert texts(conversation.history()) == ["Start", "Started", "Went right"]


def test_rewinds_within_rewinds_come_oldest_first(env):
    script = forked(lambda script: None)
    script.reply("Went right")
    script.user("Again", parent=None)
    conversation = script.read(env)
    assert texts(conversation.history()) == ["Again"]
    assert texts(conversation.rewound()) == ["Start", "Started", "Left", "Went left", "Right", "Went right"]


def test_a_prompt_on_a_stale_leaf_replaces_no_reply(env):
    script = Script()
    prompt = script.user("Start")
    script.reply("Started")
    script.user("Next", parent=prompt)
    assert texts(script.read(env).history()) == ["Start", "Started", "Next"]


CLEARINGS = {
    "hook": lambda script: script.link("progress", None),
    "plan": lambda script: script.user("Implement the following plan:\n\n# Go", parent=None, planContent="# Go"),
    "command": lambda script: run_command(script, "clear", None),
}


@pytest.mark.parametrize("clearing", CLEARINGS)
def test_clearing_the_context_rewinds_nothing(env, clearing):
    script = Script()
    script.user("Start")
    script.reply("Started")
    CLEARINGS[clearing](script)
    script.user("Afresh")
    conversation = script.read(env)
    assert (texts(conversation.history())[:2], conversation.info.title) == (["Start", "Started"], None)
    assert "Start" not in texts(conversation.context())


def test_an_explicit_leaf_rewinds_what_hung_below_it_for_good(env):
    script = Script()
    prompt = script.user("Start")
    script.reply("Undone")
    script.note("last-prompt", leafUuid=prompt, explicit=True)
    assert texts(script.read(env).rewound()) == ["Undone"]
    script.reply("Done", parent=prompt)
    conversation = script.read(env)
    assert (texts(conversation.history()), texts(conversation.rewound())) == (["Start", "Done"], ["Undone"])


def test_a_prompt_that_is_written_again_does_not_rewind_itself(env):
    script = Script()
    prompt = script.user("Start")
    script.reply("Started")
    script.user("Start", parent=None, uuid=prompt)
    assert texts(script.read(env).history()) == ["Start", "Started"]


def test_a_subagent_inside_its_parents_file_is_history_in_the_models_words(env):
    script = Script()
    script.user("Delegate")
    call = script.call("Task", {"prompt": "Look around"})
    script.user("Look around", parent=None, isSidechain=True)
    script.reply("Nothing here", isSidechain=True)
    script.result("Looked", parent=call)
    conversation = script.read(env)
    inline = [turn for turn in conversation.history() if turn.is_local]
    assert said(inline) == [(Kind.DELEGATION, "Look around"), (Kind.ASSISTANT, "Nothing here")]
    assert texts(conversation.context()) == ["Delegate", "Task", "Looked"]

    script.user("Never mind", parent=None)
    assert texts(script.read(env).history()) == ["Never mind"]


@pytest.mark.parametrize(("lost", "kept"), [(0, ["b", "c", "d"]), (1, ["a", "c", "d"]), (2, ["a", "b", "d"])])
def test_a_lost_parent_costs_only_itself_and_is_reported(env, lost, kept):
    script = Script()
    for add, text in zip([script.user, script.reply] * 2, "abcd", strict=True):
        add(text)
    del script.rows[lost]
    conversation = script.read(env)
    assert texts(conversation.history()) == kept
    assert ["a missing record" in note for note in conversation.damage.notes] == [True]


@pytest.mark.parametrize("order", ["0124356", "0142356", "0123546", "0145236"])
def test_a_row_that_was_written_ahead_of_its_parent_takes_its_place(env, order):
    script = Script()
    script.user("Go")
    script.reply({"type": "thinking", "thinking": "Hm"}, id="m")
    script.reply("Looking", id="m")
    script.call("Read", {}, id="m")
    script.result("Contents")
    script.link("attachment", attachment={"type": "queued_command", "prompt": "And lint"})
    script.reply("Done")
    expected = list(script.read(env).history())

    conversation = script.read(env, [script.lines()[int(at)] for at in order])

    assert list(conversation.history()) == list(conversation.context()) == expected
    assert conversation.damage.notes == []


def test_parents_that_the_agent_never_saves_are_no_damage(env):
    script = Script()
    script.link("system", "in the last file", subtype="stop_hook_summary")
    script.user("Go")
    script.link("progress", "unsaved")
    script.leaf = "unsaved too"
    script.compact("Summary")
    conversation = script.read(env)
    assert (texts(conversation.history()), conversation.damage.notes) == (["Go", "Summary"], [])
