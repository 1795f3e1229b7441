"""Where things lie in a Codex home, and finding its threads: one source each, however many files and rows it has."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import stringzilla
from msgspec import Struct
from msgspec.structs import replace

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.model import Source, pack
from sessionferry.storage import files
from sessionferry.storage.files import Listing

if TYPE_CHECKING:
    from sessionferry.environment import Environment

AGENT = "codex"
SESSIONS = "sessions"
ARCHIVE = "archived_sessions"
CONFIG = "config.toml"
NAMES = "session_index.jsonl"
IMPORTS = "external_agent_session_imports.json"
STATE_DATABASE = "state_5.sqlite"
SCREEN_DATABASE = "thread_history_1.sqlite"
DESKTOP_DATABASES = "sqlite"

_DATABASE_VARIABLE = "CODEX_SQLITE_HOME"
_COLUMNS = ("id", "rollout_path", "cwd", "name", "title", "first_user_message", "source", "thread_source", "git_branch")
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

    def order(self) -> tuple[bool, str, str]:
        """Among its thread's files, oldest first."""
        return self.id != self.thread_id, self.started, self.id


class Facts(Struct, omit_defaults=True, gc=False):
    """What Codex records about a thread outside its rollout, which is `Source.facts`."""

    database: str = ""
    rollout_path: str = ""
    cwd: str = ""
    branch: str = ""
    name: str = ""
    indexed_name: str = ""
    parent_id: str = ""
    imported_from: str = ""
    is_subagent: bool = False
    is_automation: bool = False
    other_files: dict[str, bytes] = {}
    """By id, the rollouts that it inherits from or has left at an undo. As bytes, since a path need not be Unicode."""


def home(env: Environment) -> str:
    return env.folder("CODEX_HOME", ".codex")


def roots(env: Environment) -> list[str]:
    root = home(env)
    return [root] if os.path.isdir(root) else []


def locations(env: Environment) -> list[str]:
    root = home(env)
    return list(dict.fromkeys([root, database_folders(env, root)[0], env.folder(_DATABASE_VARIABLE, root)]))


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    root = home(env)
    folders = {folder.path: folder for folder in _rollout_folders(root, cache)}
    if not any(folder.files for folder in folders.values()):
        return
    database = next(iter(databases(env, root)), "")
    database_stamp = database and files.database_stamp(database)
    names_stamp = files.stamp(os.path.join(root, NAMES))
    imports_stamp = files.stamp(os.path.join(root, IMPORTS))
    if cache.is_indexed(AGENT, (list(folders.values()), database, database_stamp, names_stamp, imports_stamp)):
        return
    found = _rollouts_in(folders.values())
    rows = (
        cache.recall(
            f"codex rows {root}",
            f"{database} {database_stamp}",
            dict[str, Facts],
            lambda _: thread_rows(database) if database else {},
        )
        or {}
    )
    names = cache.recall(f"codex names {root}", names_stamp, dict[str, str], lambda _: indexed_names(root)) or {}
    originals = (
        cache.recall(f"codex imports {root}", imports_stamp, dict[str, str], lambda _: _originals(root), False) or {}
    )
    bases = _bases(root, found, cache)
    for thread_id, own in by_thread(found.values()).items():
        row = rows.get(thread_id) or Facts()
        live = live_rollout(own, row.rollout_path)
        folder, _, name = live.path.rpartition(os.sep)
        if stamped := folders[folder].stamped(name, cache.warn):
            others = {
                file.id: os.fsencode(file.path)
                for file in (*ancestry(bases.get(live.id), found, bases.get), *own)
                if file is not live
            }
            facts = pack(
                replace(
                    row,
                    indexed_name=names.get(thread_id, ""),
                    imported_from=originals.get(thread_id, ""),
                    other_files=others,
                )
            )
            stamp = f"{stamped[0]} {stringzilla.hash(facts)} {files.stamp(*map(os.fsdecode, others.values()))}"
            yield Source(AGENT, thread_id, live.path, root, stamp, stamped[1], facts)


def _originals(root: str) -> dict[str, str]:
    from sessionferry.agents.codex import imported

    return imported.originals(os.path.join(root, IMPORTS))


