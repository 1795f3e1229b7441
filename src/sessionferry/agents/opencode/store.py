"""Where OpenCode keeps its conversations: SQLite databases, and the JSON folders of releases before 1.2."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec import Struct

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.environment import Environment
from sessionferry.model import Source, pack
from sessionferry.storage import files

NAME = "opencode"
DEFAULT_DATABASE = "opencode.db"


class Facts(Struct, array_like=True):
    data_folder: str = ""
    """Holds the files of long tool output, wherever the database or the export is."""
    personal_folders: list[str] = []
    """Hold the templates of slash commands."""


def data_folder(env: Environment) -> str:
    """OpenCode follows the XDG rules on macOS and Windows too."""
    return os.path.join(env.folder("XDG_DATA_HOME", ".local", "share"), "opencode")


def config_folder(env: Environment) -> str:
    return os.path.join(env.folder("XDG_CONFIG_HOME", ".config"), "opencode")


def state_folder(env: Environment) -> str:
    return os.path.join(env.folder("XDG_STATE_HOME", ".local", "state"), "opencode")


def cache_folder(env: Environment) -> str:
    return os.path.join(env.folder("XDG_CACHE_HOME", ".cache"), "opencode")


def personal_folders(env: Environment) -> list[str]:
    """The person's folders of settings, skills and commands. Later ones win."""
    return [config_folder(env), os.path.join(env.home, ".opencode"), *named_by(env, "OPENCODE_CONFIG_DIR")]


def named_by(env: Environment, variable: str) -> list[str]:
    """The path in a variable, if it is set."""
    return [env.absolute(value)] if (value := env.variables.get(variable)) else []


def legacy_folder(env: Environment) -> str:
    return os.path.join(data_folder(env), "storage")


def agents_own_database(env: Environment) -> str:
    """The file that `opencode` opens when it is started in this environment."""
    return os.path.join(data_folder(env), env.variables.get("OPENCODE_DB") or DEFAULT_DATABASE)


def main_database(env: Environment) -> str:
    watched = env.variables.get("WATCH_OPENCODE_DB")
    return env.absolute(watched) if watched else agents_own_database(env)


def databases(env: Environment, cache: DiscoveryCache | None = None) -> list[str]:
    """The main database and, unless a variable names that one, those of other release channels."""
    paths = [main_database(env)]
    if not (env.variables.get("WATCH_OPENCODE_DB") or env.variables.get("OPENCODE_DB")):
        found = (cache or DiscoveryCache()).entries(data_folder(env))
        paths += sorted(each.path for each in found if each.name.startswith("opencode-") and each.name.endswith(".db"))
    return [path for path in paths if os.path.isfile(path)]


def roots(env: Environment) -> list[str]:
    legacy = legacy_folder(env)
    return databases(env) + ([legacy] if os.path.isdir(os.path.join(legacy, "session")) else [])


def locations(env: Environment) -> list[str]:
    # A variable may put the database anywhere, and its log lies beside it.
    chosen = dict.fromkeys((agents_own_database(env), main_database(env)))
    return [
        data_folder(env),
        state_folder(env),
        cache_folder(env),
        *personal_folders(env),
        *named_by(env, "OPENCODE_CONFIG"),
        *named_by(env, "OPENCODE_TUI_CONFIG"),
        *(path + suffix for path in chosen for suffix in ("", "-wal", "-shm")),
    ]


def facts_for(env: Environment) -> bytes:
    return pack(Facts(data_folder(env), personal_folders(env)))


def is_in_database(source: Source) -> bool:
    return source.path == source.root


def discover(env: Environment, cache: DiscoveryCache) -> list[Source]:
    """One source per id."""
    facts, storage = facts_for(env), legacy_folder(env)
    found: dict[str, Source] = {}
    for path in databases(env, cache):
        for session_id, stamp, size in _in_database(path, cache):
            found.setdefault(session_id, Source(NAME, session_id, path, path, stamp, size, facts))
    # The import into the database left these files behind, and sometimes skipped a conversation.
    for session_id, path in legacy_sessions(env, cache):
        if session_id not in found:
            stamp = _legacy_stamp(storage, session_id, path)
            found[session_id] = Source(NAME, session_id, path, storage, stamp, 0, facts)
    return list(found.values())


def _in_database(path: str, cache: DiscoveryCache) -> list[tuple[str, str, int]]:
    def find(_previous: object) -> list[tuple[str, str, int]]:
        from sessionferry.agents.opencode.schema import stamped_sessions  # An unchanged store needs no SQLite.

        return stamped_sessions(path)

    stamp = files.database_stamp(path)
    return cache.recall(f"{NAME}:{path}", stamp, list[tuple[str, str, int]], find, has_titles=False) or []


def legacy_sessions(env: Environment, cache: DiscoveryCache | None = None) -> Iterator[tuple[str, str]]:
    """The id and the file of each conversation in the JSON folders."""
    cache = cache or DiscoveryCache()
    for project in cache.entries(os.path.join(legacy_folder(env), "session")):
        for entry in cache.entries(project.path):
            if entry.name.endswith(".json"):
                yield entry.name.removesuffix(".json"), entry.path


def _legacy_stamp(storage: str, session_id: str, path: str) -> str:
    messages = os.path.join(storage, "message", session_id)
    try:
        newest = max(os.listdir(messages))
    except (OSError, ValueError):
        return files.stamp(path)
    parts = os.path.join(storage, "part", newest.removesuffix(".json"))
    return files.stamp(path, messages, os.path.join(messages, newest), parts)
