"""`sessions usage` against ccusage 18, on the real recordings if they are given, and else on a generated history."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench, Home, Run, WrongAnswer, expect, in_turn
from benchmarks.histories.homes import Recipe
from benchmarks.scenarios import MB, Row

_SAME_COUNTS = {
    "inputTokens": "inputTokens",
    "cacheReadTokens": "cacheReadTokens",
    "cacheWriteTokens": "cacheCreationTokens",
}
"""Ours and theirs. Not the output, which ccusage takes from the first row of a streamed reply."""


def _ccusage(home: Home) -> Run:
    node, script = shutil.which("node"), shutil.which("ccusage")
    if not (node and script):
        raise WrongAnswer("ccusage is missing, and is the yardstick. Install it: npm install -g ccusage@18.0.11")
    return home.run(node, os.path.realpath(script), "daily", "--offline", "--json")


def usage(bench: Bench) -> Iterator[Row]:
    recordings = bench.recordings
    home = bench.real_home(recordings) if recordings else bench.home("usage", Recipe("claude", 350 * MB))
    ours = partial(home.sessions, "usage", "--agent", "claude")

    def first() -> Run:
        shutil.rmtree(home.cache, ignore_errors=True)
        return ours()

    total, their_total = first().json["total"], _ccusage(home).json["totals"]
    for name, their_name in _SAME_COUNTS.items():
        expect(name, total[name], their_total[their_name])
    from_nothing, indexed, theirs = in_turn(3, first, ours, partial(_ccusage, home))
    yield Row("`usage`, from no index", from_nothing, "ccusage", theirs, 1)
    yield Row("`usage`, once indexed", indexed, "ccusage", theirs, 0.2)
