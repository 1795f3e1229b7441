"""What every command promises."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from sessionferry.cli.commands import COMMANDS
from sessionferry.demo.conversations import SCRIPTS
from sessionferry.model import Shell
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore, snapshot
from tests.support.wine import not_under_wine


@pytest.mark.parametrize("command", [command.name for command in COMMANDS])
def test_help_has_examples(command):
    assert command in sessions("--help").out
    assert f"sessions {command}" in sessions(command, "--help").out.partition("examples:")[2]


def test_an_empty_home_is_no_error(home):
    for command in (["list"], ["search", "x"], ["stats"], ["analyze"], ["audit"], ["log"], ["doctor"], ["reindex"]):
        sessions(*command)
        assert isinstance(result(*command), dict)
    assert result("list") == {"sessions": [], "total": 0, "hidden": 0, "warnings": []}
    assert "nor a store" in result("show", "abc", status=1)["error"]
    assert snapshot(home) == {}


@pytest.mark.parametrize(
    "words",
    [
        ["serach"],
        ["list", "--limit", "-1"],
        ["list", "--days", "nan"],
        ["list", "--bogus"],
        ["list", "--provider", "vim"],
        ["search"],
        ["codex", "open"],
        ["show", "x", "--context", "1"],
        ["open", "x", "--to", "vim"],
        ["open", "x", "--new"],
    ],
)
def test_bad_usage_is_status_2_with_a_hint_also_in_json(words):
    ran = sessions(*words, status=2)
    assert (ran.out, ran.err[:7], "\nHint: " in ran.err) == ("", "Error: ", True)
    assert refusal(*words, status=2) == "usage"
    assert sessions(*words, "--format", "json", status=2).json["code"] == "usage"


def test_every_form_of_id(world):
    full = "33333333-0000-4000-8000-333333333333"
    loose = shutil.copy(world.path(full), world.home / "saved.jsonl")
    for reference in (full, "333", "claude:333", world.path(full), os.path.relpath(world.path(full)), loose):
        assert result("show", reference)["session"]["title"] == "Plan refunds"
    assert result("claude", "export", "3")["session"]["sessionId"] == full
    assert refusal("codex", "show", full) == refusal("show", "~/.claude.json") == "not_found"
    ambiguous = result("show", "01a2acf0", status=1)
    assert (ambiguous["code"], ambiguous["error"].count("workbuddy:01a2acf0-")) == ("ambiguous", 2)


def test_show_prints_a_heading_four_facts_and_the_turns(world):
    say = world.composer()
    a = world.start(
        "claude", [say.prompt("Run it."), say.reply(None, (Shell("make"), "```\n" + "x" * 3000, {"failed": True}))]
    )
    lines = sessions("show", a).out.splitlines()
    headings = ["## turn 0: user", "## turn 1: tool call Bash", "## turn 2: tool result of turn 1 (Bash)"]
    assert lines[0] == f"# Session {a.partition(':')[2]}"
    assert [line.split()[1] for line in lines[2:6]] == ["Title:", "Workspace:", "Updated:", "Stored"]
    assert [line for line in lines if line.startswith("##")] == headings
    part = sessions("show", a, "--turn", "2", "--context", "1", "--max-tool-chars", "10").out
    assert [line for line in part.splitlines() if line.startswith("##")] == headings[1:]
    assert "**Failed**\n\n````\n```\nxxxxxx\n````\n\n*(2,994 more characters" in part
    assert refusal("show", a, "--turn", "3") == refusal("show", a, "--turn", "nonsense") == "not_found"


def test_raw_keeps_wrappers_and_reasoning_without_renumbering(world):
    plain, raw = (result("show", "claude:1111", *options)["turns"] for options in ([], ["--raw"]))
    assert {turn["kind"] for turn in raw if "turnIndex" not in turn} == {"reasoning", "injected"}
    assert [turn for turn in raw if "turnIndex" in turn] == plain
    assert "<user_query>" in sessions("show", "01a2acf0-1c83", "--raw").out
    assert "<user_query>" not in sessions("show", "01a2acf0-1c83").out


def test_export_formats(world):
    exported = sessions("export", "claude:2222").json
    lines = sessions("export", "claude:2222", "--format", "jsonl").out.split("\n")[:-1]
    assert [json.loads(line) for line in lines] == exported["turns"]
    assert [turn["turnIndex"] for turn in exported["turns"]] == list(range(exported["session"]["turnCount"]))
    assert sessions("export", "claude:2222", "--format", "md").out == sessions("show", "claude:2222").out
    sessions("export", "claude:2222", "-o", "out.html")
    assert "顺便加上索引" in (world.home / "out.html").read_text(encoding="utf-8")


def test_export_never_overwrites_a_store(world):
    before = snapshot(world.home)
    for path in (world.path("claude:1111"), "~/.local/share/opencode/opencode.db"):
        assert refusal("export", "claude:2222", "-o", path) == "unsafe_path"
    assert refusal("export", "claude:2222", "-o", "~/no/such/folder.json") == "io_error"
    assert snapshot(world.home) == before


def test_stored_text_cannot_steer_the_terminal(world):
    hostile, say = "needle \x1b]0;title\x07 \x1b[2J \x9b31m \x1b[31mred\r\u202e", world.composer()
    a = world.start("claude", [say.prompt(hostile), say.reply(None, (Shell(hostile), hostile))], title=hostile)
    analysis = ["analyze", "--include-turns", "--turn-query", "needle"]
    for command in (
        ["list", "--limit", "0"],
        ["search", "needle", "--role", "all"],
        ["show", a],
        ["open", a, "--to", "codex"],
        analysis,
    ):
        for options in ([], ["--json"]):
            out = sessions(*command, *options).out
            assert "needle" in out
            assert not set(out) & set("\x1b\x07\x9b\r")
    assert result("export", a)["turns"][0]["text"] == hostile


def test_a_closed_pipe_and_a_legacy_encoding_are_no_trouble(world):
    say = world.composer()
    a = world.start("claude", [say.prompt("迁移 " * 200_000)])
    command = [sys.executable, "-m", "sessionferry", "show", a]
    variables = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables) as process:
        assert "迁移".encode() in process.stdout.read(2000)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@not_under_wine("long")
def test_the_demo_touches_nothing_of_the_persons(home, monkeypatch):
    restore(home, "codex")
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex"))
    monkeypatch.setenv("SESSIONS_STATE_DIR", str(home / "state"))
    before = sorted(home.rglob("*"))
    demo = result("demo")
    found, handed, renamed, listed, blamed, spent, kept = (step["result"] for step in demo["steps"])
    assert (found["total"], handed["plan"]["kind"], renamed["ok"]) == (2, "new", True)
    assert {each["provider"] for each in listed["sessions"]} == {script.agent for script in SCRIPTS}
    assert (blamed["total"], spent["total"]["costUsd"] > 0, kept["added"]) == (1, True, listed["total"])
    monkeypatch.setenv("SESSIONS_HOME", demo["home"])
    sessions("undo", "--yes")
    assert result("list", "--workspace", "~/work/shop")["total"] == 5
    assert sorted(home.rglob("*")) == before


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("import", "open FILE --to AGENT"), ("improt", "open FILE"), ("serach", "search"), ("LS", "list")],
)
def test_a_word_that_is_no_command_leads_to_the_one_for_that_job(typed, meant):
    assert f"Did you mean `sessions {meant}" in sessions(typed, status=2).err


def test_hidden_subagents_come_up_only_when_nothing_else_was_found(world):
    assert result("list")["hidden"]
    for words in (
        ["list"],
        ["resume"],
        ["search", "e"],
        ["audit"],
        ["analyze", "--include-turns", "--turn-query", "the"],
    ):
        assert "--include-automation" not in sessions(*words).err, words
    assert "--include-automation" in sessions("search", "zzzzzzzz").err


@pytest.mark.parametrize("words", [["search", "the"], ["resume"], ["audit"], ["usage"], ["blame", "/"], ["analyze"]])
def test_an_agents_name_before_the_command_is_the_filter(world, words):
    assert result("claude", *words) == result(*words, "--agent", "claude") != result(*words, "--agent", "codex")
