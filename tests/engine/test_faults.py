"""A fault at every write: afterwards the same command finishes the job and, separately, undo restores the start."""

import os
import random
import shutil
from itertools import count

import pytest
from msgspec.structs import replace

from sessionferry.demo.conversations import SCRIPTS
from sessionferry.demo.history import build
from sessionferry.engine.journal import operations
from tests.engine.faults import BROKEN, NEVER_REACHED, run_with_fault
from tests.support.cli import result, sessions
from tests.support.homes import restore, snapshot
from tests.support.world import WRITERS, World

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]
matrix = pytest.mark.matrix
IN_THE_DEMO = {script.agent for script in SCRIPTS}


def first_in(agent, env):
    return result("list", "--provider", agent, env=env)["sessions"][0]["sessionId"]


def hand_off(agent):
    def prepare(home, disk, env):
        if agent not in IN_THE_DEMO:
            restore(home, agent)
        return ["open", first_in("codex" if agent == "claude" else "claude", env), "--to", agent]

    return prepare


def append(agent):
    def prepare(home, disk, env):
        world = World(home)
        original = world.start(agent)
        copy = world.hand_off(original, "codex" if agent == "claude" else "claude")
        world.work(copy, "two")
        return ["open", copy, "--to", agent]

    return prepare


def migration(agent):
    def prepare(home, disk, env):
        if agent not in IN_THE_DEMO:
            sessions(*hand_off(agent)(home, disk, env), env=env)
        (session, *_) = result("list", "--provider", agent, "--workspace", home / "work", env=env)["sessions"]
        for folder in (session["workspacePath"], home / "work/site"):
            with open(os.path.join(folder, "notes.md"), "w", encoding="utf-8") as file:
                file.write(f"Notes of {os.path.basename(folder)}")
        options = ["--files", "notes.md", "--overwrite", "--delete-source", "--yes"]
        return ["migrate", session["sessionId"], home / "work/site", *options]

    return prepare


def rename(*options):
    return lambda home, disk, env: ["rename", home / "work", home / "新/place", "--yes", *options]


def rename_across_disks(home, disk, env):
    return ["rename", home / "work/周报", disk / "reports", "--yes"]


def rename_recorded(home, disk, env):
    """Forks, subagents, side files, trust and prompt history, as the real agents wrote them."""
    World(home)
    for name in ("work", "code"):
        sessions("rename", f"/home/dev/{name}", home / "work", "--history-only", "--yes", env=env)
    return ["rename", home / "work", home / "新/place", "--yes"]


def restoration(agent):
    """Of one that is missing, and of one that is behind."""

    def prepare(home, disk, env):
        world, behind = World(home), home.parent / "behind"
        missing, reference = world.start(agent), world.start(agent, "two")
        shutil.copytree(home, behind, symlinks=True)
        world.work(reference, "three")
        sessions("backup", home.parent / "stick", "--workspace", world.shop, env=env)
        shutil.rmtree(home)
        behind.rename(home)
        world.delete(missing)
        return ["restore", "--from", home.parent / "stick"]

    return prepare


def restoration_of_a_database(home, disk, env):
    build(str(home))
    sessions("backup", home.parent / "stick", "--agent", "opencode", env=env)
    shutil.rmtree(home / ".local/share/opencode")
    return ["restore", "--from", home.parent / "stick"]


SCENARIOS = [
    *(
        pytest.param(restoration(agent), False, id=f"restore-{agent}", marks=() if agent == "claude" else matrix)
        for agent in WRITERS
    ),
    pytest.param(restoration_of_a_database, False, id="restore-database", marks=matrix),
    *(
        pytest.param(hand_off(agent), True, id=f"handoff-{agent}", marks=() if agent in WRITERS[:3] else matrix)
        for agent in WRITERS
    ),
    *(
        pytest.param(append(agent), False, id=f"append-{agent}", marks=() if agent == "claude" else matrix)
        for agent in WRITERS
    ),
    *(
        pytest.param(migration(agent), True, id=f"migrate-{agent}", marks=() if agent == "workbuddy" else matrix)
        for agent in WRITERS
    ),
    pytest.param(rename(), True, id="rename", marks=matrix),
    pytest.param(rename_across_disks, True, id="rename-across-disks"),
    pytest.param(rename("--keep-source"), True, id="keep-source", marks=matrix),
    pytest.param(rename_recorded, False, id="rename-recorded", marks=matrix),
]


