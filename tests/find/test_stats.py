import os
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.index import digest
from tests.evidence.history import converse, fork
from tests.support.cli import result, sessions
from tests.support.homes import restore


@pytest.mark.parametrize(
    ("agent", "indexed", "subagents", "automation", "workspaces"),
    [
        ("claude", 7, 1, 0, 3),
        ("codex", 6, 1, 0, 2),
        ("opencode", 6, 1, 0, 4),
        ("workbuddy", 3, 0, 0, 2),
        ("cursor", 10, 3, 1, 5),
    ],
)
def test_each_recorded_home(home, agent, indexed, subagents, automation, workspaces):
    restore(home, agent)
    expected = {
        "provider": agent,
        "transcriptsFound": indexed,
        "indexedSessions": indexed,
        "skipped": 0,
        "skippedUnparseable": 0,
        "withUserQuery": indexed,
        "automationSessions": automation,
        "subagentSessions": subagents,
        "realUserSessions": indexed - automation,
        "workspaces": workspaces,
    }
    found = sessions(agent, "stats", "--format", "json").json
    assert expected.items() <= found.items()
    assert found["oldestSessionAt"] < found["newestSessionAt"]
    assert found["indexBytes"] == os.path.getsize(found["indexPath"])
    overall = result("stats")
    assert (overall["provider"], overall["indexedSessions"]) == ("all", indexed)
    assert found["agents"][0] in overall["agents"]


@pytest.mark.parametrize("agent", AGENTS)
def test_copied_turns_count_once(world, agent):
    restore(world.home, "cursor")
    source = max(result(agent, "list")["sessions"], key=lambda each: each["turnCount"])
    reference, before = f"{agent}:{source['sessionId']}", result("stats")
    target = "codex" if agent == "claude" else "claude"
    world.hand_off(reference, target, "--cwd", world.shop)
    if AGENTS[agent].can_move:
        sessions("migrate", reference, world.folder("elsewhere"), "--yes")
    after = result("stats")
    assert after["indexedSessions"] > before["indexedSessions"]
    assert after["turns"] == before["turns"] == sum(each["turns"] for each in after["agents"])


def test_a_fork_adds_only_its_own_turns(home):
    fork(home, converse(home, "one", "two"))
    assert result("stats")["turns"] == 2


def test_an_empty_home():
    found = result("stats")
    assert (found["schemaVersion"], found["indexedSessions"], found["oldestSessionAt"]) == (1, 0, None)
    assert found["lastReindexAt"].endswith("Z")


def test_what_was_skipped_is_named(home, env):
    torn, ruined, empty, private = (converse(home, "hello") for _ in range(4))
    folder = home / ".claude/projects/-work-app"
    with (folder / f"{torn}.jsonl").open("a") as file:
        file.write('{"type": "user", "uuid": \n')
    (folder / f"{ruined}.jsonl").write_text("no JSON\n")
    (folder / f"{empty}.jsonl").write_text("")
    Path(env.config_dir).mkdir(parents=True)
    Path(env.config_dir, "config.toml").write_text(f'exclude = ["{private}"]')
    found = result("stats")
    keys = ("transcriptsFound", "indexedSessions", "skipped", "skippedUnparseable", "excluded", "skippedRecords")
    assert [found[key] for key in keys] == [4, 1, 3, 1, 1, 2]
    assert [(each["sessionId"], each["isIndexed"]) for each in found["problems"]] == [(torn, True), (ruined, False)]
    printed = sessions("stats").out
    assert "1 unreadable, 1 excluded, 1 empty" in printed
    assert f"{torn}.jsonl" in printed
    assert private not in printed


def test_reindex_prints_json_when_piped(home):
    restore(home, "codex", "claude")
    found = sessions("codex", "reindex").json
    assert (found["provider"], found["indexedSessions"]) == ("codex", 6)
    assert result("stats", "--provider", "codex")["lastReindexAt"] == found["lastReindexAt"]
    assert "13 conversations" in sessions("reindex", "--format", "table").out


def test_only_force_reads_unchanged_conversations_again(home, monkeypatch):
    converse(home, "hello")
    sessions("reindex")
    jobs, real = [], digest.begin_digest
    monkeypatch.setattr(digest, "begin_digest", lambda job: jobs.append(job) or real(job))
    sessions("reindex")
    assert jobs == []
    assert sessions("reindex", "--force").json["indexedSessions"] == len(jobs) == 1


def test_a_cache_that_cannot_be_used(home, monkeypatch):
    converse(home, "hello")
    (home / "file").touch()
    monkeypatch.setenv("SESSIONS_CACHE_DIR", str(home / "file" / "cache"))
    found = result("stats")
    assert (found["indexedSessions"], len(found["warnings"])) == (1, 1)
    assert Path(found["indexPath"]).is_relative_to(os.environ["TMPDIR"])
