"""Finding the processes that would lose a write. Everything here only looks."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sessionferry import paths
from sessionferry.errors import Holder

if TYPE_CHECKING:  # Slow to import, and not needed where there is no pid file or lock to ask about.
    import psutil


def running(pid: int) -> psutil.Process | None:
    """The process behind a pid file, which may have outlived it."""
    import psutil

    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def as_holder(process: psutil.Process) -> Holder:
    import psutil

    # The name only: a command line can hold keys.
    with suppress(psutil.Error, OSError):
        return Holder(process.pid, process.name())
    return Holder(process.pid, os.path.basename(next(iter(arguments_of(process)), "")))


def arguments_of(process: psutil.Process) -> list[str]:
    """None if it has ended or may not be inspected."""
    import psutil

    with suppress(psutil.Error, OSError):
        return process.cmdline()
    return []


def stands_in(process: psutil.Process, folder: str) -> bool:
    import psutil

    with suppress(psutil.Error, OSError):
        return paths.is_within(process.cwd(), folder)
    return False


def lineage() -> list[psutil.Process]:
    """This process, the one that started it, and so on."""
    import psutil

    found = [psutil.Process()]
    with suppress(psutil.Error, OSError):
        while (parent := found[-1].parent()) and parent not in found:
            found.append(parent)
    return found


def holding(files: Collection[str]) -> list[psutil.Process]:
    """Other processes that have one of these files open."""
    wanted = {paths.key(os.path.realpath(path)) for path in files}
    return matching(lambda process: not wanted.isdisjoint(map(paths.key, _open_paths(process))))


def matching(test: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """Other processes that pass the test; those that end meanwhile or may not be inspected do not."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and test(process):
                found.append(process)
    return found


def _open_paths(process: psutil.Process) -> Iterator[str]:
    descriptors = f"/proc/{process.pid}/fd"
    if sys.platform != "linux":
        yield from (file.path for file in process.open_files())
        return
    # psutil would also stat each file, which is slow and reaches into other programs' data.
    for name in os.listdir(descriptors):
        with suppress(OSError):
            yield os.readlink(f"{descriptors}/{name}")
