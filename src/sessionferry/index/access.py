"""The way in: a query gets an index that is fresh and whole, whatever state the cache was in."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import closing
from typing import TypeVar

import apsw
import msgspec

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from sessionferry.index import database
from sessionferry.index.database import Index
from sessionferry.index.discovery import IndexedCache, discover
from sessionferry.index.refresh import refresh
from sessionferry.model import Source
from sessionferry.privacy import Exclusions
from sessionferry.progress import SILENT, Progress

T = TypeVar("T")

_EXCLUSIONS = "exclusions"
_DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError, msgspec.DecodeError)


class _Unusable(Exception):
    """The cache folder cannot be written."""


class _Outdated(Exception):
    """The file may hold text that has been excluded since."""


def consult(
    env: Environment,
    agents: Collection[str],
    query: Callable[[Index, list[str]], T],
    progress: Progress = SILENT,
    rebuild: bool = False,
) -> T:
    """Refresh these agents' conversations, then run `query` with the index and the warnings so far."""
    exclusions = Exclusions.of(env)

    def fresh(index: Index, warnings: list[str]) -> T:
        if rebuild:
            index.distrust(agents)
        about_stores = refresh(env, index, agents, exclusions, progress)
        index.freeze()
        return query(index, warnings + list(dict.fromkeys(about_stores)))

    return _with_index(env, exclusions, fresh)


def all_sources(env: Environment, agents: Collection[str] = AGENTS, problems: list[str] | None = None) -> list[Source]:
    """Every conversation in the stores, excluded and empty ones too, without reading any.

    `problems` gains a line for each store that could not be looked into.
    """
    exclusions = Exclusions.of(env)

    def look(index: Index, _: list[str]) -> list[Source]:
        cache = IndexedCache(index, may_keep_titles=not exclusions)
        sources = discover(env, cache, agents)
        if problems is not None:
            problems.extend(cache.warnings)
        return sources

    return _with_index(env, exclusions, look)


def _with_index(env: Environment, exclusions: Exclusions, use: Callable[[Index, list[str]], T]) -> T:
    path = os.path.join(env.cache_dir, database.FILE_NAME)

    def attempt(path: str, warnings: list[str], from_scratch: bool) -> T:
        with closing(_open(path, from_scratch)) as index:
            index.prepare()
            _require_same_exclusions(index, exclusions)
            return use(index, warnings)

    try:
        try:
            return attempt(path, [], False)
        except _Outdated:
            return attempt(path, [], True)
        except _DAMAGE:
            return attempt(path, ["The index was damaged, and has been rebuilt."], True)
    except (_Unusable, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, apsw.IOError, apsw.BusyError) as error:
        warning = f"The index in {env.cache_dir} cannot be used ({error}), so everything was read afresh."
        return attempt(":memory:", [warning], False)


def _open(path: str, from_scratch: bool) -> Index:
    if path != ":memory:" and (from_scratch or not os.path.exists(path)):
        try:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            if from_scratch:
                database.delete(path)
            database.delete_older(os.path.dirname(path))
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        except OSError as error:
            raise _Unusable(error.strerror) from error
    return Index(path)


def _require_same_exclusions(index: Index, exclusions: Exclusions) -> None:
    stamp = msgspec.json.encode(exclusions).decode()
    known = index.memo(_EXCLUSIONS)
    if known is None:
        index.set_memo(_EXCLUSIONS, stamp)
    elif known[0] != stamp:
        raise _Outdated
