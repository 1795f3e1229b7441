import itertools
import random

import pytest

from sessionferry.reports.evidence import wording
from sessionferry.reports.evidence.patterns import fragments
from tests.evidence.history import converse, evidence, fork
from tests.support.cli import result
from tests.support.homes import restore


def supports(home, *prompts):
    for prompt in prompts:
        converse(home, prompt)
    return [pattern["support"] for pattern in evidence("--min-support", "1")["patterns"]]


def test_the_one_request_that_recurs_in_the_recorded_homes(home):
    restore(home, "claude", "codex", "opencode", "workbuddy", "cursor")
    found = evidence()
    (pattern,) = found["patterns"]
    examples, artifacts = pattern.pop("examples"), pattern.pop("artifacts")
    assert pattern == {
        "id": "preference-make-sure-make-sure-the-tests-pass-before-you-commit",
        "bucket": "preference",
        "groupKey": "preference:make sure:make sure the tests pass before you commit.",
        "label": "make sure the tests pass before you commit.",
        "support": 2,
        "wordings": 1,
        "signals": ["make sure"],
    }
    assert sorted((each["sessionId"][:8], each["turnIndex"]) for each in examples) == [("c0000001", 7), ("c0000003", 3)]
    assert [each["type"] for each in artifacts] == ["pull-request", "branch"]
    assert found["matches"] == []


@pytest.mark.parametrize(
    "prompts",
    [
        (
            "Make sure the tests pass before you commit.",
            "please make sure all tests pass before committing",
            "Before you commit, make sure that the unit tests pass!",
        ),
        ("Don't add comments to the code", "Do not add comments to code", "don’t add code comments"),
        ("提交前一定要运行测试。", "好的！提交之前请一定运行测试", "麻烦提交前一定先运行一下测试吧"),
        ("请运行测试", "运行一下测试", "帮我运行测试"),
    ],
)
def test_rewordings_are_one_pattern(home, prompts):
    assert supports(home, *prompts) == [3]


@pytest.mark.parametrize(
    "prompts",
    [
        ("Always use rem units in the style sheets", "Never use rem units in the style sheets"),
        ("Always use tabs, not spaces", "Always use spaces, not tabs"),
        ("Fix the login page", "Fix the signup page"),
        ("修复登录页面的错误", "修复注册页面的错误"),
        ("记得自动提交代码", "记得不要自动提交代码"),
    ],
)
def test_different_requests_stay_apart(home, prompts):
    assert supports(home, *prompts) == [1, 1]


@pytest.mark.parametrize(
    ("prompt", "bucket"),
    [
        ("Never commit a failing test", "preference"),
        ("Open two PRs for the fix", "git-pr"),
        ("The tests are failing", "debugging"),
        ("Review what was verified", "testing"),
        ("Review the plan again", "review"),
        ("Write a plan for it", "planning"),
        ("Try implementing the cache", "implementation"),
        ("Explain the latest prefix", "research"),
        ("为什么这么慢", "research"),
    ],
)
def test_the_first_bucket_with_a_keyword_wins(home, prompt, bucket):
    converse(home, prompt)
    assert [pattern["bucket"] for pattern in evidence("--min-support", "1")["patterns"]] == [bucket]


def test_fragments():
    text = "Look at https://x.io/a?b=1 now? short! Is it https://x.io/c? 先运行测试。好的；然后提交代码\n" + "x" * 241
    assert list(fragments(text)) == [
        "Look at https://x.io/a?b=1 now",
        "Is it https://x.io/c",
        "先运行测试",
        "然后提交代码",
    ]
    assert list(fragments("Some long sentence. " * 13)) == ["Some long sentence."] * 13


PASTED = [
    'Traceback (most recent call last):\n  File "a.py", line 3, in main\n    fail(order)\nKeyError: missing test id',
    "--- FAIL: TestRefund (0.01s)\n    refund_test.go:12: expected no error\nSome tests have failed",
    "```\nAlways rebuild the cache first\n```",
    "~~~text\nNever merge on a Friday\n```\nNever push on a Monday\n~~~",
    "$ git push\nremote: Permission denied\n\nThe branch is protected.\n\nfatal: could not push the branch",
    "2026-03-01 10:00:01 build started\n[worker] build failed again",
    "def test_refund(order):\n    assert refund(order) == 0\n    result = review(order)",
    "if (error) {\n  // always log the failure\n  throw new Error('failed');\n}",
    "> always run the tests first",
    "npm ERR! Test failed. See above for details.",
    "Created branch 'fix/refund' for the review",
]


