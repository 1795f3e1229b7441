"""Writing an export to a file: never over an agent's data or ours, and never half of one."""

from __future__ import annotations

import errno
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from sessionferry.agents import AGENTS
from sessionferry.engine import disk
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate
from sessionferry.find.transcript import Transcript
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.paths import is_within
from sessionferry.render.exports import FORMATS, exported
from sessionferry.storage.files import is_link

_OPEN_DESCRIPTOR = r"/dev/(?:stdout|stderr|fd/\d+)|/proc/[^/]+/fd/\d+"
_TEMPORARY = ".sessionferry-"
_BESIDE_A_DATABASE = r"-(?:wal|shm|journal)$"


class ExportedFile(Struct, rename="camel"):
    """Where an export was written."""

    file_path: str
    masked: int
    """How many secrets were masked."""
    warnings: list[str]


def export_file(
    session: str,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    raw: bool = False,
    include_rewound: bool = False,
    redact: bool = True,
    provider: str | None = None,
    env: Environment | None = None,
) -> ExportedFile:
    """Write a conversation to `path`, for its owner's eyes only. `format` defaults to the path's ending, else JSON."""
    env = env or Environment.current()
    path = env.absolute(os.fspath(path))
    ending = os.path.splitext(path)[1].lstrip(".").lower()
    format = format or (ending if ending in FORMATS else "json")
    if format not in FORMATS:
        hint = "Choose from {formats}."
        raise failure(
            Code.USAGE, "unknown_export_format", "There is no format {name!r}.", hint, name=format, formats=FORMATS
        )
    source = locate(env, session, provider)
    transcript = Transcript(env, source, redact)
    _require_outside_stores(env, path, source)
    pieces = exported(transcript, transcript.select(raw=raw, include_rewound=include_rewound), format, raw)
    _write(path, (piece.encode(errors="replace") for piece in pieces))
    return ExportedFile(path, transcript.masked, transcript.warnings)


def _require_outside_stores(env: Environment, path: str, source: Source) -> None:
    owned = {agent.label: list(agent.store.locations(env)) for agent in AGENTS.values()}
    owned["sessionferry"] = [env.state_dir, env.config_dir, env.cache_dir]
    folders = tuple(place + os.sep for places in owned.values() for place in places)
    for each in (source, *all_sources(env)):
        if not each.path.startswith(folders):  # A transcript can lie anywhere.
            owned[AGENTS[each.agent].label].append(each.path)
    target = _Target(path)
    for owner, places in owned.items():
        if any(map(target.is_in, _reached_from(places, with_files=target.has_other_names))):
            hint = "Write the export somewhere else."
            raise failure(
                Code.UNSAFE_PATH, "export_into_store", "{path} belongs to {owner}.", hint, path=path, owner=owner
            )


class _Target:
    """Where a write would land. Files are compared by identity too, for hard links, mounts and caseless disks."""

    def __init__(self, path: str) -> None:
        real = os.path.realpath(path)
        self._paths = {real, re.sub(_BESIDE_A_DATABASE, "", real)}
        self._identities = set(filter(None, map(_identity, _with_parents(real))))
        self.has_other_names = os.path.isfile(real) and os.stat(real).st_nlink > 1

    def is_in(self, real: str) -> bool:
        return _identity(real) in self._identities or any(is_within(each, real) for each in self._paths)


def _with_parents(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [path] if parent == path else [path, *_with_parents(parent)]


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None


def _reached_from(places: list[str], with_files: bool) -> Iterator[str]:
    """The real paths of these places and of all that links in them lead to, as when settings are kept in dotfiles."""
    roots = set(map(os.path.realpath, places))
    yield from roots
    waiting, seen = list(roots), set(roots)
    while waiting:
        folder = waiting.pop()
        for entry in _entries(folder):
            real = os.path.realpath(entry.path) if is_link(entry) else entry.path
            # A link upwards, as to the home, does not make all of that the agent's; nor does one to /dev/null.
            if real in seen or (is_link(entry) and (is_within(folder, real) or _is_stream(real))):
                continue
            if is_link(entry) or with_files:
                yield real
            if os.path.isdir(real) if is_link(entry) else entry.is_dir():
                seen.add(real)
                waiting.append(real)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _write(path: str, blocks: Iterable[bytes]) -> None:
    if _is_stream(path) or re.fullmatch(_OPEN_DESCRIPTOR, path):
        with open(path, "ab") as stream:
            stream.writelines(blocks)
        return
    real = os.path.realpath(path)
    if os.path.isdir(real):
        raise failure(Code.EXISTS, "export_onto_folder", "{path} is a folder.", "Name a file in it.", path=path)
    if os.path.exists(real) and not os.access(real, os.W_OK):  # Replacing it would get round its protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    try:
        _replace(real, blocks)
    except OSError as error:
        if os.path.basename(str(error.filename)).startswith(_TEMPORARY):
            error.filename = path
        raise


def _replace(path: str, blocks: Iterable[bytes]) -> None:
    descriptor, temporary = tempfile.mkstemp(prefix=_TEMPORARY, dir=os.path.dirname(path))
    os.close(descriptor)
    try:
        disk.write(temporary, blocks)
        disk.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
