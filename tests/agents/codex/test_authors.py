"""Each word in the user's seat has its true author, and typed text is found wherever it ends up."""

import json
import re
from pathlib import Path

import pytest

from sessionferry.agents.codex import prompts as lists
from sessionferry.model import Kind
from tests.support import cli
from tests.support.homes import restore

from .rollouts import OTHER, call, event, exchange, message, numbered, opened, output, prompts, shown, write_rollout

CASE = "01a2a000-0000-7000-8000-000000000001"
ORIGINAL = "aaaaaaaa-1111-4111-8111-000000000001"
PAGE = Path(__file__).parents[3] / "docs/agents/codex.md"


def found(word, *options):
    return [(each["provider"], each["role"]) for each in cli.result("search", word, *options)["matches"]]


def said(env, thread_id=OTHER):
    return [(turn.kind, turn.text) for turn in numbered(opened(env, thread_id).history())]


def test_the_page_lists_exactly_what_the_reader_knows():
    section = PAGE.read_text("utf-8").partition("## Authors")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    tags = [f"<{tag}>" for tag in (*lists.FRAGMENT_TAGS, *lists.IMPORTED_TAGS)]
    known = [*tags, *lists.FRAGMENT_OPENINGS, *lists.APP_SECTIONS, *lists.ENVELOPES, *lists.IMPORTED_OPENINGS]
    assert sorted(re.findall("`(.*?)`", first_cells)) == sorted(known)


@pytest.mark.parametrize("text", [*(f"<{tag}>x</{tag}>" for tag in lists.FRAGMENT_TAGS), *lists.FRAGMENT_OPENINGS])
def test_codexs_fragments_are_no_prompts_and_words_about_them_are(env, text):
    write_rollout(env, [message("user", text), *exchange(f"What is {text}", "Ok")])
    assert prompts(env) == [f"What is {text}"]


def test_no_section_of_the_app_is_the_persons(env):
    sent = [f"{section}\ncontext\n\n## My request:\nGo\n" for section in [*lists.APP_SECTIONS, "\n# Of the future:"]]
    write_rollout(env, [line for text in sent for line in exchange(text, "Ok")])
    assert prompts(env) == ["Go"] * len(sent)


@pytest.mark.parametrize(
    "text",
    [
        "<skill> tags confuse me",
        "<heartbeat> shows up in my log",
        "# Background:\nIt is slow.\n\n## My request:\nTune it",
        "# Selected text: is a heading of yours, right?",
    ],
)
def test_what_only_resembles_an_envelope_is_kept_whole(env, text):
    write_rollout(env, exchange(text, "Ok"))
    assert prompts(env) == [text]


def test_the_apps_preambles(env, home):
    restore(home, "cases/codex-desktop-preambles")
    assert prompts(env, CASE) == ["Make the button green", "Summarise it", "Fix these\n\ntoo wide"]
    assert (found("too wide", "--role", "user"), found("localhost")) == ([("codex", "user")], [])
    assert cli.result("list")["sessions"][0]["firstUserQuery"] == "Make the button green"


def test_the_models_question_and_another_threads_order(env, home):
    restore(home, "cases/codex-envelopes-as-user")
    assert prompts(env, CASE) == ["Tidy the cart page", "green"]
    assert said(env, CASE)[4] == (Kind.DELEGATION, "Run the lemur checks and report back.")
    assert found("gecko", "--role", "user") == found("lemur", "--role", "user") == []


COMMENTS = """
# Response annotations:
<response-annotations>
[{"text":"the model's words","annotation":"not so"},{"text":"only selected"}]
</response-annotations>

# Diff comments:

## Comment 1
File: a.py
Comment:
[P1] The reviewer's finding

## User Comment 2
File: a.py
Comment:
rename this
## and this

# Selected text:
a page's words

## My request:

The next image shows the page at the time of Comment 2.
"""


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (COMMENTS, (Kind.USER, "not so\n\nrename this\n## and this")),
        ("# Files mentioned by the user:\n\n## a.pdf: /w/a.pdf\n\n## My request:\n", (Kind.USER, "a.pdf")),
        ('{"page": "text"}\n\n## My request:\nRead it', (Kind.USER, "Read it")),
        ("<realtime_delegation>\n<input>a &lt; b?</input>\n</realtime_delegation>", (Kind.USER, "a < b?")),
        ("<heartbeat>\n<automation_id>x</automation_id>\n</heartbeat>", None),
        ("Generate a file named AGENTS.md that serves as a contributor guide for it.", (Kind.USER, "/init")),
    ],
    ids=["comments", "attachment", "page", "voice", "heartbeat", "init"],
)
@pytest.mark.parametrize("is_paginated", [False, True])
def test_envelopes(env, sent, expected, is_paginated):
    content = [{"type": "text", "text": sent}]
    screen = shown("UserMessage", content=content) if is_paginated else event("user_message", message=sent)
    write_rollout(env, [message("user", sent), screen])
    assert said(env) == [expected] * bool(expected)


