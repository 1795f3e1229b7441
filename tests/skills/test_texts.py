"""The skills are instructions for a model, so every command in them has to work."""

import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessionferry.demo.history import build
from sessionferry.operations.skills.install import shipped_skills
from tests.agents.workbuddy.test_runtime import running, stands_in
from tests.support.cli import result, sessions
from tests.support.homes import snapshot

SKILLS = {name: content.decode() for name, content in shipped_skills().items()}
NAMED_ONLY = ("sessions open", "sessions rename", "sessions undo")


def commands_in(text):
    lines = re.findall(r"^sessions .+", text, re.MULTILINE) + re.findall(r"`(sessions [^`]+)`", text)
    return [line for line in dict.fromkeys(lines) if line not in NAMED_ONLY]


@pytest.mark.parametrize("name", SKILLS)
def test_the_front_matter_is_what_every_agent_accepts(name):
    found = re.match(r"---\nname: (.+)\ndescription: (.+)\n---\n", SKILLS[name])
    assert found[1] == name
    assert len(found[2]) <= 200, "WorkBuddy's engine 2.163 cuts off the rest"
    assert not re.search(r": | #|[<>]", found[2]), "not a plain YAML string"
    assert re.search("[\u4e00-\u9fff]{4}", found[2]), "no Chinese request would trigger it"


@pytest.mark.parametrize("command", [command for text in SKILLS.values() for command in commands_in(text)])
def test_a_command_works(home, command):
    env = build(home)
    task = result("claude", "list", env=env)["sessions"][0]
    workspace = Path(task["workspacePath"])
    env = replace(env, cwd=str(workspace))
    (workspace / "report.md").write_text("Done.")
    (home / "reports").mkdir()
    blanks = {
        "ID": task["sessionId"],
        "PATH": workspace,
        "TURN": 1,
        "AGENT": "codex",
        "MODEL": "ollama/qwen3-coder",
        "DEST": home / "reports",
        "FILES": "report.md",
        "NAME": "refunds",
        "OLD": workspace,
        "NEW": home / "renamed",
    }
    if "OPERATION" in command or command == "sessions log":
        blanks["OPERATION"] = result("open", blanks["ID"], "--to", "codex", env=env)["operationId"]
    if re.search("restore|--verify|--forget", command):
        blanks["ARCHIVE"] = result("backup", env=env)["archive"]
    words = [blanks.get(word, word) for word in shlex.split(command)[1:]]
    if "PLAN" in words:
        asked = [word for word in words if word not in ("--plan", "PLAN", "--yes", "--json")]
        shown = result(*asked, "--check" if words[0] == "open" else "--dry-run", env=env)
        words[words.index("PLAN")] = shown["planId"]
    before = snapshot(home)

    ran = sessions(*words, env=env)

    assert ran.out or "search" in words or "analyze" in words
    writes = words[0] in ("migrate", "rename", "undo") or "--to" in words or words[:2] == ["backup", blanks["DEST"]]
    assert (snapshot(home) != before) == (writes and not {"--dry-run", "--check", "--list-files"} & set(words))


@stands_in
def test_an_agent_that_is_in_the_way_still_gets_the_plan_to_show(home, tmp_path):
    env = build(home)
    task = result("workbuddy", "list", env=env)["sessions"][0]
    with running(tmp_path / "WorkBuddy", home):
        for words in (["migrate", task["sessionId"], "~/work/site"], ["rename", task["workspacePath"], "~/renamed"]):
            ran = sessions(*words, "--dry-run", env=env, status=1)
            assert "WorkBuddy" in ran.out
            assert "Blocked:" in ran.err
