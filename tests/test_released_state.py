"""State that the released program itself wrote is listed, undone and continued."""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.cli import result, sessions
from tests.support.homes import snapshot
from tests.support.world import story_of

RELEASED = "ae2807b"

RELEASED_WRITERS = ("claude", "codex", "opencode", "workbuddy")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs the released `sessions` with --json, from this repository's history."""
    checkout, folder = Path(__file__).parent.parent, tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "-C", checkout, "archive", RELEASED, "src"], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This clone lacks the commit {RELEASED}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def run(*arguments, prelude=""):
        start = f"import sys; sys.path.insert(0, {str(folder / 'src')!r}); from sessionferry.cli.main import run"
        command = [sys.executable, "-c", f"{start}\n{prelude}\nrun()", *map(str, arguments), "--json"]
        ran = subprocess.run(command, capture_output=True, text=True)
        assert prelude or ran.returncode == 0, ran.stderr
        return ran.stdout and json.loads(ran.stdout)

    return run


def other_than(agent):
    return "codex" if agent == "claude" else "claude"


@pytest.mark.parametrize("agent", RELEASED_WRITERS)
def test_every_kind_of_operation_is_listed_and_undone(world, env, released, agent):
    world.write(".claude.json", json.dumps({"projects": {str(world.shop): {"allowedTools": ["Read"]}}}))
    world.write("work/shop/a.md", "text")
    original, other, new = world.start(agent), world.start(other_than(agent), "two"), world.folder("new")
    commands = [
        ["open", other, "--to", agent],
        ["rename", world.shop, "~/copy", "--keep-source", "--yes"],
        ["migrate", original, new, "--files", "a.md", "--delete-source", "--yes"],
        ["rename", world.shop, "~/store", "--yes"],
        ["skills", "install"],
    ]
    states = []
    for command in commands:
        states.append(snapshot(world.home))
        released(*command)
    assert {json.loads(path.read_text())["format"] for path in Path(env.state_dir).glob("*/*/operation.json")} == {1}
    assert result("log")["operations"] == released("log")["operations"]
    for state in reversed(states):
        sessions("undo", "--yes")
        assert snapshot(world.home) == state


@pytest.mark.parametrize("agent", RELEASED_WRITERS)
def test_a_hand_off_is_continued_there_and_back(world, released, agent):
    original = world.start(other_than(agent))
    copy = f"{agent}:{released('open', original, '--to', agent)['sessionId']}"
    world.hand_off(original, agent, kind="resume")
    world.work(copy, "two")
    assert world.hand_off(copy, other_than(agent), kind="chain") == original
    world.work(original, "three")
    assert world.hand_off(original, agent, kind="chain") == copy
    assert world.story(original) == world.story(copy) == story_of("one", "two", "three")


@pytest.mark.parametrize("kind", ["open", "migrate", "rename"])
def test_an_interrupted_operation_is_finished(world, released, kind):
    original = world.start("claude")
    command = {
        "open": ["open", original, "--to", "codex"],
        "migrate": ["migrate", original, world.folder("new")],
        "rename": ["rename", world.shop, "~/store", "--yes"],
    }[kind]
    dying = "import os; from sessionferry.changes import engine; engine._conclude = lambda *_: os._exit(9)"
    released(*command, prelude=dying)
    (begun,) = result("log")["operations"]
    assert begun["status"] == "unfinished"
    assert result(*command)["operationId"] == begun["operationId"]
    sessions("undo", "--yes")
