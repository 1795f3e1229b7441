"""Whose words are whose: each entry of the lists, and the page that shows them."""

import re
from pathlib import Path

import pytest

from sessionferry.agents.claude.authors import NOT_TYPED, TYPED
from sessionferry.model import Kind

from .transcripts import Script, said, texts

PAGE = Path(__file__).parents[3] / "docs/agents/claude.md"
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
ADVICE = "\n\nIf you need specific details from before exiting plan mode, read the full transcript at: /x.jsonl"
PLAN = "Implement the following plan:\n\n# Export\n\n1. Stream."


@pytest.fixture
def script():
    return Script()


def marks(*forms):
    return [(entry.form, mark) for entry in NOT_TYPED if entry.form in forms for mark in entry.marks]


def typed(conversation):
    """The same whether it is read or skimmed."""
    read, skimmed = (
        [turn.text for turn in turns if not isinstance(turn, int) and turn.kind is Kind.USER]
        for turns in (conversation.history(), conversation.skim())
    )
    assert read == skimmed
    return read


def element(pattern):
    name, attribute = re.fullmatch(r"(.*?)(?:\(\?=\\s(\w+)=?\))?", re.sub(r"\[.*?\][+*]", "x", pattern)).groups()
    return f'<{name} {attribute or "id"}="1">Injected</{name}>'


def as_table(entries):
    rows = [
        f"| {what} | {form} | {', '.join(f'`{mark.strip()}`' for mark in marks)} |" for what, form, marks, _ in entries
    ]
    return "\n".join(["| What | Form | Marks |", "|---|---|---|", *rows])


@pytest.mark.parametrize("entries", [NOT_TYPED, TYPED], ids=["not typed", "typed"])
def test_the_page_has_the_list(entries):
    assert f"\n{as_table(entries)}\n\n" in PAGE.read_text(encoding="utf-8")


@pytest.mark.parametrize(("form", "mark"), marks("element", "leading element", "opening", "whole text"))
def test_a_mark_counts_only_at_the_start(env, script, form, mark):
    text = element(mark) if "element" in form else mark
    script.user(text)
    script.user(f"{text}\nAnd then")
    script.user(f"What is {text}?")
    following = {"element": ["And then"], "whole text": [f"{text}\nAnd then"]}.get(form, [])
    assert typed(script.read(env)) == [*following, f"What is {text}?"]


def test_the_agents_own_queue_entries_and_rows_are_not_typed(env, script):
    script.user("Go", promptSource="system")
    script.link("attachment", attachment={"type": "queued_command", "prompt": "Go", "commandMode": "task-notification"})
    script.link("attachment", attachment={"type": "queued_command", "prompt": "Go", "origin": {"kind": "peer"}})
    assert typed(script.read(env)) == []


def test_a_paste_is_the_persons_without_its_tags(env, script):
    script.user('Why?\n<pasted_content id="0a1f">\nKeyError\n</pasted_content id="0a1f">')
    assert typed(script.read(env)) == ["Why?\nKeyError"]


def test_a_person_can_type_to_a_subagent(env):
    script = Script(id="agent-1f")
    script.user("Look", isSidechain=True)
    script.user("Skip vendor/", isSidechain=True, origin={"kind": "human"})
    assert said(script.read(env).history()) == [(Kind.DELEGATION, "Look"), (Kind.USER, "Skip vendor/")]


@pytest.mark.parametrize(
    "fields", [{}, {"planContent": "# Export\n\n1. Stream."}, {"origin": {"kind": "auto-continuation"}}]
)
@pytest.mark.parametrize("feedback", [[], ["Keep the flag"]])
def test_a_plan_is_the_models_and_feedback_on_it_the_persons(env, script, fields, feedback):
    script.user("[Request interrupted by user for tool use]")
    script.user(PLAN + ADVICE + "".join(f"\n\nUser feedback on this plan: {each}" for each in feedback), **fields)
    script.user("Now commit")
    conversation = script.read(env)
    assert said(conversation.history())[0] == (Kind.DELEGATION, PLAN)
    assert typed(conversation) == [*feedback, "Now commit"]
    assert (conversation.info.title, conversation.info.title_source) == ("Export", "plan")


def test_a_person_can_type_the_opening_of_a_plan(env, script):
    script.user(PLAN)
    assert typed(script.read(env)) == [PLAN]


