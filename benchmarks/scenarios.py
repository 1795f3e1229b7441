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
from benchmarks.histories.script import COMMON_WORD, RARE_PHRASE, RARE_WORD, WORD
from benchmarks.reference import turns_with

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


def _only_transcript(home: Home) -> Path:
    (path,) = (path for folder in home.transcripts for path in folder.rglob(f"*{home.contents.ids[0]}.jsonl"))
    return path


def _ripgrep(home: Home, word: str) -> Run:
    return home.run(str(shutil.which("rg")), "-ic", word, *home.transcripts)


def _fast_resume(home: Home, word: str) -> Run:
    return home.run("fr", "--json", "--all", word)


def _first_fast_resume(home: Home, word: str) -> Run:
    shutil.rmtree(home.path / ".cache/fast-resume", ignore_errors=True)
    return _fast_resume(home, word)


def _require_same_work(home: Home) -> None:
    """A peer that skipped these files would be no yardstick."""
    expect("fast-resume's conversations", home.run("fr", "--json").json["meta"]["total"], len(home.contents.ids))
    ours = {match["sessionId"] for match in home.sessions("search", WORD, "--limit", "0").json["matches"]}
    theirs = {hit["id"] for hit in _fast_resume(home, WORD).json["sessions"]}
    expect("conversations that fast-resume misses", ours - theirs, set())


def _search(home: Home, term: str, turns: int, *options: str) -> Run:
    run = home.sessions("search", term, "--include-automation", *options)
    expect(f"turns with {term}", run.json["total"], turns)
    return run


def _search_all(home: Home, term: str, turns: int) -> Run:
    return _search(home, term, turns, "--role", "all")


def _first_search_all(home: Home, term: str, turns: int) -> Run:
    shutil.rmtree(home.cache, ignore_errors=True)
    return _search_all(home, term, turns)


def _planted(home: Home, term: str) -> int:
    return home.contents.turns_with(term, "user", "assistant", "tool")


def _analyze(home: Home, word: str) -> Run:
    run = home.sessions("analyze", "--include-turns", "--extract-only", "--turn-query", word)
    if home.contents.ids:
        expect(f"prompts with {word}", len(run.json["evidence"]["matches"]), home.contents.turns_with(word, "user"))
    return run


def _list(home: Home) -> Run:
    run = home.sessions("list")
    expect("conversations listed", run.json["total"], len(home.contents.ids))
    return run


def _finding(bench: Bench, name: str, home: Home, word: str, rare_word: str, phrase: str) -> Iterator[Row]:
    """`word` is in a few prompts and replies."""
    counts = elsewhere(turns_with, str(home.path), [word, rare_word, phrase, COMMON_WORD])
    if home.contents.ids:
        for term in (word, rare_word, phrase):
            expect(f"the plain search for {term}", counts[term][1], _planted(home, term))

    first_search = partial(_first_search_all, home, rare_word, counts[rare_word][1])
    prose, whole, theirs = in_turn(3, home.first_index, first_search, partial(_first_fast_resume, home, word))
    if home.contents.ids:
        _require_same_work(home)
    yield Row(f"{name}: first index of prose", prose, "fast-resume", theirs, 1)
    yield Row(f"{name}: first `search --role all`, from no index", whole, "fast-resume", theirs, 3)
    most = 0.25 if home.contents.ids else 0.1
    yield Row(f"{name}: whole index", size_of(home.cache), "the history", size_of(*home.transcripts), most, "B")

    search = partial(_search, home, word, counts[word][0])
    analyzing, searching, peer = in_turn(
        bench.runs, partial(_analyze, home, word), search, partial(_fast_resume, home, word)
    )
    yield Row(f"{name}: `analyze` for a word", analyzing, "fast-resume", peer, 1.4)
    yield Row(f"{name}: `search`", searching, "fast-resume", peer, 1.5)

    for term in (rare_word, phrase):
        turns = counts[term][1]
        ours, ripgrep = in_turn(bench.runs, partial(_search_all, home, term, turns), partial(_ripgrep, home, term))
        yield Row(f"{name}: `--role all`, “{term}” ({turns:,} turns)", ours, "`rg -ic`", ripgrep, 1.25)
    in_prose, turns = counts[COMMON_WORD]
    ours, prose, ripgrep = in_turn(
        bench.runs,
        partial(_search_all, home, COMMON_WORD, turns),
        partial(_search, home, COMMON_WORD, in_prose),
        partial(_ripgrep, home, COMMON_WORD),
    )
    what = f"{name}: `--role all`, “{COMMON_WORD}” ({turns:,} turns)"
    yield Row(what, ours, "`rg -ic`", ripgrep, 3)
    yield Row(what, ours, "the search of prose", prose, 4)


def generated(bench: Bench) -> Iterator[Row]:
    yield from _finding(bench, "Code", bench.home("1gb", USUAL), WORD, RARE_WORD, RARE_PHRASE)


def invented(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb-invented", replace(USUAL, seed=2, invented=True))
    yield from _finding(bench, "Logs", home, WORD, RARE_WORD, RARE_PHRASE)


def real(bench: Bench) -> Iterator[Row]:
    if bench.recordings:
        word, phrase = bench.terms
        yield from _finding(bench, "Real", bench.real_home(bench.recordings), word, word, phrase)


def _first_index_from_memory(home: Home) -> Run:
    """The system may have dropped the files from its cache while the other history was read."""
    _ripgrep(home, WORD)
    return home.first_index()


def ten_gigabytes(bench: Bench) -> Iterator[Row]:
    small, large = bench.home("1gb", USUAL), bench.home("10gb", replace(USUAL, size=10 * GB))
    ours, usual = in_turn(1, partial(_first_index_from_memory, large), partial(_first_index_from_memory, small))
    yield Row("10 GB: first index of prose", ours, "1 GB", usual, 11)
    ours, ripgrep = in_turn(5, partial(_analyze, large, WORD), partial(_ripgrep, large, WORD))
    yield Row("10 GB: `analyze` for a word", ours, "`rg -ic`", ripgrep, 0.25)
    for term in (RARE_WORD, RARE_PHRASE):
        search = partial(_search_all, large, term, _planted(large, term))
        ours, ripgrep = in_turn(5, search, partial(_ripgrep, large, term))
        yield Row(f"10 GB: `--role all`, “{term}”", ours, "`rg -ic`", ripgrep, 0.3)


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
            runs["first `search --role all`"] = _search_all(home, RARE_WORD, _planted(home, RARE_WORD))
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
        _search(home, WORD, _planted(home, WORD))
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
        yield Row(f"Hand-off of 20 MB, {agent} to {target}", ours, "`json.loads`", plain, 6)


def rename(bench: Bench) -> Iterator[Row]:
    with bench.borrowed("1gb", USUAL) as full, bench.borrowed("alone", replace(USUAL, only_workspace=0)) as alone:
        among, by_itself = in_turn(5, partial(_rename, full), partial(_rename, alone))
    yield Row("Rename of one workspace among 40", among, "that one alone", by_itself, 1.5)


SCENARIOS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "code": generated,
    "logs": invented,
    "real": real,
    "10gb": ten_gigabytes,
    "append": append,
    "huge": huge_transcript,
    "databases": databases,
    "handoff": hand_off,
    "rename": rename,
}
