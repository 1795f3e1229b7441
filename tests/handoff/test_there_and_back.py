import os
from itertools import permutations

import pytest

from sessionferry.model import Shell
from tests.engine.faults import interrupt
from tests.support.cli import refusal, result, sessions
from tests.support.homes import snapshot
from tests.support.world import WRITERS, World, story_of


def check(reference, agent, *options):
    return result("open", reference, "--to", agent, "--check", *options)


@pytest.mark.parametrize(
    ("first", "second"),
    [pytest.param(*pair, marks=() if WRITERS[0] in pair else pytest.mark.matrix) for pair in permutations(WRITERS, 2)],
)
def test_three_round_trips_leave_one_conversation_each(world, first, second):
    a = world.start(first, "0")
    b = world.hand_off(a, second, kind="new")
    for word in "135":
        world.work(b, word)
        assert world.hand_off(b, first, kind="chain") == a
        world.work(a, str(int(word) + 1))
        assert world.hand_off(a, second, kind="chain") == b
    assert world.conversations_in(world.shop) == sorted([a, b])
    assert world.story(a) == world.story(b) == story_of(*"0123456")
    assert result("search", "ask 3", "--workspace", world.shop)["total"] == 1


@pytest.mark.parametrize("opencode", ["opencode", "opencode-2x", "opencode-upgraded"])
def test_round_and_round_through_every_agent(home, opencode):
    world = World(home, opencode)
    here, seen = world.start("claude", "0"), set()
    for number, agent in enumerate([*WRITERS[1:], *WRITERS, "claude"], 1):
        here = world.hand_off(here, agent)
        assert world.story(here) == story_of(*range(number))
        world.work(here, str(number))
        seen.add(here)
    assert world.conversations_in(world.shop) == sorted(seen)
    assert len(seen) == len(WRITERS)


@pytest.mark.parametrize("target", WRITERS[1:])
def test_repeating_a_hand_off_writes_nothing_and_the_source_never_changes(world, target):
    a = world.start("claude")
    source = world.path(a).read_bytes()
    b = world.hand_off(a, target)
    before = snapshot(world.home)
    assert world.hand_off(a, target, kind="resume") == b
    assert world.hand_off(b, "claude", kind="resume") == a
    assert snapshot(world.home) == before
    assert world.path(a).read_bytes() == source
    assert len(result("log")["operations"]) == 1


def test_appending_keeps_the_earlier_bytes(world):
    a = world.start("claude")
    before = world.path(a).read_bytes()
    b = world.hand_off(a, "codex")
    world.work(b, "two")
    assert result("open", b, "--to", "claude")["mergedTurns"] == 4
    assert world.path(a).read_bytes().startswith(before)


def test_turns_from_before_a_compaction_come_back_themselves(world):
    a = world.start("codex", "1")
    b = world.hand_off(a, "claude")
    world.work(b, "2")
    world.compact_claude(b)
    world.work(b, "3")
    world.hand_off(b, "codex", kind="chain")
    assert world.story(a) == story_of(1, 2, 3)
    assert "compaction" not in {turn["kind"] for turn in world.turns(a)}


@pytest.mark.parametrize("works_after_compacting", [True, False])
def test_what_a_third_agent_has_only_a_summary_of_still_comes_back(world, works_after_compacting):
    a = world.start("codex", "1")
    b = world.hand_off(a, "claude")
    world.work(b, "2")
    world.compact_claude(b)
    later = [3] if works_after_compacting else []
    for word in later:
        world.work(b, str(word))
    c = world.hand_off(b, "opencode", kind="new")
    assert world.story(c) == story_of(*later)
    assert world.turns(c)[0]["text"] == "So far: a summary."
    world.work(c, "4")

    assert world.hand_off(c, "codex", kind="chain") == a
    assert world.story(a) == story_of(1, 2, *later, 4)
    world.work(a, "5")
    assert world.hand_off(a, "opencode", kind="chain") == c
    assert world.story(c) == story_of(*later, 4, 5)
    assert world.hand_off(c, "claude", kind="chain") == b
    assert world.story(b) == story_of(1, 2, *later, 4, 5)


def test_turns_that_a_budget_left_out_are_not_missing(world):
    a = world.start("claude", [message for word in range(40) for message in world.exchange(word)])
    b = world.hand_off(a, "opencode", "--max-tokens", "600")
    assert len(world.story(b)) < 80
    world.hand_off(a, "opencode", kind="resume")
    assert all("--new --max-tokens 0" in check(*route)["notes"][0] for route in [(a, "opencode"), (b, "codex")])
    world.work(b, "40")
    world.hand_off(b, "claude", kind="chain")
    assert world.story(a) == story_of(*range(41))


def test_when_both_went_on_both_are_left_alone_and_the_newest_link_counts(world):
    a = world.start("claude", "1")
    b = world.hand_off(a, "codex")
    world.work(a, "mine")
    world.work(b, "theirs")
    assert "both went on separately" in check(a, "codex")["notes"][0]
    newer = world.hand_off(a, "codex", kind="new")
    assert world.story(b) == story_of(1, "theirs")
    world.work(a, "more")
    assert world.hand_off(a, "codex", kind="chain") == newer