@pytest.mark.parametrize(
    ("text", "is_error", "words"),
    [
        (f"{REJECTED} To tell you how to proceed, the user said:\nUse git\nmv", True, ["Use git\nmv"]),
        (f"{REJECTED} The user provided the following reason for the rejection: Use git", True, ["Use git"]),
        ("Permission for this tool use was denied. The user said:\nUse git", True, ["Use git"]),
        (
            f"{REJECTED} the user said:\nUse git\n\nNote: The user's next message may contain a correction.",
            True,
            ["Use git"],
        ),
        (f"{REJECTED} the user said:\nThe user wants to clarify these questions.", True, []),
        (f"{REJECTED} STOP what you are doing.", True, []),
        (f"{REJECTED} the user said:\nA line of a log", False, []),
        (f"grep: {REJECTED} the user said:\nA line of a log", True, []),
    ],
)
def test_a_reason_for_a_rejection(env, script, text, is_error, words):
    script.call("Bash", {})
    script.user([{"type": "tool_result", "tool_use_id": "call", "content": text, "is_error": is_error}])
    conversation = script.read(env)
    assert typed(conversation) == words
    assert "Use git" not in texts(conversation.history())[1]


@pytest.mark.parametrize(
    ("answer", "notes", "words"),
    [
        ("SQLite", "", []),
        ("SQLite, MySQL, old", "", []),
        ("[No preference]", "", []),
        ("SQLite if (it) fits", "", ["SQLite if (it) fits"]),
        ("SQLite, and a dump", "", ["and a dump"]),
        ("SQLite", "in memory", ["in memory"]),
        ("(notes only)", "in memory", ["in memory"]),
        ("the replica ", "the replica", ["the replica"]),
    ],
)
def test_an_answer_is_typed_unless_it_was_picked(env, script, answer, notes, words):
    outcome = {
        "questions": [{"question": "Which?", "options": [{"label": "SQLite"}, {"label": "MySQL, old"}]}],
        "answers": {"Which?": answer},
        "annotations": {"Which?": {"notes": notes}},
    }
    script.call("AskUserQuestion", {})
    script.result(f'Answered: "Which?"="{answer}" user notes: {notes}. Go on.', toolUseResult=outcome)
    conversation = script.read(env)
    assert typed(conversation) == words
    assert not any(each in texts(conversation.history())[1] for each in words)


def test_a_reason_that_the_row_states_is_found_in_any_wording(env, script):
    result = {"type": "tool_result", "tool_use_id": "call", "content": "Declined: Use git", "is_error": True}
    script.user([result], userFeedback="Use git")
    conversation = script.read(env)
    assert (texts(conversation.history()), typed(conversation)) == (["Declined: …", "Use git"], ["Use git"])


def test_a_response_in_place_of_answers(env, script):
    outcome = {"questions": [{"question": "Which?"}], "answers": {}, "response": "Ask later"}
    script.result("The user responded: Ask later", toolUseResult=outcome)
    assert texts(script.read(env).history()) == ["The user responded: …", "Ask later"]


NOTICE = '{"task_id":"b1","description":"Build"}'


def play(script, steps):
    """`+a` queues a, `-` removes, `>` dequeues, `^a` takes back; `Ua`, `Qa` and `Ra` record a; `.` is a reply."""
    operations = {"+": "enqueue", "-": "remove", ">": "dequeue", "^": "popAll"}
    for sign, text in ((step[0], NOTICE if step[1:] == "notice" else step[1:]) for step in steps.split(" ")):
        if sign in operations:
            script.note("queue-operation", operation=operations[sign], **({"content": text} if text else {}))
        elif sign == "U":
            script.user(text)
        elif sign == "Q":
            script.link("attachment", attachment={"type": "queued_command", "prompt": text})
        elif sign == "R":
            script.user([{"type": "tool_result", "tool_use_id": "call"}, {"type": "text", "text": text}])
        else:
            script.call("Bash", {})


@pytest.mark.parametrize(
    ("steps", "prompts"),
    [
        ("+a - .", "a"),
        ("+a +b - - .", "a b"),
        ("+a - . +a - .", "a a"),
        ("+a - . Ua .", "a a"),
        ("+notice +a - . - Ub .", "a b"),
        (" ".join(["+a", *["+notice"] * 99, "- ."]), "a"),
        ("+notice +a - . > Ua .", "a"),
        ("+notice +a - > Ua .", "a"),
        ("+a +b - . > Ub .", "a b"),
        ("+a +b > > Ua\nb . +notice - .", "a\nb"),
        ("+[Pasted] > Ua . +notice - .", "a"),
        ("+notice +a > U<task-notification> . - .", "a"),
        ("+a - Qa .", "a"),
        ("+a - . Qa .", "a"),
        ("+a - Rb .", "b a"),
        ("+a - Ra .", "a"),
        ("+a +b -b . ^a", "b"),
        ("+a ^a +b - .", "b"),
        ("+a - Ub .", "a b"),
        ("+a .", ""),
    ],
    ids=lambda value: value[:30],
)
def test_each_prompt_typed_mid_turn_is_read_once(env, script, steps, prompts):
    play(script, steps)
    assert " ".join(typed(script.read(env))) == prompts
