"""Passing over old tool turns must not change what travels, or what is said about it."""

from itertools import repeat

import pytest
from msgspec.structs import replace

from benchmarks.histories.homes import Recipe, build
from sessionferry.agents import agent_named
from sessionferry.find.lookup import locate
from sessionferry.handoff import cargo, skimmed
from sessionferry.handoff.planning import Handoff
from sessionferry.handoff.request import HandoffOptions
from sessionferry.model import Kind, Turn
from tests.support.cli import refusal, result


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex"])
@pytest.mark.parametrize("tokens_per_turn", [75, 5000], ids=["usual guess", "far too few turns at first"])
def test_the_cargo_is_that_of_a_whole_reading(home, env, monkeypatch, agent, tokens_per_turn):
    (session,) = build(home, Recipe(agent, 3_000_000, conversations=1, corpus_modules=12)).ids
    env = replace(env, now_ms=lambda: 1_900_000_000_000)
    passed = []

    class Counted(skimmed.Skimmed):
        def lacks_nothing_after(self, omitted):
            passed.append(self.passed)
            return super().lacks_nothing_after(omitted)

    def cargoes():
        wishes = [HandoffOptions(new=True, max_tokens=tokens, full=tokens == 9000) for tokens in (500, 9000, 40_000, 0)]
        return [Handoff(env, locate(env, session), agent_named("claude"), options).cargo for options in wishes]

    monkeypatch.setattr(cargo, "Skimmed", Counted)
    monkeypatch.setattr(skimmed, "_USUAL_TOKENS_PER_TURN", tokens_per_turn)
    quick = cargoes()
    assert max(passed) > 300

    monkeypatch.setattr(cargo, "turns_to_read", lambda *_: repeat(1 << 40))
    assert quick == cargoes()
    assert passed[-4:] == [0, 0, 0, 0]


def test_a_result_whose_call_was_passed_over_is_no_orphan():
    said, late = Turn(Kind.ASSISTANT, "a", "Meanwhile"), Turn(Kind.TOOL_RESULT, "r", "out", call_id="passed over")
    turns = skimmed.Skimmed([1, said, late])
    assert (list(turns), turns.passed) == ([said], 2)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_transcript_that_goes_between_the_two_passes_ends_the_hand_off(world, monkeypatch, agent):
    reference = world.start(agent)
    path, reader = world.path(reference), agent_named(agent).reader()

    def open_then_archive(source, real=reader.open):
        conversation = real(source)
        path.rename(path.with_suffix(".archived"))
        return conversation

    monkeypatch.setattr(reader, "open", open_then_archive)
    assert refusal("open", reference, "--to", "opencode") in ("not_found", "io_error")
    assert result("log")["operations"] == []
