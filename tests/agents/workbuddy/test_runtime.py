import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from sessionferry.agents.workbuddy import program
from sessionferry.engine.plan import Touched
from sessionferry.errors import Code

from .support import REPORT, SHOP, save, sources, sql

stands_in = pytest.mark.skipif(sys.platform != "linux", reason="A renamed `sleep` stands in for the app")


@contextmanager
def running(executable, home):
    executable.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(shutil.which("sleep"), executable)
    with subprocess.Popen([executable, "60"], env={"HOME": str(home)}) as process:
        try:
            yield process
        finally:
            process.kill()


def touching(root, session_id="s", workspace=SHOP, is_new=False):
    return [Touched(agent="workbuddy", root=str(root), id=session_id, workspace=workspace, is_new=is_new)]


@stands_in
@pytest.mark.parametrize(
    ("executable", "blocked"),
    [
        ("WorkBuddy.exe", ".workbuddy"),
        ("WorkBuddyAI.exe", ".workbuddy-ai"),
        ("WorkBuddy.app/Contents/MacOS/Electron", ".workbuddy"),
        ("WorkBuddy AI.app/Contents/MacOS/Electron", ".workbuddy-ai"),
        ("Other.app/Contents/MacOS/Electron", None),
    ],
)
def test_a_running_app_blocks_any_write_to_its_own_root(env, home, tmp_path, executable, blocked):
    with running(tmp_path / executable, home) as app:
        for folder in (".workbuddy", ".workbuddy-ai", ".codebuddy"):
            error = program.blocker(env, touching(home / folder, is_new=True))
            expected = (Code.AGENT_RUNNING, [app.pid]) if folder == blocked else None
            assert (error and (error.code, [holder.pid for holder in error.holders])) == expected


@stands_in
def test_a_running_app_has_no_say_in_a_folder_that_it_does_not_know(env, root, home, tmp_path):
    sql(root, "INSERT INTO workspaces VALUES ('/w/opened', 1)")
    with running(tmp_path / "WorkBuddy", home):
        assert program.blocker(env, touching(root, None, "/w/other")) is None
        assert program.blocker(env, touching(root, None, "/w/opened")).code is Code.AGENT_RUNNING


@stands_in
def test_someone_elses_app_blocks_nothing(env, root, tmp_path):
    with running(tmp_path / "WorkBuddy", tmp_path / "someone"):
        assert program.blocker(env, touching(root)) is None


@stands_in
def test_a_live_engine_blocks_its_conversation_and_its_folder(env, root, home, tmp_path):
    def announce(**changed):
        record = {"pid": engine.pid, "sessionId": "s", "cwd": SHOP, "lastHeartbeat": env.now_ms()} | changed
        (root / "sessions" / f"{engine.pid}.json").write_text(json.dumps(record))

    (root / "sessions").mkdir()
    (root / "sessions" / "1.json").write_text("{torn")
    with running(tmp_path / "codebuddy", home) as engine:
        announce()
        assert program.blocker(env, touching(root)).holders[0].pid == engine.pid
        assert program.blocker(env, touching(root, None, "/home/dev/code"))
        assert not program.blocker(env, touching(root, "other"))
        assert not program.blocker(env, touching(root, None, "/home/dev/code/shop"))
        announce(sessionId=f"interactive-{engine.pid}")
        assert program.blocker(env, touching(root, "other"))
        assert not program.blocker(env, touching(root, is_new=True))
        announce(lastHeartbeat=5)  # Written by an earlier owner of the pid.
        assert not program.blocker(env, touching(root))
        announce()
    assert not program.blocker(env, touching(root))


@pytest.mark.parametrize(
    ("platform", "opener"), [("linux", ["xdg-open"]), ("darwin", ["open"]), ("win32", ["cmd", "/c", "start"])]
)
@pytest.mark.parametrize("scheme", ["workbuddy", "workbuddy-ai"])
def test_an_apps_task_is_opened_by_its_link(env, root, home, platform, opener, scheme):
    root.rename(home / f".{scheme}")
    resume = program.resume(replace(env, platform=platform), sources(env)[REPORT], "any")
    assert resume.arguments == [*opener, f"{scheme}://chat/{REPORT}"]


def test_the_bare_engine_is_never_pointed_at_an_apps_root(env, root, home):
    save(home / ".codebuddy", "s", [])
    resume = program.resume(env, sources(env)["s"], None)
    assert (resume.arguments, resume.variables) == (["codebuddy", "--resume", "s"], {})
    inside_the_app = replace(env, variables={"CODEBUDDY_CONFIG_DIR": str(root)})
    resume = program.resume(inside_the_app, sources(env)["s"], None)
    assert resume.variables == {"CODEBUDDY_CONFIG_DIR": str(home / ".codebuddy")}
    elsewhere = replace(env, variables={"CODEBUDDY_CONFIG_DIR": str(root.rename(home / "data"))})
    assert program.resume(elsewhere, sources(elsewhere)[REPORT], None).arguments[-1] == f"workbuddy://chat/{REPORT}"
