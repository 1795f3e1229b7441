import subprocess
import sys
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from sessionferry.agents.opencode import program
from sessionferry.agents.program import Resume
from sessionferry.engine.plan import Touched
from sessionferry.errors import Code
from tests.support.homes import restore

from .support import FIX, PLAIN_2X, add_legacy, add_v1, database, sources, sql, text

HOLD_OPEN = "import sys; held = open(sys.argv[1]); print(flush=True); sys.stdin.read()"


@contextmanager
def agent_in(env, folder):
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-c", HOLD_OPEN, str(database(env))]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process.pid


def blocker(env, workspace, is_new=False):
    touched = Touched(agent="opencode", root=str(database(env)), id=FIX, workspace=str(workspace), is_new=is_new)
    return program.blocker(env, [touched])


def test_an_instance_blocks_changes_in_its_own_workspace_only(env, home):
    restore(home, "opencode")
    with agent_in(env, home / "app-docker" / "src") as pid:
        blocked = blocker(env, home / "app-docker")
        assert (blocked.code, [holder.pid for holder in blocked.holders]) == (Code.AGENT_RUNNING, [pid])
        assert blocker(env, home / "app") is None
        assert blocker(env, home / "app-docker", is_new=True) is None
    assert blocker(env, home / "app-docker") is None


@pytest.mark.parametrize(("age_ms", "blocks"), [(0, True), (60_000, False)])
def test_a_turn_in_flight_blocks_but_one_left_by_a_crash_does_not(env, home, age_ms, blocks):
    restore(home, "opencode")
    sql(env, "DELETE FROM message")
    with agent_in(env, home / "elsewhere"):
        started = env.now_ms() - age_ms
        add_v1(env, FIX, "assistant", [text("")], started)
        add_v1(env, FIX, "user", [text("Queued")], started + 1)
        assert bool(blocker(env, "/home/dev/work/shop")) == blocks
        assert blocker(env, "/home/dev/work/lib") is None


def test_the_resume_command(env, home):
    restore(home, "opencode")
    add_legacy(env, "ses_old")
    source = sources(env)[FIX]
    assert program.resume(env, source, "ollama/qwen") == Resume(["opencode", "-s", FIX, "-m", "ollama/qwen"])
    assert program.resume(replace(env, home="/other"), source, None).variables == {"OPENCODE_DB": source.path}
    assert program.resume(env, sources(env)["ses_old"], None) is None


def test_the_2x_terminal_takes_no_model_option(env, home):
    restore(home, "opencode-2x")
    assert program.resume(env, sources(env)[PLAIN_2X], "ollama/qwen") == Resume(["opencode", "-s", PLAIN_2X])
