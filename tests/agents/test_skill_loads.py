"""`audit` counts the same shell commands as loading a skill, whichever agent ran them."""

import pytest

from sessionferry.agents import AGENTS
from sessionferry.model import Read, Shell, Write
from tests.agents.cursor import stores as cursor
from tests.support.cli import result

LOADS = [
    "cat skills/NAME/SKILL.md",
    "cd skills/NAME && cat SKILL.md",
    "cd skills; cd NAME; head -n 200 ./SKILL.md",
    "sed -n '1,200p' \"$HOME/my skills/NAME/SKILL.md\"",
    "pwd && nl -ba NAME/SKILL.md | sed -n 1,80p",
    "cat NAME/SKILL.md 2>/dev/null || echo missing",
    "cat NAME/SKILL.md 2>&1 | head",
    "cat < NAME/SKILL.md",
    "cat \\\n  NAME/SKILL.md",
    "# read it first\nLC_ALL=C timeout 5 /bin/cat NAME/SKILL.md",
    "bash -lc 'cd NAME && cat SKILL.md'",
    "cd NAME; (cd /tmp && ls); cat SKILL.md",
    "cat > notes <<'EOF'\nit's done\nEOF\ncat NAME/SKILL.md",
    r"Get-Content -Raw C:\skills\NAME\SKILL.md",
]
NO_LOADS = [
    "rm NAME/SKILL.md",
    "git add NAME/SKILL.md",
    "ls -l NAME/SKILL.md && cat README.md",
    "cat > NAME/SKILL.md <<EOF\nDo it well.\nEOF",
    "cat draft >> NAME/SKILL.md",
    "cat NAME/SKILL.md > copy.md",
    "cat NAME/SKILL.md &> copy.md",
    "cat NAME/SKILL.md | head -n 2 > copy.md",
    "cat NAME/SKILL.md | wc -l",
    "cat draft | tee NAME/SKILL.md",
    "sed -i s/a/b/ NAME/SKILL.md",
    "echo 'cat NAME/SKILL.md'",
    "ls # then; cat NAME/SKILL.md",
    "cat > run.sh <<EOF\ncat NAME/SKILL.md\nEOF",
    "cat NAME/SKILL.md.bak",
    "(cd NAME && ls); cat /SKILL.md SKILL.md",
]


def record_in_cursor(world, actions):
    calls = {
        Shell: lambda action: cursor.call("Shell", command=action.command),
        Read: lambda action: cursor.call("Read", path=action.path),
        Write: lambda action: cursor.call("Write", path=action.path, contents=action.content),
    }
    prompt = cursor.line("user", [{"type": "text", "text": cursor.query_of("Go")}])
    cursor.transcript(world.home, [prompt, *(calls[type(action)](action) for action in actions)])


RECORDERS = {"cursor": record_in_cursor}
"""For the agents without a writer."""


@pytest.mark.parametrize("agent", AGENTS)
def test_only_showing_a_skill_file_to_the_model_loads_it(world, agent):
    lines = {f"probe{number}": line for number, line in enumerate(LOADS + NO_LOADS)}
    actions = [Shell(line.replace("NAME", name)) for name, line in lines.items()]
    actions += [Read("/skills/probe-read/SKILL.md"), Write("/skills/probe-written/SKILL.md", "Do it well.\n")]
    if AGENTS[agent].can_write:
        say = world.composer()
        world.start(agent, [say.prompt("Go"), *(say.reply(None, (action, "ok")) for action in actions)])
    else:
        RECORDERS[agent](world, actions)

    skills = [each for each in result("audit", "--provider", agent)["skills"] if each["name"].startswith("probe")]

    loaded = {lines.get(skill["name"], skill["name"]): skill["loaded"] for skill in skills}
    assert loaded == dict.fromkeys([*LOADS, "probe-read"], 1)
