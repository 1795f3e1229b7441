"""How much work a command does, counted in conversations parsed, bytes read and modules imported."""

import io
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module

import psutil
import pytest
from msgspec.structs import replace

from benchmarks.histories import claude, codex
from benchmarks.histories.homes import Recipe, add_exchange, build, workspace
from benchmarks.histories.script import RARE_WORD, Script
from benchmarks.histories.text import corpus
from sessionferry.agents import AGENTS
from sessionferry.find.search import search
from sessionferry.index import chunks, digest, refresh, workers
from sessionferry.progress import Progress
from sessionferry.storage import files, sqlite
from sessionferry.storage.jsonl import RecordFile
from tests.conformance.harness.waiting import wait_for
from tests.support.cli import result
from tests.support.homes import restore
from tests.support.privacy import exclude

SMALL = Recipe("files", 1_500_000, conversations=12, planting=150, corpus_modules=12)

IN_WORKERS = """
from sessionferry.index import workers
workers.PARALLEL_FROM_BYTES, workers.BATCH_BYTES, workers._cores = 0, 1, lambda: 2
"""


@pytest.fixture(autouse=True)
def _cursor_is_where_the_generator_puts_it(home, monkeypatch):
    monkeypatch.setenv("APPDATA", str(home / ".config"))


@pytest.fixture
def parsed(monkeypatch):
    """The ids of the conversations that a reader was asked to read whole."""
    ids = []
    for reader in (import_module(f"{agent.package}.read") for agent in AGENTS.values()):

        def spy(source, real=reader.open):
            ids.append(source.id)
            return real(source)

        monkeypatch.setattr(reader, "open", spy)
    return ids


@pytest.fixture
def bytes_read(monkeypatch):
    """From each transcript, by its path."""
    counts = Counter()

    class CountingFile(io.FileIO):
        def readinto(self, buffer):
            length = super().readinto(buffer)
            counts[self.name] += length
            return length

    monkeypatch.setattr(files, "FileIO", CountingFile)
    return counts


@pytest.fixture
def opened_databases(monkeypatch):
    paths = []

    def spy(path, flags, real=sqlite._connected):
        paths.append(path)
        return real(path, flags)

    monkeypatch.setattr(sqlite, "_connected", spy)
    return paths


