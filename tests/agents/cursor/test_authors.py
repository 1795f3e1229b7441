"""Each word has its true author, and none is hidden."""

import json
import re
from pathlib import Path

import pytest

from sessionferry.agents.cursor import prompts
from tests.agents.cursor.stores import (
    GLOBAL_DATABASE,
    BlobStore,
    composer,
    field,
    line,
    opened,
    put,
    query_of,
    said,
    transcript,
)
from tests.support.cli import result
from tests.support.homes import query, restore
from tests.support.world import WRITERS

PAGE = Path(__file__).parents[3] / "docs/agents/cursor.md"
BUILD = f"Cache prices\n\n{prompts.PLAN} Leave its file alone."
ANSWERS = [
    {"questionId": "store", "selectedOptionIds": ["redis", "disk"]},
    {"questionId": "tests", "selectedOptionIds": ["unit"], "freeformText": "and narwhal"},
    {"questionId": "when", "freeformText": "today or\nnever"},
    {"questionId": "who"},
]
ASKING = {"name": "ask_question", "status": "completed", "result": json.dumps({"answers": ANSWERS})}


def bubble(minute, text):
    """A prompt if the text is in capitals."""
    return {"type": 1 if text.isupper() else 2, "text": text, "createdAt": minute and f"2026-01-01T00:0{minute}:00Z"}


