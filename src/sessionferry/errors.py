"""Every way in which a command can fail, under the code that scripts see."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from msgspec import Struct

from sessionferry import windows
from sessionferry.notices import Notice, notice


class Explained(StrEnum):
    """Names that scripts see, each with its meaning for the reference."""

    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_ = value
        member.meaning = meaning
        return member


class Code(Explained):
    """What kind of failure it is. The reference lists each with its meaning."""

    USAGE = "usage", "The arguments make no sense together"
    CONFIRMATION_NEEDED = "confirmation_needed", "The command must ask first, and there is no terminal and no `--yes`"
    CANCELLED = "cancelled", "The person said no, or interrupted"
    BAD_CONFIG = "bad_config", "A configuration file cannot be understood"
    NOT_FOUND = "not_found", "No such conversation, turn, file or operation"
    AMBIGUOUS = "ambiguous", "The id fits several conversations or operations"
    UNREADABLE = "unreadable", "A conversation or a database cannot be read"
    UNSUPPORTED = "unsupported", "The agent cannot do this"
    EMPTY = "empty", "There is nothing to hand off, move or undo"
    STORE_MISSING = "store_missing", "The agent has never run here"
    STORE_LOCKED = "store_locked", "Another program holds the database's write lock"
    UNKNOWN_SCHEMA = "unknown_schema", "The store has a layout that this version does not write"
    NO_MODEL = "no_model", "The target has no model to resume on"
    READ_ONLY = "read_only", "A file or folder may not be written"
    DISK_FULL = "disk_full", "There is not enough free space"
    FOLDER_MISSING = "folder_missing", "A workspace folder does not exist"
    EXISTS = "exists", "The new path or id is taken"
    UNSAFE_PATH = "unsafe_path", "The path may not be moved, or not to there"
    COLLISION = "collision", "Two workspaces' data cannot be kept apart"
    HAS_DEPENDENTS = "has_dependents", "Another conversation is built on the one to delete"
    AGENT_RUNNING = "agent_running", "A running agent would lose or overwrite the change"
    IN_USE = "in_use", "On Windows, another program holds a file or stands in a folder"
    BUSY = "busy", "Another operation is running or unfinished"
    CHANGED = "changed", "Something changed after the plan was made"
    PLAN_CHANGED = "plan_changed", "The plan that was agreed to no longer fits"
    VERIFY_FAILED = "verify_failed", "What was written did not read back right"
    WOULD_LOSE_WORK = "would_lose_work", "It would delete later work, or the last copy of something"
    NEWER_STATE = "newer_state", "The state folder was written by a newer sessionferry"
    LAUNCH_FAILED = "launch_failed", "The agent, terminal or server could not be started"
    IO_ERROR = "io_error", "The system refused a read or a write"
    INTERNAL = "internal", "A bug in sessionferry"


class Holder(Struct, frozen=True):
    """A process that stands in the way."""

    pid: int
    command: str


class SessionsError(Exception):
    """A failure with a cause (`message`) and a way forward (`hint`). `notice` has both as a code and fields."""

    def __init__(self, code: Code, notice: Notice, holders: Sequence[Holder] = ()) -> None:
        super().__init__(code, notice, holders)
        self.code = code
        self.notice = notice
        self.message = notice.text
        self.hint = notice.hint
        self.holders = list(holders)

    def __str__(self) -> str:
        return self.message

    @property
    def exit_status(self) -> int:
        return 2 if self.code in (Code.USAGE, Code.CONFIRMATION_NEEDED) else 1


def failure(
    code: Code, reason: str, template: str, hint: str, /, *, holders: Sequence[Holder] = (), **fields: object
) -> SessionsError:
    """`reason`, the templates and the fields make its notice."""
    return SessionsError(code, notice(reason, template, hint, **fields), holders)


def explain(error: Exception) -> SessionsError:
    """Give any failure a code and a hint, so that nobody is shown a traceback."""
    if isinstance(error, SessionsError):
        return error
    if not isinstance(error, OSError):
        return failure(
            Code.INTERNAL,
            "bug",
            "Unexpected {kind}: {cause}",
            "This is a bug in sessionferry. Run again with SESSIONS_DEBUG=1 and report the traceback.",
            kind=type(error).__name__,
            cause=error,
        )
    cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror or error
    if on_windows := _explain_for_windows(error, cause):
        return on_windows
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        hint = "Free some space, then run the same command again."
        return failure(Code.DISK_FULL, "system_disk_full", "{cause}", hint, cause=cause)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        hint = "Check the permissions there, then run the same command again."
        return failure(Code.READ_ONLY, "system_refused", "{cause}", hint, cause=cause)
    hint = "Check the path and its disk, then run the same command again."
    return failure(Code.IO_ERROR, "system_failed", "{cause}", hint, cause=cause)


def _explain_for_windows(error: OSError, cause: object) -> SessionsError | None:
    number = windows.error_number(error)
    if number in windows.IN_USE:
        hint = "Close the program that is using it, then run the same command again."
        return failure(Code.IN_USE, "system_in_use", "{cause}", hint, cause=cause)
    if number == windows.ACCESS_DENIED:
        hint = "Close any program that is using something there, or check the permissions. Then try again."
        return failure(Code.READ_ONLY, "system_denied", "{cause}", hint, cause=cause)
    if number == windows.PRIVILEGE_NOT_HELD:
        hint = "Making a symbolic link takes Windows' Developer Mode, or an administrator's shell."
        return failure(Code.READ_ONLY, "system_link_refused", "{cause}", hint, cause=cause)
    path = str(error.filename2 or error.filename or "")
    if error.errno in (errno.ENOENT, errno.ENAMETOOLONG) and windows.is_too_long(path, windows.LONGEST_FOLDER):
        return too_long_for_windows(path)
    return None


def too_long_for_windows(path: str) -> SessionsError:
    return failure(
        Code.UNSAFE_PATH,
        "long_paths_off",
        "{path} is too long for Windows, where long paths are switched off.",
        "Choose a shorter name, or switch on Windows' setting LongPathsEnabled, then try again.",
        path=path,
    )