def python(code, *arguments):
    ran = subprocess.run([sys.executable, "-X", "utf8", "-c", code, *arguments], capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_an_unchanged_refresh_reads_nothing(world, parsed, bytes_read, opened_databases):
    restore(world.home, "cursor")
    before = result("list", "--include-automation", "--limit", "0")
    assert {session["provider"] for session in before["sessions"]} == set(AGENTS)
    for work in (parsed, bytes_read, opened_databases):
        assert work
        work.clear()

    assert result("list", "--include-automation", "--limit", "0") == before
    assert result("search", "total")["total"]
    assert (parsed, bytes_read, opened_databases) == ([], {}, [])


@pytest.mark.parametrize("agent", ["opencode", "cursor"])
def test_an_exclusion_does_not_have_a_large_database_listed_again(home, env, opened_databases, agent):
    build(home, replace(SMALL, agent=agent))
    exclude(env, workspace(home, 0))
    assert result("list")["total"] == 11
    opened_databases.clear()

    assert result("list")["total"] == 11
    assert opened_databases == []


@pytest.mark.parametrize("roles", [[], ["--role", "all"]])
@pytest.mark.parametrize("spelling", [claude.Transcript, codex.Rollout])
def test_after_an_append_only_the_new_bytes_are_read(home, monkeypatch, parsed, bytes_read, spelling, roles):
    monkeypatch.setattr(digest, "CHECKED_AT_ONCE_BYTES", 0)
    script = Script("seed", corpus(12), str(home), size=4_000_000)
    transcript = spelling(home, script)
    transcript.write()
    result("search", "anything", *roles)
    size = transcript.path.stat().st_size
    assert bytes_read[str(transcript.path)] >= size
    bytes_read.clear()
    parsed.clear()

    script.go_on_with("One more thing")
    transcript.write()

    assert result("search", "One more thing", *roles)["total"] == 1
    header_and_checked_ends = 40_000 + 3 * 262_144
    assert bytes_read[str(transcript.path)] <= transcript.path.stat().st_size - size + header_and_checked_ends

    assert result("search", "the", *roles)["total"] > 10  # Earlier turns are checked before they are shown, once.
    bytes_read.clear()
    result("search", "the", *roles)
    assert (parsed, bytes_read) == ([], {})


@pytest.mark.parametrize("agent", ["opencode", "cursor"])
def test_only_the_changed_conversation_of_a_database_is_read(home, parsed, agent):
    build(home, replace(SMALL, agent=agent))
    result("list")
    assert len(parsed) == 12
    parsed.clear()

    add_exchange(home, replace(SMALL, agent=agent), "One more thing")

    (match,) = result("search", "One more thing")["matches"]
    assert parsed == [match["sessionId"]]


def test_tool_text_is_read_once_and_only_as_far_as_it_is_searched(home, parsed):
    contents = build(home, SMALL)
    (session,) = result("list", "--workspace", workspace(home, 0))["sessions"]
    parsed.clear()

    result("search", RARE_WORD, "--role", "tool", "--workspace", workspace(home, 0))
    assert parsed == [session["sessionId"]]

    for _ in range(2):
        assert result("search", RARE_WORD, "--role", "all")["total"] == contents.turns_with(RARE_WORD, "tool")
    assert sorted(parsed) == sorted(contents.ids)


def test_a_rare_word_unpacks_only_the_tool_text_that_holds_it(home, monkeypatch):
    build(home, SMALL)
    holding = {match["sessionId"] for match in result("search", RARE_WORD, "--role", "all", "--limit", "0")["matches"]}
    unpacked = set()

    def spy(data, real=chunks.decompressed):
        unpacked.add(text := real(data))
        return text

    monkeypatch.setattr(chunks, "decompressed", spy)
    found = result("search", RARE_WORD, "--role", "all")["total"]
    with_word = [text for text in unpacked if RARE_WORD.encode() in text.lower()]
    assert 0 < len(holding) <= len(with_word) <= found
    assert len(unpacked) <= 3 * len(with_word)  # Beside a chunk's text, its turns' places and its calls.


def test_an_unchanged_store_is_not_compared_conversation_by_conversation(home, monkeypatch):
    compared = []

    def spy(source, real=refresh.fingerprint_of_source):
        compared.append(source)
        return real(source)

    monkeypatch.setattr(refresh, "fingerprint_of_source", spy)
    build(home, SMALL)
    result("list")
    assert {source.agent for source in compared} == {"claude", "codex"}
    changed = next(source.path for source in compared if source.agent == "codex")
    compared.clear()

    result("list")
    assert compared == []

    os.utime(changed)
    result("list")
    assert {source.agent for source in compared} == {"codex"}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_index_of_prose_counts_tool_turns_without_being_read_again(home, monkeypatch, agent):
    build(home, Recipe(agent, 4_000_000, conversations=1, planting=50, corpus_modules=12))
    decoded = []

    def spy(file, offset, line, real=RecordFile._decode_line):
        decoded.append(offset)
        return real(file, offset, line)

    def records_decoded_again(*command):
        decoded.clear()
        result(*command)
        return len(decoded)

    monkeypatch.setattr(RecordFile, "_decode_line", spy)
    assert records_decoded_again("list") == 0
    assert records_decoded_again("search", RARE_WORD, "--role", "all") > 100


@pytest.mark.parametrize(
    "command", ["--help", "list", "search total", "analyze --include-turns --extract-only --turn-query total"]
)
def test_a_query_imports_only_what_it_needs(world, command):
    result("list")
    code = """
import sys
from sessionferry.cli import main, startup
startup.end = lambda status: print("", status, " ".join(sys.modules), sep="\\n")
main.run()
"""
    *_, status, modules = python(code, *command.split()).splitlines()

    assert status == "0"
    heavy = {"rich", "psutil", "starlette", "uvicorn", "jinja2", "mcp", "multiprocessing", "inspect", "pathlib"}
    own = {"sessionferry.engine", "sessionferry.web", *(f"sessionferry.agents.{name}.read" for name in AGENTS)}
    at_start = python("import sys, argparse, msgspec; print(*sys.modules)").split()
    assert (heavy | own) & set(modules.split()) - set(at_start) == set()


def test_a_rename_does_not_go_through_other_workspaces_transcripts(home, bytes_read):
    build(home, replace(SMALL, size=4_000_000))
    sessions = result("list")["sessions"]
    moving = max(sessions, key=lambda session: session["turnCount"])
    bytes_read.clear()

    result("rename", moving["workspacePath"], home / "renamed", "--yes")

    assert bytes_read[moving["filePath"]]
    others = [session for session in sessions if session is not moving]
    assert {bytes_read[each["filePath"]] for each in others if each["provider"] == "claude"} == {0}
    # Only its first line says which rollout a fork builds on. That is looked at for the old folder and for the new.
    assert 0 < max(bytes_read[each["filePath"]] for each in others if each["provider"] == "codex") <= 2 * 16_384


def test_workers_can_be_spawned(home, tmp_path, monkeypatch):
    contents = build(home, SMALL)
    code = f"""{IN_WORKERS}
import multiprocessing, msgspec, sessionferry
from sessionferry.agents import AGENTS
multiprocessing.set_start_method("spawn")
for agent in AGENTS.values():
    agent.reader().open = None  # A spawned worker has its own.
print(msgspec.json.encode([sessionferry.list_sessions(), sessionferry.search("{RARE_WORD}", roles=["all"])]).decode())
"""
    listed, found = json.loads(python(code))

    monkeypatch.setenv("SESSIONS_CACHE_DIR", str(tmp_path / "another"))
    assert listed == result("list")
    assert (found["total"], found["warnings"]) == (contents.turns_with(RARE_WORD, "tool"), [])


@pytest.mark.parametrize("role", ["user", "tool"])
def test_an_interrupted_first_search_keeps_its_work(home, env, monkeypatch, parsed, role):
    contents = build(home, SMALL)
    if role == "tool":
        result("list")
        parsed.clear()
    monkeypatch.setattr(workers, "BATCH_BYTES", 1)

    class Impatient(Progress):
        def update(self, task, done, total):
            if len(parsed) == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search("the", roles=[role], env=env, progress=Impatient())

    assert result("search", RARE_WORD, "--role", role)["total"] == contents.turns_with(RARE_WORD, role)
    assert sorted(parsed) == sorted(contents.ids)


@pytest.mark.parametrize("method", ["spawn", *(["fork"] if sys.platform == "linux" else [])])
def test_a_killed_command_leaves_no_worker_behind(home, method):
    build(home, SMALL)
    code = f"""{IN_WORKERS}
import multiprocessing, sys, sessionferry
multiprocessing.set_start_method("{method}")
class Stalling(sessionferry.Progress):
    def update(self, task, done, total):
        print(*(child.pid for child in multiprocessing.active_children()), flush=True)
        sys.stdin.read()
sessionferry.list_sessions(progress=Stalling())
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as command:
        children = [psutil.Process(int(pid)) for pid in command.stdout.readline().split()]
        command.kill()

    assert len(children) == 2
    wait_for(lambda: not any(map(is_alive, children)), "the workers to end")
    assert result("list")["total"] == 12


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
