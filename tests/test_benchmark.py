"""The benchmark's invented histories are ones that the product reads, with just the words that were planted."""

import pytest

from benchmarks.histories.homes import Recipe, add_exchange, build
from benchmarks.histories.script import CJK_WORD, COMMON_WORD, RARE_PHRASE, RARE_WORD, WORD
from benchmarks.reference import turns_with
from tests.support.cli import result


@pytest.fixture(autouse=True)
def _cursor_is_where_the_generator_puts_it(home, monkeypatch):
    monkeypatch.setenv("APPDATA", str(home / ".config"))


def tiny(agent, invented=False):
    return Recipe(agent, 1_500_000, conversations=10, planting=300, corpus_modules=12, invented=invented)


@pytest.mark.parametrize(
    ("agent", "providers"), [("files", {"claude", "codex"}), ("opencode", {"opencode"}), ("cursor", {"cursor"})]
)
def test_the_product_finds_what_was_planted(home, agent, providers):
    contents = build(home, tiny(agent))

    listed = result("list")
    assert (listed["total"], listed["hidden"], listed["warnings"]) == (10, 0, [])
    assert {session["provider"] for session in listed["sessions"]} == providers
    assert set(contents.planted) >= {f"{WORD} user", f"{CJK_WORD} assistant", f"{RARE_WORD} tool"}
    for word in (WORD, CJK_WORD, RARE_WORD):
        for role in ("user", "assistant", "tool"):
            assert result("search", word, "--role", role)["total"] == contents.turns_with(word, role), (word, role)
    evidence = result("analyze", "--include-turns", "--extract-only", "--turn-query", WORD)["evidence"]
    assert len(evidence["matches"]) == contents.turns_with(WORD, "user")


@pytest.mark.parametrize("agent", ["opencode", "cursor"])
def test_a_conversation_in_a_database_can_go_on(home, agent):
    build(home, tiny(agent))
    add_exchange(home, tiny(agent), "One more thing")
    assert result("search", "One more thing")["total"] == 1
    assert result("list")["total"] == 10


def test_a_seed_gives_the_same_history_again(tmp_path):
    assert build(tmp_path / "one", tiny("files")) == build(tmp_path / "two", tiny("files"))


def test_the_plain_search_the_generator_and_the_product_agree(home):
    contents = build(home, tiny("files", invented=True))
    counts = turns_with(str(home), [RARE_PHRASE, COMMON_WORD])
    assert counts[RARE_PHRASE] == (0, contents.turns_with(RARE_PHRASE, "tool"))
    for term, (in_prose, in_all) in counts.items():
        assert (result("search", term)["total"], result("search", term, "--role", "all")["total"]) == (in_prose, in_all)
        assert in_all
