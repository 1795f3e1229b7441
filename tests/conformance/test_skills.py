"""The real agents find the installed skills, and offer them to their model."""

import json
import re

import pytest

from sessionferry.operations.skills.install import shipped_skills
from tests.conformance.harness import DRIVERS

SLOW_TO_START = ("opencode1", "workbuddy")
AGENTS = [pytest.param(name, marks=[pytest.mark.matrix] if name in SLOW_TO_START else []) for name in DRIVERS]


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_offers_each_skill(sandbox, driver, model, name):
    agent = driver(name)
    (sandbox.home / ".claude/projects").mkdir(parents=True, exist_ok=True)  # As after Claude Code's first run.
    sandbox.run_sessions("skills", "install", "--agent", agent.product_name)

    agent.start(sandbox.workspace("work/shop", git=True), "把这个任务迁移到另一个工作空间", ["Where to?"])

    sent = json.dumps(model.requests[0].body, ensure_ascii=False)
    for skill, content in shipped_skills().items():
        description = re.search("^description: (.+)", content.decode(), re.MULTILINE)[1]
        assert skill in sent
        if name == "codex":  # 0.177 sends a skill's name and path, and no description.
            assert f"{skill}/SKILL.md" in sent
        else:
            assert description[:60] in sent
            assert description[-20:] in sent, "the Chinese requests were cut off"
