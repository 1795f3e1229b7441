"""A failure that passes, wherever in the reading it comes, leaves nothing wrong in the index."""

import builtins
import errno
import io
import os
import shutil
import traceback

import apsw
import pytest

from sessionferry.index import intake
from sessionferry.storage import files
from tests.agents.test_any_reader import FIXTURES
from tests.support.cli import result
from tests.support.homes import restore


class Faults:
    """Counts each open and read of a store's file, and each statement on its databases, and fails the chosen one."""

    def __init__(self, patch, home):
        self.countdown = None
        self.places = []
        """For each that passed: the line of an agent's package that asked for it, and that line's caller."""
        faults, real_open = self, builtins.open

        def is_store(path):
            return (
                isinstance(path, str)
                and str(home) in path
                and "/sessionferry/" not in path.removeprefix(str(home)).replace(os.sep, "/")
            )

        class File(io.FileIO):
            def readinto(self, buffer):
                faults.pass_or_raise(OSError(errno.EIO, os.strerror(errno.EIO), self.name))
                return super().readinto(buffer)

        def failing_open(path, *arguments, **options):
            if is_store(path):
                self.pass_or_raise(OSError(errno.EIO, os.strerror(errno.EIO), path))
            return real_open(path, *arguments, **options)

        def trace(cursor, statement, values):
            self.pass_or_raise(apsw.BusyError("database is locked"))
            return True

        def hook(database):
            if is_store(database.filename):
                database.exec_trace = trace

        patch.setattr(files, "FileIO", File)
        patch.setattr(builtins, "open", failing_open)
        patch.setattr(apsw, "connection_hooks", [hook])

    def pass_or_raise(self, error):
        if self.countdown is None:
            frames = ((frame.f_globals["__name__"], line) for frame, line in traceback.walk_stack(None))
            self.places.append(tuple(each for each in frames if each[0].startswith("sessionferry.agents"))[:2])
        else:
            self.countdown -= 1
            if self.countdown < 0:
                self.countdown = None
                raise error


def everything():
    options = ("--include-automation", "--include-rewound", "--limit", "0", "--no-redact")
    return result("search", " ", "--role", "all", *options)


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FIXTURES)
def test_after_a_failure_at_any_read_the_next_query_finds_everything(home, env, monkeypatch, fixture):
    restore(home, fixture)
    faults = Faults(monkeypatch, home)
    expected = everything()
    last_at_each_place = {place: point for point, place in enumerate(faults.places)}
    assert last_at_each_place
    for point in last_at_each_place.values():
        shutil.rmtree(env.cache_dir)
        monkeypatch.setattr(intake, "STREAMED_FROM_BYTES", point % 2 << 30)
        faults.countdown = point
        during = everything()
        assert faults.countdown is None
        assert during == expected or during["warnings"], point
        assert everything() == expected, point
