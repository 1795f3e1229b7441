"""What `resume` offers, and in which order."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionferry.find.typos import Vocabulary
from sessionferry.index.chunks import fold
from tests.support.cli import result, sessions
from tests.support.world import WRITERS


def talk(world, title, prompt="Go on.", reply="Done.", agent="claude", workspace=None):
    say = world.composer()
    return world.start(agent, [say.prompt(prompt), say.reply(reply)], workspace, title)


def offered(*arguments):
    found = result("resume", *arguments, "--limit", "0")
    assert found["total"] == len(found["sessions"])
    return [f"{each['provider']}:{each['sessionId']}" for each in found["sessions"]]


def test_this_repository_comes_first_with_its_worktrees(world, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *identity, "-C", world.shop, *arguments], check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", world.home / "side")
    here, beside = talk(world, "Here"), talk(world, "Beside", workspace=world.home / "side")
    elsewhere = talk(world, "Elsewhere", workspace=world.folder("work/shop-2"))
    monkeypatch.chdir(world.folder("work/shop/src"))
    found = offered("--workspace", world.home)
    assert found == [beside, here, elsewhere]


def test_outside_a_repository_this_folder_comes_first(world, monkeypatch):
    here, elsewhere = talk(world, "Here"), talk(world, "Elsewhere", workspace=world.folder("work/shop-2"))
    assert offered("--workspace", world.home) == [elsewhere, here]
    monkeypatch.chdir(world.shop)
    assert offered("--workspace", world.home) == [here, elsewhere]


def test_a_title_beats_a_prompt_and_a_prompt_a_reply(world):
    best_first = [talk(world, "Kestrel"), talk(world, "A", prompt="a kestrel"), talk(world, "B", reply="a KESTREL")]
    assert offered("kestr") == best_first


def test_a_phrase_beats_its_scattered_words_and_the_newer_wins_a_tie(world):
    together = talk(world, "A", "feed the kestrel twice")
    older, newer = (talk(world, title, "twice I saw a kestrel") for title in "BC")
    assert offered("kestrel", "twice") == [together, newer, older]


@pytest.mark.parametrize("agent", WRITERS)
def test_the_words_may_be_anywhere_in_a_conversation(world, agent):
    wanted = talk(world, "Falconry", "a kestrel", "支付接口", agent)
    world.work(wanted, "merlin")
    talk(world, "Falconry", "a kestrel")
    assert offered("merlin", "falcon", "接口", "kestrel", "shop", agent) == [wanted]
    assert offered(wanted.partition(":")[2]) == [wanted]


@pytest.mark.parametrize("typed", ["kestrle", "kesrel", "kesstrel", "kastrel", "jestrel", "ekstrel", "支付借口"])
def test_a_typo_is_forgiven_but_not_by_search(world, typed):
    wanted = talk(world, "A", "the kestrel", "支付接口")
    assert offered(typed) == [wanted]
    assert result("resume", typed)["approximate"]
    assert result("search", typed)["total"] == 0


def test_a_typo_is_forgiven_only_if_nothing_matches_exactly(world):
    right, wrong = talk(world, "A", "the kestrel hovers"), talk(world, "B", "the kestrle dives")
    assert (offered("kestrle"), offered("kestrle", "hovers"), offered("kzstrzl")) == ([wrong], [right], [])


@given(st.text("abcé迁", min_size=5, max_size=8), st.data())
def test_any_one_slip_leads_back_to_the_word(word, data):
    at, other = data.draw(st.integers(0, len(word) - 1)), data.draw(st.sampled_from("xyz"))
    before, after = word[:at], word[at + 1 :]
    slips = [
        before + other + after,
        before + other + word[at:],
        before + after,
        before + after[:1] + word[at] + after[1:],
    ]
    typed = data.draw(st.sampled_from(slips))
    if typed not in word and (word.isascii() or not typed.isascii()):
        guesses = Vocabulary([fold(f"one {word} two")]).corrections(typed)
        assert guesses
        assert all(guess in word for guess in guesses)


def test_counterparts_are_one_row_and_the_one_last_worked_in_stands_for_them(world):
    original = talk(world, "Kestrel")
    copy = world.hand_off(original, "codex")
    assert offered("kestrel") == [original]
    world.work(copy, "merlin")
    third = world.hand_off(copy, "opencode")
    assert offered("kestrel") == [copy]
    world.work(third, "hobby")
    assert (offered("kestrel"), offered("kestrel", "--agent", "claude")) == ([third], [original])


def test_a_counterpart_that_was_replaced_keeps_a_row(world):
    original = talk(world, "Kestrel")
    first = world.hand_off(original, "codex")
    world.work(first, "merlin")
    world.hand_off(original, "codex", "--new")
    assert sorted(offered("kestrel")) == [original, first]


def test_rewound_turns_count_only_if_asked_for(world):
    wanted = world.start("claude", "kestrel")
    world.work(wanted, "merlin")
    world.rewind_claude(wanted, "say kestrel")
    assert (offered("merlin"), offered("merlin", "--include-rewound")) == ([], [wanted])


def test_secrets_are_masked_and_what_is_excluded_is_not_offered(world):
    key = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    talk(world, f"Kestrel {key}")
    assert key not in sessions("resume", "kestrel").out
    assert key in sessions("resume", "kestrel", "--no-redact").out
    world.configure('exclude = ["~/work/shop"]')
    assert offered("kestrel") == []


def test_piped_it_lists_and_the_bare_command_prints_help(world):
    assert sessions("resume").out.startswith("Updated")
    assert "usage: sessions" in sessions().out
    assert "Nothing matches" in sessions("resume", "zzzzzzzzzz").err