@pytest.mark.parametrize("opening", lists.PLAN_OPENINGS)
def test_a_plan_is_the_models_and_its_heading_is_the_title(env, opening):
    write_rollout(env, exchange(plan := f"{opening}\n# Split the cart\n\n1. Move it", "Done"))
    assert (said(env)[0], opened(env).info.title) == ((Kind.DELEGATION, plan), "Split the cart")


def test_a_long_pasted_prompt_is_read_from_its_file(env, home):
    listed = '## "Port the…": C:\\old home\\.codex/attachments/1f/Pasted text.txt'
    sent = f"\n# Files pasted by the user:\n\n{listed}\n\nPasted text contains the user's request.\n\n## My request:\n"
    write_rollout(env, exchange(sent, "Ok"))
    assert prompts(env) == ["Port the…"]
    (home / ".codex/attachments/1f").mkdir(parents=True)
    (home / ".codex/attachments/1f/Pasted text.txt").write_text("Port the parser")
    assert prompts(env) == ["Port the parser"]


def test_a_typed_answer_is_the_persons_and_a_picked_one_is_not(env):
    asked = call("request_user_input", questions=[{"id": "q", "options": [{"label": "Red"}]}])
    answers = {"q": ["Red", "user_note: but darker"], "r": ["None of the above"], "s": ["teal"]}
    answered = output(json.dumps({"answers": {id: {"answers": each} for id, each in answers.items()}}))
    write_rollout(env, [asked, answered, asked, output('{"answers":{"q":{"answers":["Red"]}}}')])
    assert prompts(env) == ["but darker\nteal"]


def test_a_review_is_one_command_and_not_the_order_that_codex_writes(env):
    order = event("user_message", message="Review the current code changes and provide prioritized findings.")
    review = [event("entered_review_mode", user_facing_hint="current changes"), order, order]
    write_rollout(
        env, [*review, event("exited_review_mode"), *exchange("Fix it", "Ok"), *review, *exchange("On", "Ok")]
    )
    assert prompts(env) == ["/review current changes", "Fix it", "/review current changes", "On"]


def test_a_goal_is_the_persons_once_unless_the_model_set_it(env):
    own = event("thread_goal_updated", goal={"objective": "Ship it"})
    told = '<codex_internal_context source="user_goal">\nUser set the goal: "{}"\n</codex_internal_context>'
    models = event("thread_goal_updated", goal={"objective": "Tidy up"}, turnId="t1")
    write_rollout(
        env, [own, message("user", told.format("Ship it")), own, models, message("user", told.format("Rest"))]
    )
    assert prompts(env) == ["/goal Ship it", "/goal Rest"]


def test_a_name_that_only_the_rollout_has_is_the_title(env):
    write_rollout(env, [*exchange("a", "A"), event("thread_name_updated", thread_name="Cart")])
    assert opened(env).info.title == "Cart"


@pytest.fixture
def imported(env, home):
    """As Codex 0.177 imports the case's conversation, with two of Claude Code's own messages added."""
    restore(home, "cases/codex-own-import-counted-twice")
    (original,) = home.glob(".claude/projects/*/*.jsonl")
    replies = [
        "[external_agent_tool_call: Bash]\ncommand: cat export.sql\n[/external_agent_tool_call]",
        "[external_agent_tool_result]\nselect marmot from orders\n[/external_agent_tool_result]",
        "It lacks an index.",
    ]
    lines = [event("task_started", turn_id="external-import-turn-1", started_at=1_797_760_801)]
    lines += exchange("Why is the ibex export slow?", "")[1::-1]
    lines += [line for text in replies for line in exchange("", text)[2:]]
    for text in ("<task-notification>done</task-notification>", "<command-name>/cost</command-name>"):
        lines += exchange(text, "")[1::-1]
    write_rollout(env, [*lines, event("agent_message", message="<EXTERNAL SESSION IMPORTED>")])
    ledger = {"records": [{"source_path": str(original), "imported_thread_id": OTHER}]}
    (home / ".codex/external_agent_session_imports.json").write_text(json.dumps(ledger))
    return original


def test_imported_turns_have_their_kinds_and_times(env, imported):
    thread = opened(env)
    prompt, ran, result, reply, command = numbered(thread.history())
    assert (prompt.kind, prompt.time_ms, reply.kind, command.text) == (
        Kind.USER,
        1_797_760_801_000,
        Kind.ASSISTANT,
        "/cost",
    )
    assert (ran.call.name, result.call_id, result.text) == ("Bash", ran.call_id, "select marmot from orders")
    assert thread.info.copied_from == f"claude:{ORIGINAL}"


def test_what_codex_imported_is_found_once(imported):
    assert found("ibex") == [("claude", "user")]
    assert found("marmot", "--role", "all") == [("claude", "tool")]
    imported.unlink()
    assert found("ibex") == [("codex", "user")]
