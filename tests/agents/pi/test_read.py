"""Reading Pi's transcripts: one that Pi 1.11 wrote, and the forms that only other versions and extensions write."""

import json

import pytest

from sessionferry.agents import AGENTS
from sessionferry.find.lookup import locate
from sessionferry.model import Edit, Kind, Material, Usage
from tests.support.cli import result
from tests.support.homes import restore

ORIGINAL, FORK = "01a2c37b-1e04-7002-b673-998fa540a0d4", "01a2c37b-6cf4-74ce-baa2-58d7b33ce255"
TIME = "2026-05-01T10:00:00.000Z"
STEM = "2026-05-01T10-00-00-000Z_made"


def opened(env, session_id):
    return AGENTS["pi"].reader().open(locate(env, f"pi:{session_id}"))


def said(role, content, **more):
    return {"type": "message", "message": {"role": role, "content": content, **more}}


def texts(turns, *kinds):
    return [turn.text for turn in turns if not kinds or turn.kind in kinds]


@pytest.fixture
def recorded(home, env):
    restore(home, "pi")
    return opened(env, ORIGINAL)


@pytest.fixture
def made(home, env):
    def make(*entries, name=f"{STEM}.jsonl", linked=True):
        links = ({"id": f"e{at}", "parentId": f"e{at - 1}" if at else None} for at in range(len(entries)))
        lines = [
            (link if linked else {}) | {"timestamp": TIME} | each for link, each in zip(links, entries, strict=True)
        ]
        path = home / ".pi/agent/sessions/--w--" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = {"type": "session", "id": "made", "cwd": "/w", "timestamp": TIME}
        path.write_bytes("".join(json.dumps(each) + "\n" for each in [header, *lines]).encode())
        return opened(env, "made")

    return make


def test_only_typed_words_are_the_persons(recorded):
    prompts = [turn for turn in recorded.history() if turn.kind is Kind.USER]
    assert texts(prompts[1:]) == [
        "Use this rate.",
        "/skill:rounding the totals",
        "!echo by-$((6*7))",
        "!!echo private-$((6*7))",
        "A right turn.",
    ]
    assert (len(prompts[1].images), prompts[2].skill, prompts[4].is_local) == (1, "rounding", True)
    material = {turn.material: turn.text for turn in recorded.history() if turn.material}
    assert "nineteen percent" in material[Material.FILE]
    assert "half to even" in material[Material.SKILL]
    assert material[Material.OUTPUT] == "by-42\n"
    assert "different conversation branch" in material[Material.REPORT]


def test_a_branch_that_was_left_is_rewound_and_the_context_starts_at_the_summary(recorded):
    assert texts(recorded.rewound()) == ["A wrong turn.", "Wrong answer."]
    summary, kept, *_ = recorded.context()
    assert (summary.kind, kept.text) == (Kind.COMPACTION, "Totals rounded.")


def test_a_fork_names_its_original_and_shares_its_turns(recorded, env):
    fork = opened(env, FORK).info
    assert (fork.copied_from, fork.title, fork.model) == (f"pi:{ORIGINAL}", "Refund rounding", "mock/mock-model")
    assert result("search", "off by a cent")["total"] == 1
    # Ten replies, two requests for the summary, one for the branch's, and the fork's own reply.
    assert result("usage")["total"]["inputTokens"] == 100 * 14
    assert [change["action"] for change in result("blame", "/home/dev/work/shop")["changes"]] == ["write", "edit"]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ('piped<file name="/w/a.md">\n<file path="b">\n</file>\nmore\n</file>\nSum up.', ["piped\nSum up."]),
        ('<file name="C:\\w\\a.md">\nDo it.\n</file>\n', []),
        ("Look.\n\n[Image converted from image/bmp to image/png.]", ["Look."]),
        (
            'Why <file name="a.md">x</file>\nand <skill name="x">?',
            ['Why <file name="a.md">x</file>\nand <skill name="x">?'],
        ),
    ],
)
def test_what_pi_adds_to_a_prompt_is_taken_off(made, stored, typed):
    assert texts(made(said("user", stored)).history(), Kind.USER) == typed


def test_the_context_has_its_edits_and_no_reply_that_broke_off(made):
    conversation = made(
        said("user", "one"),
        said("assistant", "long answer"),
        said("user", "two"),
        said("assistant", "half an ans", stopReason="aborted"),
        {"type": "context_edit", "targetId": "e1", "replacement": {"content": "short"}},
        {"type": "context_edit", "targetId": "e2", "replacement": None},
    )
    assert texts(conversation.context()) == ["one", "short"]
    assert texts(conversation.history()) == ["one", "long answer", "two", "half an ans"]


def test_version_1_has_no_ids_and_counts_lines(made):
    edit = {"type": "toolCall", "id": "c", "name": "edit", "arguments": {"path": "a", "oldText": "x", "newText": "y"}}
    compaction = {"type": "compaction", "summary": "so far", "firstKeptEntryIndex": 3}
    conversation = made(said("user", "one"), said("assistant", [edit]), said("user", "two"), compaction, linked=False)
    assert texts(conversation.context()) == ["so far", "two"]
    assert [turn.call.actions for turn in conversation.history() if turn.call] == [(Edit("a", "x", "y"),)]


def test_a_lost_entry_costs_only_itself(made):
    conversation = made(said("user", "one"), said("assistant", "answer") | {"parentId": "gone"})
    assert texts(conversation.history()) == ["one", "answer"]
    assert conversation.damage.notes


def test_what_was_spent_without_a_word_is_counted(made):
    usage = {"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4, "cacheWrite1h": 4, "cost": {"total": 0.5}}
    (turn,) = made({"type": "usage", "kind": "cache_warm", "provider": "p", "model": "m", "usage": usage}).history()
    assert (turn.usage, turn.model, turn.is_real) == (Usage(1, 2, 3, 4, 0.5, 4), "p/m", False)


def test_an_extensions_subagent_is_no_person(made, env):
    made(said("user", "Count them."))
    made(said("user", "Task: count the refunds"), name=f"{STEM}/1faf1a98/run-0/session.jsonl")
    assert result("search", "count the refunds")["total"] == 0
    subagent = opened(env, "1faf1a98-run-0")
    assert (subagent.info.parent_id, [turn.kind for turn in subagent.history()]) == ("made", [Kind.DELEGATION])
