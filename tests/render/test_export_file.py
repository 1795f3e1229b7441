"""`export -o`: where it may write, and what a failure leaves."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sessionferry.agents import AGENTS
from sessionferry.errors import SessionsError
from sessionferry.find.transcript import Transcript
from sessionferry.render.export_file import export_file
from tests.support.cli import refusal, result, sessions
from tests.support.homes import restore, snapshot

ID = "claude:2222"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links, modes or pipes")


def is_refused(path, session=ID):
    return refusal("export", session, "-o", path) == "unsafe_path"


@posix_only
@pytest.mark.parametrize("owner", [*AGENTS, "sessionferry"])
def test_nothing_that_a_program_owns_is_written_by_any_name(world, env, owner):
    restore(world.home, "cursor")
    result("list")
    ours = [env.state_dir, env.config_dir, env.cache_dir]
    places = [Path(each) for each in (AGENTS[owner].store.locations(env) if owner in AGENTS else ours)]
    folder = next(place for place in places if place.is_dir())
    file = next(path for path in sorted(folder.rglob("*")) if path.is_file())
    aside = world.folder("aside")
    (aside / "soft").symlink_to(file)
    (aside / "hard").hardlink_to(file)
    (aside / "folder").symlink_to(folder)
    (aside / "dangling").symlink_to(folder / "new.json")
    (folder / "linked.json").symlink_to(world.write("dotfiles/settings.json", "{}"))
    (folder / "linked").symlink_to(world.folder("dotfiles/skills"))
    (folder / "up").symlink_to(world.home)
    names = ["aside/soft", "aside/hard", "aside/folder/new.md", "aside/dangling", "dotfiles/settings.json"]
    before = snapshot(world.home)
    for path in (*places, file, folder / "new.md", folder / "linked.json", *names, "dotfiles/skills/new.md"):
        assert is_refused(path), path
    assert snapshot(world.home) == before
    assert result("export", ID, "-o", "dotfiles/talk.json")["ok"]


def test_settings_databases_and_a_loose_transcript_are_refused(world):
    loose = world.write("loose.jsonl", world.path(ID).read_text(encoding="utf-8"))
    assert is_refused(loose, session=loose)
    for name in (".claude.json", ".codex/state_5.sqlite", ".workbuddy/workbuddy.db", ".config/opencode/opencode.json"):
        assert is_refused(f"~/{name}")


@pytest.mark.parametrize("failing", ["the disk", "the reader"])
def test_a_failure_leaves_the_old_file_whole(world, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def torn(self, *arguments, real=Transcript.select, **settings):
        yield next(real(self, *arguments, **settings))
        raise OSError(errno.EIO, "Input/output error")

    old = world.write("out/talk.md", "old")
    monkeypatch.setattr(*((os, "fsync", full) if failing == "the disk" else (Transcript, "select", torn)))
    failure = result("export", ID, "-o", old, status=1)
    assert failure["code"] == ("disk_full" if failing == "the disk" else "io_error")
    assert ".sessionferry-" not in failure["error"]
    assert snapshot(old.parent) == {"talk.md": b"old"}


@posix_only
def test_the_new_file_is_private_and_a_link_to_it_stays(world, env):
    old = world.write("out/talk.md", "old")
    (world.home / "link.md").symlink_to(old)
    assert export_file(ID, Path("link.md"), env=env).file_path == str(world.home / "link.md")
    assert old.read_text(encoding="utf-8") == sessions("export", ID, "--format", "md").out
    assert old.stat().st_mode & 0o777 == 0o600


def test_a_folder_and_an_unknown_format_are_errors(world, env):
    assert refusal("export", ID, "-o", world.shop) == "exists"
    with pytest.raises(SessionsError, match="no format 'pdf'"):
        export_file(ID, "out.pdf", format="pdf", env=env)


@posix_only
def test_stdout_by_name_works_as_a_pipe_and_as_a_file(world):
    command = [sys.executable, "-m", "sessionferry", "export", ID, "--format", "md", "-o", "/dev/stdout"]
    expected = sessions("export", ID, "--format", "md").out.encode()
    assert subprocess.check_output(command) == expected
    log = world.write("log", "before\n")
    with log.open("ab") as file:
        subprocess.run(command, stdout=file, check=True)
    assert log.read_bytes() == b"before\n" + expected
