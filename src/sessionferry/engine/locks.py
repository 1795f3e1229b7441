"""Locks that the system releases when their holder dies."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sessionferry.engine import disk
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.storage.locking import try_lock

_OTHER_OPEN_FILES = 128


@contextmanager
def exclusive(env: Environment) -> Iterator[None]:
    """One operation at a time."""
    disk.make_folders(env.state_dir)
    with try_lock(os.path.join(env.state_dir, "lock")) as is_ours:
        if not is_ours:
            raise _busy()
        yield


def other_operation(env: Environment) -> SessionsError | None:
    """What `exclusive` would raise now, found without making a file."""
    path = os.path.join(env.state_dir, "lock")
    if not os.access(path, os.W_OK):
        return None
    with try_lock(path) as is_free:
        return None if is_free else _busy()


def _busy() -> SessionsError:
    hint = "Wait for it to end; `sessions log` shows it."
    return failure(Code.BUSY, "other_operation_running", "Another sessions operation is running.", hint)


@contextmanager
def holding(paths: Iterable[str]) -> Iterator[None]:
    """Hold agents' own lock files, so that they refuse to open what we are changing. Leaves no new file behind."""
    paths = sorted(set(paths))
    _allow_open_files(len(paths))
    with ExitStack() as stack:
        for path in paths:
            for folder in disk.missing_folders(os.path.dirname(path)):
                os.mkdir(folder, disk.PRIVATE_FOLDER)
                stack.callback(_tidy, folder)
            is_new = not os.path.exists(path)
            if is_new and sys.platform == "win32":  # Windows deletes a file only once it is closed.
                stack.callback(_tidy, path)
            if not stack.enter_context(try_lock(path)):
                hint = "Quit the agent there, or add --wait."
                raise failure(Code.AGENT_RUNNING, "agent_holds_lock", "A running agent holds {path}", hint, path=path)
            if is_new:
                stack.callback(_tidy, path)
        yield


def _allow_open_files(count: int) -> None:
    """Each lock is an open file. macOS allows 256 unless asked, and a workspace can have more threads than that."""
    if sys.platform != "win32":
        import resource

        allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= allowed < count + _OTHER_OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count + _OTHER_OPEN_FILES, ceiling))


def _tidy(path: str) -> None:
    with suppress(OSError):
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)
