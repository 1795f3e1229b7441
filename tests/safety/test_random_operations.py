"""Random operations over untidy homes: whatever a person could reach before, they can reach after."""

import os
import random
import sys
from contextlib import ExitStack, nullcontext
from itertools import count
from pathlib import Path

import pytest

from tests.support.cli import result, sessions
from tests.support.untidy import OTHER_USER, as_user, give, mounted
from tests.support.world import WRITERS

IS_ROOT = sys.platform == "linux" and os.geteuid() == 0
SEEDS = [pytest.param(seed, marks=pytest.mark.slow if seed < 4 else pytest.mark.matrix) for seed in range(24)]


class Household:
    """A home in use. Everything made in it carries a word of its own, by which it is looked for."""

    def __init__(self, world, other_disk, seed, mounts):
        self.world, self.disks, self.random, self.mounts = (
            world,
            [world.folder("projects"), other_disk],
            random.Random(seed),
            mounts,
        )
        self.numbers = count()
        for agent in WRITERS:
            folder = self.new_path(self.disks[0])
            folder.mkdir()
            world.start(agent, self.word(), folder)

    def word(self):
        return f"word{next(self.numbers)}x"

    def new_path(self, disk=None):
        return (disk or self.random.choice(self.disks)) / f"project {next(self.numbers)}"

    def project(self):
        return self.random.choice(sorted(path for disk in self.disks for path in disk.iterdir()))

    def sessions(self):
        listed = result("list", "--limit", "0")["sessions"]
        ours = [each for each in listed if Path(each["workspacePath"]).parent in self.disks]
        return sorted(
            ours, key=lambda each: (each["workspacePath"], each["provider"], each["createdAtMs"], each["turnCount"])
        )

    def session(self):
        each = self.random.choice(self.sessions())
        return f"{each['provider']}:{each['sessionId']}"

    def reachable(self):
        """The words in turns, in files of projects, and in each conversation's memory, through links too."""
        found = set()
        for session in self.sessions():
            assert os.path.isdir(session["workspacePath"]), "a conversation was stranded"
            turns = self.world.turns(f"{session['provider']}:{session['sessionId']}")
            found |= {("said", turn["text"]) for turn in turns if turn["kind"] == "user"}
        for store in (".claude", ".workbuddy"):
            for note in (self.world.home / store).glob("projects/*/memory/*"):
                found |= {("remembered", line) for line in note.read_text().splitlines() if line.startswith("word")}
        for disk in self.disks:
            for parent, _, files in os.walk(disk, followlinks=True):
                found |= {("file", Path(parent, name).read_text()) for name in files if name.startswith("file")}
        return found | {
            ("settings", path.name) for path in (self.world.home / ".claude/commands").glob("*") if path.exists()
        }

    # What the person and the agents do.

    def converse(self):
        self.world.start(self.random.choice(WRITERS), self.word(), self.project())

    def go_on(self):
        self.world.work(self.session(), self.word())

    def delete_conversation(self):
        if len(self.sessions()) > 3:
            self.world.delete(self.session())

    def write_file(self):
        (self.project() / f"file{self.random.randrange(3)}").write_text(self.word())

    def delete_file(self):
        for path in sorted(self.project().glob("file*"))[:1]:
            path.unlink()

    def remember(self):
        sessions_ = [each for each in self.sessions() if each["provider"] in ("claude", "workbuddy")]
        if not sessions_:
            return
        session = self.random.choice(sessions_)
        memory, others = (
            Path(session["filePath"]).parent / "memory",
            [Path(each["filePath"]).parent / "memory" for each in sessions_],
        )
        target = self.random.choice([None, Path(session["workspacePath"], "notes"), *filter(Path.is_dir, others)])
        if target and not os.path.lexists(memory):
            target.mkdir(exist_ok=True)
            memory.symlink_to(target)
        memory.mkdir(exist_ok=True)
        with (memory / "note.md").open("a") as note:
            note.write(self.word() + "\n")

    def link_settings(self):
        (kept := self.project() / self.word()).write_text("A command")
        (self.world.folder(".claude/commands") / kept.name).symlink_to(kept)

    def run_container(self):
        if IS_ROOT:
            (folder := self.project() / self.word()).mkdir()
            if is_volume := self.random.random() < 0.5:
                self.mounts.enter_context(mounted(folder))
            (folder / "file").write_text(self.word())
            if not is_volume:
                give(folder, OTHER_USER)

    HABITS = (
        converse,
        go_on,
        delete_conversation,
        write_file,
        write_file,
        delete_file,
        remember,
        remember,
        link_settings,
        run_container,
    )

    def command(self):
        choose = self.random.choice
        return choose(
            [
                lambda: ["rename", self.project(), self.new_path()],
                lambda: ["rename", self.project(), self.new_path(), "--keep-source"],
                lambda: ["rename", self.project(), self.project(), "--history-only", *choose([[], ["--keep-source"]])],
                lambda: [
                    "migrate",
                    self.session(),
                    self.project(),
                    *choose([[], ["--delete-source"], ["--copy-memory"], ["--files", "file0"]]),
                ],
                lambda: ["open", self.session(), "--to", choose(WRITERS)],
                lambda: ["undo"],
                lambda: ["undo"],
            ]
        )()


@pytest.mark.parametrize("seed", SEEDS)
def test_everything_reachable_stays_reachable(world, other_disk, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    done = 0
    with ExitStack() as mounts:
        home = Household(world, other_disk, seed, mounts)
        for _ in range(20):
            for habit in home.random.choices(Household.HABITS, k=2):
                habit(home)
            command, before = home.command(), home.reachable()
            with as_user(world.home, other_disk) if IS_ROOT else nullcontext():
                look = sessions(*command, "--check" if command[0] == "open" else "--dry-run", status=None)
                ran = sessions(*command, "--yes", status=None)
            assert ran.status == look.status, (command, ran.err)
            assert before <= home.reachable(), command
            assert {each["status"] for each in result("log")["operations"]} <= {"done", "undone"}, (command, ran.err)
            done += ran.status == 0
    assert done >= 5
