"""Where OpenCode keeps its conversations: SQLite databases, and the JSON folders of releases before 1.2."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sessionferry.model import Source
from sessionferry.storage import files

if TYPE_CHECKING:
    from sessionferry.agents.kit.discovery import DiscoveryCache
    from sessionferry.environment import Environment

NAME = "opencode"
DEFAULT_DATABASE = "opencode.db"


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


def databases(env: Environment) -> list[str]:
    """The main database and, unless a variable names that one, those of other release channels."""
    paths = [main_database(env)]
    if not (env.variables.get("WATCH_OPENCODE_DB") or env.variables.get("OPENCODE_DB")):
        try:
            found = files.entries(data_folder(env))
        except OSError:
            found = []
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


def is_in_database(source: Source) -> bool:
    return source.path == source.root


def discover(env: Environment, cache: DiscoveryCache) -> list[Source]:
    """One source per id. Each one's `facts` is the data folder, where long tool output is spilled."""
    folder = data_folder(env)
    if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
        cache.warn(f"{folder} cannot be read.")
    found: dict[str, Source] = {}
    for path in databases(env):
        for source in _in_database(path, folder, cache):
            found.setdefault(source.id, source)
    storage = legacy_folder(env)
    # The import into the database left these files behind, and sometimes skipped a conversation.
    for session_id, path in legacy_sessions(storage, cache):
        if session_id not in found:
            found[session_id] = Source(
                NAME, session_id, path, storage, _legacy_stamp(storage, session_id, path), 0, folder
            )
    return list(found.values())


def _in_database(path: str, folder: str, cache: DiscoveryCache) -> list[Source]:
    def find(_previous: list[Source]) -> list[Source]:
        from sessionferry.agents.opencode.stamps import stamped_sessions

        return [Source(NAME, name, path, path, stamp, size, folder) for name, stamp, size in stamped_sessions(path)]

    return cache.remembered(f"{NAME}:{path}", f"{files.database_stamp(path)} {folder}", find, has_titles=False)


def legacy_sessions(storage: str, cache: DiscoveryCache) -> Iterator[tuple[str, str]]:
    """The id and the file of each conversation in the JSON folders."""
    for project in _listed(os.path.join(storage, "session"), cache):
        for entry in _listed(project.path, cache):
            if entry.name.endswith(".json"):
                yield entry.name.removesuffix(".json"), entry.path


def _listed(folder: str, cache: DiscoveryCache) -> list[os.DirEntry[str]]:
    try:
        return files.entries(folder)
    except OSError as error:
        cache.warn(f"{folder} cannot be read ({error.strerror}).")
        return []


def _legacy_stamp(storage: str, session_id: str, path: str) -> str:
    messages = os.path.join(storage, "message", session_id)
    try:
        newest = max(os.listdir(messages))
    except (OSError, ValueError):
        return files.stamp(path)
    parts = os.path.join(storage, "part", newest.removesuffix(".json"))
    return files.stamp(path, messages, os.path.join(messages, newest), parts)