def _bases(root: str, found: dict[str, Rollout], cache: DiscoveryCache) -> dict[str, str]:
    """Which rollout goes on from which. That never changes, so each file's first line is looked at only once."""

    def find(known: dict[str, str] | None) -> dict[str, str]:
        from sessionferry.agents.codex.records import base_id

        bases = {id: known[id] if known and id in known else base_id(file.path) for id, file in found.items()}
        return {id: base for id, base in bases.items() if base is not None}

    stamp = str(stringzilla.hash(" ".join(found).encode(errors="replace")))
    return cache.recall(f"codex bases {root}", stamp, dict[str, str], find, has_titles=False) or {}


def ancestry(
    rollout_id: str | None, found: dict[str, Rollout], base_of: Callable[[str], str | None]
) -> Iterator[Rollout]:
    """The rollout, its base, and so on, as far as their files exist."""
    seen = set()
    while rollout_id in found and rollout_id not in seen:
        seen.add(rollout_id)
        yield found[rollout_id]
        rollout_id = base_of(rollout_id)


def is_archived(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) == ARCHIVE


def rollout_path(root: str, started: str, thread_id: str, rollout_id: str, archived: bool = False) -> str:
    ids = thread_id if rollout_id == thread_id else f"{thread_id}_{rollout_id}"
    folders = [ARCHIVE] if archived else [SESSIONS, *started[:10].split("-")]
    return os.path.join(root, *folders, f"rollout-{started}-{ids}.jsonl")


def lock_path(root: str, thread_id: str) -> str:
    return os.path.join(root, "thread-writer-locks", f"{thread_id}.lock")


def rollouts(root: str, cache: DiscoveryCache | None = None) -> dict[str, Rollout]:
    """Every rollout by its id. The cache is told of folders that may not be read."""
    return _rollouts_in(_rollout_folders(root, cache or DiscoveryCache()))


def _rollout_folders(root: str, cache: DiscoveryCache) -> Iterator[Listing]:
    folders = [(os.path.join(root, ARCHIVE), 1), (os.path.join(root, SESSIONS), 1)]
    while folders:
        folder, depth = folders.pop()
        yield (listing := cache.listing(folder, (".jsonl", ".jsonl.zst")))
        if depth < _MAX_DEPTH:
            folders += [(folder + os.sep + name, depth + 1) for name in listing.others]


def _rollouts_in(folders: Iterable[Listing]) -> dict[str, Rollout]:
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
    return max(own, key=lambda file: (file.id == wanted, file.order()))


def database_folders(env: Environment, root: str) -> list[str]:
    """The folder whose databases the command line uses, then the one that some Desktop builds use.

    A relative setting starts at the root, but a relative variable at the working folder.
    """
    if folder := _configured_database_folder(root):
        folder = env.absolute(folder if folder.startswith("~") else os.path.join(root, folder))
    return list(dict.fromkeys([folder or env.folder(_DATABASE_VARIABLE, root), os.path.join(root, DESKTOP_DATABASES)]))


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


def thread_rows(path: str) -> dict[str, Facts]:
    from sessionferry.storage import sqlite
    from sessionferry.storage.decoding import text_at, valid_unicode

    with sqlite.reading(path) as database:
        rows = sqlite.select(database, "threads", only=_COLUMNS)
        edges = sqlite.select(database, "thread_spawn_edges") if "thread_spawn_edges" in sqlite.tables(database) else []
    parents = {edge.get("child_thread_id"): text_at(edge, "parent_thread_id") for edge in edges}
    found = {}
    for row in rows:
        id, rollout, cwd, name, title, first_prompt, source, thread_source, branch = map(
            text_at, map(row.get, _COLUMNS)
        )
        # Before there was a `name` column, naming a thread changed its `title`.
        renamed = title if "name" not in row and title.strip() != first_prompt.strip() else ""
        found[id] = Facts(
            database=valid_unicode(path),
            rollout_path=rollout,
            cwd=cwd,
            branch=branch,
            name=name or renamed,
            parent_id=parents.get(id, ""),
            is_subagent=thread_source == "subagent",
            is_automation="automation" in (source, thread_source) or title.startswith("Automation:"),
        )
    return found


def indexed_names(root: str) -> dict[str, str]:
    """From the name index, which outlives a rebuild of the database. A thread's last line wins."""
    from sessionferry.storage.decoding import ANY, Damage, text_at
    from sessionferry.storage.jsonl import lines

    try:
        named = [ANY.decode_or(line) for _, line in lines(os.path.join(root, NAMES), Damage())]
    except OSError:
        return {}
    return {text_at(line, "id"): text_at(line, "thread_name") for line in named}
