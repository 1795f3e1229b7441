import os
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.config import config_path
from sessionferry.demo.history import build
from sessionferry.engine.journal import Journal, operations
from sessionferry.reports.doctor.report import untested_version
from tests.agents.claude.transcripts import Script, chat
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query, restore, restore_absent, snapshot
from tests.support.privacy import exclude


def findings(agent=None):
    report = result("doctor")
    holder = next((each for each in report["agents"] if each["provider"] == agent), report)
    return {finding["code"]: finding for finding in holder["findings"]}


def age(path, days):
    then = path.stat().st_mtime - days * 86_400
    os.utime(path, (then, then))


def test_an_empty_home_is_no_error():
    assert [(each["provider"], each["stores"]) for each in result("doctor")["agents"]] == [
        (name, []) for name in AGENTS
    ]
    assert "sessions demo" in sessions("doctor").out


def test_every_store_is_named_and_none_is_changed(home):
    env = build(home)
    restore_absent(home, env)
    before = snapshot(home)
    report, text = result("doctor", env=env), sessions("doctor", env=env).out
    assert snapshot(home) == before
    for agent in report["agents"]:
        assert agent["stores"] == AGENTS[agent["provider"]].store.roots(env) != []
        assert agent["conversations"] == result(agent["provider"], "list", env=env)["total"]
    (stranded,) = (each for each in report["stranded"] if str(home) in each["command"])
    assert stranded["command"] in text
    assert " gone" in text


def test_deletion_for_age_is_announced_with_the_setting_that_stops_it(home):
    age(chat(home, home, "old"), 28)
    chat(home, home, "fresh")
    assert findings("claude")["expiring"]["examples"] == ["old"]
    assert '"cleanupPeriodDays": 36500' in sessions("doctor").out
    (home / ".claude/settings.json").write_text('{"cleanupPeriodDays": 36500}')
    assert "Nothing needs mending." in sessions("doctor").out


@pytest.mark.parametrize(
    ("version", "is_newer"),
    [
        ("1.19.5", False),
        ("1.9.99", False),
        ("1.20.0", True),
        ("2.2.5-beta.1", False),
        ("2.10.0", True),
        ("3.0.0", True),
        ("0.9.0", False),
        ("local", False),
        (None, False),
    ],
)
def test_a_version_is_compared_within_its_release_line(version, is_newer):
    assert bool(list(untested_version("OpenCode", version, ("1.19.5", "2.2.5")))) == is_newer


def test_a_newer_agent_and_skipped_records_get_a_note(home):
    script = Script(home)
    script.user("Hello", version="99.0.0")
    script.reply("Hello")
    first, second = script.lines()
    path = script.save(home, [first, b'{"torn\n', second])
    found = findings("claude")
    assert "99.0.0" in found["newer_than_tested"]["message"]
    assert found["skipped_records"]["message"].endswith(": 1.")
    assert str(path) in found["skipped_records"]["examples"][0]


def test_an_unfinished_operation_is_shown_with_both_ways_out(env, home):
    chat(home, home, "talk")
    sessions("skills", "install")
    (operation,) = operations(env)
    Journal(env, operation).set_status("running")
    finding = findings()["unfinished_operation"]
    assert finding["examples"] == ["sessions skills install"]
    assert f"sessions undo {operation.id}" in finding["hint"]


def test_a_damaged_journal_or_database_does_not_end_the_examination(env, home):
    restore(home, "claude", "opencode")
    sessions("skills", "install")
    next(Path(env.state_dir).rglob("operation.json")).write_text("{")
    (home / ".local/share/opencode/opencode.db").write_bytes(b"not a database" * 100)
    assert "journal" in findings()["unreadable"]["message"]
    assert "unreadable" in findings("opencode")
    assert "retention" in findings("claude")


def test_a_row_that_disagrees_with_its_transcript_is_reported_unless_it_is_private(env, home):
    restore(home, "codex")
    database = next((home / ".codex").glob("state_*.sqlite"))
    ((thread,),) = query(database, "SELECT min(id) FROM threads")
    query(database, "UPDATE threads SET cwd = ? WHERE id = ?", (str(home / "elsewhere"), thread))
    assert f"lists the thread {thread} in" in sessions("doctor").out
    for entry in (thread[:20], home / "elsewhere"):
        exclude(env, entry)
        text = sessions("doctor", "--json").out
        assert thread not in text
        assert "elsewhere" not in text


def test_nothing_names_what_is_excluded_and_the_warning_stays(env, home):
    age(chat(home, home / "diary", "dear-reader"), 29)
    age(chat(home, home, "public"), 28)
    with chat(home, home, "confession").open("ab") as file:
        file.write(b"torn\n{}\n")
    exclude(env, "~/diary", "claude:confess")
    for output in (sessions("doctor"), sessions("doctor", "--json")):
        assert not any(word in output.out + output.err for word in ("diary", "dear-reader", "confess"))
    assert findings("claude")["expiring"]["examples"] == ["public"]


def test_it_does_not_run_when_it_cannot_tell_what_is_private(env):
    exclude(env)
    Path(config_path(env)).write_text("exclude = [")
    assert refusal("doctor") == "bad_config"


def test_a_path_cannot_steer_the_terminal_and_a_long_list_is_cut(home):
    escape = "\x9b" if os.name == "nt" else "\x1b["  # Windows takes only the one-character form in a name.
    for number in range(12):
        chat(home, home / f"gone{number}{escape}2J", f"talk{number}")
    text = sessions("doctor").out
    assert escape[0] not in text
    assert "and 2 more like this" in text
    assert len(result("doctor")["stranded"]) == 12