class Stage:
    """The folders that a command changes, with saved states to go back to."""

    def __init__(self, store, *folders):
        self._store, self._folders = store, folders

    def save(self, name):
        shutil.rmtree(self._store / name, ignore_errors=True)
        for number, folder in enumerate(self._folders):
            shutil.copytree(
                folder, self._store / name / str(number), symlinks=True, ignore=shutil.ignore_patterns(".cache")
            )

    def load(self, name):
        for number, folder in enumerate(self._folders):
            shutil.rmtree(folder)
            shutil.copytree(self._store / name / str(number), folder, symlinks=True)

    def look(self):
        folders = [*self._folders, self._folders[0] / ".local/state/sessionferry/links"]
        found = {f"{folder}/{name}": each for folder in folders for name, each in snapshot(folder).items()}
        # A kill leaves Codex's lock files, as a kill of Codex does.
        return {path: each for path, each in found.items() if "writer-locks" not in path}


DAILY_ERRORS = {("handoff-codex", "error"), ("handoff-opencode", "full")}
CASES = [
    pytest.param(
        *scenario.values,
        fault,
        id=f"{scenario.id}-{fault}",
        marks=scenario.marks if fault == "kill" or (scenario.id, fault) in DAILY_ERRORS else matrix,
    )
    for scenario in SCENARIOS
    for fault in ("kill", "error", "full")
]


@pytest.mark.parametrize(("prepare", "on_demo", "fault"), CASES)
def test_every_fault_can_be_finished_and_undone(
    prepare, on_demo, fault, home, env, other_disk, monkeypatch, record_property
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Only a power cut tells the difference.
    monkeypatch.chdir(home.parent)
    if on_demo:
        build(str(home))
    arguments = prepare(home, other_disk, env)
    now_ms, earlier = env.now_ms(), len(operations(env))

    def same_env():
        return replace(env, now_ms=lambda: now_ms, random_bytes=random.Random(1).randbytes)

    stage = Stage(home.parent / "saved", home, other_disk)
    stage.save("start")
    start = stage.look()
    stage.load("start")
    sessions(*arguments, env=same_env())
    end = stage.look()
    assert end != start

    for point in count():
        stage.load("start")
        status = run_with_fault(arguments, same_env(), fault, point)
        assert status != BROKEN
        if status == NEVER_REACHED:
            break
        begun = operations(env)[: len(operations(env)) - earlier]
        state = begun[0].status if begun else "rolledBack"
        if state == "rolledBack":
            assert stage.look() == start, f"point {point}: it said that nothing was changed"
        else:
            stage.save("cut off")
            sessions("undo", "--yes", env=env)
            assert stage.look() == start, f"point {point}: undo from {state}"
            stage.load("cut off")
        if state != "done" or (status and arguments[0] == "restore"):  # That goes on without one that fails.
            sessions(*arguments, env=same_env())
        assert stage.look() == end, f"point {point}: finishing from {state}"
    assert point > 20
    record_property("fault points", point)


@pytest.mark.parametrize("fault", ["kill", pytest.param("error", marks=matrix)])
def test_an_undo_that_is_cut_off_can_be_run_again(fault, home, env, monkeypatch, record_property):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.chdir(home.parent)
    build(str(home))
    stage = Stage(home.parent / "saved", home)
    start = stage.look()
    sessions("rename", home / "work", home / "elsewhere", "--yes", env=env)
    stage.save("renamed")
    for point in count():
        stage.load("renamed")
        if run_with_fault(["undo", "--yes"], env, fault, point) == NEVER_REACHED:
            break
        if operations(env)[0].status != "undone":
            sessions("undo", "--yes", env=env)
        assert stage.look() == start, f"point {point}"
    assert point > 20
    record_property("fault points", point)
