"""The picker on a terminal: how soon it is there, and how soon it answers each key."""

import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.bench import Bench, Home, WrongAnswer, expect
from benchmarks.histories.script import CJK_WORD, COMMON_WORD, WORD
from benchmarks.scenarios import USUAL, Row

ROWS, COLUMNS = 40, 120
_END_OF_FRAME = b"\x1b[?25h"  # The cursor is shown again.
_DOWN, _CLEAR, _COPY = "\x1b[B", "\x15", "\x19"
_MISTYPED = WORD[:3] + WORD[4] + WORD[3] + WORD[5:]
_TYPED = {
    "a letter or an arrow": [*f"{COMMON_WORD} the function", _DOWN, _DOWN, _CLEAR, *CJK_WORD, _CLEAR, *WORD, _CLEAR],
    "with a typo": [*"functoin", _CLEAR, *"retrun valeu", _CLEAR, *_MISTYPED],
}


def _use(home: Home, holders: set[str]) -> dict[str, list[float]]:
    """One visit. The mistyped word must lead to a conversation that has the right one."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))

    def seconds_until(shown: bytes, since: float) -> tuple[float, bytes]:
        output = b""
        while shown not in output:
            if not select.select([ours], [], [], 30)[0]:
                raise WrongAnswer(f"the picker never showed {shown!r}, but {output!r}")
            output += os.read(ours, 1 << 16)
        return time.perf_counter() - since, output

    def press(key: str, shown: bytes = _END_OF_FRAME) -> tuple[float, bytes]:
        while select.select([ours], [], [], 0.05)[0]:
            os.read(ours, 1 << 16)
        started = time.perf_counter()
        os.write(ours, key.encode())
        return seconds_until(shown, started)

    variables, started = home.variables | {"TERM": "xterm-256color"}, time.perf_counter()
    process = subprocess.Popen(["sessions"], env=variables, cwd=home.path, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        first, output = seconds_until(b"quit", started)
        times = {"first": [first], "ready": [first if b"user" in output else seconds_until(b"user", started)[0]]}
        times |= {what: [press(key)[0] for key in keys] for what, keys in _TYPED.items()}
        copied = press(_COPY, b"Copied")[1].decode()
        expect(f"{_MISTYPED} finds {WORD}", any(each in copied for each in holders), True)
        return times
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def picker(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb", USUAL)
    holders = {match["sessionId"] for match in home.sessions("search", WORD, "--limit", "0").json["matches"]}
    visits = [_use(home, holders) for _ in range(min(bench.runs, 7) + 1)][1:]
    times = {what: [median(each) for each in zip(*(one[what] for one in visits), strict=True)] for what in visits[0]}
    yield Row("Picker: the first screen", times["first"][0], "limit", 0.4, 1)
    yield Row("Picker: with its preview, ready for a key", times["ready"][0], "limit", 0.5, 1)
    for what in _TYPED:
        yield Row(f"Picker: {what}, the median key", median(times[what]), "limit", 0.05, 1)
        yield Row(f"Picker: {what}, the slowest of {len(times[what])} keys", max(times[what]), "limit", 0.05, 1)
