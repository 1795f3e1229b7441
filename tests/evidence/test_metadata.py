from tests.evidence.history import converse, fork
from tests.support.cli import result, sessions
from tests.support.homes import restore

TOPS = {"topFirstQueryPrefixes", "topFirstQueryWords", "candidatePreferenceMarkers", "candidateNoiseMarkers"}
COUNTS = {"totalSessions", "missing", "classifications", "workspacePathConfidence", "workspacePathSource"}


def test_all_agents(home):
    restore(home, "claude", "codex", "opencode", "workbuddy", "cursor")
    found = result("analyze", "--limit", "2")
    assert set(found) == TOPS | COUNTS | {"provider", "classBreakdown", "hidden", "warnings"}
    assert (found["provider"], found["totalSessions"]) == ("all", 32)
    assert found["classifications"] == {"automation": 1, "subagent": 6, "realUser": 31}
    assert list(found["missing"]) == ["title", "firstUserQuery", "updatedAtMs"]
    assert list(found["workspacePathSource"]) == ["transcript", "store-db", "project-key"]
    assert list(found["classBreakdown"]) == ["all", "realUser", "automation", "subagent"]
    assert all(set(tops) == TOPS | {"totalSessions"} for tops in found["classBreakdown"].values())
    assert len(found["topFirstQueryWords"]) == 2
    assert found["classBreakdown"]["automation"]["candidateNoiseMarkers"] == [
        {"phrase": "automated worker", "count": 1}
    ]
    assert sessions("analyze").out.startswith("32 conversations\n  1 automated, 6 of subagents\n")


def test_one_agent_adds_samples_under_its_name(home):
    restore(home, "cursor")
    found = result("analyze", "--provider", "cursor", "--limit", "1")
    assert "diagnostics" not in found
    assert {name: each["total"] for name, each in found["cursor"].items()} == {
        "suspiciousAutomation": 0,
        "decodedWorkspacePaths": 2,
        "missingDisplayTitles": 4,
        "missingStoreDbMetadata": 2,
        "preferenceMarkers": 0,
        "noiseMarkers": 1,
    }
    (sample,) = found["cursor"]["missingDisplayTitles"]["samples"]
    assert set(sample) == {"sessionId", "workspacePath", "firstUserQuery", "reason"}
    gaps = [(each["id"], each["severity"], each["count"]) for each in found["indexImprovementCandidates"]]
    assert gaps == [("decoded-workspace-paths", "medium", 2), ("missing-display-titles", "low", 4)]


def test_filters_narrow_the_evidence_but_not_the_analysis(home):
    converse(home, "old", days_ago=30)
    converse(home, "new")
    found = result("analyze", "--include-turns", "--days", "1")
    assert (found["totalSessions"], found["evidence"]["scannedSessions"]) == (2, 1)


def test_first_prompts_count_once_in_any_language(home):
    fork(home, converse(home, "Always cache, cache 数据"))
    converse(home, "清理数据")
    found = result("analyze")
    assert found["topFirstQueryWords"][:3] == [
        {"phrase": "数据", "count": 2},
        {"phrase": "always", "count": 1},
        {"phrase": "cache", "count": 1},
    ]
    assert found["candidatePreferenceMarkers"] == [{"phrase": "always", "count": 1}]


def test_an_empty_home():
    found = result("analyze", "--provider", "cursor", "--include-turns")
    assert (found["totalSessions"], found["indexImprovementCandidates"], found["evidence"]["matches"]) == (0, [], [])
    assert "No patterns" in sessions("analyze", "--include-turns").out
