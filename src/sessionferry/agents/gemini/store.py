"""Finding `tmp/SLUG/chats/session-TIME-ID8.jsonl`, and the workspace that each project folder stands for.

One conversation can have several files. Early versions wrote `.json`, began a new file at each compaction, and named
the project folder by a hash. Later ones copy such a folder to its slug and such a file to `.jsonl`, and leave both.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from sessionferry.agents.gemini import AGENT
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.kit.hashed_folders import project_hash, workspace_by_hash
from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.environment import Environment
from sessionferry.model import Source, pack
from sessionferry.storage.decoding import ANY, table_at
from sessionferry.storage.files import stamp

MARKER = ".project_root"
REGISTRY = "projects.json"
SUFFIXES = (".jsonl", ".json")

_HEADER_BYTES = 4096
_STUB_BYTES = 1 << 18
_SEARCHED_FILES = 20


class Facts(Struct, frozen=True, array_like=True):
    workspace: str = ""
    earlier: tuple[str, ...] = ()
    """The files that hold its turns from before those of `Source.path`."""
    parent_id: str | None = None


class _File(NamedTuple):
    path: str
    root: str
    workspace: str
    parent_id: str | None
    stamp: str
    size: int


def home_of(env: Environment) -> str:
    """Where its settings are, and its conversations too unless it runs in the macOS sandbox."""
    return os.path.join(env.folder("GEMINI_CLI_HOME"), ".gemini")


def sandbox_root(env: Environment) -> str:
    return os.path.join(env.folder("GEMINI_CLI_HOME"), ".cache", ".gemini")


def roots(env: Environment) -> list[str]:
    return [root for root in (home_of(env), sandbox_root(env)) if os.path.isdir(root)]


def locations(env: Environment) -> list[str]:
    return list(dict.fromkeys([home_of(env), sandbox_root(env), os.path.join(env.home, ".gemini")]))


def is_hashed(folder: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{64}", os.path.basename(folder)))


def registered(root: str) -> dict[str, str]:
    """The slug of each workspace, as `projects.json` has it. Where a marker disagrees, the marker holds."""
    listed = table_at(ANY.read_or(os.path.join(root, REGISTRY)), "projects")
    return {path: slug for path, slug in listed.items() if isinstance(slug, str) and re.fullmatch(r"[a-z0-9-]+", slug)}


def marked_owner(folder: str) -> str:
    with suppress(OSError), open(os.path.join(folder, MARKER), encoding="utf-8-sig", errors="replace") as file:
        return file.read(_HEADER_BYTES * 8).strip()
    return ""


def owners(root: str, cache: DiscoveryCache) -> dict[str, str]:
    """The workspace of each project folder, slugs first. It is empty for a hash of no known workspace."""
    folders = sorted((folder for _, folder in subfolders(cache, os.path.join(root, "tmp"))), key=is_hashed)
    found = {folder: marked_owner(folder) for folder in folders}
    if unmarked := [folder for folder, owner in found.items() if not owner and os.path.basename(folder) != "bin"]:
        names = {slug: path for path, slug in registered(root).items()}
        names |= {project_hash(path): path for path in [*names.values(), *found.values()]}
        found |= {folder: names.get(os.path.basename(folder), "") for folder in unmarked}
    for folder, owner in found.items():
        if not owner and is_hashed(folder):
            found[folder] = _mentioned_owner(folder, cache)
    return found


def _mentioned_owner(folder: str, cache: DiscoveryCache) -> str:
    chats = os.path.join(folder, "chats")

    def find(known: str | None) -> str:
        largest = sorted(cache.entries(chats), key=lambda entry: -entry.stat(follow_symlinks=False).st_size)
        return known or workspace_by_hash([each.path for each in largest[:_SEARCHED_FILES]], os.path.basename(folder))

    return cache.recall(f"{AGENT.name} owner {folder}", stamp(chats), str, find, has_titles=False) or ""


def discover(env: Environment, cache: DiscoveryCache) -> Iterator[Source]:
    if not (files := [file for root in roots(env) for file in _files_in(root, cache) if file.size]):
        return

    def read_ids(known: dict[str, str] | None) -> dict[str, str]:
        return {file.path: (known or {}).get(file.path) or session_id_in(file.path) for file in files}

    names = zlib.crc32(os.fsencode("\0".join(file.path for file in files)))
    ids = cache.recall(f"{AGENT.name} ids", str(names), dict[str, str], read_ids, has_titles=False) or {}
    groups: dict[tuple[str, str, str | None], list[_File]] = {}
    for file in files:
        if session_id := ids.get(file.path):
            groups.setdefault((session_id, file.workspace, file.parent_id), []).append(file)
    for (session_id, workspace, parent_id), group in groups.items():
        said = [file for file in group if not _is_stub(file)] if len(group) > 1 else group
        *earlier, last = sorted(said or group, key=lambda file: os.path.basename(file.path))
        facts = pack(Facts(workspace, tuple(file.path for file in earlier), parent_id))
        stamp_of_all = " ".join([*(file.stamp for file in group), str(zlib.crc32(facts))])
        yield Source(AGENT.name, session_id, last.path, last.root, stamp_of_all, sum(f.size for f in group), facts)


def _is_stub(file: _File) -> bool:
    """Resuming first begins a new file under the same id, which may be left behind with nothing said in it."""
    if file.size < _STUB_BYTES:
        with suppress(OSError), open(file.path, encoding="utf-8", errors="replace") as opened:
            text = opened.read()
            return len(re.findall(r'"type": ?"(?:user|gemini)"', text)) <= text.count('"text":"<session_context>')
    return False


def _files_in(root: str, cache: DiscoveryCache) -> Iterator[_File]:
    """Without those that the agent has copied to another name or folder."""
    in_slugs: set[str] = set()
    for folder, workspace in owners(root, cache).items():
        chats = cache.listing(os.path.join(folder, "chats"), SUFFIXES)
        subagents = ((name, cache.listing(os.path.join(chats.path, name), SUFFIXES)) for name in chats.others)
        is_old = is_hashed(folder)
        for parent_id, listing in [(None, chats), *subagents]:
            for name in listing.files:
                is_copied = f"{name}l" in listing.files or (is_old and not in_slugs.isdisjoint((name, f"{name}l")))
                is_chat = parent_id or name.startswith("session-")
                if is_chat and not is_copied and (stamped := listing.stamped(name, cache.warn)):
                    yield _File(listing.path + os.sep + name, root, workspace, parent_id, *stamped)
            if not is_old:
                in_slugs.update(listing.files)


def session_id_in(path: str) -> str:
    """The name has only its first eight characters, which must do where the header is damaged."""
    return header_text(path, "sessionId") or os.path.splitext(os.path.basename(path))[0].rpartition("-")[2]


def header_text(path: str, key: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        if found := re.search(rf'"{key}":\s*"([\w-]{{1,200}})"', file.read(_HEADER_BYTES)):
            return found[1]
    return ""


def project_folder(source: Source) -> str:
    chats = os.path.dirname(source.path)
    return os.path.dirname(os.path.dirname(chats) if source.facts_as(Facts).parent_id else chats)
