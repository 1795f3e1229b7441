"""Each word has its true author, and none is hidden."""

import json
import re
from pathlib import Path

import pytest

from sessionferry.agents.workbuddy import prompts
from sessionferry.model import Kind
from tests.support.cli import result
from tests.support.homes import restore
from tests.support.world import WRITERS

from .support import message, opened, records_in, register, said, save, sources, sql

PAGE = Path(__file__).parents[3] / "docs/agents/workbuddy.md"
CONTEXT_TAGS, NOTICE_TAGS = (" ".join(tags.values()).split() for tags in (prompts.CONTEXT_TAGS, prompts.NOTICE_TAGS))
QUESTIONS = [
    {"question": "Which store?", "options": [{"label": "Redis"}, {"label": "Redis, clustered"}]},
    {"question": "Which tests?", "options": [{"label": "Unit"}, {"label": "Browser"}]},
    {"question": "By when?", "options": [{"label": "Today"}]},
]
ANSWERED = " · Which store? → Redis, clustered\n · Which tests? → Unit, and narwhal\n · By when? → Today or\nnever"


def asking():
    call = {"callId": "q", "name": "AskUserQuestion"}
    return [
        message("a", None, "user", "Add a cache"),
        {
            "type": "function_call",
            "id": "b",
            "parentId": "a",
            **call,
            "arguments": json.dumps({"questions": QUESTIONS}),
        },
        {"type": "function_call", "id": "c", "parentId": "b", "callId": "x", "name": "Glob", "arguments": "{}"},
        {"type": "function_call_result", "id": "d", "parentId": "c", **call, "output": ANSWERED},
        {"type": "function_call_result", "id": "e", "parentId": "d", "callId": "x", "output": "cache.py"},
        message("f", "e", "assistant", "A first try"),
        message("g", "e", "assistant", "A second try"),
        message("h", "g", "user", "Taken back"),
        message("i", "g", "user", "Ship it"),
    ]


def read_as(env, root, text, **more):
    save(root, "s", [message("a", None, "user", text, **more)])
    turn, *beside = opened(env, "s").history()
    assert all(each.material and each.text != turn.text for each in beside)
    return turn.kind.value, turn.text


def test_the_page_has_the_same_lists():
    section = PAGE.read_text(encoding="utf-8").partition("## Who said what")[2].partition("\n## ")[0]
    rows = {what: marks.replace("`", "") for what, marks in re.findall(r"^\| (.+) \| (`.+) \|$", section, re.MULTILINE)}
    assert rows == prompts.CONTEXT_TAGS | prompts.NOTICE_TAGS | prompts.SUMMARY_TAGS | prompts.TYPED_IN


@pytest.mark.parametrize("tag", CONTEXT_TAGS + NOTICE_TAGS)
def test_a_tag_is_the_engines_only_at_the_start(env, root, tag):
    element = f'<{tag} a="b">x</{tag}>'
    assert read_as(env, root, element) == ("injected", element)
    assert read_as(env, root, f"{element}\n<user_query>hi</user_query>") == ("user", "hi")
    assert read_as(env, root, f"{element}\nhi")[0] == ("user" if tag in CONTEXT_TAGS else "injected")
    assert read_as(env, root, f"why {element}?") == ("user", f"why {element}?")


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        ("<cb_summary>So far</cb_summary>", {}, ("compaction", "So far")),
        ("<conversation_history_summary>So far</conversation_history_summary>", {}, ("compaction", "So far")),
        ("So far", {"compactType": "pre-message-auto"}, ("compaction", "So far")),
        ("Please continue.", {"compactType": "pre-message-auto"}, ("injected", "Please continue.")),
        ("<user-memory-input>tabs</user-memory-input><user-memory-scope>user", {"skipRun": True}, ("user", "#tabs")),
        ("hi\n<system-reminder>a hook</system-reminder>", {}, ("user", "hi")),
        ("typed mid-turn", {"startsNewUserRequest": False}, ("user", "typed mid-turn")),
        *(
            (f'<channel source="{name}" sender="a">\nhi\n</channel>', {}, ("user", "hi"))
            for name in prompts.TYPED_IN["A message through a channel from a messenger"].split()
        ),
    ],
)
def test_other_things_in_the_users_seat(env, root, text, data, expected):
    assert read_as(env, root, text, providerData=data) == expected


