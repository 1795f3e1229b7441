"""Every prompt and reply in the raw records is found, once and as its author's, or is left out for a named reason."""

from collections import Counter

import pytest

from sessionferry.model import Kind
from tests.support.cli import result
from tests.support.homes import FIXTURES

from .raw_walk import MODEL, PERSON, plain, walk
from .transcripts import CASES, lay_out, opened

TRANSCRIPTS = sorted([*(FIXTURES / "claude/.claude/projects").rglob("*.jsonl"), *CASES.glob("*.jsonl")])
AUTHORS = {Kind.USER: PERSON, Kind.DELEGATION: MODEL, Kind.ASSISTANT: MODEL}


def hits(words, *options):
    return result("search", words, "--limit", "0", *options)["matches"]


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem[:20])
def test_nothing_said_is_lost_doubled_or_given_to_another(env, path):
    conversation = opened(env, lay_out(env.home, path))
    turns = [turn for turn in (*conversation.history(), *conversation.rewound()) if turn.kind in AUTHORS]

    expected = Counter({(who, text): count for (who, text), count in walk(path).items() if who in (PERSON, MODEL)})

    assert Counter((AUTHORS[turn.kind], plain(turn.text)) for turn in turns) == expected
    assert len(expected) > 1


@pytest.mark.parametrize(
    ("case", "words", "roles"),
    [
        ("clear-hides-earlier-work", "kakapo", ["user"]),
        ("retry-drops-reply", "quokka", ["assistant"]),
        ("stale-leaf-continue", "quokka", ["assistant"]),
        ("stale-leaf-continue", "nightly", ["user"]),
        ("prompt-overtakes-queue", "wombat", ["user"]),
        ("prompt-overtakes-queue", "task_id", []),
        ("two-records-on-a-line", "numbat", ["assistant"]),
        ("two-records-on-a-line", "Added.", ["assistant"]),
        ("plan-as-user", "axolotl", ["assistant"]),
        ("typed-in-tool-result", "narwhal", ["user"]),
        ("typed-in-tool-result", "pangolin", ["user"]),
        ("teammate-as-user", "wombat", []),
    ],
)
def test_a_search_of_every_role_finds_it_once(home, case, words, roles):
    lay_out(home, CASES / f"{case}.jsonl")
    assert [hit["role"] for hit in hits(words, "--role", "all")] == roles


@pytest.mark.parametrize(
    ("case", "title", "first", "prompts"),
    [
        ("plan-as-user", "Speed up the export", None, 0),
        ("teammate-as-user", None, "Split the audit between two teammates.", 1),
        ("typed-in-tool-result", None, "Build the importer.", 3),
    ],
)
def test_how_it_is_listed(home, case, title, first, prompts):
    lay_out(home, CASES / f"{case}.jsonl")
    (session,) = result("list")["sessions"]
    assert (session.get("title"), session.get("firstUserQuery"), session["userTurnCount"]) == (title, first, prompts)


@pytest.mark.parametrize("agent", ["codex", "opencode", "workbuddy"])
@pytest.mark.parametrize(
    ("case", "words"), [("plan-as-user", ["axolotl"]), ("typed-in-tool-result", ["narwhal", "pangolin"])]
)
def test_it_travels_once_and_keeps_its_author(world, agent, case, words):
    source = "claude:" + lay_out(world.home, CASES / f"{case}.jsonl")

    copy = world.hand_off(source, agent, "--cwd", world.shop)

    original, copied = world.turns(source), world.turns(copy)
    assert [turn["kind"] for turn in copied] == [turn["kind"] for turn in original]
    for word in words:
        (holder,) = (turn for turn in copied if word in turn["text"])
        assert holder["kind"] == ("delegation" if case == "plan-as-user" else "user")
