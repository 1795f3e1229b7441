"""`sessions backup` against tar, and what an archive costs a search."""

import shutil
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench, Home, Run, expect, in_turn, size_of
from benchmarks.histories.homes import Recipe
from benchmarks.histories.script import WORD
from benchmarks.scenarios import FILE_AGENTS, GB, MB, USUAL, Row


def _first_backup(home: Home) -> Run:
    for folder in (home.path / "archive", home.cache):
        shutil.rmtree(folder, ignore_errors=True)
    run = home.sessions("backup", "archive")
    expect("conversations added", run.json["added"], len(home.contents.ids))
    return run


def _nothing_new(home: Home) -> Run:
    run = home.sessions("backup", "archive")
    expect("conversations unchanged", run.json["unchanged"], len(home.contents.ids))
    return run


def _search(home: Home, with_archive: bool) -> Run:
    """Each way has an index and a configuration of its own, so that taking turns changes neither."""
    folder = home.path / ".cache" / f"archive-{with_archive}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(f"archive = '~/{'archive' if with_archive else 'none'}'", encoding="utf-8")
    variables = (f"SESSIONS_CONFIG_DIR={folder}", f"SESSIONS_CACHE_DIR={folder}")
    run = home.run("env", *variables, "sessions", "search", WORD, "--include-automation", "--json")
    expect(f"turns with {WORD}", run.json["total"], home.contents.turns_with(WORD, "user", "assistant"))
    return run


def keeping(bench: Bench) -> Iterator[Row]:
    home = bench.home("1gb", USUAL)
    archive, packed = home.path / "archive", home.path / "stores.tar.zst"
    try:
        tar = partial(home.run, "tar", "--zstd", "-cf", packed, ".claude", ".codex")
        ours, theirs = in_turn(3, partial(_first_backup, home), tar)
        yield Row("First `backup`", ours, "`tar --zstd`", theirs, 2)
        yield Row("The archive's size", size_of(archive), "`tar --zstd`", packed.stat().st_size, 1.25, "B")
        again, listing = in_turn(bench.runs, partial(_nothing_new, home), partial(home.sessions, "list"))
        yield Row("`backup` with nothing new", again, "`list`", listing, 2)
        mirrored, alone = in_turn(bench.runs, partial(_search, home, True), partial(_search, home, False))
        yield Row("`search` beside an archive of the same", mirrored, "without one", alone, 1.1)
    finally:
        packed.unlink(missing_ok=True)
        for folder in (archive, *home.path.glob(".cache/archive-*")):
            shutil.rmtree(folder, ignore_errors=True)
    for agent in FILE_AGENTS:
        huge = bench.home(f"huge-{agent}", Recipe(agent, 2 * GB, conversations=1, long_line=50 * MB))
        peak = _first_backup(huge).peak_bytes
        shutil.rmtree(huge.path / "archive")
        yield Row(f"`backup` of one {agent} transcript of 2 GB: memory", peak, "the limit", 400 * MB, 1, "B")
