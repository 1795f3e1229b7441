"""The manual's examples run on the demo history, and print what the manual shows."""

import os
import re
import shlex
from pathlib import Path

import pytest

from sessionferry.demo.history import build
from tests.support.cli import sessions

CHECKOUT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(CHECKOUT).as_posix(): path for path in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
}
WITH_EXAMPLES = [
    "README.md",
    "README.zh-CN.md",
    *(
        f"docs/{name}.md"
        for name in ("resuming", "finding", "blame-and-usage", "handoff", "moving", "keeping", "safety")
    ),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def as_pattern(shown):
    """`...` stands for anything, and an id may be shortened as it is on a terminal."""
    return re.sub(r"\b[0-9a-f]{8}\b", r"\g<0>\\S*", re.escape(shown)).replace(re.escape("..."), ".*")


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_commands(page, home):
    build(str(home))
    examples = [
        example for block in blocks(page, "console") for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
    ]
    assert examples
    for example in examples:
        command, *shown = example.splitlines()
        printed = sessions(*shlex.split(command)[1:]).out.replace(os.sep, "/")
        for line in (each for each in shown if os.name != "nt" or " && " not in each):  # That is a POSIX shell's.
            assert re.search(f"^{as_pattern(line)}$", printed, re.MULTILINE), f"{command} printed:\n{printed}"


def test_the_python_example(home, capsys):
    build(str(home))
    (example,) = blocks("docs/api.md", "python")
    exec(example, {})
    assert re.fullmatch(r".*opencode -s ses_\w+ -m ollama/qwen3-coder.*\n", capsys.readouterr().out)


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1].strip() in (CHECKOUT / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
