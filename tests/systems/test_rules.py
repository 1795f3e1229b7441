"""Windows' and macOS's documented rules, as far as any system can test them."""

import errno
import json
import os
import struct
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from msgspec.structs import replace

from sessionferry import paths, windows
from sessionferry.agents.kit import pid_files
from sessionferry.config import config_path
from sessionferry.engine import disk, tree_copy
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import explain
from sessionferry.operations.migrate.planning import task_folder_name
from sessionferry.storage import sqlite
from tests.support.cli import refusal, result, sessions
from tests.support.homes import query, snapshot

posix_only = pytest.mark.skipif(os.name == "nt", reason="macOS is played by a POSIX system")


@pytest.mark.parametrize(
    "name",
    ["weekly ", "weekly.", "new./app", "a:b", "why?", 'app"', "NUL", "con.txt", "Aux .md", "COM1", "lpt²", "a" * 256],
)
def test_a_name_that_windows_would_alter_or_reserve_is_refused(world, env, name):
    world.start("claude")
    before, new = snapshot(world.home), f"{world.shop.parent}/{name}"
    assert refusal("rename", world.shop, new, "--yes", env=replace(env, platform="win32")) == "unsafe_path"
    assert refusal("rename", r"C:\old", rf"D:\{name}", "--history-only", "--yes") == "unsafe_path"
    assert snapshot(world.home) == before


@pytest.mark.parametrize("path", [r"C:\.git\console", r"\\?\D:\com10\a.b", r"\\nas\c$\周报 (1)", r"..\new", r".\nul1"])
def test_names_that_windows_takes(path):
    assert paths.unfit_on_windows(path) is None


def test_a_title_never_makes_a_devices_name():
    assert task_folder_name("Aux") == "task Aux"


@pytest.mark.parametrize("command", [["list", "--limit", "0", "--json"], ["export", "ID"], ["show", "ID", "--json"]])
def test_piped_json_reads_the_same_in_every_code_page(world, env, command):
    started = world.start("claude", "周报 é 🙂")
    words = [started if word == "ID" else word for word in command]
    printed = sessions(*words, env=replace(env, platform="win32")).out
    assert printed.isascii()
    assert "ask 周报 é 🙂" in json.dumps(json.loads(printed), ensure_ascii=False)


def test_a_windows_path_whose_backslashes_toml_swallowed_is_an_error(env):
    (config := Path(config_path(env))).parent.mkdir(parents=True)
    config.write_text(r'exclude = ["C:\\Users\\me\temp"]')
    assert refusal("list") == "bad_config"


@pytest.mark.parametrize(("number", "code", "advice"), [(32, "in_use", "Close"), (1314, "read_only", "Developer Mode")])
def test_windows_errors_get_their_own_way_forward(number, code, advice):
    error = OSError(errno.EACCES, "refused", "x")
    error.winerror = number
    assert explain(error).code == code
    assert advice in explain(error).hint


def test_a_junctions_record_has_the_documented_layout():
    record = windows.junction_record("D:\\周报")
    tag, size, _, *names = struct.unpack_from("<I6H", record)
    texts = [record[16 + at :][:length].decode("utf-16-le") for at, length in (names[:2], names[2:])]
    assert (tag, size, texts) == (0xA0000003, len(record) - 8, ["\\??\\D:\\周报", "D:\\周报"])


def test_what_lies_behind_a_junction_is_not_walked_and_it_is_not_renamed(world, monkeypatch):
    """A plain folder plays the junction: both have a folder's mode, and only the tag differs."""
    junction, lstat = world.write("work/shop/data/theirs", "x").parent, os.lstat

    def tagged(path, **options):
        status = lstat(path, **options)
        is_it = os.fspath(path) == str(junction)
        return SimpleNamespace(st_mode=status.st_mode, st_reparse_tag=windows.JUNCTION_TAG) if is_it else status

    monkeypatch.setattr(os, "lstat", tagged)
    assert [name for name, _ in tree_copy.walk(str(world.shop))] == ["", "data"]
    assert result("rename", junction, world.home / "new", "--yes", status=1)["notice"]["code"] == "old_is_link"


@pytest.mark.parametrize(
    ("fields", "file_is_older", "blocks"),
    [
        ({}, False, True),
        ({}, True, False),
        ({"procStart": "Mon Jan  5 09:00:00 2026"}, True, False),
        ({"startedAt": -3600}, False, False),
        ({"startedAt": 1}, False, True),
        ({"startedAt": "soon"}, False, True),
    ],
)
def test_a_process_that_is_younger_than_the_pid_file_did_not_write_it(env, home, fields, file_is_older, blocks):
    began = psutil.Process().create_time()
    fields = {name: (began + each) * 1000 if isinstance(each, int) else each for name, each in fields.items()}
    (file := home / "sessions/1.json").parent.mkdir()
    file.write_text(json.dumps({"pid": os.getpid(), "cwd": "/w/app"} | fields))
    os.utime(file, (began - 3600 if file_is_older else time.time(),) * 2)
    touched = Touched(agent="any", root=str(home), id=None, workspace="/w/app")
    assert bool(pid_files.holders(env, [touched])) == blocks


@posix_only
@pytest.mark.parametrize("typed", ["work/CAF\u00c9", "Work/caf\u00e9", "work/cafe\u0301"])
def test_on_macos_filters_and_exclusions_ignore_case_and_unicode_form(world, typed):
    world.start("claude", "one", world.folder("work/Cafe\u0301/src"))
    mac = Environment(home=world.home, platform="darwin")
    assert result("list", "--workspace", world.home / typed, env=mac)["total"] == 1
    (config := Path(config_path(mac))).parent.mkdir(parents=True)
    config.write_text(f"exclude = ['~/{typed}']", encoding="utf-8")
    assert result("list", "--workspace", world.home, env=mac)["total"] == 0


@pytest.fixture
def syncs(monkeypatch):
    """What is synced on macOS, in order."""
    import fcntl

    calls = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append({51: "full"}[command]))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    return calls


@posix_only
def test_on_macos_a_write_empties_the_drives_cache_and_a_copy_does_so_once(home, syncs):
    (home / "old").mkdir()
    disk.write_atomically(str(home / "old/a"), b"a")
    assert syncs == ["full", "full"]
    (home / "old/b").touch()
    syncs.clear()
    tree_copy.TreeCopy(str(home / "old"), str(home / "new"), keep_times=True).copy()
    assert syncs == ["plain", "plain", "plain", "full"]


@posix_only
def test_on_macos_a_network_disk_gets_the_sync_that_it_has(home, syncs, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(sys.modules["fcntl"], "fcntl", unsupported)
    disk.write(str(home / "a"), [b"a"])
    assert syncs == ["plain"]


def test_a_commit_asks_for_the_full_sync(home):
    query(home / "a.db", "CREATE TABLE a (b)")
    with sqlite.writing(str(home / "a.db")) as database:
        assert database.pragma("fullfsync") == 1
