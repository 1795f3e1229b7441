"""Codex finds a fork's inherited turns, and what it draws, by byte offsets. They must hold after any restore."""

import json
from itertools import accumulate

import pytest

from tests.keep.machines import at, listed
from tests.support.cli import result
from tests.support.homes import RECORDED_HOME, query, restore


def ends_by_ordinal(path):
    lines = path.read_bytes().splitlines(keepends=True)
    return {json.loads(line)["ordinal"] + 1: end for line, end in zip(lines, accumulate(map(len, lines)), strict=True)}


def assert_offsets_hold(root):
    rollouts = {path.stem[-36:]: path for path in root.rglob("rollout-*.jsonl")}
    headers = (json.loads(path.read_bytes().partition(b"\n")[0])["payload"] for path in rollouts.values())
    places = [
        (base["thread_id"], base["end_ordinal_exclusive"], base["end_byte_offset"])
        for header in headers
        if (base := header.get("history_base"))
    ]
    assert places
    cache = root / "thread_history_1.sqlite"
    reached = "SELECT thread_id, next_rollout_ordinal, next_rollout_byte_offset FROM thread_history_projection_state"
    assert {id for id, _, _ in places} <= {id for id, _, _ in query(cache, reached)}
    for rollout_id, ordinal, offset in places + query(cache, reached):
        assert ends_by_ordinal(rollouts[rollout_id])[ordinal] == offset


@pytest.mark.parametrize("base_is", ["restored with it", "here in another folder", "not in the archive"])
def test_a_fork_keeps_what_it_inherits(home, tmp_path, base_is):
    restore(home, "codex")
    fork, session = next((name, each) for name, each in listed().items() if each.get("copiedFrom"))
    stick = tmp_path / "stick"
    result("backup", stick, *(["--session-id", fork] if base_is == "not in the archive" else []))
    (other := tmp_path / "bo").mkdir()
    with at(other):
        if base_is == "here in another folder":
            result("restore", session["copiedFrom"], "--from", stick, "--map", f"{RECORDED_HOME}=/x")
        result("restore", fork, "--from", stick, "--map", f"{RECORDED_HOME}=/a/much/longer/path")
        assert listed()[fork]["turnCount"] == session["turnCount"]
    assert_offsets_hold(other / ".codex")
