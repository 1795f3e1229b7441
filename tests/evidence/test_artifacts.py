import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionferry.reports.evidence.artifacts import named_in
from sessionferry.reports.evidence.patterns import fragments


def values(text, wanted):
    return [value for type_, value in named_in(text) if type_ == wanted]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("see src/a.ts.", ["src/a.ts"]),
        ("cmd/main.go:12:3, tests/a.py::test_x", ["cmd/main.go", "tests/a.py"]),
        ("(docs/a.md) **src/b.rs** @src/c.kt ...lib/d.rb", ["docs/a.md", "src/b.rs", "src/c.kt", "lib/d.rb"]),
        (r"C:\Users\me\A.cs and src\b.cpp", [r"C:\Users\me\A.cs", r"src\b.cpp"]),
        (r'"C:\Program Files\x.ini" `~/My Docs/b.md`', [r"C:\Program Files\x.ini", "~/My Docs/b.md"]),
        ("`/opt/run.sh src/a.py`", ["/opt/run.sh", "src/a.py"]),
        ("app/(shop)/[id]/page.tsx", ["app/(shop)/[id]/page.tsx"]),
        ("web/.env ops/Dockerfile ./a.odin", ["web/.env", "ops/Dockerfile", "./a.odin"]),
        ("请看src/a.py和文档/笔记.md，还有/home/b.go文件", ["src/a.py", "文档/笔记.md", "/home/b.go"]),
        ("and/or 1/2.5 req.body/res.status /review a.py https://x.io/a.js", []),
    ],
)
def test_paths(text, paths):
    assert values(text, "path") == paths


def test_plans():
    text = r"dev/plans/auth.md, auth-plan.md, C:\plans\b.md, floorplans/c.md, plans/d.txt"
    assert values(text, "plan-file") == ["dev/plans/auth.md", "auth-plan.md", r"C:\plans\b.md"]


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "pytest -q tests/",
        "payload test --all",
        "go test ./...",
        "git add .",
        "git add src/",
        'git commit -m "修复 the bug"',
        "npm i lodash",
        "make all",
        "make db-reset ENV=dev",
        "python -m http.server",
        "node scripts/a.js",
        'sessions search "what is the plan"',
        "CI=1 pnpm test",
    ],
)
def test_commands(command):
    for text in (f"Run this:\n  {command}\nThanks", f"Run `{command}`, please", f"$ {command}"):
        assert values(text, "command") == [command]


@pytest.mark.parametrize(
    "sentence",
    [
        "make sure",
        "make sure tests pass",
        "make tests pass",
        "make it type-safe",
        "`make sure`",
        "go",
        "go ahead",
        "go run the tests",
        "git is slow",
        "git commit and push the changes",
        "git 怎么用",
        "node version",
        "sessions are lost",
        "gitignore it",
    ],
)
def test_sentences_are_no_commands(sentence):
    assert values(sentence, "command") == []


def test_a_command_ends_before_punctuation_and_remarks():
    assert values("payload build.\npytest -q 失败了", "command") == ["payload build", "pytest -q"]


def test_links():
    text = "[x](https://a.io/b_(c)). https://github.com/a/b/pull/4/files, 看https://x.cn/a?b=1。(http://y.io/z)"
    assert list(named_in(text)) == [
        ("url", "https://a.io/b_(c)"),
        ("pull-request", "https://github.com/a/b/pull/4"),
        ("url", "https://x.cn/a?b=1"),
        ("url", "http://y.io/z"),
    ]


def test_branches():
    text = "`fix/a` `src/a.ts` and/or on branch feat/b-1. Then checkout -b release/1.2, 切到分支dev/c吧"
    assert values(text, "branch") == ["fix/a", "feat/b-1", "release/1.2", "dev/c"]


@pytest.mark.parametrize("unit", ["a", "a/", "a.", "`", '"/a ', "a://)", "branch a/", "中/", "A=", "\\"])
def test_a_huge_repetitive_prompt_is_gone_through(unit):
    """Quadratic work would not end."""
    text = f"http://x.io 中 {unit * (500_000 // len(unit))}\nsee src/a.py today"
    assert "src/a.py" in values(text, "path")
    assert list(fragments(text))[-1] == "see src/a.py today"


PIECES = ["git ", "make ", "$ ", "a", "py", "中", "http://", "branch ", "-plan.md", "A=", *"/\\.:`\"'()[] \n\t*@!-"]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_every_value_is_part_of_the_text(text):
    assert all(value and value in text for _, value in named_in(text))
