import json
import os

import pytest

from tests.evidence.history import converse, fork, reply
from tests.support.cli import result, sessions
from tests.support.homes import restore


def install(path, text="Do it well.\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def typed(name, arguments=""):
    return f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>"


def loaded(name):
    return reply({"type": "tool_use", "id": f"toolu_{name}", "name": "Skill", "input": {"skill": name}})


def skills(*arguments):
    return {skill["name"]: skill for skill in result("audit", *arguments)["skills"]}


def counts(*arguments):
    return {name: (skill["typed"], skill["loaded"]) for name, skill in skills(*arguments).items()}


def test_the_recorded_homes(home):
    restore(home, "claude", "codex", "opencode", "workbuddy", "cursor")
    install(home / ".claude/commands/greet.md")
    install(home / ".codex/skills/tidy/SKILL.md")
    install(home / ".agents/skills/idle/SKILL.md")
    install(home / ".workbuddy/skills/周报/SKILL.md")
    found = skills()
    assert {name: (each["typed"], each["agents"]) for name, each in found.items() if each["installed"]} == {
        "greet": (1, ["claude"]),
        "tidy": (1, ["codex", "cursor"]),
        "idle": (0, ["codex", "opencode", "cursor"]),
        "周报": (0, ["workbuddy"]),
    }
    assert (found["compact"]["installed"], found["idle"]["lastUsedAt"], found["idle"]["examples"]) == (False, None, [])
    (example,) = found["greet"]["examples"]
    assert (example["sessionId"][:8], example["turnIndex"], example["text"]) == ("22222222", 8, "/greet 小王")
    assert found["greet"]["lastUsedAtMs"] == example["timestampMs"]
    assert set(skills("--provider", "codex")) == {"tidy", "idle"}
    ran = sessions("audit")
    assert ["idle", "0", "0", "codex,", "opencode,", "cursor", "unused"] in map(str.split, ran.out.splitlines())
    assert "4 installed, 2 of them with no use" in ran.err


def test_typed_and_loaded_uses_count_apart_and_once(home):
    install(home / ".claude/skills/review/SKILL.md")
    converse(home, typed("review"), days_ago=100)
    fork(home, converse(home, typed("review", "password=hunter2pass"), "please review", loaded("review")))
    assert counts() == {"review": (2, 1)}
    assert counts("--days", "90") == {"review": (1, 1)}
    review = skills("--evidence-limit", "2")["review"]
    assert [(each["use"], each["turnIndex"], each["text"]) for each in review["examples"]] == [
        ("loaded", 2, "review"),
        ("typed", 0, "/review password=[masked:password]"),
    ]
    assert review["agents"] == ["claude"]


def test_project_skills_belong_to_the_selected_workspaces(home):
    for name in ("a", "b", "silent"):
        install(home / name / f".claude/skills/of-{name}/SKILL.md")
    for workspace in (home / "a", home / "b", home / "gone"):
        converse(home, "hello", workspace=workspace)
    assert set(skills()) == {"of-a", "of-b"}
    assert set(skills("--workspace", home / "a")) == {"of-a"}
    (installation,) = skills("--workspace", "silent")["of-silent"]["installations"]
    assert (installation["kind"], installation["scope"]) == ("skill", "project")


def test_other_names_of_an_installed_skill(home):
    install(home / "plugin/skills/pdf/SKILL.md")
    plugins = {"plugins": {"docs@market": [{"installPath": str(home / "plugin")}]}}
    install(home / ".claude/plugins/installed_plugins.json", json.dumps(plugins))
    install(home / ".claude/commands/git/ship.md")
    install(home / ".claude/skills/folder/SKILL.md", '---\r\nname: "declared"\r\n---\r\n')
    converse(home, typed("git:ship"), loaded("docs:pdf"), loaded("declared"), loaded("gone:x"))
    assert counts() == {"folder": (0, 1), "gone:x": (0, 1), "pdf": (0, 1), "ship": (1, 0)}


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_neither_repeat_a_skill_nor_trap_the_search(home):
    folder = home / ".claude/skills"
    install(folder / "one/SKILL.md")
    (folder / "circle").symlink_to(folder)
    (folder / "self").symlink_to(folder / "self")
    (folder / "broken").symlink_to(home / "nowhere")
    assert {name: len(skill["installations"]) for name, skill in skills().items()} == {"one": 1}


def test_an_empty_home():
    assert result("audit")["skills"] == []
    assert "No skill" in sessions("audit").err
