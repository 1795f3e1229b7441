"""Running a command in a child process that fails, or dies, at its Nth write, sync, rename or commit."""

import errno
import os
import traceback
from itertools import count

from sessionferry.engine.effects import rows
from tests.support.cli import result, sessions

CALLS = ("write", "fsync", "replace", "rename", "unlink", "mkdir", "rmdir", "link", "symlink", "truncate", "utime")
KILLED, NEVER_REACHED, BROKEN = 70, 71, 72


def run_with_fault(arguments, env, fault, point):
    """`fault` is `kill`, `error` (that one call fails) or `full` (from then on nothing can be written)."""
    child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        calls = _inject(fault, point)
        status = sessions(*arguments, status=None, env=env).status
        os._exit(status if next(calls) > point else NEVER_REACHED)
    except BaseException:
        traceback.print_exc()
        os._exit(BROKEN)


def interrupt(arguments, env):
    """Kills the command soon after it has begun to change things. Until then, a killed command leaves no trace."""
    for point in count(20, 5):
        assert run_with_fault(arguments, env, "kill", point) == KILLED
        if any(each["status"] == "unfinished" for each in result("log", env=env)["operations"]):
            return


def _inject(fault, point):
    calls = count()

    def faulty(name, real):
        def call(*arguments, **keywords):
            number = next(calls)
            if number == point and fault == "kill":
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                os._exit(KILLED)
            if number == point and fault == "error":
                raise OSError(errno.EIO, "Input/output error")
            if number >= point and fault == "full" and (number == point or name in ("write", "mkdir", "commit")):
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **keywords)

        return call

    for name in CALLS:
        setattr(os, name, faulty(name, getattr(os, name)))
    rows.commit = faulty("commit", rows.commit)
    return calls