def test_the_page_has_the_same_lists():
    section = PAGE.read_text(encoding="utf-8").partition("## Who said what")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|[^|]+\| (`[^|]+) \|", section, re.MULTILINE)
    lists = [prompts.CONTEXT_TAGS, prompts.FOLLOW_UPS, prompts.BUTTONS, [prompts.PLAN], [prompts.ANSWERS]]
    assert [re.findall("`(.+?)`", cell) for cell in cells] == [[mark.strip() for mark in marks] for marks in lists]


@pytest.mark.parametrize("start", prompts.FOLLOW_UPS + prompts.BUTTONS)
def test_what_cursor_sends_is_not_the_users_unless_they_quote_it(home, env, start):
    transcript(home, [line("user", query_of(f"{start}.")), line("user", query_of(f"Why '{start}'?"))])
    assert [kind for kind, _ in said(opened(env).history())] == ["injected", "user"]


def test_a_plan_is_a_delegation_and_gives_the_title(home, env):
    transcript(home, [line("user", query_of(BUILD)), line("assistant", "Built.")])
    conversation = opened(env)
    assert said(conversation.history()) == [("delegation", BUILD), ("assistant", "Built.")]
    assert conversation.info.title == "Cache prices"
    # As the first release named them, so that its hand-offs are still known to hold these turns.
    plan, reply = conversation.history()
    assert reply.id == f"{plan.id}-a1"


def test_typed_answers_are_the_users_and_picked_options_are_not(home, env):
    composer(home, [{"type": 2, "toolFormerData": ASKING}])
    lines = [
        prompts.ANSWERS,
        "Question store: Selected option(s) redis, disk",
        "Question tests: Selected option(s) unit, freeform: …",
        "Question when: …",
        "Question who: No answer provided",
    ]
    expected = [("toolResult", "\n".join(lines)), ("user", "and narwhal"), ("user", "today or\nnever")]
    assert said(opened(env).history())[1:] == expected


def test_a_reply_takes_the_time_of_its_prompt(home, env):
    stamp = "<timestamp>Thursday, Jan 1, 2026, 12:00 AM (UTC)</timestamp>"
    transcript(home, [line("user", stamp + query_of("go")), line("assistant", "a"), line("user", "on")])
    assert [turn.time_ms for turn in opened(env).history()] == [1767225600000, 1767225600000, None]


@pytest.mark.parametrize(
    ("unlisted", "history", "rewound"),
    [
        ([(3, "X"), (4, "y")], "AbCd", "Xy"),
        ([(3, "x"), (4, "Y")], "AbxCd", "Y"),
        ([(6, "x")], "AbCxd", ""),
        ([(6, "d")], "AbCd", ""),
        ([(8, "X"), (9, "y")], "AbCdXy", ""),
        ([(None, "x")], "AbCd", "x"),
    ],
)
def test_an_unlisted_bubble_is_rewound_only_if_a_prompt_replaced_it(home, env, unlisted, history, rewound):
    composer(home, [bubble(1, "A"), bubble(2, "b"), bubble(5, "C"), bubble(7, "d")])
    before = list(opened(env).history())
    for minute, text in unlisted:
        put(home / GLOBAL_DATABASE, "cursorDiskKV", f"bubbleId:chat:{text}", bubble(minute, text))
    conversation = opened(env)
    assert "".join(turn.text for turn in conversation.history()) == history
    assert "".join(turn.text for turn in conversation.rewound()) == rewound
    assert list(conversation.context()) == before


def test_blobs_that_the_root_does_not_reach_are_rewound(home, env):
    blobs = BlobStore(home / ".cursor/chats/md5/chat")
    blobs.prompt("taken back")
    query(blobs.path, "INSERT INTO blobs VALUES (NULL, NULL)")
    blobs.add({"role": "user", "content": "<user_info>context</user_info>"})
    blobs.add({"role": "user", "content": query_of("kept"), "id": "an earlier version"})
    blobs.set_root(field(1, blobs.prompt("kept")))
    assert said(opened(env).rewound()) == [("user", "taken back")]


def test_what_only_a_poorer_copy_has_is_rewound(home, env):
    composer(home, [bubble(1, "A"), bubble(2, "C")])
    transcript(home, [line("user", "A"), line("assistant", "a"), line("user", "B"), line("assistant", "b")])
    assert said(opened(env).rewound()) == [("user", "B"), ("assistant", "b")]


def stored_values(home):
    """Every JSON value in the stores, wherever it lies."""
    texts = [text for path in home.rglob("*.jsonl") for text in path.read_bytes().splitlines()]
    for path in [*home.rglob("*.vscdb"), *home.rglob("store.db")]:
        tables = {name for (name,) in query(path, "SELECT name FROM sqlite_schema")}
        for table, column in (("ItemTable", "value"), ("cursorDiskKV", "value"), ("blobs", "data")):
            rows = query(path, f"SELECT CAST({column} AS BLOB) FROM {table}") if table in tables else []
            texts += [text or b"" for (text,) in rows]
    return [json.loads(text) for text in texts if text.startswith(b"{") and text.endswith(b"}")]


def messages_in(value):
    """Role and text of whatever looks like a message, at any depth."""
    if isinstance(value, dict) and value.get("role") in ("user", "assistant"):
        content = value.get("message", value)["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not value.get("providerOptions", {}).get("cursor", {}).get("isSummary"):
            yield from ((value["role"], part["text"]) for part in parts if part["type"] == "text")
    elif isinstance(value, dict) and value.get("type") in (1, 2, "user", "ai") and value.get("text"):
        yield "user" if value["type"] in (1, "user") else "assistant", value["text"]
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from messages_in(inner)


def test_every_prompt_and_reply_is_found_or_left_out_for_a_reason(home):
    restore(home, "cursor")
    left_out = {"context": "<user_info>", "hidden reasoning": "[REDACTED]", "made up": "Briefly inform the user"}
    found = 0
    for role, text in set(messages_in(stored_values(home))):
        words = text.rpartition("<user_query>")[2].strip().partition("\n")[0].removesuffix("</user_query>")
        if not words.startswith(tuple(left_out.values())):
            is_delegation = words.startswith(("List every caller", "Find every z-index rule"))
            options = "--role", "all" if is_delegation else role, "--include-rewound", "--include-automation"
            assert result("search", words, *options)["total"], words
            found += 1
    assert found > 20


@pytest.mark.parametrize("target", WRITERS)
def test_a_hand_off_has_each_turn_once(world, target):
    bubbles = [{"type": 1, "text": BUILD}, {"type": 2, "toolFormerData": ASKING}, {"type": 2, "text": "Built."}]
    composer(world.home, bubbles, workspaceIdentifier={"uri": str(world.shop)})
    copy = world.hand_off("cursor:chat", target)
    kinds = [turn["kind"] for turn in world.turns(copy)]
    assert kinds == ["delegation", "toolCall", "toolResult", "user", "user", "assistant"]
    assert world.story(copy)[3:] == ["and narwhal", "today or\nnever", "Built."]