def test_leaving_with_slash_exit_is_not_going_on(world):
    a = world.start("claude", "1")
    b = world.hand_off(a, "codex")
    leaf = [row for row in world.claude_rows(a) if "uuid" in row][-1]
    typed = "<command-name>/exit</command-name>\n            <command-message>exit</command-message>"
    row = {"type": "user", "uuid": "u-exit", "parentUuid": leaf["uuid"], "message": {"role": "user", "content": typed}}
    world.add_claude_rows(a, row)
    world.hand_off(a, "codex", kind="resume")
    world.work(b, "2")
    world.hand_off(b, "claude", kind="chain")
    assert world.story(a) == [*story_of(1), "/exit", *story_of(2)]


def test_a_counterpart_that_is_ahead_is_resumed(world):
    a = world.start("claude")
    b = world.hand_off(a, "codex")
    world.work(b, "two")
    done = result("open", a, "--to", "codex")
    assert (done["plan"]["kind"], done["notes"]) == ("resume", ["The counterpart has 4 newer turns of its own."])


def test_a_deleted_counterpart_is_explained(world):
    a = world.start("codex")
    world.path(world.hand_off(a, "claude")).unlink()
    assert "was deleted" in check(a, "claude")["notes"][0]
    assert world.story(world.hand_off(a, "claude", kind="new")) == story_of("one")


def test_a_rewound_counterpart_does_not_get_the_undone_turns_back(world):
    a = world.start("codex", [*world.exchange(1), *world.exchange(2)])
    b = world.hand_off(a, "claude")
    world.rewind_claude(b, "say 1")
    assert "was rewound" in check(a, "claude")["notes"][0]
    assert world.hand_off(a, "claude", kind="new") != b
    assert world.story(b) == story_of(1)


def test_a_rewound_source_gets_a_copy_without_the_undone_turns(world):
    a = world.start("claude", [*world.exchange(1), *world.exchange(2)])
    world.hand_off(a, "codex")
    world.rewind_claude(a, "say 1")
    assert "was rewound" in check(a, "codex")["notes"][0]
    assert world.story(world.hand_off(a, "codex", kind="new")) == story_of(1)


def test_the_link_survives_a_rename_and_a_migration(world):
    a = world.start("claude", "1")
    b = world.hand_off(a, "opencode")
    sessions("rename", world.shop, world.home / "store", "--yes")
    moved = result("migrate", a, world.folder("elsewhere"), "--delete-source", "--yes")["sessionId"]
    world.work(b, "2")
    done = result("open", b, "--to", "claude")
    assert (done["plan"]["kind"], done["sessionId"], done["cwd"]) == ("chain", moved, str(world.home / "elsewhere"))
    assert world.story(moved) == story_of(1, 2)


def test_the_same_words_are_no_link(world):
    world.start("codex", "same")
    world.hand_off(world.start("claude", "same"), "codex", kind="new")


@pytest.mark.parametrize("option", [["--new"], ["--redact"], ["--full"], ["--cwd", "."]])
def test_other_options_make_a_new_conversation_once(world, option):
    a = world.start("claude")
    b = world.hand_off(a, "codex")
    other = world.hand_off(a, "codex", *option, kind="new")
    assert other != b
    assert world.hand_off(a, "codex", *(option if option != ["--new"] else []), kind="resume") == other


def test_redaction_sticks_to_a_link(world):
    a = world.start("claude")
    b = world.hand_off(a, "codex", "--redact")
    world.work(a, "DB_PASSWORD=" + "hunter2-x9Qz")
    world.hand_off(a, "codex", kind="chain")
    assert b"hunter2" not in world.path(b).read_bytes()


def test_without_an_id_it_takes_the_conversation_with_the_newest_turn_of_its_own(world, monkeypatch):
    assert refusal("open", "--to", "codex") == "not_found"
    monkeypatch.chdir(world.shop)
    a = world.start("claude")
    b = world.hand_off(a, "codex")
    assert result("open")["source"] == a
    world.work(b, "two")
    assert result("open", "--to", "claude")["source"] == b
    assert result("open")["resumeCommand"].startswith("codex resume ")


def test_an_agent_that_hands_off_its_own_conversation_gets_it_back(world):
    say = world.composer()
    a = world.start("claude", [say.prompt("Hand this to Codex.")])
    b = world.hand_off(a, "codex")
    world.work(a, [say.reply(None, (Shell("sessions open --to codex"), "Wrote it.")), say.reply("Done.")])
    world.work(b, "2")
    world.hand_off(a, "codex", kind="resume")
    assert "3 turns of it will stay there only" in check(b, "claude")["notes"][0]
    assert world.hand_off(b, "claude", kind="chain") == a
    world.work(a, "3")
    assert world.hand_off(a, "codex", kind="chain") == b
    assert world.story(b) == ["Hand this to Codex.", *story_of(2, 3)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_hand_off_made_while_another_is_unfinished_does_not_take_its_link(world, env):
    first, second = world.start("claude", "1"), world.start("claude", "2")
    interrupt(["open", first, "--to", "codex"], env)
    assert result("log")["operations"][0]["status"] == "unfinished"
    world.hand_off(second, "opencode")
    world.hand_off(first, "codex", kind="new")
    world.hand_off(first, "codex", kind="resume")
    world.hand_off(second, "opencode", kind="resume")
