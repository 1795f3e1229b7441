"""What the last backup into an archive saw, so that the next reads only what has changed. It is only a cache."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import stringzilla
from msgspec import Struct

from sessionferry import paths
from sessionferry.archive.folder import Archive
from sessionferry.environment import Environment
from sessionferry.model import Source
from sessionferry.storage.files import entries


class Copy(Struct, array_like=True, gc=False):
    """A conversation in one state, and the snapshot that holds all of that."""

    stamps: dict[int, int]
    """Of itself and each subagent, by `key_of`."""
    snapshot: str = ""
    """Its name; empty if there was nothing to keep."""
    size: int = 0
    """The snapshot's, or -1 if it has been found damaged."""
    memory: bytes = b""
    """The folder of its workspace's notes."""
    holds_more: bool = False
    """The snapshot has more than the conversation has, or had a title of its own."""

    def is_in_place(self, *shelf: str) -> bool:
        try:
            return not self.snapshot or os.stat(os.sep.join((*shelf, self.snapshot))).st_size == self.size
        except OSError:
            return False


class Seen(Struct):
    archive: bytes
    conversations: dict[int, Copy] = {}
    memories: dict[bytes, Copy] = {}
    mount: bytes = b""
    """Where its disk was mounted."""

    @classmethod
    def of(cls, env: Environment, archive: str) -> Seen:
        seen = _read(_path(env, archive))
        return seen if seen and seen.archive == os.fsencode(archive) else cls(os.fsencode(archive))

    @classmethod
    def every(cls, env: Environment) -> Iterator[Seen]:
        return filter(None, (_read(each.path) for each in entries(seen_folder(env)) if each.name.endswith(".msgpack")))

    def holding(self, source: Source) -> Copy | None:
        """If the conversation's own transcript has not changed since."""
        copy = self.conversations.get(key := key_of(source))
        return copy if copy and copy.stamps.get(key) == stamp_of(source) and copy.size >= 0 else None

    def is_unplugged(self, env: Environment) -> bool:
        """A disk that is not mounted often leaves an empty folder, so that the archive's parent exists says little."""
        path = os.fsdecode(self.archive)
        if not self.conversations or Archive(path).exists or paths.is_within(path, env.state_dir):
            return False
        return not (os.path.isdir(os.path.dirname(path)) and os.path.ismount(os.fsdecode(self.mount)))

    def save(self, env: Environment) -> None:
        from sessionferry.engine import disk

        mount = os.path.realpath(os.fsdecode(self.archive))
        while not os.path.ismount(mount) and mount != os.path.dirname(mount):
            mount = os.path.dirname(mount)
        self.mount = os.fsencode(mount)
        with suppress(OSError):
            disk.make_folders(seen_folder(env))
            disk.write_atomically(_path(env, os.fsdecode(self.archive)), msgspec.msgpack.encode(self))


def key_of(source: Source) -> int:
    return hash_of(f"{source.agent} {source.id} {source.path}")


def stamp_of(source: Source) -> int:
    return hash_of(source.stamp)


def hash_of(text: str) -> int:
    return stringzilla.hash(text.encode(errors="surrogatepass"))  # type: ignore[no-any-return]


def seen_folder(env: Environment) -> str:
    return os.path.join(env.cache_dir, "backups")


def _path(env: Environment, archive: str) -> str:
    return os.path.join(seen_folder(env), f"{hash_of(archive):016x}.msgpack")


def _read(path: str) -> Seen | None:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return msgspec.msgpack.decode(file.read(), type=Seen)
    return None