def test_a_command_is_read_as_it_was_typed(env, root):
    block = {"type": "input_text", "text": "Study this code base", "providerData": {"content": "/init now"}}
    assert read_as(env, root, "", content=[block]) == ("user", "/init now")


def test_an_unflagged_summary_is_a_compaction(env, home):
    restore(home, "cases/workbuddy-unflagged-summary")
    conversation = opened(env, next(iter(sources(env))))
    kinds = [turn.kind for turn in conversation.history()]
    assert kinds == [Kind.USER, Kind.ASSISTANT, Kind.COMPACTION, Kind.USER, Kind.ASSISTANT]
    assert [turn.kind for turn in conversation.context()] == kinds[2:]
    assert result("search", "walrus", "--role", "user")["total"] == 0


def test_typed_answers_are_the_users_and_picked_options_are_not(env, root):
    save(root, "s", asking()[:4])
    assert said(opened(env, "s").history())[3:] == [
        ("toolResult", " · Which store? → Redis, clustered\n · Which tests? → Unit, …\n · By when? → …"),
        ("user", "and narwhal"),
        ("user", "Today or\nnever"),
    ]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ('<system-reminder data-role="user-context">\n<user_info>OS', "Caching"),
        ("<image_local_path>/a.png</image_local_path>", "Caching"),
        ("(No content)", "Caching"),
        ("<user_query>Add a ca", "Add a ca"),
    ],
)
def test_a_title_is_never_a_wrapper(env, root, title, expected):
    save(root, "s", [message("a", None, "user", "Add a cache"), {"type": "topic", "topic": "Caching"}])
    register(root, "s", "/w/app")
    sql(root, "UPDATE sessions SET title = ? WHERE id = 's'", title)
    assert opened(env, "s").info.title == expected


def reason_to_leave_out(record, text):
    data = record.get("providerData", {})
    if data.get("isSummary") or data.get("isCompactInternal") or data.get("agent") == "compact":
        return "compaction"
    if data.get("skipRun") or text.startswith("<image_local_path>"):
        return "the engine's own"
    return None


def test_every_prompt_and_reply_is_found_or_left_out_for_a_reason(env, root):
    sql(root, "UPDATE sessions SET deleted_at = NULL")
    save(root, "s", asking())
    found = 0
    for path in root.glob("projects/**/*.jsonl"):
        for record in (record for record in records_in(path) if record["type"] == "message"):
            blocks = [{"text": record["content"]}] if isinstance(record["content"], str) else record["content"]
            for text in filter(None, (block.get("text") for block in blocks)):
                if not reason_to_leave_out(record, text):
                    words = text.rpartition("<user_query>")[2].partition("</user_query>")[0].strip()
                    role = "all" if "subagents" in path.parts else record["role"]
                    options = "--role", role, "--include-rewound", "--include-automation", "--session-id", path.stem
                    assert result("search", words, *options)["total"], words
                    found += 1
    assert found > 20
    assert result("search", "narwhal", "--role", "all")["total"] == 1


@pytest.mark.parametrize("target", [name for name in WRITERS if name != "workbuddy"])
def test_a_hand_off_has_each_turn_once_and_each_result_behind_its_call(world, target):
    save(world.home / ".workbuddy", "asking", asking(), str(world.shop))
    turns = world.turns(world.hand_off("workbuddy:asking", target, "--full"))
    assert sorted(turn["kind"] for turn in turns[1:5]) == ["toolCall"] * 2 + ["toolResult"] * 2
    spoken = [turn["text"] for turn in turns if turn["kind"] in ("user", "assistant")]
    assert spoken == ["Add a cache", "and narwhal", "Today or\nnever", "A first try", "A second try", "Ship it"]
