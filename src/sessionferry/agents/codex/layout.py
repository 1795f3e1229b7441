"""Where things lie in a Codex home. Every query imports this file, so it stays light."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionferry.storage.files import Listing

if TYPE_CHECKING:
    from sessionferry.environment import Environment

AGENT = "codex"
SESSIONS = "sessions"
ARCHIVE = "archived_sessions"
CONFIG = "config.toml"
NAMES = "session_index.jsonl"
STATE_DATABASE = "state_5.sqlite"
SCREEN_DATABASE = "thread_history_1.sqlite"
DESKTOP_DATABASES = "sqlite"

_STARTED = slice(len("rollout-"), len("rollout-YYYY-MM-DDThh-mm-ss"))
_MAX_DEPTH = 4


class Rollout(Struct, frozen=True, gc=False):
    """One transcript file. A thread has one, and one more for each undo."""

    path: str
    thread_id: str
    id: str
    """The thread's own id, in its first file."""
    started: str

    @classmethod
    def named(cls, path: str, name: str) -> Rollout | None:
        """From `rollout-<time>-<thread id>[_<rollout id>].jsonl[.zst]`."""
        ids, _, extension = name[_STARTED.stop + 1 :].partition(".")
        if not (ids and name.startswith("rollout-") and extension in ("jsonl", "jsonl.zst")):
            return None
        thread_id, _, rollout_id = ids.partition("_")
        return cls(path, thread_id, rollout_id or thread_id, name[_STARTED])


def home(env: Environment) -> str:
    return env.folder("CODEX_HOME", ".codex")


def is_archived(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) == ARCHIVE


def rollout_path(root: str, started: str, thread_id: str, rollout_id: str, archived: bool = False) -> str:
    ids = thread_id if rollout_id == thread_id else f"{thread_id}_{rollout_id}"
    folders = [ARCHIVE] if archived else [SESSIONS, *started[:10].split("-")]
    return os.path.join(root, *folders, f"rollout-{started}-{ids}.jsonl")


def lock_path(root: str, thread_id: str) -> str:
    return os.path.join(root, "thread-writer-locks", f"{thread_id}.lock")


def rollouts(root: str, warn: Callable[[str], None] | None = None) -> dict[str, Rollout]:
    """Every rollout by its id. Without `warn`, a folder that may not be read raises."""
    return rollouts_in(rollout_folders(root, warn))


def rollout_folders(root: str, warn: Callable[[str], None] | None) -> list[Listing]:
    listings = []
    folders = [(os.path.join(root, ARCHIVE), 1), (os.path.join(root, SESSIONS), 1)]
    while folders:
        folder, depth = folders.pop()
        try:
            listings.append(listing := Listing.of(folder, (".jsonl", ".jsonl.zst")))
        except OSError as error:
            if warn is None:
                raise
            warn(f"{folder} cannot be read ({error.strerror}).")
            continue
        if listing.others and depth < _MAX_DEPTH:
            folders += [(folder + os.sep + name, depth + 1) for name in listing.others]
    return listings


def rollouts_in(folders: list[Listing]) -> dict[str, Rollout]:
    found: dict[str, Rollout] = {}
    for folder in folders:
        for name in folder.files:
            rollout = Rollout.named(folder.path + os.sep + name, name)
            # While Codex compresses or unpacks a file both forms exist, and the plain one counts.
            if rollout and (rollout.id not in found or found[rollout.id].path == rollout.path + ".zst"):
                found[rollout.id] = rollout
    return found


def by_thread(found: Iterable[Rollout]) -> dict[str, list[Rollout]]:
    threads: dict[str, list[Rollout]] = {}
    for rollout in found:
        threads.setdefault(rollout.thread_id, []).append(rollout)
    return threads


def live_rollout(own: list[Rollout], registered_path: str) -> Rollout:
    """The file that the thread's row names, or else the newest, which is the one that Codex would register."""
    if len(own) == 1:
        return own[0]
    registered = Rollout.named("", registered_path.replace("\\", "/").rpartition("/")[2])
    wanted = registered.id if registered else None
    return max(own, key=lambda file: (file.id == wanted, file.id != file.thread_id, file.started, file.id))


def database_folders(env: Environment, root: str) -> list[str]:
    """The folder whose databases the command line uses, then the one that some Desktop builds use."""
    folder = _configured_database_folder(root) or env.variables.get("CODEX_SQLITE_HOME") or root
    folder = env.absolute(folder if folder.startswith("~") else os.path.join(root, folder))
    return list(dict.fromkeys([folder, os.path.join(root, DESKTOP_DATABASES)]))


def databases(env: Environment, root: str, name: str = STATE_DATABASE) -> list[str]:
    """The copies that exist. The first is read, and all are written."""
    return [path for folder in database_folders(env, root) if os.path.isfile(path := os.path.join(folder, name))]


def _configured_database_folder(root: str) -> str | None:
    try:
        with open(os.path.join(root, CONFIG), "rb") as file:
            content = file.read()
        if b"sqlite_home" not in content:
            return None
        import tomllib

        folder = tomllib.loads(content.decode("utf-8-sig")).get("sqlite_home")
    except (OSError, ValueError):
        return None
    return folder if isinstance(folder, str) and "\0" not in folder else None
