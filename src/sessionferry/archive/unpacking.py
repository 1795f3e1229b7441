"""Unpacking a snapshot into an empty home, where its agent's own modules find and read the conversation."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from functools import cache, cached_property
from multiprocessing.util import Finalize

import apsw

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive import rows
from sessionferry.archive.snapshots import ROWS, Member, Snapshot, damaged, outside_store
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.storage.files import entries
from sessionferry.storage.sqlite import Row

_SPARE_BYTES = 64 << 20
_MAY_FILL_A_DISK = 1 << 20


class Unpacked:
    """The home is deleted with this object, or else when the process ends."""

    def __init__(self, path: str, agent: str, scratch: str, name: str | None = None) -> None:
        self.path = path
        self.agent = AGENTS[agent]
        self.folder = _new_folder(scratch)
        # Unlike `weakref.finalize`, this runs at the end of a worker process too, and never in a forked child.
        self.delete = Finalize(self, shutil.rmtree, (self.folder, True), exitpriority=0)
        self.env = Environment(home=os.path.join(self.folder, "home"))
        self.keeper = self.agent.keeper(self.env)
        self.files: dict[str, str] = {}
        """The path of each member, by its name."""
        self._bases = self.keeper.bases()
        try:
            with closing(Snapshot(path, name)) as snapshot:
                self.manifest = snapshot.manifest
                for member in snapshot.members():
                    self._take(member)
            self._make_databases()
        except BaseException:
            self.delete()
            raise

    def place_of(self, name: str) -> str:
        base, *below = name.split("/")
        path = os.path.normpath(os.path.join(self._bases.get(base, ""), *below))
        if base not in self._bases or os.pardir in below or not path.startswith(self.env.home + os.sep):
            raise damaged(self.path, outside_store(name))
        return path

    @cached_property
    def sources(self) -> dict[str, Source]:
        """By id: the conversation, its subagents, and what it reads earlier turns from."""
        return {each.id: each for each in self.agent.store.discover(self.env, DiscoveryCache())}

    def source(self, session_id: str | None = None) -> Source:
        if not (found := self.sources.get(session_id or self.manifest.id)):
            raise damaged(self.path, notice("snapshot_lacks_it", "its agent finds no conversation in it"))
        return found

    @property
    def subagents(self) -> list[Source]:
        return [self.sources[each] for each in self.manifest.subagents if each in self.sources]

    def _take(self, member: Member) -> None:
        if member.size > _MAY_FILL_A_DISK and member.size + _SPARE_BYTES > shutil.disk_usage(self.folder).free:
            template, hint = "There is no room to unpack {path} in {folder}", "Free some space, then try again."
            raise failure(Code.DISK_FULL, "no_room_to_unpack", template, hint, path=self.path, folder=self.folder)
        path = os.path.join(self.folder, ROWS) if member.name == ROWS else self.place_of(member.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.writelines(member.blocks)
        if member.name != ROWS:
            os.utime(path, (self.manifest.made_ms / 1000,) * 2)  # Some conversations have no other time.
            self.files[member.name] = path

    def _make_databases(self) -> None:
        found: dict[str, list[tuple[str, Row]]] = defaultdict(list)
        try:
            with suppress(FileNotFoundError), open(os.path.join(self.folder, ROWS), "rb") as lines:
                for database, table, row in rows.decoded(lines):
                    found[database].append((table, row))
            for name, layout in self.manifest.databases.items():
                if name in self.files:
                    raise damaged(self.path, outside_store(name))
                rows.make_database(self.place_of(name), layout, found[name])
        except (ValueError, KeyError, OverflowError, apsw.Error) as error:
            raise damaged(
                self.path, notice("snapshot_bad_rows", "its rows do not fit ({cause})", cause=error)
            ) from None


def _new_folder(scratch: str) -> str:
    prefix = f"{os.getpid()}-"
    try:
        os.makedirs(scratch, 0o700, exist_ok=True)
        _clear_leftovers(scratch)
        return tempfile.mkdtemp(prefix=prefix, dir=scratch)
    except OSError:  # In an agent's sandbox, the cache is read-only.
        return tempfile.mkdtemp(prefix=f"sessionferry-{prefix}")


@cache
def _clear_leftovers(scratch: str) -> None:
    """Of commands that were killed."""
    for entry in entries(scratch):
        import psutil

        if (pid := entry.name.partition("-")[0]).isdigit() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(entry.path, ignore_errors=True)
