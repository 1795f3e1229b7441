import subprocess
import sys

import pytest

from sessionferry.reports.evidence.matching import Term
from tests.evidence.history import converse, evidence, fork, matches, reply
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore

AGENTS = ("claude", "codex", "opencode", "workbuddy", "cursor")
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.mark.parametrize(
    ("term", "text", "is_match"),
    [
        ("review", "Please REVIEW.", True),
        ("review", "a preview of the reviews", False),
        ("review", "code_review", False),
        ("review", "code-review", True),
        ("verify", "请verify一下", True),
        ("don't", "Don't push", True),
        ("How  To", "show\n\ttools", True),
        ("how to", "to how", False),
        ("re-run", "pre-running", True),
        ("验", "请验证", True),
        ("a.b(", "axb(", False),
        ("ÉTÉ", "un été", True),
        ("100%", "100% sure", True),
    ],
)
def test_words_match_whole_and_other_terms_anywhere(home, term, text, is_match):
    converse(home, text)
    assert len(matches(term)) == is_match


def test_terms_are_alternatives_and_a_turn_matches_once(home):
    older = converse(home, "check it", reply({"type": "text", "text": "I will verify"}), "Verify, then check")
    newer = converse(home, "verify")
    found = matches("Check", "VERIFY", "check")
    assert [(each["sessionId"], each["turnIndex"], each["isFirstUserTurn"]) for each in found] == [
        (newer, 0, True),
        (older, 0, True),
        (older, 2, False),
    ]
    assert (found[2]["query"], found[2]["matchedQueries"]) == ("Check", ["Check", "VERIFY"])


def test_the_snippet_is_centred_on_the_whole_word():
    text = Term("review").snippet("İ" * 300 + " preview " + "x " * 200 + "Review" + " y" * 200)
    assert len(text) == 180
    assert text.startswith("...")
    assert text.endswith("...")
    assert text.index("Review") == 87


def test_a_match_has_the_keys_that_scripts_read(home):
    restore(home, "cursor")
    report = result("analyze", "--provider", "cursor", "--include-turns", "--extract-only", "--turn-query", "verify")
    assert set(report) == {"provider", "evidence", "hidden", "warnings"}
    found = report["evidence"]
    counts = {key: found[key] for key in ("schemaVersion", "provider", "scannedSessions", "scannedUserTurns")}
    assert counts == {"schemaVersion": 1, "provider": "cursor", "scannedSessions": 7, "scannedUserTurns": 11}
    assert (report["hidden"], found["patterns"]) == (3, [])
    (match,) = found["matches"]
    assert " ".join(match) == (
        "provider sessionId workspacePath workspacePathConfidence workspacePathSource turnIndex turnId timestampMs "
        "isFirstUserTurn text updatedAtMs query matchedQueries artifacts"
    )
    assert {type_: [each["value"] for each in listed] for type_, listed in found["artifacts"].items()} == {
        "path": ["src/billing/refund.py", "tests/test_refund.py"],
        "plan-file": [],
        "pull-request": [],
        "branch": [],
        "command": ["pytest -q tests/test_refund.py"],
        "url": [],
    }


def test_every_agent_is_searched_and_each_citation_leads_to_its_turn(home):
    restore(home, *AGENTS)
    found = matches("verify", "验证", "review", "fix")
    assert {match["provider"] for match in found} == set(AGENTS)
    for match in found:
        turn = result("export", f"{match['provider']}:{match['sessionId']}")["turns"][match["turnIndex"]]
        assert (turn["role"], turn["turnId"]) == ("user", match["turnId"])
        assert match["text"].strip(".") in " ".join(turn["text"].split())


@pytest.mark.parametrize("term", ["MongoDB", "Delete everything", "ABANDONED", "system-reminder", "AGENTS.md"])
def test_undone_and_injected_text_does_not_match(home, term):
    restore(home, *AGENTS)
    assert matches(term) == []


def test_a_fork_matches_only_where_its_original_is_not_among_the_results(home):
    restore(home, "codex")
    (original,) = matches("verify")
    assert original["sessionId"].startswith("01a2acf2-5c21")
    forked = matches("Decimal")[0]["sessionId"]
    assert [match["sessionId"] for match in matches("verify", options=["--session-id", forked])] == [forked]


