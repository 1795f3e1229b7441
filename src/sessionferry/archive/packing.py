"""From what an agent says that a conversation consists of, to the members of its snapshot."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from platform import node
from typing import IO

from sessionferry.agents.keeping import Keeper, Kept, files_below, own_files, split_at_base
from sessionferry.archive import rows
from sessionferry.archive.snapshots import ROWS, Member, Origin
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.storage import sqlite
from sessionferry.storage.files import BLOCK_BYTES, open_bytes

_DATABASES = (".db", ".sqlite", ".vscdb")
_BESIDE_A_DATABASE = tuple(name + suffix for name in _DATABASES for suffix in ("-wal", "-shm", "-journal"))


def machine_of(env: Environment) -> str:
    return sha256(os.fsencode(f"{node()} {env.home}")).hexdigest()[:12]


class Packer:
    """For one agent's conversations in one home."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.origin = Origin(machine_of(keeper.env), keeper.env.home, keeper.bases())
        self._layout_of = cache(rows.layout_of)

    def name_of(self, path: str) -> str:
        try:
            base, below = split_at_base(self.origin.bases, path)
        except LookupError:
            template, hint = "{path} lies outside the agent's store.", "Move it there, or copy it by hand."
            raise failure(Code.UNSUPPORTED, "part_outside_store", template, hint, path=path) from None
        return "/".join([base, *below])

    def memory_id(self, folder: str) -> str:
        return sha256(os.fsencode(self.name_of(folder))).hexdigest()[:16]

    def databases(self, kept: Kept) -> dict[str, list[str]]:
        paths = map(kept.parts.absolute, dict.fromkeys(row.database for row in (*kept.parts.rows, *kept.shared_rows)))
        return {self.name_of(path): self._layout_of(path) for path in paths}

    def members(self, kept: Kept) -> Iterator[Member]:
        """Files by name, so that two snapshots can be compared as they are read."""
        if content := self._rows(kept):
            yield Member.holding(ROWS, content)
        shared = {path: size for path, size in kept.shared_files.items() if os.path.isfile(path)}
        yield from self._files(shared | dict.fromkeys(own_files(kept.parts)), kept.excerpts)

    def notes(self, folder: str) -> Iterator[Member]:
        """People link single notes to files elsewhere."""
        linked = (each.path for each in os.scandir(folder) if each.is_symlink() and each.name.endswith(".md"))
        return self._files(dict.fromkeys([*files_below(folder), *filter(os.path.isfile, linked)]), {})

    def _rows(self, kept: Kept) -> bytes:
        name_of = cache(lambda database: self.name_of(kept.parts.absolute(database)))
        every = (*kept.parts.rows, *kept.shared_rows, *kept.version_rows)
        return b"".join(rows.encoded(name_of(row.database), row.table, row.key | row.values) for row in every)

    def _files(self, sizes: dict[str, int | None], excerpts: dict[str, bytes]) -> Iterator[Member]:
        wanted = (path for path in (*sizes, *excerpts) if not path.endswith(_BESIDE_A_DATABASE))
        for name, path in sorted((self.name_of(path), path) for path in wanted):
            if path in excerpts:
                yield Member.holding(name, excerpts[path])
            else:
                yield from file_member(name, path, sizes[path])


def file_member(name: str, path: str, size: int | None = None) -> Iterator[Member]:
    """Yields one, whose file is open until the next is asked for. `size` counts decompressed bytes."""
    if path.endswith(_DATABASES) and _is_database(path):
        with sqlite.reading(path) as database:  # Its latest rows may be in the log beside it.
            yield Member.holding(name, database.serialize("main") or b"")
    elif size is not None:
        with open_bytes(path) as file:
            yield Member(name.removesuffix(".zst"), size, _exactly(file, size))
    else:
        with open(path, "rb", buffering=0) as whole:  # What its agent adds meanwhile waits for the next backup.
            yield Member(name, size := os.fstat(whole.fileno()).st_size, _exactly(whole, size))


def _is_database(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _exactly(file: IO[bytes], size: int) -> Iterable[bytes]:
    while size:
        if not (block := file.read(min(size, BLOCK_BYTES))):
            hint = "Run the same command again."
            raise failure(Code.CHANGED, "shrank_while_read", "One of its files shrank while it was read.", hint)
        size -= len(block)
        yield block
