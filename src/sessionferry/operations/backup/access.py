"""Opening an archive, to read it or to change it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.archive.folder import FORMAT, MARKER, Archive
from sessionferry.archive.seen import Seen, seen_folder
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.progress import Progress
from sessionferry.storage.locking import try_lock

_POLL_SECONDS = 0.1


@contextmanager
def one_at_a_time(env: Environment, progress: Progress) -> Iterator[None]:
    """On this machine, where a hook and a timer may start at once. Other machines need no lock."""
    os.makedirs(seen_folder(env), 0o700, exist_ok=True)
    waits = 0
    while True:
        with try_lock(os.path.join(seen_folder(env), "lock")) as is_ours:
            if is_ours:
                yield
                return
        if (waits := waits + 1) == 20:
            progress.notice("Waiting for another backup to finish.")
        time.sleep(_POLL_SECONDS)


def require_usable(env: Environment, archive: Archive, seen: Seen) -> None:
    if archive.exists:
        archive.require_known_format()
        return
    if os.path.lexists(archive.path) and not os.path.isdir(archive.path):
        raise failure(Code.EXISTS, "archive_no_folder", "{path} is not a folder.", "Name another.", path=archive.path)
    if seen.is_unplugged(env):
        raise unplugged(archive)
    for agent in AGENTS.values():
        places = map(os.path.realpath, agent.store.locations(env))
        if any(paths.is_within(os.path.realpath(archive.path), place) for place in places):
            raise failure(
                Code.UNSAFE_PATH,
                "archive_in_store",
                "{path} lies among {agent}'s own files, and would be lost with them.",
                "Name another.",
                path=archive.path,
                agent=agent.label,
            )


def unplugged(archive: Archive) -> SessionsError:
    return failure(
        Code.FOLDER_MISSING,
        "archive_unplugged",
        "The archive {path} is gone, with the folder or the disk that held it.",
        "Plug in or mount its disk. For a new archive, name another folder.",
        path=archive.path,
    )


def require_present(archive: Archive) -> None:
    if not (archive.exists or any(archive.shelf(name).snapshots for name in AGENTS)):
        hint = "`sessions backup` makes one. If it is on another disk, plug that in."
        raise failure(Code.NOT_FOUND, "no_archive", "There is no archive at {path}", hint, path=archive.path)
    archive.require_known_format()


def create(archive: Archive) -> None:
    if not archive.exists:
        from sessionferry.engine import disk

        disk.make_folders(archive.path)
        disk.write_atomically(os.path.join(archive.path, MARKER), b'{"format": %d}\n' % FORMAT)
