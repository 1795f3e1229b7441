"""What is measured, and against which target. Every answer is checked against what the generator planted."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from benchmarks.bench import Bench, Home, Run, elsewhere, expect, in_turn, size_of
from benchmarks.histories.homes import Recipe, add_exchange, workspace
from benchmarks.histories.script import CJK_WORD, RARE_WORD, WORD

MB = 1_000_000
GB = 1000 * MB
USUAL = Recipe("files", GB)
FILE_AGENTS = {"claude": "codex", "codex": "claude"}
"""Each with the agent that it hands off to."""

_PARSE_LINES = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


@dataclass
class Row:
    what: str
    value: float
    against: str
    reference: float
    target: float
    """The highest ratio that meets it."""
    unit: str = "s"


def _transcripts(home: Home) -> list[Path]:
    return [home.path / ".claude/projects", home.path / ".codex/sessions"]


def _only_transcript(home: Home) -> Path:
    (path,) = (path for folder in _transcripts(home) for path in folder.rglob(f"*{home.contents.ids[0]}.jsonl"))
    return path


def _ripgrep(home: Home, word: str) -> Run:
    return home.run(str(shutil.which("rg")), "-ic", word, *_transcripts(home))


def _fast_resume(home: Home) -> Run:
    return home.run("fr", "--json", "--all", WORD)


def _first_fast_resume(home: Home) -> Run:
    shutil.rmtree(home.path / ".cache/fast-resume", ignore_errors=True)
    return _fast_resume(home)


def _require_same_work(home: Home) -> None:
    """A peer that skipped these files would be no yardstick."""
    expect("fast-resume's conversations", home.run("fr", "--json").json["meta"]["total"], len(home.contents.ids))
    ours = {match["sessionId"] for match in home.sessions("search", WORD, "--limit", "0").json["matches"]}
    expect(
        "conversations that fast-resume misses",
        ours - {hit["id"] for hit in _fast_resume(home).json["sessions"]},
        set(),
    )


def _search(home: Home, word: str, *options: str) -> Run:
    run = home.sessions("search", word, *options)
    expect(f"turns with {word}", run.json["total"], home.contents.turns_with(word, "user", "assistant", "tool"))
    return run


def _analyze(home: Home) -> Run:
    run = home.sessions("analyze", "--include-turns", "--extract-only", "--turn-query", WORD)
    expect(f"prompts with {WORD}", len(run.json["evidence"]["matches"]), home.contents.turns_with(WORD, "user"))
    return run


def _list(home: Home) -> Run:
    run = home.sessions("list")
    expect("conversations listed", run.json["total"], len(home.contents.ids))
    return run


def first_index(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb", USUAL)
    ours, theirs = in_turn(5, home.first_index, partial(_first_fast_resume, home))
    _require_same_work(home)
    yield Row("First index", ours, "fast-resume", theirs, 0.75)
    yield Row("Index size", size_of(home.cache), "the history", size_of(*_transcripts(home)), 0.1, "B")


def queries(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb", USUAL)
    _require_same_work(home)
    analyze, listing, plain, cjk, peer, rg_plain, rg_cjk = in_turn(
        bench.runs,
        partial(_analyze, home),
        partial(_list, home),
        partial(_search, home, WORD),
        partial(_search, home, CJK_WORD),
        partial(_fast_resume, home),
        partial(_ripgrep, home, WORD),
        partial(_ripgrep, home, CJK_WORD),
    )
    yield Row("`analyze` for a word", analyze, "fast-resume", peer, 1)
    yield Row("`list`", listing, "fast-resume", peer, 1)
    for what, ours, ripgrep in [("`search`, ASCII", plain, rg_plain), ("`search`, two CJK characters", cjk, rg_cjk)]:
        yield Row(what, ours, "fast-resume", peer, 1.3)
        yield Row(what, ours, "`rg -ic`", ripgrep, 1)


def tool_search(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb", USUAL)
    ours, ripgrep = in_turn(5, partial(_search, home, RARE_WORD, "--role", "all"), partial(_ripgrep, home, RARE_WORD))
    yield Row("`search --role all`", ours, "`rg -ic`", ripgrep, 5)


def _first_index_from_memory(home: Home) -> Run:
    """The system may have dropped the files from its cache while the other history was read."""
    _ripgrep(home, WORD)
    return home.first_index()


def ten_gigabytes(bench: Bench) -> Iterator[Row]:
    small, large = bench.home("1gb", USUAL), bench.home("10gb", replace(USUAL, size=10 * GB))
    ours, usual = in_turn(3, partial(_first_index_from_memory, large), partial(_first_index_from_memory, small))
    yield Row("10 GB: first index", ours, "1 GB", usual, 11)
    ours, ripgrep = in_turn(5, partial(_analyze, large), partial(_ripgrep, large, WORD))
    yield Row("10 GB: `analyze` for a word", ours, "`rg -ic`", ripgrep, 0.25)


def append(bench: Bench) -> Iterator[Row]:
    for agent in FILE_AGENTS:
        with bench.borrowed(f"live-{agent}", Recipe(agent, 200 * MB, conversations=1)) as home:
            path = _only_transcript(home)
            whole = _tail(path)
            # The last exchange is held back, and appended once the rest is indexed.
            marker = b'{"type":"file-history-snapshot"' if agent == "claude" else b'"type":"task_started"'
            held_back = whole[whole.rindex(b"\n", 0, whole.rindex(marker)) + 1 :]
            os.truncate(path, path.stat().st_size - len(held_back))
            before = home.first_index().json["sessions"][0]["userTurnCount"]
            with path.open("ab") as file:
                file.write(held_back)
            after = _list(home)
            expect("prompts after the append", after.json["sessions"][0]["userTurnCount"], before + 1)
        yield Row(f"Append to 200 MB, {agent}: read", after.bytes_read, "the file", path.stat().st_size, 0.05, "B")


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4 * MB))
        return file.read()


def huge_transcript(bench: Bench) -> Iterator[Row]:
    for agent, target in FILE_AGENTS.items():
        with bench.borrowed(f"huge-{agent}", Recipe(agent, 2 * GB, conversations=1, long_line=50 * MB)) as home:
            (conversation,) = home.contents.ids
            runs = {"index": home.first_index()}
            last = runs["index"].json["sessions"][0]["turnCount"] - 1
            for what, turn in {"`show --turn`, the last": last, "`show --turn`, the long line": last - 1}.items():
                runs[what] = home.run("sessions", "show", conversation, "--turn", str(turn))
            runs["the same with `--json`"] = home.sessions("show", conversation, "--turn", str(last - 1))
            runs["hand-off"] = _hand_off(home, target)
            runs["rename"] = _rename(home)
        for what, run in runs.items():
            yield Row(
                f"2 GB transcript, {agent}: {what} ({run.seconds:.0f} s)", run.peak_bytes, "limit", 400 * MB, 1, "B"
            )


def _hand_off(home: Home, target: str) -> Run:
    run = home.sessions("open", home.contents.ids[0], "--to", target, "--new")
    expect("the copy is there", os.path.getsize(run.json["filePath"]) > 0, True)
    _undo(home)
    return run


def _rename(home: Home) -> Run:
    old = workspace(home.path, 0)
    new = old.with_name("renamed")
    count = home.sessions("list", "--workspace", old).json["total"]
    run = home.sessions("rename", old, new, "--yes")
    expect("conversations moved", home.sessions("list", "--workspace", new).json["total"], count)
    _undo(home)
    return run


def _undo(home: Home) -> None:
    home.sessions("undo", "--yes")
    home.sessions("log", "--prune", "0")


def databases(bench: Bench) -> Iterator[Row]:
    for agent in ("opencode", "cursor"):
        home = bench.home(agent, Recipe(agent, 2 * GB))
        (first,) = in_turn(1, home.first_index)
        _search(home, WORD)
        refresh = median(_after_a_change(home).seconds for _ in range(5))
        yield Row(f"One change in 2 GB, {agent}", refresh, "first index", first, 0.05)


def _after_a_change(home: Home) -> Run:
    prompt = f"Changed at {time.time_ns()}"
    elsewhere(add_exchange, home.path, home.recipe, prompt)
    run = _list(home)
    expect("new prompts found", home.sessions("search", prompt).json["total"], 1)
    return run


def hand_off(bench: Bench) -> Iterator[Row]:
    for agent, target in FILE_AGENTS.items():
        with bench.borrowed(f"long-{agent}", Recipe(agent, 20 * MB, conversations=1)) as home:
            parse = partial(home.run, sys.executable, "-c", _PARSE_LINES, _only_transcript(home))
            ours, plain = in_turn(11, partial(_hand_off, home, target), parse)
        yield Row(f"Hand-off of 20 MB, {agent} to {target}", ours, "`json.loads`", plain, 3)


def rename(bench: Bench) -> Iterator[Row]:
    with bench.borrowed("1gb", USUAL) as full, bench.borrowed("alone", replace(USUAL, only_workspace=0)) as alone:
        among, by_itself = in_turn(5, partial(_rename, full), partial(_rename, alone))
    yield Row("Rename of one workspace among 40", among, "that one alone", by_itself, 1.5)


SCENARIOS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "index": first_index,
    "queries": queries,
    "tools": tool_search,
    "10gb": ten_gigabytes,
    "append": append,
    "huge": huge_transcript,
    "databases": databases,
    "handoff": hand_off,
    "rename": rename,
}
