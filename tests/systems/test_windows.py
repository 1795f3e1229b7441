"""What only Windows, or Wine, can show."""

import json
import os
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from sessionferry import windows
from sessionferry.config import config_path
from sessionferry.engine import disk
from sessionferry.find.listing import list_workspaces
from sessionferry.storage.files import is_link
from tests.support.cli import refusal, result
from tests.support.homes import snapshot
from tests.support.wine import not_under_wine

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

SESSIONS = [sys.executable, "-m", "sessionferry"]


def with_lower_case_drive(world, reference):
    """As an editor's terminal has Claude Code record it. Returns the transcript."""
    path, drive = world.path(reference), world.home.drive
    path.write_bytes(path.read_bytes().replace(f'"{drive}'.encode(), f'"{drive.lower()}'.encode()))
    return path


def exclude(env, *entries):
    (config := Path(config_path(env))).parent.mkdir(parents=True, exist_ok=True)
    config.write_text(f"exclude = {json.dumps(list(map(str, entries)))}")


@contextmanager
def program(folder, opens=os.devnull):
    script = "import sys; file = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys._base_executable, "-c", script, opens], cwd=folder, **pipes) as process:
        process.stdout.readline()
        yield process


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(disk, "PAUSES_FOR_A_SCANNER", (0.01,))


def test_a_folder_that_shares_a_history_folder_by_case_keeps_what_is_its_own(world):
    contract, weekly = world.folder("u/合同"), world.folder("u/周报")
    theirs = world.start("claude", "contract", contract)
    transcript = with_lower_case_drive(world, theirs)
    (transcript.parent / "memory").mkdir()
    (transcript.parent / "memory/MEMORY.md").write_text("- contracts")
    before = snapshot(transcript.parent)

    result("rename", weekly, weekly.with_name("weekly"), "--yes")
    assert snapshot(transcript.parent) == before

    result("rename", contract, contract.with_name("contracts"), "--yes")
    assert world.conversations_in(contract.with_name("contracts")) == [theirs]
    assert (world.path(theirs).parent / "memory/MEMORY.md").read_text() == "- contracts"
    assert not transcript.parent.exists()


def test_one_folder_is_one_workspace_however_its_agents_spell_it(world, env):
    source = world.start("workbuddy")
    world.start("opencode")
    copy = world.hand_off(source, "claude")

    listed = [each for each in list_workspaces(env) if each.path.lower().startswith(world.home.drive.lower())]
    assert [each.conversations.total() for each in listed] == [3]
    assert {row["cwd"] for row in world.claude_rows(copy) if "cwd" in row} == {str(world.shop)}


@pytest.mark.parametrize("spelled", [str.upper, "\\\\?\\{}".format, "{}.".format, "{}\\".format])
def test_old_in_any_spelling(world, spelled):
    started = world.start("claude")
    done = result("rename", spelled(str(world.shop)), world.shop.with_name("store"), "--yes")
    assert (done["warnings"], world.conversations_in(world.shop.with_name("store"))) == ([], [started])
    result("undo", "--yes")
    assert "shop" in os.listdir(world.shop.parent)


@pytest.mark.parametrize(("name", "flags"), [("OTHER", []), ("SHOP", ["--keep-source"])])
def test_a_name_is_taken_in_any_case(world, name, flags):
    world.folder("work/other")
    assert refusal("rename", world.shop, world.shop.with_name(name), *flags, "--dry-run") == "exists"


def test_a_task_folder_that_windows_would_alter_is_refused(world):
    world.write("work/shop/a.txt", "a")
    arguments = (world.start("claude"), world.folder("work/new"), "--files", "a.txt", "--task-dir", "notes.")
    assert refusal("migrate", *arguments, "--yes") == "unsafe_path"
    assert os.listdir(world.home / "work/new") == []


def test_the_index_sees_a_rename_that_changes_neither_size_nor_place(world, env):
    old, new = world.folder("u/周报"), world.home / "u/月报"
    started = world.start("claude", "one", old)
    assert world.conversations_in(old) == [started]
    result("rename", old, new, "--yes")
    assert (world.conversations_in(old), world.conversations_in(new)) == ([], [started])
    exclude(env, str(new).upper())
    assert world.conversations_in(world.home) == []


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("holds", ["the folder", "a subfolder", "a file", "a transcript"])
def test_what_holds_a_path_is_named_before_anything_starts(world, other_disk, holds):
    transcript, file = world.path(world.start("claude")), world.write("work/shop/src/周报.xlsx", "x")
    places = {
        "the folder": (world.shop,),
        "a subfolder": (file.parent,),
        "a file": (world.home, file),
        "a transcript": (world.home, transcript),
    }
    with program(*places[holds]) as holder:
        blocked = result("rename", world.shop, other_disk / "shop", "--dry-run", status=1)["blocked"]
        assert (blocked["code"], blocked["holders"]) == ("in_use", [{"pid": holder.pid, "command": "python.exe"}])
        assert refusal("rename", world.shop, other_disk / "shop", "--yes") == "in_use"
    assert (os.listdir(other_disk), result("log")["operations"]) == ([], [])


