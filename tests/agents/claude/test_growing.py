"""Reading only what was appended gives what reading the whole file gives."""

import random

import pytest
from msgspec.structs import replace

from sessionferry.agents.claude import read, tree
from sessionferry.model import UNNUMBERED, Source
from tests.support.homes import FIXTURES

from .transcripts import Script

OPERATIONS = ["enqueue", "enqueue", "remove", "remove", "dequeue", "popAll"]
TEXTS = ["Prompt", "Prompt", "Another", "<local-command-stdout>", "[Request interrupted by user]"]
RECORDED = sorted((FIXTURES / "claude/.claude/projects").rglob("*.jsonl"))


def turns_of(conversation):
    """Without usage, which is not final while a reply is being written, and `material`, which may need earlier rows."""
    return [replace(turn, usage=None, material=None) for turn in conversation.history()]


def check_views(conversation, turns):
    """A skim agrees with the history, and no turn is both there and rewound."""
    numbered = [turn.id for turn in turns if turn.kind not in UNNUMBERED]
    skimmed = []
    for each in conversation.skim():
        if isinstance(each, int):
            skimmed += numbered[len(skimmed) :][:each] or [None]
        elif each.kind not in UNNUMBERED:
            skimmed.append(each.id)
    assert skimmed == numbered
    assert not {turn.id for turn in conversation.rewound()}.intersection(numbered)


def refusals(home, lines, strides):
    """Cuts the file at every line, and returns the cuts from which the reader would not go on."""
    path = home / "talk.jsonl"
    source = Source("claude", "talk", str(path), str(home), "")
    wholes = []
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        whole = read.open(source)
        wholes.append((turns_of(whole), whole.bookmark()))
        check_views(whole, wholes[-1][0])
        for stride in (stride for stride in strides if stride < count):
            old, bookmark = wholes[-1 - stride]
            if rest := bookmark and read.open_after(source, bookmark):
                assert old + turns_of(rest) == wholes[-1][0]
                assert (rest.info, list(rest.rewound())) == (whole.info, [])
                if stride == 1:
                    wholes[-1] = (wholes[-1][0], rest.bookmark())
            else:
                yield count - stride


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name[:7])
def test_recorded_conversations(home, path):
    refused = set(refusals(home, path.read_bytes().splitlines(keepends=True), (1, 3, 20)))
    assert bool(refused) == path.name.startswith("2222")  # The one with a rewind.


def test_a_long_conversation_goes_on_from_a_small_bookmark(env, home):
    script = Script()
    script.note("last-prompt", leafUuid=script.user("Go"))
    for number in range(40):
        first = script.call("Bash", {}, id=f"m{number}")
        script.call("Read", {}, id=f"m{number}")
        script.result("read")
        script.result("ran", parent=first)
        if number == 25:
            script.compact("Summary")
    assert list(refusals(home, script.lines(), (1, 7))) == []
    assert len(script.read(env).bookmark()) < 8000


@pytest.mark.parametrize("seed", range(40))
def test_any_tree(home, monkeypatch, seed):
    monkeypatch.setattr(tree, "_WINDOW_ROWS", 5)
    dice, script = random.Random(seed), Script()
    uuids = [script.user("Go")]

    def parent():
        return dice.choice([script.leaf] * 12 + uuids[-3:] + [dice.choice(uuids), None, "lost"])

    moves = [
        lambda: script.user(dice.choice(TEXTS), parent=parent()),
        lambda: script.call("Bash", {}, id=dice.choice("ab"), parent=parent()),
        lambda: script.result("Output", parent=parent()),
        lambda: script.link(dice.choice(["progress", "attachment"]), parent()),
        lambda: script.user("Aside", parent=parent(), isSidechain=True),
        lambda: script.note("last-prompt", leafUuid=parent(), explicit=dice.random() < 0.3),
        lambda: script.note("queue-operation", operation=dice.choice(OPERATIONS), content=dice.choice(TEXTS)),
        lambda: script.compact("Summary"),
        lambda: script.rows.append(dice.choice(script.rows)),
    ]
    for move in dice.choices(moves, [6, 5, 5, 3, 0.3, 2, 5, 1, 1], k=40):
        uuids.append(move() or script.leaf)
    for _ in range(seed % 3):
        script.rows.insert((at := dice.randrange(3, len(script.rows))) - dice.randint(1, 3), script.rows.pop(at))
    assert len(list(refusals(home, script.lines(), (1, 4)))) < 2 * len(script.rows) - 5


def test_a_rewritten_file_is_read_afresh(env):
    script = Script()
    script.user("One")
    bookmark = script.read(env).bookmark()
    path = script.save(env.home, [line.replace(b"One", b"Two") for line in script.lines()])
    assert read.open_after(Source("claude", "talk", str(path), "", ""), bookmark) is None