def test_an_undeclared_fork_and_a_hand_off_do_not_match_again(home):
    restore(home, "codex")
    original = converse(home, "Always polish the heron", reply({"type": "text", "text": "Done."}), workspace=home)
    fork(home, original)
    result("open", original, "--to", "codex")
    assert result("list", "--query", "heron")["total"] == 3
    assert [match["sessionId"] for match in matches("heron")] == [original]
    assert evidence("--query", "heron")["patterns"] == []


def test_a_subagents_prompt_is_scanned_on_request_and_marked(home):
    restore(home, "cursor")
    assert matches("z-index") == []
    assert [match["isSubagent"] for match in matches("z-index", options=["--include-subagents"])] == [True]


def test_filters_narrow_the_scan(home):
    converse(home, "verify", workspace="/a/app2")
    converse(home, "verify", workspace="/a/app", days_ago=20)
    recent = converse(home, "verify", workspace="/a/app/src")
    found = matches("verify", options=["--workspace", "/a/app", "--days", "14"])
    assert [match["sessionId"] for match in found] == [recent]


def test_the_evidence_limit_cuts_the_table_but_not_json(home):
    converse(home, *(f"verify src/file{number}.py" for number in range(5)))
    found = evidence("--turn-query", "verify", "--evidence-limit", "2")
    assert (len(found["matches"]), len(found["artifacts"]["path"])) == (5, 5)
    ran = sessions("analyze", "--include-turns", "--extract-only", "--turn-query", "verify", "--evidence-limit", "2")
    assert "5 matches" in ran.out
    assert ran.out.count("  turn ") == ran.out.count("\npath ") == 2
    assert "--evidence-limit 0" in ran.err


def test_secrets_are_masked_before_anything_is_cut(home):
    prompt = f"Always use {'x' * 50} {TOKEN} {'y ' * 40}here\nhttps://me:hunter2pass@db.io/x\n`gh auth {TOKEN}`"
    converse(home, prompt)
    converse(home, prompt)
    arguments = ("analyze", "--provider", "claude", "--include-turns", "--turn-query", "here")
    for printed in (sessions(*arguments).out.lower(), sessions(*arguments, "--json").out.lower()):
        assert "[masked:github-token]" in printed
        assert "https://me:[masked:password]@db.io/x" in printed
        assert TOKEN[-10:].lower() not in printed
        assert "ghp_" not in printed
    assert f"gh auth {TOKEN}" in sessions(*arguments, "--no-redact").out


def test_tables_cannot_steer_the_terminal(home):
    for _ in range(2):
        converse(home, "always \x1b]0;title\x07 verify `git \x1b[2J`", workspace="/work/\x1b[2J")
    printed = sessions("analyze", "--include-turns", "--turn-query", "verify").out
    assert "1 pattern" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    "words",
    [
        "--extract-only",
        "--turn-query x",
        "--evidence-limit 3",
        "--pattern-limit 0",
        "--min-support 2",
        "--days 0",
        "--workspace .",
        "--query x",
        "--session-id x",
        "--include-automation",
        "--include-subagents",
        "--include-turns --turn-query=",
        "--include-turns --evidence-limit -1",
    ],
)
def test_bad_usage(words):
    assert refusal("analyze", *words.split(), status=2) == "usage"


@pytest.mark.parametrize(
    ("words", "warns"),
    [("", True), ("--provider codex", True), ("--days 0", False), ("--workspace .", False), ("--turn-query x", False)],
)
def test_an_unnarrowed_scan_warns(words, warns):
    assert ("Warning: Every conversation" in sessions("analyze", "--include-turns", *words.split()).err) is warns


def test_a_look_up_imports_nothing_of_patterns_tables_or_readers(home):
    converse(home, "verify")
    sessions("reindex")
    script = (
        "import sys; from sessionferry.cli.main import main; from sessionferry.environment import Environment\n"
        "main('analyze --include-turns --extract-only --turn-query verify --json'.split(), Environment.current())\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "matchedQueries" in ran.stdout
    unwanted = {"patterns", "keywords", "wording", "metadata", "evidence_tables", "rich", "read", "digest"}
    assert [name for name in ran.stderr.split() if name.rpartition(".")[2] in unwanted] == []
