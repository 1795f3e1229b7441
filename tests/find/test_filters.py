import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

import sessionferry
from sessionferry.agents import AGENTS
from sessionferry.find.period import DAY_MS, moment_ms
from sessionferry.mcp.tools import answer
from tests.agents.claude.transcripts import Script, chat
from tests.evidence.history import converse, evidence, matches, reply
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore
from tests.support.privacy import exclude

NOON = datetime(2026, 3, 10, 12)


def listed(*options):
    return sorted(each["sessionId"] for each in result("list", *options)["sessions"])


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def typed(text, days):
    return {"type": "user", "message": {"role": "user", "content": text}, "timestamp": ago(days)}


def tool(env, name, **arguments):
    return json.loads(answer(env, name, arguments).text)


@pytest.mark.parametrize(
    ("when", "meant"),
    [
        ("today", datetime(2026, 3, 10)),
        ("Yesterday", datetime(2026, 3, 9)),
        ("2026-01-31", datetime(2026, 1, 31)),
        ("2026-01-31 14:30", datetime(2026, 1, 31, 14, 30)),
        ("2026-01-31T14:30:00Z", datetime(2026, 1, 31, 14, 30, tzinfo=UTC)),
        ("12h", NOON.astimezone() - timedelta(hours=12)),
        ("2w", NOON.astimezone() - timedelta(days=14)),
    ],
)
def test_ways_to_name_a_time(when, meant):
    assert moment_ms(when, int(NOON.timestamp() * 1000)) == meant.timestamp() * 1000


@pytest.mark.parametrize(
    "options", [("--since", "soon"), ("--until", "2026-13-01"), ("--since", ""), ("--since", "1d", "--until", "2d")]
)
def test_a_bad_period_is_a_usage_error(options):
    assert refusal("list", *options, status=2) == "usage"


@pytest.fixture
def long_running(home):
    """A conversation with turns 400 and 100 days ago, and today."""
    load = reply({"type": "tool_use", "id": "call", "name": "Skill", "input": {"skill": "tidy"}})
    return converse(
        home, typed("test the old way", 400), load | {"timestamp": ago(100)}, typed("test the new way", 0.01)
    )


def test_times_select_turns(env, long_running):
    assert [each["text"] for each in result("search", "test", "--days", "1")["matches"]] == ["test the new way"]
    assert [each["text"] for each in matches("test", options=["--days", "1"])] == ["test the new way"]
    assert [each["text"] for each in matches("test", options=["--until", "1w"])] == ["test the old way"]
    found = evidence("--since", "3d", "--min-support", "1")
    assert ([each["label"] for each in found["patterns"]], found["scannedUserTurns"]) == (["test the new way"], 1)
    assert [each["text"] for each in tool(env, "evidence", terms=["test"], until="1w")["matches"]] == [
        "test the old way"
    ]
    assert (
        len(
            sessionferry.analyze(
                sessionferry.Filters(since="1d"), include_turns=True, turn_queries="test"
            ).evidence.matches
        )
        == 1
    )


def test_a_skill_loaded_before_the_period_is_unused_in_it(long_running):
    assert [(each["name"], each["loaded"]) for each in result("audit", "--days", "101")["skills"]] == [("tidy", 1)]
    assert result("audit", "--days", "90")["skills"] == []


def test_a_conversation_is_listed_if_it_has_a_turn_in_the_period(long_running):
    assert listed("--since", "101d", "--until", "99d") == [long_running]
    assert listed("--since", "99d", "--until", "2d") == []
    assert listed("--until", "401d") == []


@pytest.mark.parametrize("agent", AGENTS)
def test_until_is_exclusive_and_since_is_not(home, agent):
    restore(home, agent)
    session = result("list", "--agent", agent)["sessions"][0]
    turns = result("export", session["sessionId"])["turns"]
    first = min(each.get("timestampMs") or session["updatedAtMs"] for each in turns)
    then, later = (datetime.fromtimestamp(ms / 1000, UTC).isoformat() for ms in (first, first + DAY_MS))
    assert session["sessionId"] in listed("--since", then, "--until", later)
    assert session["sessionId"] not in listed("--until", then)