@pytest.mark.parametrize("pasted", PASTED)
def test_pasted_logs_and_code_are_no_requests(pasted):
    assert list(fragments(pasted)) == []
    for gap in ("\n", "\n\n"):
        prompt = gap.join(["Fix the refund tests:", pasted, "why does that happen?"])
        assert list(fragments(prompt)) == ["Fix the refund tests:", "why does that happen"]


@pytest.mark.parametrize(
    "request_",
    [
        "why does refund.py:12 raise an error",
        "if the tests fail, revert it (always)",
        "let's call refund() in the test",
        "@src/refund.py needs a test",
        "#42 needs a review too",
        "- [ ] add a test for refunds",
        "[Image #1] fix the layout",
        "Looking at src/refund.py, I want a test",
        "import the orders and test them",
        "/review the last commit",
    ],
)
def test_a_request_that_mentions_code_is_one(request_):
    assert list(fragments(request_)) == [request_]


def test_a_long_log_does_not_crowd_out_the_request_after_it(home):
    log = "".join(f"src/app.ts:{line}:1: error, the build failed\n" for line in range(50))
    assert supports(home, *[log + "Fix the type errors"] * 2) == [2]
    assert evidence()["patterns"][0]["label"] == "fix the type errors"


def test_a_models_plan_is_neither_a_pattern_nor_a_match(home):
    plan = "# Refunds\n\nAlways run the axolotl tests"
    message = {"role": "user", "content": f"Implement the following plan:\n\n{plan}"}
    for _ in range(2):
        converse(home, {"type": "user", "message": message, "planContent": plan}, "Commit the changes")
    assert [pattern["label"] for pattern in evidence()["patterns"]] == ["commit the changes"]
    assert evidence("--turn-query", "axolotl")["matches"] == []
    assert evidence("--days", "1")["scannedUserTurns"] == 2


def test_what_is_dropped_is_counted(home):
    converse(home, "ok", "Give your final answer, and test it\nLovely weather today", "Lovely weather today\n" * 30)
    found = evidence("--min-support", "1")
    assert (found["scannedUserTurns"], found["skippedUserTurns"], found["excludedFragments"]) == (3, 1, 22)
    assert found["patterns"] == []


def test_support_counts_conversations_and_no_copies(home):
    fork(home, converse(home, "Always run the linter", "Always run the linter"))
    assert evidence()["patterns"] == []
    converse(home, "always run linter")
    (pattern,) = evidence()["patterns"]
    assert (pattern["support"], pattern["wordings"], len(pattern["examples"])) == (2, 2, 2)


def test_order_and_limits(home):
    for number in range(4):
        converse(
            home, f"Review the whole diff\nsee src/{number}.py", *["Fix the cache", "Fix the alarm"] * (number < 2)
        )
    labels = ["review the whole diff", "fix the alarm", "fix the cache"]
    assert [pattern["label"] for pattern in evidence()["patterns"]] == labels
    assert len(evidence("--min-support", "3")["patterns"]) == 1
    (pattern,) = evidence("--pattern-limit", "1", "--evidence-limit", "2")["patterns"]
    assert (pattern["support"], len(pattern["examples"]), len(pattern["artifacts"])) == (4, 2, 4)


def test_without_extract_only_a_term_does_not_narrow_patterns_or_artifacts(home):
    converse(home, "Review all of src/a.py", "hello")
    found = result("analyze", "--include-turns", "--turn-query", "hello", "--min-support", "1")["evidence"]
    assert [len(each) for each in (found["matches"], found["patterns"], found["artifacts"]["path"])] == [1, 1, 1]


def test_comparisons_per_wording_are_bounded(monkeypatch):
    comparisons, resembles = itertools.count(), wording._resembles
    monkeypatch.setattr(wording, "_resembles", lambda *pair: next(comparisons) >= 0 and resembles(*pair))
    chance, vocabulary = random.Random(1), [f"w{number}" for number in range(40)]
    gists = [wording.gist(" ".join(chance.sample(vocabulary, 8))) for _ in range(3000)]
    assert sum(map(len, wording.alike(gists))) == 3000
    assert next(comparisons) <= 48 * 3000
