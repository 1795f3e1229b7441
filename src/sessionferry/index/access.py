"""The way in: a query gets an index that is fresh and whole, whatever state the cache was in."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from typing import TypeVar

import apsw
import msgspec

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.index import database
from sessionferry.index.database import Incomplete, Index
from sessionferry.index.discovery import IndexedCache, discover
from sessionferry.index.overlay import overlay_path
from sessionferry.index.refresh import Outdated, Refresher, drop_stale
from sessionferry.model import Source
from sessionferry.notices import Notice, distinct, notice
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress
from sessionferry.storage import files

T = TypeVar("T")

_EXCLUSIONS = "exclusions"
_MEMORY = ":memory:"
_DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError, msgspec.DecodeError)


class _Unusable(Exception):
    """The index file cannot be made."""


_READ_ONLY = apsw.ReadOnlyError
_TROUBLE = (_READ_ONLY, _Unusable, apsw.CantOpenError, apsw.FullError, apsw.IOError, apsw.BusyError)


def consult(
    env: Environment,
    agents: Collection[str],
    query: Callable[[Index, list[Notice]], T],
    progress: Progress = SILENT,
    rebuild: bool = False,
) -> T:
    """Refresh these agents' conversations, then run `query` with the index and the warnings so far.

    The query may be ended midway and run again, so it must have no side effects.
    """
    exclusions = Exclusions.of(env)
    # An original in another agent may have become private.
    refreshed = AGENTS if exclusions and agents else agents

    def fresh(index: Index, warnings: list[Notice]) -> T:
        if rebuild:
            index.distrust(agents)
        refresher = Refresher(env, index, exclusions, progress)
        warnings = warnings + distinct(refresher.refresh(refreshed))
        if agents and not index.is_overlay:
            _tidy_overlay(env, index, refreshed, exclusions)
        while True:
            try:
                with index.frozen():
                    return query(index, list(warnings))
            except Incomplete as lacking:
                refresher.complete(lacking)

    return _with_index(env, exclusions, fresh, may_inherit=not rebuild)


def start_with_tool_text(env: Environment, agents: Collection[str], progress: Progress) -> None:
    """Where there is no index yet, reads each conversation once, instead of for its prose and then again whole."""
    if not any(path and os.path.exists(path) for path in (_own_path(env), overlay_path(env))):
        exclusions = Exclusions.of(env)

        def fill(index: Index, _: list[Notice]) -> None:
            if index.path != _MEMORY:
                Refresher(env, index, exclusions, progress).refresh(agents, with_tool_text=True)

        _with_index(env, exclusions, fill)


def all_sources(
    env: Environment, agents: Collection[str] = AGENTS, problems: list[Notice] | None = None, with_archive: bool = False
) -> list[Source]:
    """Every conversation in the stores, excluded and empty ones too, without reading any.

    `problems` gains a notice for each store that could not be looked into. `with_archive` adds those that only
    the archive has.
    """
    exclusions = Exclusions.of(env)

    def look(index: Index, _: list[Notice]) -> list[Source]:
        cache = IndexedCache(index, may_keep_titles=not exclusions)
        sources = discover(env, cache, agents, with_archive)
        if problems is not None:
            problems.extend(cache.notices)
        return sources

    return _with_index(env, exclusions, look)


def _with_index(
    env: Environment, exclusions: Exclusions, use: Callable[[Index, list[Notice]], T], may_inherit: bool = True
) -> T:
    """The cache's own file; else an overlay on it in a temporary folder; else one in memory."""
    own, stamp = _own_path(env), _stamp(exclusions)

    def attempt(path: str, warnings: list[Notice], from_scratch: bool) -> T:
        if from_scratch and path == own and (overlay := overlay_path(env)):
            with suppress(OSError):
                database.delete(overlay)
        with closing(_open(path, path != own, from_scratch)) as index:
            if index.is_read_only:
                raise _READ_ONLY("it is read-only")
            index.prepare()
            if (known := index.memo(_EXCLUSIONS)) is None:
                index.set_memo(_EXCLUSIONS, stamp)
            elif known[0] != stamp:
                raise Outdated
            if index.is_overlay and may_inherit and not from_scratch and os.path.exists(own):
                index.lay_over(own, _EXCLUSIONS, stamp)
            return use(index, warnings)

    def mending(path: str, warnings: list[Notice]) -> T:
        try:
            return attempt(path, warnings, False)
        except Outdated:
            return attempt(path, warnings, True)
        except _DAMAGE:
            rebuilt = notice("index_rebuilt", "The index was damaged, and has been rebuilt.")
            return attempt(path, [*warnings, rebuilt], True)

    try:
        return mending(own, [])
    except _TROUBLE as error:
        template = "The index in {folder} cannot be used ({cause}); a temporary one stands in for it."
        warnings = [notice("index_unusable", template, folder=env.cache_dir, cause=error)]
        is_sandboxed = isinstance(error, _READ_ONLY)  # That is no fault, and agents would be told at each call.
    if overlay := overlay_path(env, create=True):
        with suppress(*_TROUBLE):
            return mending(overlay, [] if is_sandboxed else warnings)
    return mending(_MEMORY, [] if is_sandboxed and os.path.exists(own) else warnings)


def index_stamp(env: Environment) -> str:
    """Changes whenever a query has found that a store has."""
    return files.database_stamp(_own_path(env))


def _own_path(env: Environment) -> str:
    return os.path.join(env.cache_dir, database.FILE_NAME)


def _stamp(exclusions: Exclusions) -> str:
    return msgspec.json.encode(exclusions).decode()


def _open(path: str, is_overlay: bool, from_scratch: bool) -> Index:
    if path != _MEMORY and (from_scratch or not os.path.exists(path)):
        try:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            if from_scratch:
                database.delete(path)
            database.delete_older(os.path.dirname(path))
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        except OSError as error:
            is_read_only = error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)
            raise (_READ_ONLY if is_read_only else _Unusable)(error.strerror) from error
    return Index(path, is_overlay)


def _tidy_overlay(env: Environment, index: Index, agents: Collection[str], exclusions: Exclusions) -> None:
    """Deleted and excluded text leaves the overlay too, even if no command runs in a sandbox again."""
    if not (path := overlay_path(env)):
        return
    database.delete_older(os.path.dirname(path))
    if os.path.exists(path):
        with suppress(OSError, *_TROUBLE):
            try:
                with closing(Index(path, is_overlay=True)) as overlay:
                    overlay.prepare()
                    if (known := overlay.memo(_EXCLUSIONS)) and known[0] != _stamp(exclusions):
                        raise Outdated
                    drop_stale(overlay, index, agents)
            except (Outdated, *_DAMAGE):
                database.delete(path)