@pytest.mark.usefixtures("impatient")
def test_an_undo_does_not_start_either_and_can_wait(world):
    started, new = world.start("claude"), world.shop.with_name("store")
    result("rename", world.shop, new, "--yes")
    with program(new) as holder:
        assert result("undo", "--dry-run", status=1)["blocked"]["code"] == "in_use"
        assert refusal("undo", "--yes") == "in_use"
        assert world.conversations_in(new) == [started]
        threading.Timer(1, holder.stdin.close).start()
        result("undo", "--yes", "--wait")
    assert world.conversations_in(world.shop) == [started]


def test_the_shell_that_runs_the_command_is_told_to_leave(world):
    command = ["cmd", "/d", "/c", *SESSIONS, "rename", ".", "..\\store", "--yes", "--wait", "--json"]
    failure = json.loads(subprocess.run(command, cwd=world.shop, capture_output=True).stdout)
    assert failure["notice"]["code"] == "started_inside"
    assert "cmd" in [each["command"].lower().removesuffix(".exe") for each in failure["holders"]]


def test_a_scanners_brief_hold_is_waited_out(home):
    (home / "a").write_text("old")
    for change in (lambda path: disk.write_atomically(path, b"new"), disk.remove):
        threading.Timer(0.2, (home / "a").open().close).start()
        change(str(home / "a"))
    assert os.listdir(home) == []


def test_the_read_only_attribute_stops_nothing(world, other_disk):
    started = world.start("claude")
    for path in (world.write("work/shop/a.txt", "a"), world.path(started), world.shop, world.shop.parent):
        path.chmod(stat.S_IREAD)
    result("rename", world.shop, other_disk / "shop", "--yes")
    assert (world.shop.exists(), world.conversations_in(other_disk)) == (False, [started])
    assert not os.access(other_disk / "shop/a.txt", os.W_OK)


def test_a_path_past_the_limit_is_refused_before_anything_starts(world, other_disk, monkeypatch):
    monkeypatch.setattr(windows, "limits_paths", lambda: True)
    world.write(f"work/shop/{'a' * 60}/{'b' * 60}", "deep")
    failure = result("rename", world.shop, other_disk / ("c" * 150), "--yes", status=1)
    assert (failure["code"], os.listdir(other_disk)) == ("unsafe_path", [])
    assert "LongPathsEnabled" in failure["hint"]


@not_under_wine("links")
def test_a_junction_is_a_link(world, other_disk):
    shared = world.write("shared/big.bin", "theirs").parent
    windows.make_junction(str(shared), str(world.shop / "data"))
    windows.make_junction(str(world.shop), str(world.shop / "self"))
    assert refusal("rename", world.shop / "data", world.home / "moved", "--yes") == "unsafe_path"

    result("rename", world.shop, other_disk / "shop", "--yes")
    assert is_link(str(other_disk / "shop/data"))
    result("undo", "--yes")
    assert (shared / "big.bin").read_text() == (world.shop / "self/data/big.bin").read_text() == "theirs"


def test_nul_is_no_terminal(world):
    with open(os.devnull, "r+") as nul:
        assert subprocess.run([*SESSIONS, "list"], stdout=nul).returncode == 0
        renaming = [*SESSIONS, "rename", world.shop, world.home / "store"]
        assert subprocess.run(renaming, stdin=nul, stdout=nul, stderr=nul).returncode == 2


def test_the_old_console_is_asked_to_obey_colour_codes(home):
    script = """if True:
        import ctypes, msvcrt
        from sessionferry import windows
        from sessionferry.cli.terminal import Terminal
        from sessionferry.environment import Environment
        console = open("CONOUT$", "w")
        ctypes.windll.kernel32.SetConsoleMode(ctypes.c_void_p(msvcrt.get_osfhandle(console.fileno())), 3)
        painted = Terminal(Environment.current(), False).paint("a", "red", stream=console)
        print(ascii(painted), windows.console_mode(console))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], creationflags=subprocess.CREATE_NO_WINDOW)
    assert printed.split() == [rb"'\x1b[31ma\x1b[0m'", b"7"]


def test_a_reader_that_has_seen_enough_is_no_failure(world):
    say = world.composer()
    started = world.start("claude", [say.prompt("long " * 100_000), say.reply("yes")])
    with subprocess.Popen([*SESSIONS, "show", started], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_cmd_runs_the_command_that_is_printed_for_it(world, other_disk):
    (folder := other_disk / "周报 & co").mkdir()
    opening = [*SESSIONS, "open", world.start("claude", "one", folder), "--to", "codex", "--json"]
    done = json.loads(subprocess.check_output(["cmd", "/d", "/c", *opening]))
    world.write("codex.bat", "@echo %* > ran.txt\r\n")

    variables = os.environ | {"PATH": f"{world.home};{os.environ['PATH']}"}
    subprocess.run(f'cmd /d /s /c "{done["command"]}"', env=variables, check=True)

    assert (folder / "ran.txt").read_text().split()[:2] == ["resume", done["sessionId"]]