def test_rewound_turns_count_only_on_request(home, env):
    script = Script(home)
    script.user("Start here")
    start = script.reply("Started")
    script.user("Try the kakapo approach")
    script.call("Skill", {"skill": "tidy"})
    script.user("No, the other way", parent=start)
    script.save(home)

    assert (matches("kakapo"), result("audit")["skills"]) == ([], [])
    assert tool(env, "search", terms=["kakapo"])["hiddenRewound"] == 1
    (match,) = matches("kakapo", options=["--include-rewound"])
    assert (match["rewound"], match["turnId"], "turnIndex" in match) == (True, "talk-2", False)
    assert [each["loaded"] for each in result("audit", "--include-rewound")["skills"]] == [1]
    assert "rewound" in sessions("analyze", "--include-turns", "--turn-query", "kakapo", "--include-rewound").out
    (cited,) = tool(env, "evidence", terms=["kakapo"], includeRewound=True)["matches"]
    (shown,) = tool(env, "show", id="talk", turnId=cited["turnId"])["turns"]
    assert shown["text"] == "Try the kakapo approach"
    moment = ("--since", "2026-01-02T03:00:02Z", "--until", "2026-01-02T03:00:03Z")
    assert (listed(*moment), listed(*moment, "--include-rewound")) == ([], ["talk"])


def test_session_id_takes_whatever_id_takes(home, env):
    path = chat(home, home, "3f2a91c0-one")
    chat(home, home, "3f2b0000-two")
    chat(home, home / "diary", "77aa0000-private")
    exclude(env, "~/diary")
    for name in ("3f2a91c0-one", "3f2a", "claude:3f2a", "Claude:3f2a", path):
        assert listed("--session-id", name) == ["3f2a91c0-one"]
    loose = shutil.copy(path, home / "loose.jsonl")
    (home / "loose.jsonl").write_text(path.read_text().replace("3f2a91c0-one", "elsewhere"))
    assert [refusal("list", "--session-id", name) for name in ("3f2", "9999", "77aa", loose)] == [
        "ambiguous",
        *["not_found"] * 3,
    ]
    assert tool(env, "search", terms=["from"], sessionId="3f2a", agent="claude")["total"] == 1
    never_was = tool(env, "search", terms=["from"], sessionId="9999")
    assert tool(env, "search", terms=["from"], sessionId="77aa") == never_was
    assert tool(env, "search", terms=["from"], sessionId=str(path)[-200:]) == never_was


def on_branch(home, folder, id, branch="main"):
    script = Script(folder, id)
    script.user("Mend the cart", gitBranch=branch)
    script.save(home)


def test_branch(home, env):
    on_branch(home, home, "one", "fix/cart")
    on_branch(home, home, "two", "fix/cart-2")
    assert listed("--branch", "fix/cart") == ["one"]
    assert tool(env, "search", terms=["cart"], branch="fix/cart")["total"] == 1


def test_a_repository_in_all_its_worktrees(home, env):
    def git(folder, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, "-C", folder, *words], check=True, capture_output=True)

    shop = home / "work/shop"
    for repository in (shop, home / "work/shop-docs", shop / "vendor/lib", home / "work/blog"):
        git(home, "init", repository)
    git(shop, "commit", "--allow-empty", "-m", "Start")
    for name in ("live", "deleted"):
        git(shop, "worktree", "add", home / "trees" / name)
    shutil.rmtree(home / "trees/deleted")
    inside = [
        *("work/shop", "work/shop/gone/src", "trees/live", "trees/deleted/src", "work/shop/.claude/worktrees/a"),
        *(".codex/worktrees/ab12/shop", ".cursor/worktrees/shop/xyz", "work/shop.worktrees/a", "work/shop-refunds"),
    ]
    outside = ["work/shop-docs", "work/shop/vendor/lib", "work/shop-old", "trees/other", "work/blog/.worktrees/shop"]
    for number, folder in enumerate(inside + outside):
        on_branch(home, home / folder, f"talk{number:02}", "fix/refunds")

    expected = [f"talk{number:02}" for number in range(len(inside))]
    assert listed("--repo", shop) == listed("--repo", "trees/live") == expected
    assert tool(env, "evidence", terms=["cart"], repo=str(shop))["total"] == len(inside)
    assert refusal("list", "--repo", home / "trees") == "not_found"
