"""What the index tells other queries about a conversation."""

from importlib import import_module

import pytest

import sessionferry
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.find.copies import own_turn_counts
from sessionferry.index.access import consult
from sessionferry.index.records import attribute_of
from sessionferry.model import UNNUMBERED
from tests.support.cli import result
from tests.support.homes import restore

EVERYTHING = sessionferry.Filters(include_automation=True)


def conversations(env, agent):
    sources = AGENTS[agent].store.discover(env, DiscoveryCache())
    return {(source.id, source.path): AGENTS[agent].reader().open(source) for source in sources}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_branch_and_an_agents_own_keys_reach_the_json_and_the_api(home, env, agent):
    restore(home, agent)
    opened = conversations(env, agent)
    printed = result("list", "--include-automation", "--limit", "0")
    assert printed["sessions"]
    listed = sessionferry.list_sessions(EVERYTHING, limit=0, env=env).sessions
    for shown, session in zip(printed["sessions"], listed, strict=True):
        info = opened[session.session_id, session.file_path].info
        assert shown.get("branch") == session.branch == info.branch
        for key, value in info.extra.items():
            assert shown[key] == getattr(session, attribute_of(key)) == value
    assert all(set(each.info.extra) <= set(AGENTS[agent].session_keys) for each in opened.values())


@pytest.mark.parametrize("agent", AGENTS)
def test_an_undeclared_key_is_reported(home, monkeypatch, agent):
    restore(home, agent)
    reader = import_module(f"{AGENTS[agent].package}.read")

    class WithAnotherKey:
        def __init__(self, source, really=reader.open):
            self.whole = really(source)
            self.info = self.whole.info
            self.info.extra = {**self.info.extra, "favouriteColour": "green"}

        def __getattr__(self, name):
            return getattr(self.whole, name)

    monkeypatch.setattr(reader, "open", WithAnotherKey)
    notes = [note for problem in result("stats")["problems"] for note in problem["notes"]]
    assert any(f"{agent} does not declare favouriteColour" in note for note in notes)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_conversation_is_active_exactly_when_it_has_a_turn(home, env, agent):
    restore(home, agent)
    opened = conversations(env, agent)

    def check(index, _):
        entries = index.entries([agent])
        for entry in entries:
            history = opened[entry.id, index.session(entry.row).file_path].history()
            times = {turn.time_ms or entry.updated_ms for turn in history if turn.kind not in UNNUMBERED}
            for start in times | {time + step for time in times for step in (-1, 1)}:
                assert bool(index.active_in([entry], start, start + 1)) == (start in times)
        return entries

    assert consult(env, [agent], check)


@pytest.mark.parametrize("target", ["codex", "opencode", "workbuddy"])
def test_copied_turns_count_once(world, env, target):
    def total():
        def count(index, _):
            return own_turn_counts(index, {entry.row: entry for entry in index.entries(AGENTS)}).total()

        return consult(env, AGENTS, count)

    before = total()
    original = world.start("claude", [*world.exchange(1), *world.exchange(2)])
    turns = result("show", original)["session"]["turnCount"]
    assert total() == before + turns
    result("open", original, "--to", target)
    assert total() == before + turns
